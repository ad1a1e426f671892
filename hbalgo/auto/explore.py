"""From beliefs about the arms to the probability of each. There is no sampling behind these."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from hbalgo.auto import constants as c
from hbalgo.auto.arrays import TINY, Integers, Mask
from hbalgo.offer import Floats


class Beliefs(NamedTuple):
    """(K,) each arm's utility u, its variance v and its id's column; and whether some arm is a bare id.

    `slopes` is how much utility one unit of the payoff is worth, for all arms or for each.
    Of B offers, the arrays are (B, K), and `bare` may be (B, 1).
    """

    utilities: Floats
    variances: Floats
    ids: Integers
    bare: bool | Mask
    slopes: Floats | float = 1.0

    def of(self, places: Integers) -> "Beliefs":
        return Beliefs(self.utilities[places], self.variances[places], self.ids[places], self.bare)

    def of_offer(self, row: int) -> "Beliefs":
        return Beliefs._make(each[row] if isinstance(each, np.ndarray) else each for each in self)


@dataclass(frozen=True)
class Exploration:
    """How traffic is spread.

    Attributes:
        proving: whether the aim is to name the winner.
        least: the caller's `min_probability`, or -1.
        even_shares, variance_shares: (2,) ε and the share of v that counts, where features or scores
            tell about every arm and where they do not.
        follow_ups: (D + 1,) the traffic that pleasant surprises have bought each id.
        split: (D + 1,) each id's share while load hurts, and otherwise empty.
    """

    proving: bool
    least: float
    even_shares: Floats
    variance_shares: Floats
    follow_ups: Floats
    split: Floats

    @cached_property
    def _follows_up(self) -> bool:
        return bool(self.follow_ups.any())

    def probabilities(self, beliefs: Beliefs) -> Floats:
        count, bare = beliefs.ids.shape[-1], beliefs.bare * 1
        even = self.even_shares[bare]
        if self.proving:
            weights, even = _proving(beliefs), c.PROVING_SHARE
        elif len(self.split):
            weights = self.split[beliefs.ids] + TINY
        else:
            weights = _earning(beliefs, self.variance_shares[bare])
            if self._follows_up:
                bought = self.follow_ups[beliefs.ids]
                weights += bought * (_reduced(weights) / np.maximum(_reduced(bought) / (2 * c.FOLLOW_UP), 1))
        floor = even / count if self.least < 0 else min(self.least, 1 / count)
        probabilities: Floats = weights * ((1 - count * floor) / _reduced(weights)) + floor
        return probabilities


def _reduced(values: Floats | Mask, by: Any = np.add) -> Any:
    """By default the sum, over each offer's arms. One offer's is a number, for speed."""
    return by.reduce(values, -1, keepdims=values.ndim > 1)


def _behind(beliefs: Beliefs) -> tuple[Floats, Floats]:
    """Each arm's gap to its leader, and the leader's variance."""
    utilities = beliefs.utilities
    leader: Any = utilities.argmax(-1)
    if utilities.ndim > 1:
        leader = np.arange(len(leader))[:, None], leader[:, None]
    return utilities[leader] - utilities, beliefs.variances[leader]


def _earning(beliefs: Beliefs, share: float | Floats) -> Floats:
    """A challenger's weight falls with its gap in standard deviations, against the leader's 1."""
    (gaps, own), variances = _behind(beliefs), beliefs.variances
    # Playing the leader teaches too, so an arm is explored only as far as it is the less well known.
    gap_variances = np.maximum(variances - own, c.LEAST_VARIANCE * (variances + own))
    weights: Floats = np.exp(gaps * gaps / (-share * gap_variances - 1e-100))
    leaders = gaps == 0
    weights[leaders] = 0
    # Many challengers get more than the strongest alone would, and less than their sum.
    weights *= np.sqrt(_reduced(weights, np.maximum) / (_reduced(weights) + TINY))
    weights[leaders] = 1
    return weights


def _proving(beliefs: Beliefs) -> Floats:
    """Top-two: half to the leader, and half to the challengers by how likely each is to beat it."""
    gaps, own = _behind(beliefs)
    leaders = gaps == 0
    scores = np.where(leaders, 1e300, gaps**2 / (2 * (beliefs.variances + own) + 1e-100))
    weights = np.exp(scores.min(-1, keepdims=True) - scores)
    shares: Floats = leaders + (_reduced(leaders) == 1) * weights / _reduced(weights)
    return shares
