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
# A split is told from a crash by the calm of so many periods on either side.
_AROUND = 10
# No market's daily returns mostly pass the first, and hardly any period's return passes the second.
_LARGE_IN_A_DAY, _HUGE = 0.08, 0.5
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
    series = read_series(source, prices=prices, percent=percent, as_is=as_is, **reading)
    if series.calendars and len(set(days := [time.date() for time in series.calendars[0]])) < len(days):
        # Markets close at different hours. Unless some arm has two numbers in a day, the day is the period.
        with suppress(InvalidInput):
            series = series.gathered(days)
            series.notes.append("The rows of each day are read as one period, which fills blank cells.")
    series = _of_prices(series, as_is) if prices else _of_returns(series, percent, as_is)
    if not as_is:
        _check_scale(series, prices, percent)
    return series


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
        cause = "the move in price from {before:g} to {value:g} looks like a split or a misprint"
        series.refuse(
            _splits(factors), f"{cause}; adjust the prices or, if it is real, add --as-is", before=before
        )
    return replace(series, values=returns)


def _splits(factors: Floats) -> Any:
    """Amid small moves, a price is split in a simple ratio, or leaps and comes straight back."""
    moves = np.log(np.where(factors > 0, factors, 1))
    found = np.zeros(moves.shape, bool)
    for row, arm in np.argwhere((factors > 0) & ((factors < 0.7) | (factors > 1.8))):
        size, later = abs(moves[row, arm]), moves[row + 1 : row + 1 + _AROUND, arm]
        comes_back = int(len(later) > 0 and abs(moves[row, arm] + later[0]) < 0.1 * size)
        around = np.abs([*moves[max(row - _AROUND, 0) : row, arm], *later[comes_back:]])
        if np.count_nonzero(around) > 1 and (calm := size / around.max()) > 5:
            # The day's own move comes on top. After a real crash, prices stay restless.
            miss = np.abs(np.log([1.5, round(np.exp(size))]) - size).min()
            found[row, arm] = comes_back or miss < size * min(calm / 150, 0.1)
    return found


def _check_scale(series: Series, prices: bool, percent: bool) -> None:
    """Refuse percentages that were read as fractions, and fractions that were read as percentages."""
    times = series.calendars[0] if series.calendars else []
    days = (times[-1] - times[0]) / timedelta(len(times) - 1) if len(times) > 1 else 1
    sizes, large = np.abs(np.nan_to_num(series.values)), _LARGE_IN_A_DAY * max(days, 1) ** (1 / 3)
    known = np.isfinite(series.values).sum(axis=0)

    def often_over(size: float, share: float, fewest: int) -> Any:
        return (sizes > size).sum(axis=0) > np.maximum(share * known, fewest)

    if (wild := often_over(large, 1 / 2, 5) | often_over(max(_HUGE, 3 * large), 1 / 4, 2)).any():
        values = series.values[:, wild.argmax()]
        remedy = "name the arms with --columns" if prices or percent else "if 1 means 1%, add --percent"
        if not (np.abs(values - 1) > _HUGE).any():
            remedy = "if 1.01 means a rise of 1%, subtract 1 from each"
        raise InvalidInput(
            f"column {shown(series.names[wild.argmax()])}: its returns average "
            f"±{np.nanmean(np.abs(values)):.0%} a period, as those of no market do; {remedy}, or if they are "
            "real, add --as-is"
        )
    if percent and (series.values < 0).sum() > 2 and not often_over(large / 200, 1 / 4, 0).any():
        raise InvalidInput(
            "the numbers look like fractions already; leave out --percent or, if they are not, add --as-is"
        )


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
