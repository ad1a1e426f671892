"""Exact counts and sums by the minute, hour or day of the decision. Older ones are kept in longer steps."""

from dataclasses import dataclass, field
from typing import Self

import numpy as np

from hbalgo.offer import Floats
from hbalgo.statistics.moments import Groups

HOUR, DAY = 3600, 86_400
# Each divides the next, so that short steps add up to long ones exactly.
STEPS = (60, 300, 900, HOUR, 3 * HOUR, 6 * HOUR, *(DAY * days for days in (1, 7, 28, 364, 3640, 36_400)))
# A step is kept until it is this many of its own lengths old.
KEPT_STEPS = 100
_ARMS_IN_A_STEP = 12
_FIRST_MONDAY = 4 * DAY
# An imported log can hold any time.
_LATEST = 2e11


def step_start(times: Floats | float, steps: Floats | float) -> Floats:
    starts: Floats = np.floor((np.asarray(times) - _FIRST_MONDAY) / steps) * steps + _FIRST_MONDAY
    return starts


@dataclass(frozen=True)
class Calendar:
    """Never changed once made. Within a step, all but the busiest arms join group 0.

    Attributes:
        cells: (n, 4): a step's start, an arm's group, a count and the sum of its payoffs. Oldest first.
    """

    cells: Floats = field(default_factory=lambda: np.zeros((0, 4)))

    @property
    def size(self) -> int:
        return int(self.cells[:, 2].sum())

    def with_payoffs(self, times: Floats, groups: Groups, payoffs: Floats) -> Self:
        new = np.stack([step_start(times.clip(0, _LATEST), STEPS[0]), groups, np.ones(len(times)), payoffs])
        cells = np.concatenate([self.cells, new.T])
        ages = cells[:, 0].max() - cells[:, 0]
        steps = np.take(STEPS, np.searchsorted(STEPS, ages / KEPT_STEPS))
        cells[:, 0] = step_start(cells[:, 0], steps)
        cells = _merged(cells)
        cells = cells[np.lexsort((-cells[:, 2], cells[:, 1] == 0, cells[:, 0]))]
        ranks = np.arange(len(cells)) - cells[:, 0].searchsorted(cells[:, 0])
        cells[ranks >= _ARMS_IN_A_STEP, 1] = 0
        return type(self)(_merged(cells))

    def regrouped(self, groups: Groups) -> Self:
        """With group g as `groups[g]`."""
        cells = self.cells.copy()
        cells[:, 1] = groups[cells[:, 1].astype(np.intp)]
        return type(self)(_merged(cells))


def _merged(cells: Floats) -> Floats:
    cells = cells[np.lexsort((cells[:, 1], cells[:, 0]))]
    firsts = np.flatnonzero(np.diff(cells[:, :2], axis=0, prepend=np.nan).any(axis=1))
    return np.hstack([cells[firsts, :2], np.add.reduceat(cells[:, 2:], firsts)])
