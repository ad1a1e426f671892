"""Each arm's payoffs within stretches of decision time, so that arms can be compared at the same times."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from hbalgo.offer import Floats
from hbalgo.policy import Arrays
from hbalgo.statistics.moments import Groups, merge_moments, moments_of

_FEWEST_IN_A_STRETCH = 20
# A pause this long, as a share of all the time covered, always ends a stretch.
_LONG_PAUSE = 1 / 16


class Timed(NamedTuple):
    """Payoffs, by column. Bit j of `present` puts one into layer j + 1."""

    groups: Groups
    payoffs: Floats
    weights: Floats
    times: Floats
    present: NDArray[np.int64]

    def where(self, kept: NDArray[np.bool_]) -> "Timed":
        return Timed._make(column[kept] for column in self)


@dataclass(frozen=True)
class Timeline:
    """Never changed once made. Stretches are short at both ends of the log, and never part equal times.

    Layer 0 has every payoff. Each arm that only some offers had has a layer with the payoffs of those offers.

    Attributes:
        spans: (stretches, 2): the first and the last time of each, ascending.
        cells: (n, 3): a stretch, an arm's group and a layer.
        moments: (n, 3, 3) of each cell.
    """

    spans: Floats = field(default_factory=lambda: np.zeros((0, 2)))
    cells: Groups = field(default_factory=lambda: np.zeros((0, 3), np.intp))
    moments: Floats = field(default_factory=lambda: np.zeros((0, 3, 3)))
    layers: int = 1

    @property
    def size(self) -> int:
        return int(self.moments[self.cells[:, 2] == 0, 0, 0].sum())

    def with_payoffs(self, timed: Timed, bands: int) -> Self:
        """They may come in any order of time. There will be about `bands` stretches."""
        if not len(timed.times):
            return self
        (firsts, lasts), times = self.spans.T, timed.times
        loose = np.unique(times[firsts.searchsorted(times, "right") == lasts.searchsorted(times)])
        starts, ends = np.sort(np.concatenate([firsts, loose])), np.sort(np.concatenate([lasts, loose]))
        rows, layers = np.nonzero((2 * timed.present[:, None] + 1) >> np.arange(self.layers) & 1)
        pieces = starts.searchsorted(np.concatenate([firsts[self.cells[:, 0]], times[rows]]), "right") - 1
        cells = np.concatenate([self.cells, np.stack([rows, timed.groups[rows], layers], axis=1)])
        moments = np.concatenate([self.moments, moments_of(timed.payoffs, timed.weights)[rows]])

        sizes = np.bincount(pieces, moments[:, 0, 0] * (cells[:, 2] == 0)).astype(np.float64)
        parted = (np.diff(_bands(sizes, bands)) > 0) | (
            starts[1:] - ends[:-1] > _LONG_PAUSE * (ends[-1] - starts[0])
        )
        begins = np.concatenate([[True], parted])
        spans = np.stack([starts[begins], ends[np.concatenate([parted, [True]])]], axis=1)
        cells[:, 0] = (begins.cumsum() - 1)[pieces]
        return self._merged(spans, cells, moments)

    def with_layers(self, earlier: Sequence[bool] | None) -> Self:
        """One more for each of `earlier`, with the payoffs so far if it is true. None leaves layer 0."""
        whole = self.cells[:, 2] == 0
        if earlier is None:
            return type(self)(self.spans, self.cells[whole], self.moments[whole])
        copies = [layer for layer, copied in enumerate(earlier, self.layers) if copied]
        cells = np.concatenate([self.cells, *(np.add(self.cells[whole], (0, 0, layer)) for layer in copies)])
        moments = np.concatenate([self.moments, *[self.moments[whole]] * len(copies)])
        return type(self)(self.spans, cells, moments, self.layers + len(earlier))

    def regrouped(self, groups: Groups) -> Self:
        """With group g as `groups[g]`."""
        cells = self.cells.copy()
        cells[:, 1] = groups[cells[:, 1]]
        return self._merged(self.spans, cells, self.moments)

    def as_one_stretch(self) -> Self:
        spans = np.array([[self.spans[0, 0], self.spans[-1, 1]]])
        return self._merged(spans, self.cells * (0, 1, 1), self.moments)

    def table(self, groups: int, layer: int = 0) -> Floats:
        """(stretches, groups, 3, 3) moments."""
        return self._spread(self.cells[:, 2] == layer, 1, groups)

    def by_layer(self, group: int) -> Floats:
        """(stretches, layers, 3, 3) moments of one group."""
        return self._spread(self.cells[:, 1] == group, 2, self.layers)

    def layer_sizes(self) -> Floats:
        """(stretches, layers) counts."""
        sizes = np.zeros((len(self.spans), self.layers))
        np.add.at(sizes, (self.cells[:, 0], self.cells[:, 2]), self.moments[:, 0, 0])
        return sizes

    def arrays(self, prefix: str) -> Arrays:
        return {f"{prefix}_{name}": getattr(self, name) for name in ("spans", "cells", "moments")}

    @classmethod
    def from_arrays(cls, arrays: Arrays, prefix: str) -> Self:
        spans, cells, moments = (arrays[f"{prefix}_{name}"] for name in ("spans", "cells", "moments"))
        return cls(spans, cells, moments, int(arrays["layers"]))

    def _spread(self, kept: NDArray[np.bool_], by: int, width: int) -> Floats:
        table = np.zeros((len(self.spans), width, 3, 3))
        table[self.cells[kept, 0], self.cells[kept, by]] = self.moments[kept]
        return table

    def _merged(self, spans: Floats, cells: Groups, moments: Floats) -> Self:
        shape = tuple(cells.max(axis=0, initial=0) + 1)
        keys, places = np.unique(np.ravel_multi_index(tuple(cells.T), shape), return_inverse=True)
        cells = np.stack(np.unravel_index(keys, shape), axis=1)
        return replace(self, spans=spans, cells=cells, moments=merge_moments(moments, places, len(keys)))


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
