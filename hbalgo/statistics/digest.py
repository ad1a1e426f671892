"""Each arm's payoffs and traffic, in bounded space."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, fields, replace
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from hbalgo.offer import Floats
from hbalgo.statistics.exposure import pack_ids, unpack_ids
from hbalgo.statistics.moments import Groups, merge_moments, moments_of, with_values
from hbalgo.statistics.sketch import compress

MAX_ARMS = 2000
_PERIODS = 96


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

    @property
    def counts(self) -> Floats:
        return self.moments[:, 0, 0]

    @property
    def size(self) -> int:
        return int(self.counts.sum())

    @property
    def features_vary(self) -> bool:
        return bool((self.features[1:, 0] != self.features[1:, 1]).any())

    def with_observations(self, arms: Sequence[str], rows: Floats) -> Self:
        """`rows` is (n, 5): payoff, weight, arms offered, checksum of the features, and time."""
        if not arms:
            return self
        places = {arm: group for group, arm in enumerate(self.arms, 1)}
        groups = np.array([places.setdefault(arm, len(places) + 1) for arm in arms], np.intp)
        count, known = len(places) + 1, len(self.moments)
        payoffs, weights, offered, checksums, times = rows.T

        features = np.concatenate([self.features, np.tile([np.inf, -np.inf], (count - known, 1))])
        np.minimum.at(features[:, 0], groups, checksums)
        np.maximum.at(features[:, 1], groups, checksums)

        length = period_length(self.size + len(arms))
        periods = (self.size + np.arange(len(arms))) // length
        factor = length // period_length(self.size)
        traffic = _coarser(np.pad(self.traffic, ((0, count - known), (0, 0))), factor)
        np.add.at(traffic, (groups, periods), 1)
        sums = np.array([np.bincount(periods, column, _PERIODS) for column in (payoffs, times)])

        moments = np.concatenate([self.moments, moments_of(payoffs, weights)])
        new_rows = np.stack([groups, payoffs, np.ones(len(arms)), weights], axis=1)
        grown = type(self)(
            arms=tuple(places),
            moments=merge_moments(moments, np.concatenate([np.arange(known), groups]), count),
            uniform=with_values(self.uniform, payoffs, weights / offered),
            sketch=compress(np.concatenate([self.sketch, new_rows])),
            features=features,
            traffic=traffic,
            periods=_coarser(self.periods, factor) + sums,
        )
        return grown if len(places) <= MAX_ARMS else grown._most_observed()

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
        )

    def arrays(self) -> dict[str, NDArray[Any]]:
        numbers = {spec.name: getattr(self, spec.name).copy() for spec in fields(self)[1:]}
        return {"arms": pack_ids(self.arms), **numbers}

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, NDArray[Any]]) -> Self:
        return cls(tuple(unpack_ids(arrays["arms"])), *(arrays[spec.name].copy() for spec in fields(cls)[1:]))


def period_length(observations: int) -> int:
    """The least power of two at which the periods hold them all."""
    return 1 << (max(observations - 1, 0) // _PERIODS).bit_length()


def _coarser(sums: Floats, factor: int) -> Floats:
    merged = np.add.reduceat(sums, np.arange(0, _PERIODS, factor), axis=1)
    return np.pad(merged, ((0, 0), (0, _PERIODS - merged.shape[1])))
