"""Plays a table of returns in order, against equal weights and buy-and-hold."""

import math
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from statistics import NormalDist
from typing import Literal

import numpy as np
from numpy.typing import ArrayLike

from hbalgo.allocation.period import Costs, Period, Weights, drifted, equal_weights, traded
from hbalgo.allocation.track import Interval, Mean, Track, growth_from, log_growth
from hbalgo.errors import InvalidInput
from hbalgo.offer import MAX_PAYOFF, ArmSet, Floats

# Each is first given the row's number, from 0.
Allocate = Callable[[int, list[str], dict[str, float]], Weights]
Report = Callable[[int, Period], object]


@dataclass(frozen=True)
class Performance:
    """Net of cost. `growth` is the compound rate; it, `volatility` and `turnover` are per year."""

    growth: float
    volatility: float | None
    turnover: float
    max_drawdown: float
    # The mean return of the worst 5% of periods.
    cvar: float | None
    # What 1 had grown to at the end of each period.
    wealth: list[float]


@dataclass(frozen=True)
class Comparison:
    """The policy's logarithmic growth per year minus another's, with a 95% interval for one look."""

    difference: float
    interval: Interval | None
    verdict: Literal["better", "worse", "within_chance", "too_few_periods"]


@dataclass(frozen=True)
class Backtest:
    periods: int
    policy: Performance
    equal_weights: Performance
    buy_and_hold: Performance
    versus_equal_weights: Comparison
    versus_buy_and_hold: Comparison
    latest_weights: dict[str, float]


def backtest(
    arms: Sequence[str],
    returns: ArrayLike,
    allocate: Allocate,
    report: Report,
    *,
    cost: float = 0.0,
    costs: Mapping[str, float] | None = None,
    periods_per_year: float = 252,
    hold_through_gaps: bool = True,
) -> Backtest:
    """Play `returns`, which has a row for each period, a column for each arm and NaN where one is unknown.

    An arm is offered from its first known return to its last, and earns 0 in a gap between them. Without
    `hold_through_gaps` it is not offered in a gap. A row with no known return is skipped. All three books
    start in cash, and their holdings drift with the returns. An arm in `costs` pays that in place of `cost`.
    """
    ids = ArmSet(arms).ids
    table = _checked_table(ids, returns)
    for name, each in {"cost": cost, **{f"costs.{arm}": own for arm, own in (costs or {}).items()}}.items():
        if not 0 <= each <= 1:
            raise InvalidInput(f"{name}: must be 0 to 1, not {each}")
    if not 0 < periods_per_year < math.inf:
        raise InvalidInput(f"periods_per_year: must be above 0, not {periods_per_year}")
    policy, equal, passive = (_Book(Costs(cost, costs or {}), periods_per_year) for _ in range(3))
    bought: list[str] = []
    for row, offered, payoffs in _rows(ids, table, hold_through_gaps):
        try:
            chosen = allocate(row, offered, dict(policy.holdings))
            period = policy.hold({**dict.fromkeys(offered, 0.0), **chosen}, payoffs)
        except InvalidInput as error:
            raise InvalidInput(f"{error} (period {row + 1})") from error
        report(row, period)
        equal.hold(equal_weights(offered), payoffs)
        passive.hold(_still_held(passive.holdings, offered, bought), payoffs)
        bought = offered
    return Backtest(
        periods=len(policy.logs),
        policy=policy.performance(),
        equal_weights=equal.performance(),
        buy_and_hold=passive.performance(),
        versus_equal_weights=policy.versus(equal),
        versus_buy_and_hold=policy.versus(passive),
        latest_weights=dict(period.weights),
    )


def _checked_table(arms: Sequence[str], returns: ArrayLike) -> Floats:
    misshapen = InvalidInput(f"returns: must be rows of {len(arms)} numbers, one for each arm")
    try:
        table = np.asarray(returns, np.float64)
    except ValueError as error:
        raise misshapen from error
    if table.shape[1:] != (len(arms),):
        raise misshapen
    if np.isnan(table).all():
        raise InvalidInput("returns: the table has no numbers")
    if len(wrong := np.argwhere(np.abs(table) > MAX_PAYOFF)):
        row, column = wrong[0]
        raise InvalidInput(
            f"returns: that of {arms[column]!r} in period {row + 1} must be at most {MAX_PAYOFF:g} in size"
        )
    return table


def _rows(
    arms: Sequence[str], table: Floats, hold_through_gaps: bool
) -> Iterator[tuple[int, list[str], dict[str, float]]]:
    known = listed = ~np.isnan(table)
    if hold_through_gaps:
        listed = np.logical_or.accumulate(known) & np.logical_or.accumulate(known[::-1])[::-1]
    for row in np.flatnonzero(known.any(axis=1)).tolist():
        offered = [arm for arm, is_listed in zip(arms, listed[row].tolist(), strict=True) if is_listed]
        cells = zip(arms, table[row].tolist(), strict=True)
        yield row, offered, {arm: payoff for arm, payoff in cells if not math.isnan(payoff)}


def _still_held(holdings: Weights, offered: list[str], bought: Collection[str]) -> Weights:
    """Buy-and-hold gives an arm an equal share when it comes, and spreads one that leaves."""
    bought = set(bought)
    weights = {arm: share for arm, share in equal_weights(offered).items() if arm not in bought}
    kept = {arm: holdings.get(arm, 0.0) for arm in offered if arm in bought}
    if not (whole := math.fsum(kept.values())):
        return equal_weights(offered)
    return weights | {arm: weight / whole * len(kept) / len(offered) for arm, weight in kept.items()}


class _Book:
    def __init__(self, costs: Costs, periods_per_year: float) -> None:
        self.costs, self.year = costs, periods_per_year
        self.holdings: dict[str, float] = {}
        self.track = Track()
        self.logs: list[float] = []

    def hold(self, weights: Weights, payoffs: dict[str, float]) -> Period:
        period = Period(weights, self.holdings, payoffs)
        net = period.total - traded(period.holdings, period.weights, self.costs)
        self.track.add_period(net, period.turnover)
        self.logs.append(log_growth(net))
        self.holdings = drifted(period.weights, payoffs)
        return period

    def performance(self) -> Performance:
        years, deviation = self.track.count / self.year, self.track.deviation()
        return Performance(
            growth=growth_from(self.track.log / years) - 1,
            volatility=None if deviation is None else deviation * math.sqrt(self.year),
            turnover=self.track.traded / years,
            max_drawdown=self.track.max_drawdown(),
            cvar=self.track.worst.mean(),
            wealth=[growth_from(log) for log in np.cumsum(self.logs).tolist()],
        )

    def versus(self, other: "_Book") -> Comparison:
        lead = Mean()
        for own, its in zip(self.logs, other.logs, strict=True):
            # Books that differ by rounding alone are the same.
            lead.add(self.year * round(own - its, 12))
        interval = lead.interval(NormalDist().inv_cdf(0.975))
        if interval is None:
            return Comparison(lead.mean, None, "too_few_periods")
        low, high = interval
        return Comparison(
            lead.mean, interval, "better" if low > 0 else "worse" if high < 0 else "within_chance"
        )
