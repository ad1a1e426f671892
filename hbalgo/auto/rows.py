"""Observations that are kept whole for a while."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from hbalgo.auto.arrays import Integers, Mask, padded
from hbalgo.auto.state import Saved, names
from hbalgo.offer import Floats

# The time of the decision as the real part, and the observation's number as the imaginary. numpy sorts
# these by time and then by number, which is all that is ever done with a time.
Times = NDArray[np.complex128]


class Rows(Saved):
    """Arrays of one length, one for each stored name. `values` is (n, D), and widens as columns are added."""

    values: NDArray[Any]
    weights: Floats

    def __len__(self) -> int:
        return len(self.values)

    def widen(self, width: int) -> None:
        self.values = padded(self.values, len(self), width)

    def extend(self, **arrays: NDArray[Any]) -> None:
        self.widen(arrays["values"].shape[1])
        for attribute in self.stored.values():
            setattr(self, attribute, np.concatenate([getattr(self, attribute), arrays[attribute]]))

    def fade(self, factor: float) -> None:
        # A weight of 0 would leave a mean undefined.
        self.weights = np.maximum(self.weights * factor, 1e-30)

    def keep(self, chosen: Mask | Integers | slice) -> None:
        for attribute in self.stored.values():
            setattr(self, attribute, getattr(self, attribute)[chosen])


class Window(Rows):
    """Observations of the shared regression, in the order of their decisions.

    Attributes:
        values: (n, D) of the terms that have columns.
        offsets: what the other parts of the model predicted; of an extreme, the body that is already learned.
        arms: the chosen arms' keys.
    """

    stored = names(
        values="values", payoffs="payoffs", offsets="offsets", weights="weights", times="times", arms="arms"
    )

    def __init__(self) -> None:
        self.values = np.zeros((0, 0))
        self.payoffs, self.offsets, self.weights = np.zeros(0), np.zeros(0), np.zeros(0)
        self.times: Times = np.zeros(0, np.complex128)
        self.arms = np.zeros(0, np.int64)
