"""From beliefs about the arms to the probability of each. There is no sampling behind these."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from hbalgo.auto import constants as c
from hbalgo.auto.arrays import TINY, Integers
from hbalgo.offer import Floats


class Beliefs(NamedTuple):
    """(K,) each arm's utility u, its variance v and its id's column; and whether some arm is a bare id.

    `slopes` is how much utility one unit of the payoff is worth, for all arms or for each.
    """

    utilities: Floats
    variances: Floats
    ids: Integers
    bare: bool
    slopes: Floats | float = 1.0

    def of(self, places: Integers) -> "Beliefs":
        return Beliefs(self.utilities[places], self.variances[places], self.ids[places], self.bare)


@dataclass(frozen=True)
class Exploration:
    """How traffic is spread.

    Attributes:
        proving: whether the aim is to name the winner.
        least: the caller's `min_probability`, or -1.
        even_shares, doubts: (2,) ε and the share of the variance that counts, where features or scores
            tell about every arm and where they do not.
        follow_ups: (D + 1,) the traffic that pleasant surprises have bought each id.
        split: (D + 1,) each id's share while load hurts, and otherwise empty.
    """

    proving: bool
    least: float
    even_shares: Floats
    doubts: Floats
    follow_ups: Floats
    split: Floats

    @cached_property
    def _follows_up(self) -> bool:
        return bool(self.follow_ups.any())

    def probabilities(self, beliefs: Beliefs) -> Floats:
        count, even = len(beliefs.ids), float(self.even_shares[int(beliefs.bare)])
        if self.proving:
            weights, even = _proving(beliefs), c.PROVING_SHARE
        elif len(self.split):
            weights = self.split[beliefs.ids] + TINY
        else:
            weights = _earning(beliefs, self.doubts[int(beliefs.bare)])
            if self._follows_up:
                bought = self.follow_ups[beliefs.ids]
                weights += bought * (weights.sum() / max(bought.sum() / (2 * c.FOLLOW_UP), 1))
        floor = even / count if self.least < 0 else min(self.least, 1 / count)
        probabilities: Floats = weights * ((1 - count * floor) / weights.sum()) + floor
        return probabilities


def _earning(beliefs: Beliefs, share: float) -> Floats:
    """A challenger's weight falls with its gap in standard deviations, against the leader's 1."""
    utilities, variances = beliefs.utilities, beliefs.variances
    leader = utilities.argmax()
    gaps, own = utilities[leader] - utilities, variances[leader]
    # Playing the leader teaches too, so an arm is explored only as far as it is the less well known.
    doubts = np.maximum(variances - own, c.LEAST_DOUBT * (variances + own))
    weights: Floats = np.exp(gaps * gaps / (-share * doubts - 1e-100))
    leaders = gaps == 0
    weights[leaders] = 0
    # Many challengers get more than the strongest alone would, and less than their sum.
    if (crowd := weights.sum()) > 1e-100:
        weights *= (weights.max() / crowd) ** 0.5
    weights[leaders] = 1
    return weights


def _proving(beliefs: Beliefs) -> Floats:
    """Top-two: half to the leader, and half to the challengers by how likely each is to beat it."""
    utilities, variances = beliefs.utilities, beliefs.variances
    leader = utilities.argmax()
    gaps = utilities[leader] - utilities
    leaders = gaps == 0
    if leaders.sum() > 1 or leaders.all():
        return np.where(leaders, 1.0, 0.0)
    scores = np.where(leaders, np.inf, gaps**2 / (2 * (variances + variances[leader]) + 1e-100))
    weights = np.exp(scores.min() - scores)
    shares: Floats = leaders + weights / weights.sum()
    return shares
