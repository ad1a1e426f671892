"""The instance of Theorem 3.1 in Shao's thesis, on which every policy's regret is at least d T^(1/p)/192."""

import math
from itertools import product
from typing import Any

import numpy as np

from hbalgo.offer import Offer
from hbalgo.policy import Problem
from hbalgo.scenarios.scenario import Block, Scenario


def lower_bound(
    rng: np.random.Generator, horizon: int = 10_000, dimension: int = 8, order: float = 1.5
) -> Scenario:
    """The arms are the 2^(d/2) corners of the thesis's decision set; `dimension` is even and at most 12."""
    pairs = dimension // 2
    gap = math.pow(horizon, -(order - 1) / order) / 12
    jackpot = math.pow(gap, -1 / (order - 1))
    vectors = np.eye(2)[np.array(list(product((0, 1), repeat=pairs)))].reshape(-1, dimension)
    theta = gap * (1 + np.eye(2)[rng.integers(2, size=pairs)].ravel())
    offer = Offer(vectors)

    def draw(rng: np.random.Generator, rounds: Any) -> Block:
        means = np.broadcast_to(vectors @ theta, (len(rounds), len(vectors)))
        return Block([offer] * len(rounds), means, jackpot * (rng.random(means.shape) < means / jackpot))

    # The jackpot is too rare for any of these to be measured.
    best_mean = dimension * gap
    known = {
        "raw_moment": float(dimension),
        "central_moment": dimension + math.pow(best_mean, order),
        "noise_scale": jackpot / 2,
        "theta_bound": float(np.linalg.norm(theta)),
        "arm_bound": math.sqrt(pairs),
        "payoff_ceiling": jackpot,
        "loss_moment": math.pow(jackpot, order),
        "loss_scale": jackpot,
    }
    return Scenario(
        problem=Problem(arms=offer.arms), horizon=horizon, draw=draw, moment_order=order, known_facts=known
    )
