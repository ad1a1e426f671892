"""Columns that say when a row was, or which row it is, and so hold no payoffs."""

import re
from collections.abc import Sequence
from contextlib import suppress
from datetime import UTC, datetime
from itertools import pairwise

import numpy as np

from hbalgo.offer import Floats
from hbandit.files.cells import column_key, text_of
from hbandit.files.times import compact_time

TIME_NAMES = ("date", "time", "datetime", "timestamp", "day", "week", "month")
_INDEX_NAMES = re.compile(r"year|quarter|hour|minute|weekday|period|index|idx|id|row|round|step|trial|t|n|#")
_DATE = re.compile(
    r"\d{1,4}([-/.])\d\d?\1\d{1,4}(\b|t)|\d{4}[-/ ]?[wq]\d|\d{4}[-/]\d|q[1-4][-/ ]\d|\d\d?/\d{4}$|\d\d?:\d\d"
    r"|([a-z]+day,? )?(\d\d?[-. ]+)?(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*[-. ]+\d",
    re.IGNORECASE,
)
# Chance puts so many payoffs in order once in a million times.
_SURELY_SORTED = 10
# A spreadsheet's day numbers, from 1968 to 2064.
_DAYS = 25_000, 60_000


def is_date(text: str) -> bool:
    """Whatever the order of its parts."""
    return bool(_DATE.match(text))


def is_clock(name: str, values: Floats, *, may_rise: bool) -> bool:
    """Whether a column of numbers, without its blanks, counts rows or tells the time.

    With `may_rise`, a steady rise shows nothing: prices have that too.
    """
    if not len(values) or values.min() < 0:
        return False
    steps = np.diff(values)
    moves = steps[steps != 0]
    whole, ordered = bool((values % 1 == 0).all()), bool((moves > 0).all() or (moves < 0).all())
    if whole and all(compact_time(text_of(each)) for each in values.tolist()):
        return True
    # Seconds since 1970, from 2001 to 2100, or thousandths of those, and so on.
    since_1970 = any(((values > scale) & (values < 4.1 * scale)).all() for scale in (1e9, 1e12, 1e15, 1e18))
    # As a day of the month does, which starts again.
    counts = whole and len(moves) > 0 and (moves == 1).mean() > 2 / 3
    if (key := column_key(name)) in TIME_NAMES:
        # DAY is also a ticker.
        return since_1970 or (not may_rise and (counts or (ordered and (whole or not name.isupper()))))
    if may_rise or not len(moves):
        return since_1970 and ordered and len(moves) > 1
    if _INDEX_NAMES.fullmatch(key) and (counts or (whole and ordered and values.max() > 1)):
        return True
    if len(moves) >= _SURELY_SORTED - 1:
        evenly = np.allclose(moves, moves[0], rtol=1e-6, atol=0)
        return counts or (ordered and (evenly or since_1970 or (whole and len(moves) == len(steps))))
    evenly = np.allclose(steps, steps[0], rtol=1e-6, atol=0) and (values[0] == 0 or abs(steps[0]) == 1)
    as_days = whole and _DAYS[0] < values.min() and values.max() < _DAYS[1] and abs(moves).max() <= 31
    return ordered and len(moves) > 1 and bool(evenly or since_1970 or as_days)


def time_order(dates: Sequence[str]) -> list[int] | None:
    """The places of the dates from the oldest to the newest. None if that is in doubt."""
    from dateutil import parser  # type: ignore[import-untyped]

    places = list(range(len(dates)))
    readings: list[Sequence[float | datetime]] = []
    with suppress(ValueError):
        readings.append([float(each) for each in dates])
    with suppress(ValueError):
        times = map(datetime.fromisoformat, (each.replace("/", "-") for each in dates))
        readings.append([each if each.tzinfo else each.replace(tzinfo=UTC) for each in times])
    if readings:
        return sorted(places, key=readings[0].__getitem__)
    # 01/02 is either of two days, so such dates are only trusted to run one way or the other.
    for day_first in (False, True):
        with suppress(ValueError, OverflowError):
            parsed = [parser.parse(each, dayfirst=day_first, ignoretz=True) for each in dates]
            for order in (places, places[::-1]):
                if all(parsed[one] <= parsed[other] for one, other in pairwise(order)):
                    return order
    return None
