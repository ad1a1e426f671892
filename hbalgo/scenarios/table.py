"""A world replayed from recorded payoffs."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from hbalgo.facts import Goal
from hbalgo.offer import Floats, Offer
from hbalgo.policy import Problem
from hbalgo.scenarios.scenario import Block, Scenario


def from_table(arms: Sequence[str], payoffs: Floats, goal: Goal, horizon: int, *, resample: bool) -> Scenario:
    """Replay (rows, K) payoffs: rows drawn with replacement, or in order and round again at the end.

    An arm's mean is that of its column. The variance of recorded payoffs may well be infinite, so the
    moment order is 1.5.
    """
    offer = Offer(arms)
    column_means = payoffs.mean(axis=0)

    def draw(rng: np.random.Generator, rounds: Any) -> Block:
        rows = rng.integers(len(payoffs), size=len(rounds)) if resample else rounds % len(payoffs)
        return Block(
            [offer] * len(rounds), np.broadcast_to(column_means, (len(rows), len(arms))), payoffs[rows]
        )

    return Scenario(problem=Problem(goal, arms=offer.arms), horizon=horizon, draw=draw, moment_order=1.5)
