"""A table of returns, from one of returns, percentages or prices; and how many of its periods make a year."""

from contextlib import suppress
from dataclasses import replace
from datetime import datetime, timedelta
from itertools import pairwise
from pathlib import Path
from statistics import median
from typing import IO, Any

import numpy as np

from hbalgo import InvalidInput
from hbalgo.offer import Floats
from hbandit.files.read.cells import shown
from hbandit.files.series.reading import MARKER, looks_like_prices, read_series
from hbandit.files.series.shape import Series

TRADING_DAYS = 252

_USUAL = (1, 2, 4, 12, 26, 52, 365)
# Beyond these, a return is far more often a marker, a slipped decimal point or a change of unit.
_WORST, _BEST = -0.98, 8
# A price that moves by this factor and straight back was mistyped.
_SPIKE = 5
_LEAST_MARKER = -0.09
_ASK = "say how many periods make a year with --periods-per-year"


def read_returns(
    source: Path | IO[bytes],
    *,
    prices: bool = False,
    percent: bool = False,
    as_is: bool = False,
    **reading: Any,
) -> Series:
    """As fractions, the oldest first. The other keywords are those of `read_series`."""
    if prices and percent:
        raise InvalidInput("--percent is for returns; leave it out with --prices")
    series = read_series(source, prices=prices, as_is=as_is, **reading)
    if series.calendars and len(set(days := [time.date() for time in series.calendars[0]])) < len(days):
        # Markets close at different hours. Unless some arm has two numbers in a day, the day is the period.
        with suppress(InvalidInput):
            series = series.gathered(days)
            series.notes.append("The rows of each day are read as one period, which fills blank cells.")
    return _of_prices(series, as_is) if prices else _of_returns(series, percent, as_is)


def _of_returns(series: Series, percent: bool, as_is: bool) -> Series:
    returns = series.values / (100 if percent else 1)
    remedy = "if it stands for no value, name it with --missing" + (
        "" if percent else "; if 1 means 1%, add --percent"
    )
    series.refuse(returns < -1, f"a return of {{value:g}} loses more than everything; {remedy}")
    if not as_is:
        if looks_like_prices(returns) and (np.nanmedian(returns) > 0.25 or np.nanmedian(series.values) > 2):
            raise InvalidInput("the numbers look like prices; add --prices or, if they are returns, --as-is")
        units = "" if percent else "for prices add --prices, and for percentages add --percent; "
        unlikely = _unlikely(returns) | np.isin(series.values, (99, 99.9, 99.99))
        series.refuse(
            unlikely | _repeated_loss(returns), f"a return of {{value:g}} can hardly be real; {units}{MARKER}"
        )
    return replace(series, values=returns)


def _of_prices(series: Series, as_is: bool) -> Series:
    """A price stands until the next, so an arm earns 0 in a gap and the whole move after it."""
    if len(prices := series.values) < 2:
        raise InvalidInput("the file has one row of prices; a return takes two")
    # An arm that is wiped out may end in 0.
    alive = prices > 0
    is_ruin = (prices == 0) & np.logical_or.accumulate(alive) & ~_any_later(alive)
    cause = "a price must be above 0; if {value:g} stands for no value, name it with --missing"
    series.refuse((prices <= 0) & ~is_ruin, f"{cause}; if these are returns, leave out --prices")
    known = alive | (is_ruin & (is_ruin.cumsum(axis=0) == 1))
    places = np.where(known, np.arange(len(prices))[:, None], 0)
    standing = np.take_along_axis(prices, np.maximum.accumulate(places), axis=0)
    # An arm leaves with its last price.
    before = np.where(_any_later(known)[:-1], standing[:-1], np.nan)
    series, returns = series.taken(range(1, len(prices))), standing[1:] / before - 1
    if not as_is:
        factors = np.nan_to_num(returns + 1, nan=1)
        is_up, is_down = factors >= _SPIKE, factors <= 1 / _SPIKE
        spikes = np.zeros_like(is_up)
        spikes[:-1] = (is_up[:-1] & is_down[1:]) | (is_down[:-1] & is_up[1:])
        cause = "a jump in price from {before:g} to {value:g} can hardly be real; mend it or, " + MARKER
        series.refuse(_unlikely(returns) | spikes, cause, before=before)
    return replace(series, values=returns)


def _unlikely(returns: Floats) -> Any:
    """An arm's last return may lose everything."""
    is_ruin = (returns == -1) & ~_any_later(np.nan_to_num(returns) != 0)
    return (returns >= _BEST) | ((returns <= _WORST) & ~is_ruin)


def _repeated_loss(returns: Floats) -> Any:
    """A marker of any value shows as the same loss three times running, far beyond all other returns."""
    is_worst = returns == np.nanmin(returns)
    others = np.abs(np.nan_to_num(returns[~is_worst])).max(initial=0)
    starts = np.zeros_like(is_worst)
    starts[:-2] = is_worst[:-2] & is_worst[1:-1] & is_worst[2:]
    return starts & (returns < min(-2 * others, _LEAST_MARKER))


def _any_later(flags: Any) -> Any:
    return flags[::-1].cumsum(axis=0)[::-1] > flags


def periods_per_year(series: Series) -> float | None:
    """None if there are no dates to show it. Raises `InvalidInput` if they leave it in doubt."""
    if series.dates and len(set(series.dates)) < len(series.dates):
        date = next(earlier for earlier, later in pairwise(sorted(series.dates)) if earlier == later)
        raise InvalidInput(
            f"several rows have the date {shown(date)}; if each is for another arm, name their column with "
            f"--arm-column, and if each is a period, {_ASK}"
        )
    if not (rates := {_rate(times) for times in series.calendars if len(times) > 1}):
        return None
    if len(rates) > 1:
        raise InvalidInput(f"it is not clear which part of the dates is the day; add --date-order, or {_ASK}")
    return rates.pop()


def _rate(times: list[datetime]) -> float:
    steps = [(later - earlier) / timedelta(days=1) for earlier, later in pairwise(times)]
    days = sorted({time.date() for time in times})
    ends = median(steps[:9]), median(steps[-9:])
    if len(days) < 2 or max(ends) > max(4.5 * min(ends), 4):
        raise InvalidInput(f"the dates do not show how long a period is; {_ASK}")
    if median((later - earlier).days for earlier, later in pairwise(days)) < 2 and all(
        day.weekday() < 5 for day in days
    ):
        return round(TRADING_DAYS * len(times) / len(days))
    rate = len(steps) * 365.25 / sum(steps)
    return next((usual for usual in _USUAL if abs(rate / usual - 1) < 0.1), float(f"{rate:.3g}"))
