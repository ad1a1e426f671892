"""The distributions of many groups of payoffs, in space that grows with the logarithm of their count.

A sketch is an (n, 4) table of group, value, count and weight, sorted by group and value. Neighbouring values
are merged into their mean, the more of them the further they lie from either end. The most extreme values,
and any value that repeats often, stay exact.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from hbalgo.offer import Floats

# A row spans ranks, counted from the nearer end, that differ by at most this factor.
_RANK_RATIO = 1.12


class Sample(NamedTuple):
    """Ascending values, with how many payoffs each stands for."""

    values: Floats
    counts: Floats

    @property
    def size(self) -> float:
        return float(self.counts.sum())

    def at_rank(self, rank: float) -> float:
        """Ranks count from 1."""
        return float(self.values[min(int(self.counts.cumsum().searchsorted(rank)), len(self.values) - 1)])

    def median(self) -> float:
        return self.at_rank(self.size / 2)

    def unusual(self) -> float:
        """How many payoffs differ from the median: with sparse revenue, the purchases."""
        return float(self.counts[self.values != self.median()].sum())

    def about(self, centre: float) -> "Sample":
        return Sample(self.values - centre, self.counts)

    def mirrored(self) -> "Sample":
        return Sample(-self.values[::-1], self.counts[::-1])

    def absolute(self) -> "Sample":
        return pooled([Sample(np.abs(self.values), self.counts)])

    def moment(self, order: float) -> float:
        return float(np.abs(self.values) ** order @ self.counts) / self.size


def pooled(samples: list[Sample]) -> Sample:
    values, places = np.unique(np.concatenate([sample.values for sample in samples]), return_inverse=True)
    counts = np.bincount(places, np.concatenate([sample.counts for sample in samples]))
    return Sample(values, counts.astype(np.float64))


def compress(table: Floats) -> Floats:
    """The sketch of a table of such rows, in any order."""
    if not len(table):
        return table
    table = table[np.lexsort((table[:, 1], table[:, 0]))]
    table = _merge_runs(table, _changes(table[:, 0]) | _changes(table[:, 1]))
    groups, counts = table[:, 0].astype(np.intp), table[:, 2]
    sizes = np.bincount(groups, counts).astype(np.float64)
    last = counts.cumsum() - (sizes.cumsum() - sizes)[groups]
    first_band, last_band = _band(last - counts + 1, sizes[groups]), _band(last, sizes[groups])
    return _merge_runs(table, _changes(groups) | _changes(first_band) | _changes(last_band))


def _band(ranks: Floats, sizes: Floats) -> Floats:
    """Grows with the rank: quickly at both ends, slowly in the middle."""
    bands: Floats = np.floor(np.log(ranks / (sizes + 1 - ranks)) / np.log(_RANK_RATIO))
    return bands


def _changes(column: Floats | NDArray[np.intp]) -> NDArray[np.bool_]:
    return np.concatenate([[True], column[1:] != column[:-1]])


def _merge_runs(table: Floats, begins_run: NDArray[np.bool_]) -> Floats:
    starts = np.flatnonzero(begins_run)
    groups, values, counts, weights = table.T
    totals = np.add.reduceat(counts, starts)
    means = np.add.reduceat(values * counts, starts) / totals
    # Rounding must not move a run of equal values.
    means = means.clip(values[starts], np.maximum.reduceat(values, starts))
    return np.stack([groups[starts], means, totals, np.add.reduceat(weights, starts)], axis=1)
