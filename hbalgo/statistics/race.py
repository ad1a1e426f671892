"""Which arm leads now, and which others chance alone cannot have put behind it."""

from collections.abc import Mapping, Sequence

import numpy as np
from numpy.typing import NDArray

from hbalgo.offer import Floats
from hbalgo.statistics.exposure import Offered
from hbalgo.statistics.gaps import Gaps, Reversal, expected_shares
from hbalgo.statistics.intervals import FEWEST_OBSERVATIONS
from hbalgo.statistics.timeline import Timeline

_MOST_CHALLENGES = 3


class Race:
    """The leader among some groups of a timeline's table.

    Attributes:
        gaps: the leader's: over the whole log or, after a reversal, since then.
        reversal: the latest, if recent gaps disagree with those of the whole log.
    """

    def __init__(self, table: Floats, entrants: list[int], sign: float, *, weighted: bool) -> None:
        self.reversal: Reversal | None = None
        shares, start = expected_shares(table[:, :, 0, 0]), 0
        while True:
            self.gaps = _leaders_gaps(table[start:], shares[start:], entrants, sign, weighted)
            if (reversal := self.gaps.reversal(entrants, sign)) is None:
                return
            start += reversal.stretch
            self.reversal = Reversal(start, reversal.group)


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


def comparable(timeline: Timeline, groups: int, *, steady: bool) -> Floats:
    """The timeline's table. `steady` says that every choice was uniform, over the same arms.

    Time cannot confound such choices. If the arms seem to have run apart all the same, the log was sorted
    by arm and its times mean nothing.
    """
    table = timeline.table(groups)
    counts = table[:, :, 0, 0]
    if steady and len(table) > 1 and _meetings(counts) < _meetings(counts.sum(axis=0, keepdims=True)) / 10:
        return timeline.as_one_stretch().table(groups)
    return table


def _meetings(counts: Floats) -> float:
    """How many payoffs are of another arm than one drawn from their stretch."""
    sizes = counts.sum(axis=1)
    return float((sizes - (counts**2).sum(axis=1) / sizes).sum())


def _leaders_gaps(table: Floats, shares: Floats, entrants: list[int], sign: float, weighted: bool) -> Gaps:
    counts = table[:, entrants, 0, 0].sum(axis=0)
    known = np.array(entrants)[may_lead(counts)]
    gaps = Gaps(table, shares, entrants[counts.argmax()], weighted=weighted)
    for _ in range(_MOST_CHALLENGES):
        behind = sign * gaps.values[known]
        if behind.min() >= 0:
            break
        gaps = Gaps(table, shares, int(known[behind.argmin()]), weighted=weighted)
    return gaps
