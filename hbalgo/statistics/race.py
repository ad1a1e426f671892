"""Which arm leads now, and which others chance alone cannot have put behind it."""

from collections.abc import Collection, Mapping, Sequence
from typing import Self

import numpy as np
from numpy.typing import NDArray

from hbalgo.offer import Floats
from hbalgo.statistics.exposure import Offered
from hbalgo.statistics.gaps import Gaps, expected_shares
from hbalgo.statistics.intervals import FEWEST_OBSERVATIONS
from hbalgo.statistics.timeline import Timeline

_MOST_CHALLENGES = 3


class Race:
    """The leader among some groups of a timeline's table.

    Attributes:
        gaps: the leader's: over the whole log or, after a reversal, since then.
        since: the stretch of the latest reversal; 0 if recent gaps agree with those of the whole log.
    """

    def __init__(self, table: Floats, entrants: list[int], sign: float, *, weighted: bool) -> None:
        self.since = 0
        while True:
            self.gaps = _leaders_gaps(table[self.since :], entrants, sign, weighted)
            if not (stretch := self.gaps.reversal(entrants, sign)):
                return
            self.since += stretch

    @classmethod
    def among(
        cls, on_offer: Collection[str], arms: Sequence[str], table: Floats, sign: float, *, weighted: bool
    ) -> Self | None:
        """None if no arm on offer has a payoff. Group g is `arms[g - 1]`."""
        counts = table[:, :, 0, 0].sum(axis=0)
        entrants = [group for group, arm in enumerate(arms, 1) if arm in on_offer and counts[group]]
        return cls(table, entrants, sign, weighted=weighted) if entrants else None


def may_lead(counts: Floats) -> NDArray[np.bool_]:
    """A few lucky payoffs make no leader."""
    return counts >= min(FEWEST_OBSERVATIONS, float(counts.max(initial=0)) / 4)


def offered_lately(offered: Mapping[str, Offered], size: int) -> set[str]:
    return {arm for arm, offers in offered.items() if _lately(offers.last, offers.uniform_choices, size)}


def chosen_lately(arms: Sequence[str], table: Floats) -> set[str]:
    """For a log that does not say what was offered."""
    counts = table[:, :, 0, 0]
    ends = counts.sum(axis=1).cumsum()
    return {
        arm
        for arm, own in zip(arms, counts.T[1:], strict=True)
        if own.any() and _lately(ends[own > 0][-1], own.sum(), ends[-1])
    }


def _lately(last: float, choices: float, size: float) -> bool:
    """An arm is retired once it has been absent for long, given how often it used to come up."""
    return last > size / 2 and (size - last) * choices / last < FEWEST_OBSERVATIONS


def comparable(timeline: Timeline, groups: int, *, timeless: bool) -> Floats:
    """The timeline's table. `timeless` says that the log has no times, or chose uniformly from one offer.

    If the arms of such a log seem to have run apart, it was sorted by arm and its order means nothing.
    """
    table = timeline.table(groups)
    counts = table[:, :, 0, 0]
    if timeless and len(table) > 1 and _meetings(counts) < _meetings(counts.sum(axis=0, keepdims=True)) / 10:
        return timeline.as_one_stretch().table(groups)
    return table


def _meetings(counts: Floats) -> float:
    """How many payoffs are of another arm than one drawn from their stretch."""
    sizes = counts.sum(axis=1)
    return float((sizes - (counts**2).sum(axis=1) / sizes).sum())


def _leaders_gaps(table: Floats, entrants: list[int], sign: float, weighted: bool) -> Gaps:
    counts = table[:, entrants, 0, 0].sum(axis=0)
    known = np.array(entrants)[may_lead(counts)]
    shares = expected_shares(table[:, :, 0, 0]) if weighted else None
    gaps = Gaps(table, entrants[counts.argmax()], shares)
    for _ in range(_MOST_CHALLENGES):
        behind = sign * gaps.values[known]
        if behind.min() >= 0:
            break
        gaps = Gaps(table, int(known[behind.argmin()]), shares)
    return gaps
