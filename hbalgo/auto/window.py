"""Observations that are kept whole, so that each refit can weigh them anew."""

from dataclasses import dataclass, fields
from typing import Self

import numpy as np

from hbalgo.auto.arrays import Integers, Mask, floats, integers, padded
from hbalgo.offer import Floats


@dataclass
class Window:
    """n observations in the order of their arrival.

    Attributes:
        x: (n, D) the terms that have columns.
        phi: (n, F) the context's features, for the arm's own regression.
        keys, ids, owners: the arm's key, column and own regression; -1 if it has none.
        payoffs, times, numbers: y, when it was decided, and its place among all observations.
        fades: the weight that forgetting has left it.
        offsets, own: what the sparse terms predicted when it came, and what its arm's regression does now.
        targets, weights, levels: the working response z, its weight w and b(t), as of the last refit.
    """

    x: Floats = floats(0, 0)
    phi: Floats = floats(0, 0)
    keys: Integers = integers(0)
    ids: Integers = integers(0)
    owners: Integers = integers(0)
    payoffs: Floats = floats(0)
    times: Floats = floats(0)
    numbers: Integers = integers(0)
    fades: Floats = floats(0)
    offsets: Floats = floats(0)
    own: Floats = floats(0)
    targets: Floats = floats(0)
    weights: Floats = floats(0)
    levels: Floats = floats(0)

    def __len__(self) -> int:
        return len(self.ids)

    def __getitem__(self, chosen: Mask | slice) -> Self:
        return type(self)(*(getattr(self, spec.name)[chosen] for spec in fields(self)))

    def __add__(self, later: Self) -> Self:
        """Older rows are 0 in the columns that came after them."""
        pairs = ((getattr(self, spec.name), getattr(later, spec.name)) for spec in fields(self))
        return type(self)(
            *(np.concatenate([padded(old, len(old), *new.shape[1:]), new]) for old, new in pairs)
        )
