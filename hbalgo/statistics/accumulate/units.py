"""Units in bounded space: hashed into buckets, which are independent where their decisions are not."""

import hashlib
from dataclasses import dataclass, field
from typing import NamedTuple, Self

import numpy as np

from hbalgo.offer import Floats
from hbalgo.policy import Arrays
from hbalgo.statistics.moments import Estimate, Groups, merge_moments, moments_of

BUCKETS = 256
_COLUMNS = 64
_REMEMBERED = 2**15


def unit_hash(unit: str) -> int:
    """64 bits, unrelated to the hash that gives a unit its group."""
    digest = hashlib.blake2b(unit.encode(errors="surrogatepass"), digest_size=8, person=b"results").digest()
    return int.from_bytes(digest)


class Dependence(NamedTuple):
    """By what factor returning units enlarge a variance, and a cap on the sample's size if they are few."""

    factor: float = 1.0
    units: float = np.inf

    def applied_to(self, estimate: Estimate) -> Estimate:
        size = min(estimate.size / self.factor, self.units)
        return Estimate(estimate.mean, estimate.error * self.factor**0.5, size)


@dataclass(frozen=True)
class Clusters:
    """Never changed once made.

    Attributes:
        moments: (columns, buckets, 1, 3) of the payoffs that have a unit. A column is an arm's group, and
            the last stands for all later groups too.
    """

    moments: Floats = field(default_factory=lambda: np.zeros((0, BUCKETS, 1, 3)))

    def with_payoffs(self, groups: Groups, buckets: Groups, payoffs: Floats) -> Self:
        if not len(groups):
            return self
        columns = np.minimum(groups, _COLUMNS - 1)
        known = self.moments.reshape(-1, 1, 3)
        count = max(len(self.moments), int(columns.max()) + 1)
        moments = np.concatenate([known, moments_of(payoffs, np.ones(len(payoffs)))[:, :1]])
        cells = np.concatenate([np.arange(len(known)), columns * BUCKETS + buckets])
        return type(self)(merge_moments(moments, cells, count * BUCKETS).reshape(count, BUCKETS, 1, 3))

    def regrouped(self, groups: Groups) -> Self:
        """With group g as `groups[g]`, which is never a later one. The last column stays where it is."""
        columns = groups[: len(self.moments)].copy()
        columns[_COLUMNS - 1 :] = _COLUMNS - 1
        return self._merged(columns)

    def of_all(self) -> Self:
        """With every payoff in group 0."""
        return self._merged(np.zeros(len(self.moments), np.intp))

    def _merged(self, columns: Groups) -> Self:
        cells = (columns[:, None] * BUCKETS + np.arange(BUCKETS)).ravel()
        merged = merge_moments(self.moments.reshape(-1, 1, 3), cells, len(cells))
        return type(self)(merged.reshape(self.moments.shape))

    def dependence(self, counts: dict[int, float]) -> Dependence:
        """Of one group's mean, or of the difference of two. `counts` has each group's number of payoffs."""
        clustered, independent, unclustered, fewest = np.zeros(BUCKETS), 0.0, 0.0, np.inf
        columns = {min(group, _COLUMNS - 1): count for group, count in counts.items()}
        for side, (column, count) in zip((1, -1), columns.items(), strict=False):
            if column >= len(self.moments) or not self.moments[column].any():
                continue
            sizes, means, squares = self.moments[column, :, 0].T
            size, occupied = sizes.sum(), int(np.count_nonzero(sizes))
            residuals = means - sizes @ means / size
            # Payoffs without a unit are taken to be independent, and as noisy as the others.
            count = max(count, size)
            spread = (squares.sum() + sizes @ residuals**2) / size
            independent += spread / count
            unclustered += spread * (count - size) / count**2
            clustered += side * sizes * residuals / count
            if occupied < BUCKETS / 2 and size > count / 2:
                fewest = min(fewest, occupied)
        actual = float(clustered @ clustered) + unclustered
        return Dependence(max(actual / independent, 1) if independent else 1, fewest)


class Census:
    """When each unit was last seen. When full it remembers a random half, then a quarter, and so on."""

    def __init__(self) -> None:
        self._halvings = 0
        self._visits: dict[int, int] = {}

    def __bool__(self) -> bool:
        return bool(self._visits)

    def visit(self, key: int, when: int) -> tuple[int, int | None]:
        """How many units this 64-bit hash stands for, if it is its first visit since `when`; and its last."""
        earlier, stands_for = self._visits.get(key), 1 << self._halvings
        if key >> (64 - self._halvings) or (earlier is not None and earlier >= when):
            return 0, None
        self._visits[key] = when
        if len(self._visits) > _REMEMBERED:
            self._halvings += 1
            self._visits = {
                kept: at for kept, at in self._visits.items() if not kept >> (64 - self._halvings)
            }
        return stands_for, earlier

    def arrays(self) -> Arrays:
        visits = list(self._visits.values())
        return {
            "groups_census": np.array([self._halvings, *self._visits], np.uint64),
            "groups_visits": np.array(visits, np.min_scalar_type(max(visits, default=0))),
        }

    def restore(self, arrays: Arrays) -> None:
        self._halvings, *keys = arrays["groups_census"].tolist()
        self._visits = dict(zip(keys, arrays["groups_visits"].tolist(), strict=True))
