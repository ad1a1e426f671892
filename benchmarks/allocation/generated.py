"""Markets in which the means are known: how much of the gain is found, and what a bad print does."""

from copy import deepcopy
from typing import NamedTuple

import numpy as np

from benchmarks.allocation.runs import COST, arm_ids, backtest_policy
from benchmarks.pages import table
from hbalgo import create_policy
from hbalgo.allocation import Period, Portfolio
from hbalgo.allocation.period import drifted
from hbalgo.offer import Floats

PERIODS = 2000
# The constants were chosen on seeds below this.
FIRST_SEED = 1000
_MISPRINTED_PERIODS = (10, 30, 100, 300, 1000)
_FOLLOWED_PERIODS = 10


class Market(NamedTuple):
    means: Floats
    scale: float

    def returns(self, seed: int) -> Floats:
        rng = np.random.default_rng(seed)
        shocks = rng.standard_t(3, (PERIODS, 1)) + rng.standard_t(3, (PERIODS, len(self.means)))
        return self.means + self.scale * shocks


MARKETS = {
    "plain": Market(np.linspace(-0.002, 0.002, 10), 0.005),
    "faint": Market(np.linspace(-0.002, 0.002, 10), 0.01),
    "two of ten": Market(np.repeat([0, 0.002], [8, 2]), 0.01),
}


def _share_of_gain(market: Market, seed: int, totals: bool) -> float:
    """Expected returns, so that luck does not count. Only the policy is charged for its trades."""
    log: list[Period] = []
    backtest_policy(market.returns(seed), totals=totals, seed=seed, log=log)
    net = np.mean([market.means @ list(period.weights.values()) - COST * period.turnover for period in log])
    return float((net - market.means.mean()) / (market.means.max() - market.means.mean()))


def gain_report(seeds: range) -> str:
    def cell(market: Market, totals: bool) -> str:
        shares = [_share_of_gain(market, seed, totals) for seed in seeds]
        return (
            f"{np.mean(shares):.0%} ± {np.std(shares, ddof=1) / len(shares) ** 0.5:.0%} ({min(shares):.0%})"
        )

    rows = [[name, cell(market, False), cell(market, True)] for name, market in MARKETS.items()]
    return table(["Market", "Each arm's return", "Totals alone"], rows)


def _step(policy: Portfolio, weights: dict[str, float], told: Floats, true: Floats) -> dict[str, float]:
    """The next weights. The holdings drift by the true returns, whatever the policy is told."""
    policy.update(Period(weights, payoffs=dict(zip(weights, told.tolist(), strict=True))))
    holdings = drifted(weights, dict(zip(weights, true.tolist(), strict=True)))
    return policy.allocate(list(weights), holdings, np.random.default_rng(0))


def _path(policy: Portfolio, weights: dict[str, float], told: Floats, true: Floats) -> Floats:
    policy, path = deepcopy(policy), []
    for rows in zip(told, true, strict=True):
        weights = _step(policy, weights, *rows)
        path.append(list(weights.values()))
    return np.array(path)


def _moves(returns: Floats, risk_aversion: float) -> Floats:
    """(misprinted periods, arms): the most that any weight then differs from what it would have been."""
    policy = create_policy("portfolio", cost=COST, risk_aversion=risk_aversion)
    weights, moves = policy.allocate(arm_ids(returns), {}, np.random.default_rng(0)), []
    for period, row in enumerate(returns[: max(_MISPRINTED_PERIODS)]):
        if period + 1 in _MISPRINTED_PERIODS:
            true = returns[period : period + _FOLLOWED_PERIODS]
            clean = _path(policy, weights, true, true)
            for arm in range(len(row)):
                told = true.copy()
                told[0, arm] *= 100
                moves.append(np.abs(_path(policy, weights, told, true) - clean).max())
        weights = _step(policy, weights, row, row)
    return np.reshape(moves, (len(_MISPRINTED_PERIODS), -1))


def misprint_report(seeds: range) -> str:
    rows = []
    for risk_aversion in (1, 30):
        tables = [market.returns(seed) for market in MARKETS.values() for seed in seeds]
        moves = np.hstack([_moves(returns, risk_aversion) for returns in tables])
        largest = [f"{move:.3f}" for move in moves.max(axis=1)]
        rows.append([risk_aversion, *largest, f"{(moves > 0.05).sum()} of {moves.size}"])
    return table(["`risk_aversion`", *(f"Period {at:,}" for at in _MISPRINTED_PERIODS), "Above 0.05"], rows)
