"""The policy on the daily prices that universal-portfolios ships, beside that package's own algorithms."""

from typing import Any

import numpy as np
from universal import algos, tools

from benchmarks.allocation.runs import COST, arm_ids, backtest_policy
from benchmarks.pages import table
from hbalgo.allocation import Backtest, backtest

# The constants were chosen on the package's other two sets, msci and nyse_o.
HELD_OUT = ("djia", "sp500", "tse")
_PEERS = {"CRP": algos.CRP, "EG": algos.EG, "ONS": algos.ONS}


def _backtests(name: str) -> dict[str, Backtest]:
    prices = tools.dataset(name)
    returns = prices.pct_change().to_numpy()[1:]

    def peer(algorithm: Any) -> Backtest:
        """The peer chooses the weights, and pays for them by the same accounts as the policy."""
        chosen = algorithm().run(prices, log_progress=False).B[prices.columns].to_numpy()[1:].clip(0)
        rows = (chosen / chosen.sum(axis=1, keepdims=True)).tolist()
        return backtest(
            arm_ids(returns),
            returns,
            lambda row, arms, holdings: dict(zip(arms, rows[row], strict=True)),
            lambda row, period: None,
            cost=COST,
        )

    return {
        "`portfolio`": backtest_policy(returns),
        "`portfolio`, `risk_aversion` 30": backtest_policy(returns, risk_aversion=30),
        **{label: peer(algorithm) for label, algorithm in _PEERS.items()},
    }


def _figures(result: Backtest) -> list[float]:
    own, equal = result.policy, result.equal_weights
    return [
        own.growth,
        own.growth - equal.growth,
        own.volatility / equal.volatility,
        own.turnover,
        own.max_drawdown,
    ]


def _cells(growth: float, lead: float, volatility: float, turnover: float, drawdown: float) -> list[str]:
    return [f"{growth:.1%}", f"{100 * lead:+z.1f}", f"{volatility:.2f}", f"{turnover:.1f}", f"{drawdown:.0%}"]


def report(names: tuple[str, ...]) -> str:
    results = {name: _backtests(name) for name in names}
    rows = []
    for rule in results[names[0]]:
        means = np.mean([_figures(rules[rule]) for rules in results.values()], axis=0)
        verdicts = [rules[rule].versus_equal_weights.verdict for rules in results.values()]
        rows.append([rule, *_cells(*means), f"{verdicts.count('better')}, {verdicts.count('worse')}"])
    return table(["Rule", "Growth", "Lead", "Volatility", "Turnover", "Drawdown", "Sets won, lost"], rows)
