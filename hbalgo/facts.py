"""What a theorem needs to know about a world, from which each policy derives its parameters."""

from dataclasses import dataclass
from typing import Literal, Self

import numpy as np

from hbalgo.offer import Floats

Goal = Literal["maximize", "minimize"]

# Keeps the bounds of constant payoffs inside every policy's limits.
_SMALLEST_BOUND = 1e-12


@dataclass(frozen=True, kw_only=True)
class Facts:
    """Moments are those of the worst arm. A loss is the payoff, or `payoff_ceiling` minus it."""

    goal: Goal
    horizon: int
    moment_order: float
    raw_moment: float
    central_moment: float
    noise_scale: float
    theta_bound: float
    arm_bound: float
    payoff_ceiling: float | None
    loss_moment: float
    loss_scale: float

    @classmethod
    def measure(cls, payoffs: Floats, means: Floats, goal: Goal, horizon: int, moment_order: float) -> Self:
        """Estimate from (n, K) payoffs and their means, taking the arms to be one-hot."""
        # A high quantile, not the maximum: one outlier would make every loss nearly the same.
        ceiling = float(np.quantile(payoffs, 0.999)) if goal == "maximize" else None
        losses = payoffs if ceiling is None else ceiling - payoffs

        def moment(values: Floats, order: float) -> float:
            return max(float((np.abs(values) ** order).mean(axis=0).max()), _SMALLEST_BOUND)

        return cls(
            goal=goal,
            horizon=horizon,
            moment_order=moment_order,
            raw_moment=moment(payoffs, moment_order),
            central_moment=moment(payoffs - means, moment_order),
            noise_scale=moment(payoffs - means, 2) ** 0.5,
            theta_bound=max(float(np.linalg.norm(means.mean(axis=0))), _SMALLEST_BOUND),
            arm_bound=1.0,
            payoff_ceiling=ceiling,
            loss_moment=moment(losses, moment_order),
            loss_scale=max(float(np.quantile(np.abs(losses), 0.95)), moment(losses, 1)),
        )
