"""How heavy a tail is, and how much of a mean it may hide."""

import math

import numpy as np

from hbalgo.offer import Floats
from hbalgo.statistics.sketch import Sample

_FEWEST_VALUES = 20
# A fit is cut off here: at 1 the tail has no mean.
_HEAVIEST_FIT = 0.8


class Tail:
    """The positive values of a sample of residuals, with Hill's estimate from the largest of them.

    Attributes:
        heaviness: 1 / the tail index. 0 if the largest values are equal, or too few to tell.
        depth: how many values the estimate rests on. 0 if they are too few.
    """

    def __init__(self, residuals: Sample) -> None:
        positive = residuals.values > 0
        self.values: Floats = residuals.values[positive][::-1]
        self._counts = residuals.counts[positive][::-1]
        self._ranks: Floats = self._counts.cumsum()
        self._size = residuals.size
        self.heaviness, self.depth = 0.0, 0
        if (count := self._counts.sum()) >= _FEWEST_VALUES:
            self._fit(int(min(2.5 * math.sqrt(count), count / 4)))

    @property
    def index(self) -> float | None:
        """Moments of a lower order look finite."""
        return 1 / self.heaviness if self.heaviness > 1e-3 else None

    @property
    def shares(self) -> Floats:
        """For each of `values`, the share of the sample that is at least as large."""
        return self._ranks / self._size

    def heaviness_plus(self, errors: float) -> float:
        """The estimate, moved by a number of its standard errors."""
        return self.heaviness * (1 + errors / math.sqrt(self.depth)) if self.depth else 0.0

    def mass(self, share: float, errors: float = 0.0) -> float:
        """What the largest `share` of all values adds to their mean: as seen or, if more, as fitted.

        `errors` adds about that many standard errors.
        """
        if not len(self.values):
            return 0.0
        top = self._top(share * self._size)
        # Where the tail is rarer than `share`, as purchases are, allow for it being that common.
        seen = share * float(self.values @ top / top.sum())
        seen *= 1 + 2 * errors / math.sqrt(self._ranks[-1])
        if not self.depth:
            return seen
        heaviness, fitted_share = min(self.heaviness_plus(errors), _HEAVIEST_FIT), self.depth / self._size
        whole = self._threshold(self.depth) * fitted_share / (1 - heaviness)
        return max(seen, whole * math.pow(min(share / fitted_share, 1), 1 - heaviness))

    def _fit(self, depth: int) -> None:
        self.heaviness, self.depth = self._hill(depth), depth
        # A far cluster of like values, such as a jackpot, is a bounded tail and not a heavy one.
        while (depth := depth // 2) >= 12:
            if (further := self._hill(depth)) < self.heaviness * (1 - 3 / math.sqrt(depth)):
                self.heaviness, self.depth = further, depth

    def _hill(self, depth: int) -> float:
        return float((np.log(self.values) - np.log(self._threshold(depth))) @ self._top(depth)) / depth

    def _threshold(self, depth: int) -> float:
        return float(self.values[self._ranks.searchsorted(depth + 1)])

    def _top(self, count: float) -> Floats:
        """How many of each value are among the largest `count`."""
        top: Floats = (count - self._ranks + self._counts).clip(0, self._counts)
        return top


def both_tails(residuals: Sample) -> tuple[Tail, Tail]:
    """The lower and the upper."""
    return Tail(residuals.mirrored()), Tail(residuals)
