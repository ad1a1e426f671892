"""The most common categories in the context, each with a coarse timeline of its own."""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import islice
from typing import Any

import numpy as np
from numpy.typing import NDArray

from hbalgo.finite.arm_ids import pack_ids, unpack_ids
from hbalgo.offer import NamedFeatures
from hbalgo.policy import Arrays
from hbalgo.statistics.accumulate.timeline import Timed, Timeline

# A context's name, and one of its values.
Category = tuple[str, str | bool]

_KEPT = 8
_LEAST_SHARE = 0.05
# One bit for each fits a float.
_CANDIDATES = 48
_NEW_FOR_A_NAME = 6
_NAMES = 8
_LONGEST_VALUE = 64


@dataclass(frozen=True)
class Segment:
    """`among` counts all the observations since it was first followed."""

    category: Category
    among: int
    timeline: Timeline


class Candidates:
    """The categories that one block of observations follows: those kept so far, and the first new ones."""

    def __init__(self, kept: Sequence[Segment], new: Sequence[Category] = ()) -> None:
        self._bits = {segment.category: 1 << place for place, segment in enumerate(kept)}
        self._new_by_name: dict[str, int] = {}
        self.new: list[Category] = []
        for category in new:
            self._admit(category)

    def mask(self, context: NamedFeatures) -> int:
        """One bit for each of them that the context has."""
        mask = 0
        for category in islice(context.items(), _NAMES):
            if isinstance(category[1], str | bool):
                mask |= self._bits.get(category) or self._admit(category)
        return mask

    def _admit(self, category: Category) -> int:
        name, value = category
        admitted = self._new_by_name.get(name, 0)
        if len(self._bits) == _CANDIDATES or admitted == _NEW_FOR_A_NAME or len(str(value)) > _LONGEST_VALUE:
            return 0
        self._new_by_name[name] = admitted + 1
        self.new.append(category)
        return self._bits.setdefault(category, 1 << len(self._bits))


def largest_segments(
    candidates: Sequence[Segment], masks: NDArray[np.int64], timed: Timed, bands: int
) -> tuple[Segment, ...]:
    """With more payoffs, given as to a timeline. A category that nearly all have tells nothing."""
    grown = []
    for place, segment in enumerate(candidates):
        rows, among = masks >> place & 1 > 0, segment.among + len(masks)
        if (
            _LEAST_SHARE
            <= (share := (segment.timeline.size + int(rows.sum())) / max(among, 1))
            <= 1 - _LEAST_SHARE
        ):
            grown.append((share, segment, among, rows))
    return tuple(
        Segment(segment.category, among, segment.timeline.with_payoffs(timed.where(rows), bands))
        for _, segment, among, rows in sorted(grown, key=lambda each: -each[0])[:_KEPT]
    )


def pack_categories(categories: Sequence[Category]) -> NDArray[np.uint8]:
    return pack_ids(map(json.dumps, categories))


def unpack_categories(packed: NDArray[np.uint8]) -> list[Category]:
    return [(name, value) for name, value in map(json.loads, unpack_ids(packed))]


def segment_arrays(segments: Sequence[Segment]) -> Arrays:
    arrays: dict[str, NDArray[Any]] = {
        "segments": pack_categories([segment.category for segment in segments]),
        "segments_among": np.array([segment.among for segment in segments], np.int64),
    }
    for place, segment in enumerate(segments):
        arrays |= segment.timeline.arrays(f"segment_{place}")
    return arrays


def segments_from(arrays: Arrays) -> tuple[Segment, ...]:
    stored = zip(unpack_categories(arrays["segments"]), arrays["segments_among"].tolist(), strict=True)
    return tuple(
        Segment(category, among, Timeline.from_arrays(arrays, f"segment_{place}"))
        for place, (category, among) in enumerate(stored)
    )
