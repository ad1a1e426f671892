"""How many periods make a year, by a table's dates."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from functools import partial
from itertools import pairwise
from statistics import median

from dateutil import parser  # type: ignore[import-untyped]

from hbandit.files.times import epoch_seconds

TRADING_DAYS = 252

_DAY = timedelta(days=1)
_USUAL = (1, 2, 4, 12, 26, 52, 365)


def periods_per_year(dates: Sequence[str]) -> float | None:
    """Of dates that run from old to new. None if they do not show it, or can be read in ways that differ."""
    rates = {_rate(times) for times in _readings(dates) if times == sorted(times) and times[0] < times[-1]}
    return rates.pop() if len(rates) == 1 else None


def _readings(dates: Sequence[str]) -> Iterator[list[datetime]]:
    if times := next(filter(None, (_read(dates, reader) for reader in _UNAMBIGUOUS)), None):
        yield times
    elif not dates[0].isdigit():
        for day_first in (False, True):
            if times := _read(dates, partial(parser.parse, dayfirst=day_first, ignoretz=True)):
                yield times


def _read(dates: Sequence[str], reader: Callable[[str], datetime]) -> list[datetime] | None:
    with suppress(ValueError, OverflowError):
        return [reader(date).replace(tzinfo=None) for date in dates]
    return None


def _year_or_month(text: str) -> datetime:
    """Such as 2026, 202601 or 2026-01."""
    return datetime.fromisoformat(f"{text[:4]}-{text[4:].lstrip('-/') or '01'}-01")


def _spreadsheet_day(text: str) -> datetime:
    if not 10_000 <= (days := float(text)) < 100_000:
        raise ValueError
    return datetime(1899, 12, 30) + days * _DAY


_UNAMBIGUOUS = (
    datetime.fromisoformat,
    lambda text: datetime.fromtimestamp(epoch_seconds(text), UTC),
    _year_or_month,
    _spreadsheet_day,
)


def _rate(times: list[datetime]) -> float:
    step = median((later - earlier) / _DAY for earlier, later in pairwise(times))
    if round(step, 1) == 1 and all(time.weekday() < 5 for time in times):
        return TRADING_DAYS
    rate = (len(times) - 1) * 365.25 * _DAY / (times[-1] - times[0])
    return next((usual for usual in _USUAL if abs(rate / usual - 1) < 0.1), float(f"{rate:.3g}"))
