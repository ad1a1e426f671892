"""Each arm's payoffs within stretches of decision time, so that arms can be compared at the same times."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from hbalgo.offer import Floats
from hbalgo.statistics.moments import Groups, merge_moments, moments_of

_BANDS = 128
_FEWEST_IN_A_STRETCH = 20
# A pause this long, as a share of all the time covered, always ends a stretch.
_LONG_PAUSE = 1 / 16


@dataclass(frozen=True)
class Timeline:
    """Never changed once made. Stretches are short at both ends of the log, and never part equal times.

    Attributes:
        spans: (stretches, 2): the first and the last time of each, ascending.
        cells: (n, 2): a stretch and an arm's group.
        moments: (n, 3, 3) of each cell.
    """

    spans: Floats = field(default_factory=lambda: np.zeros((0, 2)))
    cells: Groups = field(default_factory=lambda: np.zeros((0, 2), np.intp))
    moments: Floats = field(default_factory=lambda: np.zeros((0, 3, 3)))

    def with_payoffs(
        self, groups: Groups, payoffs: Floats, weights: Floats, times: Floats, bands: int = _BANDS
    ) -> Self:
        """They may come in any order of time."""
        if not len(groups):
            return self
        firsts, lasts = self.spans.T
        loose = np.unique(times[firsts.searchsorted(times, "right") == lasts.searchsorted(times)])
        starts, ends = np.sort(np.concatenate([firsts, loose])), np.sort(np.concatenate([lasts, loose]))
        pieces = starts.searchsorted(np.concatenate([firsts[self.cells[:, 0]], times]), "right") - 1
        moments = np.concatenate([self.moments, moments_of(payoffs, weights)])

        sizes = np.bincount(pieces, moments[:, 0, 0]).astype(np.float64)
        parted = (np.diff(_bands(sizes, bands)) > 0) | (
            starts[1:] - ends[:-1] > _LONG_PAUSE * (ends[-1] - starts[0])
        )
        begins = np.concatenate([[True], parted])
        spans = np.stack([starts[begins], ends[np.concatenate([parted, [True]])]], axis=1)
        stretches = (begins.cumsum() - 1)[pieces]
        return self._merged(spans, stretches, np.concatenate([self.cells[:, 1], groups]), moments)

    def regrouped(self, groups: Groups) -> Self:
        """With group g as `groups[g]`."""
        return self._merged(self.spans, self.cells[:, 0], groups[self.cells[:, 1]], self.moments)

    def as_one_stretch(self) -> Self:
        spans = np.array([[self.spans[0, 0], self.spans[-1, 1]]])
        return self._merged(spans, np.zeros(len(self.cells), np.intp), self.cells[:, 1], self.moments)

    def table(self, groups: int) -> Floats:
        """(stretches, groups, 3, 3) moments."""
        table = np.zeros((len(self.spans), groups, 3, 3))
        table[self.cells[:, 0], self.cells[:, 1]] = self.moments
        return table

    def arrays(self, prefix: str) -> dict[str, NDArray[Any]]:
        return {
            f"{prefix}_spans": self.spans,
            f"{prefix}_cells": self.cells,
            f"{prefix}_moments": self.moments,
        }

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, NDArray[Any]], prefix: str) -> Self:
        return cls(arrays[f"{prefix}_spans"], arrays[f"{prefix}_cells"], arrays[f"{prefix}_moments"])

    @classmethod
    def _merged(cls, spans: Floats, stretches: Groups, groups: Groups, moments: Floats) -> Self:
        width = int(groups.max(initial=0)) + 1
        keys, places = np.unique(stretches * width + groups, return_inverse=True)
        return cls(spans, np.stack(np.divmod(keys, width), axis=1), merge_moments(moments, places, len(keys)))


def _bands(sizes: Floats, most: int) -> Floats:
    """Rises by one for each stretch. Their sizes grow as the root of the distance from the nearer end."""
    half = float(sizes.sum()) / 2
    middles = sizes.cumsum() - sizes / 2
    growth = 4 * math.sqrt(half) / most
    offset = _FEWEST_IN_A_STRETCH / growth
    from_end = np.sqrt(np.minimum(middles, 2 * half - middles) + offset**2) - offset
    whole = 2 * (math.sqrt(half + offset**2) - offset)
    shares = np.where(middles < half, from_end, whole - from_end) / whole
    bands: Floats = np.floor(shares * max(round(2 * whole / growth), 1))
    return bands
