"""Which of a table's columns are arms, and which tell the time, name an arm or are a day's other prices."""

import re
from collections import Counter
from collections.abc import Sequence
from itertools import combinations

import numpy as np

from hbalgo import InvalidInput
from hbalgo.offer import Floats
from hbandit.files.read import times
from hbandit.files.read.asides import is_summary
from hbandit.files.read.cells import MISSING, column_key, listed, shown
from hbandit.files.series.grid import Column, Grid

_TIME_NAMES = ("date", "time", "datetime", "timestamp", "day", "week", "month")
_INDEX_NAMES = re.compile(r"year|quarter|hour|minute|weekday|period|index|idx|id|row|round|step|trial|t|n|#")
_CALENDAR = {"year": (1600, 2100), "month": (1, 12), "day": (1, 31)}
# Chance puts so many payoffs in order once in a million times.
_SURELY_SORTED = 10
# The better first.
_CLOSING = ("adjclose", "adjustedclose", "adjusted", "close", "settle", "last", "price")
_NO_PRICE = re.compile(r".*(volume|marketcap|outstanding|openinterest|dividends?|splits?)")
_QUOTE = re.compile(
    r"(?<![a-z])(adj(?:usted)?[\W_]*close|adjusted|close|settle|last|price|open|high|low|change|volume|vol(?=\.))(?![a-z])",
    re.IGNORECASE,
)


def named_columns(grid: Grid, clocks: list[Column]) -> list[Column]:
    """The columns that may be arms, under their arms' names. Of an asset's quotes, that is its close."""
    columns = grid.columns
    quotes: dict[str, dict[str, Column]] = {}
    # The cell above the dates may say what the row of names holds, such as Price.
    for column in (each for each in columns if not each.holds_dates and each not in clocks):
        # The ticker may be in the same name, as in AAPL.Close, or in the row above or below.
        for name, other in ((column.name, column.second_name), (column.second_name, column.name)):
            if field := _QUOTE.search(name):
                ticker = other or _QUOTE.sub("", name).strip(" _.:/*-()%")
                quotes.setdefault(ticker, {})[re.sub(r"[\W_]", "", field[1].lower())] = column
                break
    closes = {
        ticker: fields[close]
        for ticker, fields in quotes.items()
        if (close := next((key for key in _CLOSING if key in fields), None))
    }
    if closes and (len(columns) == 1 + len(closes) or any(len(quotes[ticker]) > 1 for ticker in closes)):
        kept = [each for each in columns if each in closes.values() or each in clocks]
        if others := [each.label for each in columns if each not in kept and not each.holds_text]:
            grid.notes.append(f"Only closing prices are read, and not {listed(others)}.")
        for ticker, column in closes.items():
            column.name = ticker if len(closes) > 1 or column.second_name else column.name
        return kept
    # A second row holds units, unless the first is not enough.
    if len({each.name for each in columns[1:]} - {""}) < len(columns) - 1:
        counts = Counter(each.second_name for each in columns)
        for each in (each for each in columns if each.second_name):
            each.name = (
                each.second_name
                if counts[each.second_name] == 1
                else f"{each.name} {each.second_name}".strip()
            )
    return columns


def clocks_among(
    columns: Sequence[Column], kept: list[int], *, has_dates: bool, prices: bool
) -> list[Column]:
    """Those that are a time or an index."""
    numbers = ((each, each.values[kept]) for each in columns if not each.holds_text)
    return [
        each
        for each, values in numbers
        if _is_clock(each.name, values[np.isfinite(values)], may_rise=prices and bool(has_dates or each.at))
    ]


def arms_among(
    columns: Sequence[Column], clocks: list[Column], kept: list[int], *, prices: bool
) -> tuple[list[Column], dict[Column, str]]:
    """The arms, and each other column's label with why it is none."""
    arms: list[Column] = []
    others = {}
    for column in columns:
        if column.holds_text:
            others[column] = f"{column.label} (text, such as {shown(next(iter(column.texts.values())))})"
        elif np.isnan(column.values[kept]).all() and all(map(MISSING.fullmatch, column.texts.values())):
            others |= {column: f"{column.label} (empty)"} if column.name else {}
        elif column in clocks:
            others[column] = f"{column.label} (a time or an index)"
        elif prices and _NO_PRICE.fullmatch(column_key(column.name)):
            others[column] = f"{column.label} (no price)"
        elif not column.name:
            others[column] = f"{column.label} (no name)"
        elif is_summary(column.name) and _sums_up(column, arms, kept):
            others[column] = f"{column.label} (the sum or mean of the others)"
        else:
            arms.append(column)
    if not arms:
        found = listed(list(others.values())) or "dates"
        raise InvalidInput(f"the file has no column of numbers, only {found}; add one for each arm")
    return arms, others


def _sums_up(column: Column, before: list[Column], kept: list[int]) -> bool:
    if len(before) < 2:
        return False
    own, total = column.values[kept], np.nansum([each.values[kept] for each in before], axis=0)
    error = 0.02 * np.nanmax(np.abs(own))
    return any(not (np.abs(own - each) > error).any() for each in (total, total / len(before)))


def are_one_assets_quotes(values: Floats) -> bool:
    """In any language, two columns keep crossing each other, and never leave the range between two others."""
    columns = list(values.T)
    for one, other in combinations(columns if len(columns) <= 10 else (), 2):
        # Two assets may each lead for years, but seldom change places.
        crossings = np.count_nonzero(np.diff((one > other)[one != other]))
        if crossings >= max(2, len(one) / 5):
            low, high = np.minimum(one, other), np.maximum(one, other)
            rest = [each for each in columns if each is not one and each is not other]
            gap = 3 * np.nanmean(high - low)
            if any((each <= low).all() and np.mean(low - each) < gap for each in rest) and any(
                (each >= high).all() and np.mean(each - high) < gap for each in rest
            ):
                return True
    return False


def _is_clock(name: str, values: Floats, *, may_rise: bool) -> bool:
    """Whether a column of numbers, without its blanks, counts rows or tells the time.

    With `may_rise`, a steady rise shows nothing: prices have that too.
    """
    if not len(values) or values.min() < 0:
        return False
    steps = np.diff(values)
    moves = steps[steps != 0]
    whole, ordered = bool((values % 1 == 0).all()), bool((moves > 0).all() or (moves < 0).all())
    if whole and all(map(times.is_compact, values.tolist())):
        return True
    # Seconds since 1970, from 2001 to 2100, or thousandths of those, and so on.
    since_1970 = any(((values > scale) & (values < 4.1 * scale)).all() for scale in (1e9, 1e12, 1e15, 1e18))
    # As a day of the month does, which starts again.
    counts = whole and len(moves) > 0 and (moves == 1).mean() > 2 / 3
    first, last = _CALENDAR.get(key := column_key(name), (0, -1))
    if whole and first <= values.min() and values.max() <= last and name != "DAY":
        return True
    if key in _TIME_NAMES:
        # DAY is also a ticker.
        rises = counts or (ordered and (whole or not name.isupper()))
        return since_1970 or (counts and not ordered) or (rises and not may_rise)
    if may_rise or not len(moves):
        return since_1970 and ordered and len(moves) > 1
    if _INDEX_NAMES.fullmatch(key) and (counts or (whole and ordered and values.max() > 1)):
        return True
    if len(moves) >= _SURELY_SORTED - 1:
        evenly = np.allclose(moves, moves[0], rtol=1e-6, atol=0)
        return counts or (ordered and (evenly or since_1970 or (whole and len(moves) == len(steps))))
    evenly = np.allclose(steps, steps[0], rtol=1e-6, atol=0) and (values[0] == 0 or abs(steps[0]) == 1)
    as_days = (
        whole
        and times.DAY_NUMBERS[0] < values.min()
        and values.max() < times.DAY_NUMBERS[1]
        and abs(moves).max() <= 31
    )
    return ordered and len(moves) > 1 and bool(evenly or since_1970 or as_days)
