"""Which arm leads now."""

import math
from collections.abc import Collection
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from hbalgo.offer import Floats
from hbalgo.statistics.infer.gaps import Gaps, Pairs
from hbalgo.statistics.intervals import FEWEST_OBSERVATIONS

_MOST_CHALLENGES = 6


class Race(NamedTuple):
    """The leader's gaps from the stretch `since` on: that of the latest reversal, or 0."""

    gaps: Gaps
    since: int


def race(pairs: Pairs, on_offer: Collection[str], sign: float) -> Race | None:
    """None if no arm on offer has a payoff."""
    counts = pairs.table[:, :, 0, 0].sum(axis=0)
    entrants = [group for group, arm in enumerate(pairs.arms, 1) if arm in on_offer and counts[group]]
    since = 0
    while entrants:
        gaps = _leaders_gaps(pairs, since, entrants, sign)
        if not (stretch := gaps.reversal(entrants, sign)):
            return Race(gaps, since)
        since += stretch
    return None


def may_lead(counts: Floats) -> NDArray[np.bool_]:
    """A few lucky payoffs make no leader."""
    return counts >= min(FEWEST_OBSERVATIONS, float(counts.max(initial=0)) / 4)


def _leaders_gaps(pairs: Pairs, since: int, entrants: list[int], sign: float) -> Gaps:
    counts = pairs.table[since:, entrants, 0, 0].sum(axis=0)
    known = np.array(entrants)[may_lead(counts)]
    # Of many seldom chosen arms one always looks ahead, so they must be further ahead than that one would.
    seldom = counts[may_lead(counts)] < counts.max() / 4
    luck = seldom * math.sqrt(3 * math.log(max(seldom.sum(), 1)))
    # Pairs meet at different times, so each arm may have another ahead. The least beaten then leads.
    challenger, tried = entrants[counts.argmax()], dict[int, tuple[float, Gaps]]()
    while challenger not in tried and len(tried) < _MOST_CHALLENGES:
        gaps = Gaps(pairs, challenger, since)
        behind = sign * gaps.values[known] + luck * gaps.errors[known]
        tried[challenger] = float(behind.min()), gaps
        if behind.min() < 0:
            challenger = int(known[behind.argmin()])
    return max(tried.values(), key=lambda each: each[0])[1]
