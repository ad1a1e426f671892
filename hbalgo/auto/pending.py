"""The observations that wait for the next refit."""

from array import array
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from hbalgo.auto.arrays import Integers
from hbalgo.auto.features import Observed
from hbalgo.auto.state import Arrays, Saved
from hbalgo.auto.terms import Terms, joined
from hbalgo.offer import Floats

# The stored names of the three sets of terms, and of the arrays of each.
_SIDES = ("arms", "contexts", "samples")
_PARTS = ("rows", "labels", "values")


class Batch(NamedTuple):
    """n observations in the order of their arrival, with (n, d) vectors and the terms of `Observed`."""

    payoffs: Floats
    times: Floats
    inherited: Floats
    id_keys: Integers
    id_kinds: Integers
    vectors: Floats
    arms: Terms
    contexts: Terms
    samples: Terms


class Pending(Saved):
    """Adding to it is all that most updates do. `terms` counts the terms that it holds."""

    def __init__(self, dimension: int) -> None:
        self._dimension = dimension
        self._clear()

    def _clear(self) -> None:
        self._numbers, self._ids = array("d"), array("q")
        self._terms: list[list[Terms]] = [[] for _ in _SIDES]
        self.terms = 0

    def add_terms(self, observed: Observed) -> None:
        """Of the observation that `add` then completes."""
        for waiting, (_, labels, values) in zip(self._terms, observed, strict=True):
            if len(values):
                waiting.append(Terms(np.full(len(values), len(self._ids) // 2), labels, values))
                self.terms += len(values)

    def add(self, numbers: tuple[float, float, float], arm: tuple[int, int], vector: Floats | None) -> None:
        """Take the first fields of a `Batch`."""
        self._numbers.extend(numbers)
        if vector is not None:
            self._numbers.frombytes(vector.tobytes())
        self._ids.extend(arm)

    def take(self) -> Batch:
        numbers, ids = (
            np.array(self._numbers).reshape(-1, 3 + self._dimension),
            np.array(self._ids).reshape(-1, 2),
        )
        batch = Batch(
            *numbers.T[:3], *ids.T, numbers[:, 3:], *(joined(each).in_order() for each in self._terms)
        )  # type: ignore[call-arg]
        self._clear()
        return batch

    def save(self, prefix: str = "") -> dict[str, NDArray[Any]]:
        arrays = {f"{prefix}numbers": np.array(self._numbers), f"{prefix}ids": np.array(self._ids)}
        for side, waiting in zip(_SIDES, self._terms, strict=True):
            terms = joined(waiting).in_order()
            arrays |= {
                f"{prefix}{side}.{part}": each.copy() for part, each in zip(_PARTS, terms, strict=True)
            }
        return arrays

    def load(self, arrays: Arrays, prefix: str = "") -> None:
        self._numbers = array("d", arrays[f"{prefix}numbers"].tolist())
        self._ids = array("q", arrays[f"{prefix}ids"].tolist())
        self._terms = [
            [Terms(*(arrays[f"{prefix}{side}.{part}"].copy() for part in _PARTS))] for side in _SIDES
        ]
        self.terms = sum(len(waiting[0].rows) for waiting in self._terms)
