"""The one reader of dates and times."""

import re
from collections.abc import Mapping
from contextlib import suppress
from datetime import UTC, date, datetime, timedelta

from dateutil import parser  # type: ignore[import-untyped]

from hbandit.contract.transfer import DateOrder
from hbandit.files.read.cells import text_of

ORDERS: tuple[DateOrder, ...] = ("dmy", "mdy", "ymd")
# A spreadsheet's day numbers, from 1968 to 2064.
DAY_NUMBERS = 25_000, 60_000

_MONTH = r"(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*"
_SHAPE = re.compile(
    r"\d{1,4}([-/.])\d\d?\1\d{1,4}(\b|t)|\d{4}[-/ ]?[wqm]\d|\d{4}[-/]\d|q[1-4][-/ ]\d|\d\d?/\d{4}$|\d\d?:\d\d"
    rf"|([a-z]{{3,9}},? )?(\d\d?[-. ]+)?{_MONTH}[-. ]+\d",
    re.IGNORECASE,
)
_NUMBER = re.compile(r"\d+([.,]\d*)?|\d\.\d{9,}[eE]\+?\d\d?")
_COMPACT = re.compile(r"((?:19|20)\d{6})(\d{4}|\d{6})?")
_YEAR_LAST = re.compile(r"(\d\d?)([-/.])(\d\d?)\2(\d{4}|\d\d)(?!\d)(.*)")
# Periods, as the date that they start on.
_PERIODS = (
    (r"((?:1[6-9]|20)\d\d)(?:[-/m]?(\d\d))?", lambda year, month: f"{year}-{month or 1}-1"),
    (r"(\d{4})[-/ ]?q([1-4])", lambda year, quarter: f"{year}-{3 * int(quarter) - 2}-1"),
    (r"q([1-4])[-/ ](\d{4})", lambda quarter, year: f"{year}-{3 * int(quarter) - 2}-1"),
    (rf"({_MONTH})[- ](\d\d)", lambda month, year: f"1 {month} {year}"),
)
_DEFAULTS = datetime(1904, 1, 1), datetime(1908, 3, 3)


def is_date(text: str) -> bool:
    """Whether text has the shape of a date or a time. It is quick, and reads nothing."""
    return bool(_SHAPE.match(text))


def is_compact(cell: object) -> bool:
    """Whether these are digits such as 20260131 or 20260131180000."""
    return bool((parts := _COMPACT.fullmatch(text_of(cell))) and _time(parts[1], True))


def readings(cell: object, *, whole: bool = True) -> Mapping[DateOrder, datetime]:
    """The time that a cell means under each order of day, month and year. It is in UTC unless it says not.

    Unless it must be `whole`, it may also be a year, a quarter, a month, a day number or a time of day.
    """
    text = text_of(cell).strip()[:100]
    if not (parts := _YEAR_LAST.fullmatch(text)):
        return dict.fromkeys(ORDERS, time) if (time := _time(text, whole)) else {}
    first, mark, second, third, rest = parts.groups()
    ways: dict[DateOrder, tuple[str, str, str]] = {"dmy": (third, second, first)}
    # Where points set off the parts, the day is first.
    if mark != ".":
        ways["mdy"] = third, first, second
    if mark == "-" and len(first) == len(third) == 2:
        ways["ymd"] = first, second, third
    found = {}
    for order, (year, month, day) in ways.items():
        century = 0 if len(year) == 4 else 2000 if int(year) < 69 else 1900
        with suppress(ValueError):
            if time := _time(f"{date(century + int(year), int(month), int(day))}{rest}", whole):
                found[order] = time
    return found


def _time(text: str, whole: bool) -> datetime | None:
    with suppress(ValueError, OverflowError):
        time = _parsed(text, whole)
        # An offset of a day or more fails here.
        return time if time.utcoffset() is not None else time.replace(tzinfo=UTC)
    return None


def _parsed(text: str, whole: bool) -> datetime:
    for pattern, start in () if whole or len(text) > 12 else _PERIODS:
        if parts := re.fullmatch(pattern, text, re.IGNORECASE):
            text = start(*parts.groups())
            break
    if parts := _COMPACT.fullmatch(text):
        with suppress(ValueError):
            return datetime.fromisoformat(f"{parts[1]}T{parts[2] or '00'}")
    if _NUMBER.fullmatch(text):
        return _counted(float(text.replace(",", ".")), whole)
    with suppress(ValueError):
        return datetime.fromisoformat(text.replace("/", "-").removesuffix(" UTC"))
    # The library takes GMT+1 for an hour behind, as POSIX does and nobody means.
    text = re.sub(r"(GMT|UTC)(?=[+-]\d)|\(.*\)$", "", text)
    times: set[datetime] = {
        parser.parse(text, default=default, ignoretz=not whole, tzinfos=_offset)
        for default in _DEFAULTS[: 1 + whole]
    }
    # They differ if the text lacks a part of the date.
    if len(times) > 1 or not is_date(text):
        raise ValueError
    return times.pop()


def _offset(name: str | None, seconds: int | None) -> int | None:
    """A name such as CST is several zones'."""
    if name and seconds is None:
        raise ValueError
    return seconds


def _counted(number: float, whole: bool) -> datetime:
    if not whole and 10_000 <= number < 100_000:
        return datetime(1899, 12, 30) + timedelta(number)
    # Seconds since 1970, or thousandths of those, and so on. Before 1973 it is more likely a count.
    # As nanoseconds, .NET's ticks would pass for a time in 1990.
    for per_second, earliest in ((1, 1e8), (1e3, 1e8), (1e6, 1e8), (1e9, 7e8)):
        if earliest <= number / per_second < 1e11:
            return datetime.fromtimestamp(number / per_second, UTC)
    raise ValueError
