"""From beliefs about the arms to the probability of each. There is no sampling behind these."""

from typing import NamedTuple

import numpy as np

from hbalgo.auto import constants as c
from hbalgo.auto.arrays import TINY
from hbalgo.offer import Floats


class Beliefs(NamedTuple):
    """(K,) each arm's estimated mean, up to a constant, and the variance of that."""

    means: Floats
    variances: Floats


def earning(beliefs: Beliefs, noise: float, count: float) -> Floats:
    """A challenger weighs exp(-z²) against the leader's 1, with z its gap in standard deviations.

    A model of the context can be sure of what it never tried there. Given the `noise`'s variance, every arm
    keeps enough weight to show that, after `count` observations.
    """
    means, variances = beliefs
    leader = means.argmax()
    gaps, own = means[leader] - means, variances[leader]
    # Playing the leader teaches too, so an arm is explored only as far as it is the less well known.
    doubts = np.maximum(variances - own, c.LEAST_DOUBT * (variances + own))
    weights = np.exp(gaps * gaps / (-TINY - doubts))
    leaders = gaps == 0
    weights[leaders] = 0
    crowd = weights.sum()
    if crowd > 1e-100:
        weights *= (weights.max() / crowd) ** c.CROWDING
    if noise:
        weights += 1 / (gaps * gaps * (count / (c.CURIOSITY * noise)) + len(gaps) * count**0.5 / 2)
    weights[leaders] = 1
    shares: Floats = weights / weights.sum()
    return shares


def proving(beliefs: Beliefs) -> Floats:
    """Top-two: half to the leader, and half to the challengers by how likely each is to beat it."""
    means, variances = beliefs
    leader = means.argmax()
    gaps = means[leader] - means
    leaders = gaps == 0
    shares: Floats = leaders / leaders.sum()
    if leaders.sum() > 1 or leaders.all():
        return shares
    scores = np.where(leaders, np.inf, gaps**2 / (2 * (variances + variances[leader]) + TINY))
    weights = np.exp(scores.min() - scores)
    shares += weights / weights.sum()
    return shares / 2
