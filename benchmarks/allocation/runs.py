"""Plays the policy through a table of returns."""

from typing import Any

import numpy as np

from hbalgo import create_policy
from hbalgo.allocation import Backtest, Period, backtest
from hbalgo.offer import Floats

COST = 0.001


def arm_ids(returns: Floats) -> list[str]:
    return [str(column) for column in range(returns.shape[1])]


def backtest_policy(
    returns: Floats,
    *,
    totals: bool = False,
    seed: int = 0,
    log: list[Period] | None = None,
    **parameters: Any,
) -> Backtest:
    """With `totals` the policy is told only what its whole allocation made. `log` gains each period."""
    policy = create_policy("portfolio", cost=COST, **parameters)
    rng = np.random.default_rng([seed, 1])

    def report(row: int, period: Period) -> None:
        policy.update(Period(period.weights, period.holdings, payoff=period.total) if totals else period)
        if log is not None:
            log.append(period)

    return backtest(
        arm_ids(returns), returns, lambda row, arms, held: policy.allocate(arms, held, rng), report, cost=COST
    )
