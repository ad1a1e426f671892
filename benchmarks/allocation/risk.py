"""A cautious policy, walk-forward on real prices, beside skfolio's minimum variance and minimum CVaR."""

import warnings
from collections.abc import Callable, Iterator
from importlib.metadata import distribution

import numpy as np
import pandas as pd
from skfolio import RiskMeasure, datasets
from skfolio.optimization import MeanRisk

from benchmarks.allocation.runs import COST, arm_ids
from benchmarks.pages import table
from hbalgo import create_policy
from hbalgo.allocation import Period, backtest
from hbalgo.allocation.backtest import Allocate, Performance, Report
from hbalgo.offer import Floats

RISK_AVERSION = 100
_YEAR, _MONTH = 252, 21
# The deepest fall depends much on the day of the month on which the peer happens to be fitted again.
_REFIT_DAYS = (0, 7, 14)
_MEASURES = {"variance": RiskMeasure.VARIANCE, "cvar": RiskMeasure.CVAR}


def _price_sets() -> Iterator[tuple[str, pd.DataFrame]]:
    shares = datasets.load_sp500_dataset()
    yield "20 shares, 2014–2022 (tuned on)", shares["2014":"2022"]
    yield "20 shares, 2005–2011", shares["2005":"2011"]
    yield "5 factor funds, 2014–2022", datasets.load_factors_dataset()
    for name in ("djia", "sp500", "tse"):
        path = distribution("universal-portfolios").locate_file(f"universal/data/{name}.csv")
        yield f"`{name}`", pd.read_csv(str(path))


def _after_a_year(returns: Floats, allocate: Allocate, report: Report) -> Performance:
    return backtest(arm_ids(returns), returns[_YEAR:], allocate, report, cost=COST).policy


def _ours(returns: Floats, risk: str) -> Performance:
    policy = create_policy("portfolio", cost=COST, risk_aversion=RISK_AVERSION, risk=risk)
    rng = np.random.default_rng(0)
    for row in returns[:_YEAR].tolist():
        policy.update(Period({}, payoffs=dict(zip(arm_ids(returns), row, strict=True))))
    return _after_a_year(
        returns,
        lambda row, arms, held: policy.allocate(arms, held, rng),
        lambda row, each: policy.update(each),
    )


def _theirs(returns: Floats, risk: str, refit_day: int) -> Performance:
    def allocate(row: int, arms: list[str], holdings: dict[str, float]) -> dict[str, float]:
        if row and row % _MONTH != refit_day:
            return holdings
        with warnings.catch_warnings(action="ignore"):
            weights = MeanRisk(risk_measure=_MEASURES[risk]).fit(returns[row : row + _YEAR]).weights_.clip(0)
        return dict(zip(arms, (weights / weights.sum()).tolist(), strict=True))

    return _after_a_year(returns, allocate, lambda row, period: None)


def _cells(ours: Performance, theirs: list[Performance]) -> list[str]:
    def mean(figure: Callable[[Performance], float]) -> float:
        return float(np.mean([figure(each) for each in theirs]))

    falls = [each.max_drawdown for each in theirs]
    return [
        f"{ours.volatility:.1%}",
        f"{ours.volatility / mean(lambda each: each.volatility):.2f}",
        f"{ours.max_drawdown:.1%}",
        f"{min(falls):.1%} to {max(falls):.1%}",
        f"{ours.max_drawdown / np.mean(falls):.2f}",
        f"{ours.turnover:.1f}, {mean(lambda each: each.turnover):.1f}",
    ]


def report() -> str:
    rows = []
    for name, prices in _price_sets():
        returns = prices.pct_change().to_numpy()[1:]
        for risk in _MEASURES:
            theirs = [_theirs(returns, risk, day) for day in _REFIT_DAYS]
            rows.append([name, f"`{risk}`", *_cells(_ours(returns, risk), theirs)])
    headings = ["Volatility", "Over skfolio's", "Deepest fall", "skfolio's", "Over their mean"]
    return table(["Prices", "`risk`", *headings, "Turnover, and theirs"], rows)
