"""The sums of the policy's group and of the control's, by stretch of the log and bucket of units.

At a control share s, a value counts s times in the policy's group and s − 1 times in the control's. That
factor averages 0 over the draw of a unit's group, so neither the baseline nor a ramp can bias the sum.
"""

import math
from array import array
from bisect import bisect_right
from collections.abc import Collection, Sequence
from typing import NamedTuple

import numpy as np

from hbalgo.offer import Floats
from hbalgo.policy import Arrays
from hbalgo.statistics.accumulate.units import BUCKETS, Census, unit_hash

# Columns: the estimated number of units, those that the census saw, the payoff, and then the metrics.
UNITS, SEEN, PAYOFF, FIRST_METRIC = range(4)
# (plain or times the factor, control or policy, bucket)
_STRETCH = (2, 2, BUCKETS)
# A stretch ends when the variances of its decisions' factors add up to this: 222 decisions at a share of 10%.
_STRETCH_VARIANCE = 20
_WAITING = 20_000
# The check of the groups' sizes looks back over an eighth of the units, within these limits.
_SHORTEST_MEMORY, _LONGEST_MEMORY = 500, 10_000
_CLEAR_IMBALANCE = 4.5


class Entry(NamedTuple):
    """One choice. `values` are pairs of a column and a number."""

    in_policy: bool
    share: float
    slot: int
    unit: str | None
    decision_id: str | None
    values: Sequence[tuple[int, float]]


class GroupTotals:
    """Stretch 0 holds the decisions from before the guardrails were armed. Later ones merge as they age.

    A unit is counted in the stretch of its latest visit, so the stretches from any one on count it once.

    Attributes:
        starts: the serial number at which each stretch began.
    """

    def __init__(self) -> None:
        self.armed_at = 0.0
        self.starts = [0, 1]
        # By column, (stretches, ...). One that no guardrail watches has only the first two stretches.
        self._sums: dict[int, Floats] = {}
        self._waiting = array("d")
        self._census = Census()
        self._units = self._variance = 0.0
        # The recent sum of the units' factors, and its variance.
        self._imbalance = self._chance = 0.0

    def arm(self, armed_at: float) -> None:
        if armed_at > self.armed_at:
            self._add_waiting()
            self.armed_at, self.starts, self._variance = armed_at, [0, self.starts[-1] + 1], 0.0
            for column, sums in self._sums.items():
                self._sums[column] = _padded(sums.sum(axis=0, keepdims=True), 2)

    def add(self, entry: Entry, decided_at: float, watched: Collection[int] = (PAYOFF,)) -> None:
        """Its share is above 0 and below 1."""
        in_policy, share, slot, unit, decision_id, values = entry
        if watched and self._variance >= _STRETCH_VARIANCE:
            self._begin_stretch({UNITS, SEEN, *watched})
        stretch = len(self.starts) - 1 if decided_at >= self.armed_at or not self.armed_at else 0
        if unit is not None:
            key = unit_hash(unit)
            # A unit counts again under another share, which may give it the other group.
            units, earlier = self._census.visit(key ^ hash(share) % 2**64, self.starts[stretch])
        else:
            units, earlier = int(not slot), None
            key = int(self._units) + units if decision_id is None else unit_hash(decision_id)
        factor, variance = share if in_policy else share - 1, share * (1 - share)
        cell = in_policy * BUCKETS + key % BUCKETS
        if stretch and not slot:
            self._variance += variance
        if units:
            values = [(UNITS, units), (SEEN, 1), *values]
        if earlier is not None:
            left = bisect_right(self.starts, earlier) - 1
            self._waiting.extend((UNITS, left, cell, factor, -units, SEEN, left, cell, factor, -1))
        elif units:
            self._units += 1
            kept = 1 - 1 / min(max(self._units / 8, _SHORTEST_MEMORY), _LONGEST_MEMORY)
            self._imbalance = kept * self._imbalance + factor
            self._chance = kept * kept * self._chance + variance
        for column, value in values:
            self._waiting.extend((column, stretch, cell, factor, value))
        if len(self._waiting) > _WAITING:
            self._add_waiting()

    @property
    def has_units(self) -> bool:
        return bool(self._census)

    @property
    def short_group(self) -> str | None:
        """The one that has lately had clearly fewer units than its share."""
        # The 1 keeps a few units of a very small group from counting as clear.
        if abs(self._imbalance) <= _CLEAR_IMBALANCE * math.sqrt(self._chance) + 1:
            return None
        return "control" if self._imbalance > 0 else "policy"

    def whole(self) -> dict[int, Floats]:
        """Each column's sums over the whole log."""
        self._add_waiting()
        return {column: sums.sum(axis=0) for column, sums in self._sums.items()}

    def since_each_start(self, column: int) -> Floats:
        """Its sums from each stretch on, without stretch 0."""
        self._add_waiting()
        return _padded(self._column(column), len(self.starts))[:0:-1].cumsum(axis=0)[::-1]

    def arrays(self) -> Arrays:
        self._add_waiting()
        state = [self.armed_at, self._units, self._variance, self._imbalance, self._chance]
        return {
            "groups_state": np.array(state),
            "groups_starts": np.array(self.starts),
            **self._census.arrays(),
            **{f"groups_column_{column}": sums for column, sums in self._sums.items()},
        }

    def restore(self, arrays: Arrays) -> None:
        state = arrays["groups_state"].tolist()
        self.armed_at, self._units, self._variance, self._imbalance, self._chance = state
        self.starts, self._waiting = arrays["groups_starts"].tolist(), array("d")
        self._census.restore(arrays)
        named = ((name.removeprefix("groups_column_"), sums) for name, sums in arrays.items())
        self._sums = {int(column): sums for column, sums in named if column.isdigit()}

    def _begin_stretch(self, watched: Collection[int]) -> None:
        """The newest eight starts remain and, of those between n and 2n stretches old, two."""
        self._add_waiting()
        first, newest = self.starts[1], self.starts[-1] + 1
        later = [(place, start, start - first) for place, start in enumerate(self.starts[2:], 2)]
        kept = [
            0,
            1,
            *(place for place, start, number in later if newest - start < 4 * max(number & -number, 2)),
        ]
        for column in {*self._sums, *watched}:
            sums = self._column(column)
            if column in watched:
                merged = np.add.reduceat(_padded(sums, len(self.starts)), kept)
                self._sums[column] = _padded(merged, len(kept) + 1)
            else:
                self._sums[column] = np.add.reduceat(sums, [0, 1])
        self.starts, self._variance = [*(self.starts[place] for place in kept), newest], 0.0

    def _column(self, column: int) -> Floats:
        return self._sums[column] if column in self._sums else np.zeros((2, *_STRETCH))

    def _add_waiting(self) -> None:
        waiting, self._waiting = np.array(self._waiting).reshape(-1, 5), array("d")
        for column in map(int, np.unique(waiting[:, 0])):
            _, stretches, cells, factors, values = waiting[waiting[:, 0] == column].T
            sums = self._sums[column] = self._column(column)
            places = (stretches.clip(max=len(sums) - 1) * 4 * BUCKETS + cells).astype(np.intp)
            np.add.at(sums.reshape(-1), places, values)
            np.add.at(sums.reshape(-1), places + 2 * BUCKETS, factors * values)


def _padded(sums: Floats, stretches: int) -> Floats:
    return np.concatenate([sums, np.zeros((stretches - len(sums), *_STRETCH))])
