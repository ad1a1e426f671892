"""Each arm's payoffs, in bounded space."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from hbalgo.finite.arm_ids import pack_ids, unpack_ids
from hbalgo.offer import Floats
from hbalgo.statistics.accumulate.calendar import Calendar
from hbalgo.statistics.accumulate.segments import (
    Category,
    Segment,
    largest_segments,
    segment_arrays,
    segments_from,
)
from hbalgo.statistics.accumulate.timeline import Timed, Timeline
from hbalgo.statistics.accumulate.units import Clusters
from hbalgo.statistics.moments import Groups, merge_moments, moments_of, with_values
from hbalgo.statistics.sketch import compress

MAX_ARMS = 2000
# A timeline has fewer stretches where its layers would otherwise have more cells than this.
_MOST_STRETCHES, _FEWEST_STRETCHES, _LAYERED_CELLS = 128, 32, 12_800
_ARRAYS = ("moments", "uniform", "sketch", "features")


class Rows(NamedTuple):
    """Observations, by column.

    Attributes:
        weights: 1 / probability of a first slot, and otherwise 0.
        checksums: of the chosen arm's features.
        gap_weights: what a payoff counts for in the timeline; 0 leaves it out.
        buckets: of the units; -1 without one.
        masks: the bits of the context's categories.
        present: the bits of the varying arms that were offered.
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
    present: Floats


@dataclass(frozen=True)
class Digest:
    """Never changed once made. Group g is `arms[g - 1]`; group 0 holds the arms that there was no room for.

    Attributes:
        moments: (groups, 3, 3), weighted by 1 / probability.
        uniform: (3, 3) moments of all payoffs, weighted by 1 / (arms offered × probability).
        features: (groups, 2): the least and the greatest checksum of the features an arm was chosen with.
    """

    arms: tuple[str, ...] = ()
    moments: Floats = field(default_factory=lambda: np.zeros((1, 3, 3)))
    uniform: Floats = field(default_factory=lambda: np.zeros((3, 3)))
    sketch: Floats = field(default_factory=lambda: np.zeros((0, 4)))
    features: Floats = field(default_factory=lambda: np.zeros((1, 2)))
    timeline: Timeline = field(default_factory=Timeline)
    clusters: Clusters = field(default_factory=Clusters)
    segments: tuple[Segment, ...] = ()
    calendar: Calendar = field(default_factory=Calendar)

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
        groups, with_unit, compared = rows.groups.astype(np.intp), rows.buckets >= 0, rows.gap_weights > 0
        count, known, layers = len(arms) + 1, len(self.moments), self.timeline.layers

        features = np.concatenate([self.features, np.tile([np.inf, -np.inf], (count - known, 1))])
        np.minimum.at(features[:, 0], groups, checksums)
        np.maximum.at(features[:, 1], groups, checksums)

        moments = np.concatenate([self.moments, moments_of(payoffs, weights)])
        new_rows = np.stack([groups, payoffs, np.ones(len(groups)), weights], axis=1)
        timed = Timed(groups, payoffs, rows.gap_weights, times, rows.present.astype(np.int64)).where(compared)
        bands = min(
            max(_LAYERED_CELLS // max(len(arms) * (layers - 1), 1), _FEWEST_STRETCHES), _MOST_STRETCHES
        )
        candidates = [*self.segments, *(Segment(each, 0, Timeline(layers=layers)) for each in categories)]
        grown = type(self)(
            arms=tuple(arms),
            moments=merge_moments(moments, np.concatenate([np.arange(known), groups]), count),
            uniform=with_values(self.uniform, payoffs, weights / offered),
            sketch=compress(np.concatenate([self.sketch, new_rows])),
            features=features,
            timeline=self.timeline.with_payoffs(timed, bands),
            segments=largest_segments(candidates, rows.masks[compared].astype(np.int64), timed, bands // 8),
            clusters=self.clusters.with_payoffs(
                groups[with_unit], rows.buckets[with_unit].astype(np.intp), payoffs[with_unit]
            ),
            calendar=self.calendar.with_payoffs(times, groups, payoffs),
        )
        return grown if len(arms) <= MAX_ARMS else grown._most_observed()

    def with_layers(self, earlier: Sequence[bool] | None) -> Self:
        """As a timeline's."""
        return self._with_timelines(lambda timeline: timeline.with_layers(earlier))

    def _with_timelines(self, changed: Callable[[Timeline], Timeline]) -> Self:
        segments = tuple(replace(segment, timeline=changed(segment.timeline)) for segment in self.segments)
        return replace(self, timeline=changed(self.timeline), segments=segments)

    def _most_observed(self) -> Self:
        kept = np.sort(np.argsort(-self.counts[1:], kind="stable")[:MAX_ARMS]) + 1
        groups: Groups = np.zeros(len(self.moments), np.intp)
        groups[kept] = np.arange(1, MAX_ARMS + 1)
        sketch = self.sketch.copy()
        sketch[:, 0] = groups[sketch[:, 0].astype(np.intp)]
        return replace(
            self._with_timelines(lambda timeline: timeline.regrouped(groups)),
            arms=tuple(self.arms[group - 1] for group in kept),
            moments=merge_moments(self.moments, groups, MAX_ARMS + 1),
            sketch=compress(sketch),
            features=self.features[[0, *kept]],
            clusters=self.clusters.regrouped(groups),
            calendar=self.calendar.regrouped(groups),
        )

    def arrays(self) -> dict[str, NDArray[Any]]:
        return {
            **{name: getattr(self, name) for name in _ARRAYS},
            "arms": pack_ids(self.arms),
            "unit_moments": self.clusters.moments,
            "calendar": self.calendar.cells,
            "layers": np.array(self.timeline.layers),
            **self.timeline.arrays("stretch"),
            **segment_arrays(self.segments),
        }

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, NDArray[Any]]) -> Self:
        timeline, clusters = Timeline.from_arrays(arrays, "stretch"), Clusters(arrays["unit_moments"])
        moments, uniform, sketch, features = (arrays[name] for name in _ARRAYS)
        arms = tuple(unpack_ids(arrays["arms"]))
        segments, calendar = segments_from(arrays), Calendar(arrays["calendar"])
        return cls(arms, moments, uniform, sketch, features, timeline, clusters, segments, calendar)
