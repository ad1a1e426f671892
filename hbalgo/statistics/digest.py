"""Each arm's payoffs and traffic, in bounded space."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from hbalgo.offer import Floats
from hbalgo.statistics.exposure import pack_ids, unpack_ids
from hbalgo.statistics.moments import Groups, merge_moments, moments_of, with_values
from hbalgo.statistics.segments import Category, Segment, largest_segments, segment_arrays, segments_from
from hbalgo.statistics.sketch import compress
from hbalgo.statistics.timeline import Timeline
from hbalgo.statistics.units import Clusters

MAX_ARMS = 2000
_PERIODS = 96


class Rows(NamedTuple):
    """Observations, by column.

    Attributes:
        weights: 1 / probability of a first slot, and otherwise 0.
        checksums: of the chosen arm's features.
        gap_weights: what a payoff counts for in the timeline; 0 leaves it out.
        buckets: of the units; -1 without one.
        masks: the bits of the context's categories.
    """

    payoffs: Floats
    weights: Floats
    offered: Floats
    checksums: Floats
    times: Floats
    gap_weights: Floats
    buckets: Floats
    masks: Floats
    groups: Floats

    def compared(self) -> tuple[Groups, Floats, Floats, Floats]:
        """What a timeline takes."""
        kept = self.gap_weights > 0
        return self.groups[kept].astype(np.intp), self.payoffs[kept], self.gap_weights[kept], self.times[kept]


@dataclass(frozen=True)
class Digest:
    """Never changed once made. Group g is `arms[g - 1]`; group 0 holds the arms that there was no room for.

    Attributes:
        moments: (groups, 3, 3), weighted by 1 / probability.
        uniform: (3, 3) moments of all payoffs, weighted by 1 / (arms offered × probability).
        features: (groups, 2): the least and the greatest checksum of the features an arm was chosen with.
        traffic: (groups, periods) counts. A period is a run of `period_length` observations.
        periods: (2, periods): the sums of the payoffs and of the decisions' times.
    """

    arms: tuple[str, ...] = ()
    moments: Floats = field(default_factory=lambda: np.zeros((1, 3, 3)))
    uniform: Floats = field(default_factory=lambda: np.zeros((3, 3)))
    sketch: Floats = field(default_factory=lambda: np.zeros((0, 4)))
    features: Floats = field(default_factory=lambda: np.zeros((1, 2)))
    traffic: Floats = field(default_factory=lambda: np.zeros((1, _PERIODS)))
    periods: Floats = field(default_factory=lambda: np.zeros((2, _PERIODS)))
    timeline: Timeline = field(default_factory=Timeline)
    clusters: Clusters = field(default_factory=Clusters)
    segments: tuple[Segment, ...] = ()

    @property
    def counts(self) -> Floats:
        return self.moments[:, 0, 0]

    @property
    def size(self) -> int:
        return int(self.counts.sum())

    @property
    def features_vary(self) -> bool:
        return bool((self.features[1:, 0] != self.features[1:, 1]).any())

    def with_rows(self, arms: Sequence[str], categories: Sequence[Category], rows: Rows) -> Self:
        """`arms` are this digest's and then any new ones. `categories` are only the new ones."""
        payoffs, weights, offered, checksums, times = rows[:5]
        if not len(payoffs):
            return self
        groups, with_unit = rows.groups.astype(np.intp), rows.buckets >= 0
        count, known = len(arms) + 1, len(self.moments)

        features = np.concatenate([self.features, np.tile([np.inf, -np.inf], (count - known, 1))])
        np.minimum.at(features[:, 0], groups, checksums)
        np.maximum.at(features[:, 1], groups, checksums)

        length = period_length(self.size + len(groups))
        periods = (self.size + np.arange(len(groups))) // length
        factor = length // period_length(self.size)
        traffic = _coarser(np.pad(self.traffic, ((0, count - known), (0, 0))), factor)
        np.add.at(traffic, (groups, periods), 1)
        sums = np.array([np.bincount(periods, column, _PERIODS) for column in (payoffs, times)])

        moments = np.concatenate([self.moments, moments_of(payoffs, weights)])
        new_rows = np.stack([groups, payoffs, np.ones(len(groups)), weights], axis=1)
        compared, masks = rows.compared(), rows.masks[rows.gap_weights > 0].astype(np.int64)
        grown = type(self)(
            arms=tuple(arms),
            moments=merge_moments(moments, np.concatenate([np.arange(known), groups]), count),
            uniform=with_values(self.uniform, payoffs, weights / offered),
            sketch=compress(np.concatenate([self.sketch, new_rows])),
            features=features,
            traffic=traffic,
            periods=_coarser(self.periods, factor) + sums,
            timeline=self.timeline.with_payoffs(*compared),
            segments=largest_segments([*self.segments, *map(Segment, categories)], masks, *compared),
            clusters=self.clusters.with_payoffs(
                groups[with_unit], rows.buckets[with_unit].astype(np.intp), payoffs[with_unit]
            ),
        )
        return grown if len(arms) <= MAX_ARMS else grown._most_observed()

    def _most_observed(self) -> Self:
        kept = np.sort(np.argsort(-self.counts[1:], kind="stable")[:MAX_ARMS]) + 1
        groups: Groups = np.zeros(len(self.moments), np.intp)
        groups[kept] = np.arange(1, MAX_ARMS + 1)
        sketch = self.sketch.copy()
        sketch[:, 0] = groups[sketch[:, 0].astype(np.intp)]
        return replace(
            self,
            arms=tuple(self.arms[group - 1] for group in kept),
            moments=merge_moments(self.moments, groups, MAX_ARMS + 1),
            sketch=compress(sketch),
            features=self.features[[0, *kept]],
            traffic=np.vstack([self.traffic[groups == 0].sum(axis=0), self.traffic[kept]]),
            timeline=self.timeline.regrouped(groups),
            clusters=self.clusters.regrouped(groups),
            segments=tuple(segment.regrouped(groups) for segment in self.segments),
        )

    def arrays(self) -> dict[str, NDArray[Any]]:
        return {
            "arms": pack_ids(self.arms),
            "moments": self.moments,
            "uniform": self.uniform,
            "sketch": self.sketch,
            "features": self.features,
            "traffic": self.traffic,
            "periods": self.periods,
            "unit_moments": self.clusters.moments,
            **self.timeline.arrays("stretch"),
            **segment_arrays(self.segments),
        }

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, NDArray[Any]]) -> Self:
        return cls(
            arms=tuple(unpack_ids(arrays["arms"])),
            moments=arrays["moments"],
            uniform=arrays["uniform"],
            sketch=arrays["sketch"],
            features=arrays["features"],
            traffic=arrays["traffic"],
            periods=arrays["periods"],
            timeline=Timeline.from_arrays(arrays, "stretch"),
            segments=segments_from(arrays),
            clusters=Clusters(arrays["unit_moments"]),
        )


def period_length(observations: int) -> int:
    """The least power of two at which the periods hold them all."""
    return 1 << (max(observations - 1, 0) // _PERIODS).bit_length()


def _coarser(sums: Floats, factor: int) -> Floats:
    merged = np.add.reduceat(sums, np.arange(0, _PERIODS, factor), axis=1)
    return np.pad(merged, ((0, 0), (0, _PERIODS - merged.shape[1])))
