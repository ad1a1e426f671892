"""From a file to a series: its arms, its rows of data, and their order."""

import re
from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import replace
from itertools import takewhile
from pathlib import Path
from typing import IO, Any

import numpy as np

from hbalgo import InvalidInput
from hbalgo.offer import Floats
from hbandit.contract.transfer import DateOrder, ImportFormat
from hbandit.files.read import limits, times
from hbandit.files.read.cells import arm_key, column_key, listed, shown
from hbandit.files.read.formats import format_of, opened
from hbandit.files.read.numbers import PLAIN, DecimalMark
from hbandit.files.read.table import Table, find_column
from hbandit.files.series.columns import are_one_assets_quotes, arms_among, clocks_among, named_columns
from hbandit.files.series.grid import Column, Grid
from hbandit.files.series.shape import Series

MARKER = "if it stands for no value, name it with --missing; if it is real, add --as-is"

_SYMBOL_NAMES = ("symbol", "ticker", "asset", "instrument", "isin")
_ID_NAMES = ("permno", "secid")
_VALUE_NAMES = ("return", "returns", "ret", "payoff")
_MARKERS = (-99, -99.9, -99.99, -999, -999.9, -999.99, -9999, -9999.99, -99999, -999999)


def read_series(
    source: Path | IO[bytes],
    *,
    columns: Sequence[str] = (),
    date_column: str | None = None,
    arm_column: str | None = None,
    date_order: DateOrder | None = None,
    decimal: DecimalMark | None = None,
    missing: Collection[str] = (),
    format: ImportFormat | None = None,
    sheet: str | None = None,
    prices: bool = False,
    percent: bool = False,
    by_date: bool = True,
    as_is: bool = False,
) -> Series:
    """The named `columns` or, by default, all that hold numbers and are no time or index.

    `by_date` puts the oldest row first. `as_is` takes numbers and dates that would be refused as unlikely.
    With `percent`, 1.5% is 1.5, as the numbers with no sign are.
    """
    format = format or (format_of(source) if isinstance(source, Path) else None) or "csv"
    if format in ("jsonl", "dsjson"):
        raise InvalidInput("the file must be a table: CSV, Parquet or .xlsx")
    with opened(source, limits.SERIES_UNPACKING) as stream:
        grid = Grid(Table(stream, format, sheet=sheet), decimal, missing, prices, percent)
    dated = grid.named(date_column) if date_column else _date_column(grid)
    kept = _with_dates(grid, dated, list(range(len(grid.rows))))
    symbols = grid.named(arm_column) if arm_column else next(filter(_names_arms, grid.columns), None)
    # Names that are not plainly the header's may be tickers, from another row of names or from `symbols`.
    header = Counter(column_key(each.name) for each in grid.columns)
    is_plain = bool(columns) and all(header[column_key(name)] == 1 for name in columns)
    others = [each for each in grid.columns if each not in (dated, symbols)]
    clocks = clocks_among(others, kept, has_dates=bool(dated), prices=prices)
    candidates = (
        others if is_plain else [each for each in named_columns(grid, clocks) if each not in (dated, symbols)]
    )
    chosen, left_out = (
        (list(map(grid.named, columns)), {})
        if is_plain
        else arms_among(candidates, clocks, kept, prices=prices)
    )
    if not dated and (clock := next((each for each in clocks if each not in chosen), None)):
        kept = _with_dates(grid, clock, kept)
        # From a year upwards, a clock's numbers are dates, and no count.
        dated = next((each for each in clocks if each not in chosen and np.nanmin(each.values) >= 1000), None)
    labels = _labels(grid, dated or next(iter(clocks), None), kept)
    symbols = _symbols(grid, symbols, chosen, labels, kept)
    if reasons := [reason for column, reason in left_out.items() if column not in (dated, symbols)]:
        grid.notes.append(f"Columns left out: {listed(reasons)}. To choose them yourself, use --columns.")
    if not (symbols or columns):
        _check_layout(grid, chosen, kept)
    if symbols:
        chosen = [_value_column(chosen, symbols)]
    elif columns and not is_plain:
        chosen = [grid.named(name, candidates) for name in columns]
    _check_names(grid, chosen)
    grid.check_numbers(chosen, set(kept))
    values = np.column_stack([each.values[kept] for each in chosen])
    sources = np.broadcast_to(np.array(grid.rows)[kept, None], values.shape)
    series = Series([each.name for each in chosen], values, sources, labels, grid.notes)
    used = f"Columns used: {listed([each.label for each in chosen])}"
    if symbols and labels:
        series = _by_arm(series, [symbols.cell(place) for place in kept], () if is_plain else columns)
        used += f", for each of {listed(list(map(shown, series.names)))} in {symbols.label}"
    grid.notes.insert(0, f"{used}; the dates are in {dated.label}." if dated else f"{used}.")
    series = _with_numbers(grid, series if dated else replace(series, dates=None))
    if not as_is:
        _check_likely(series, prices=prices, is_named=bool(columns), is_by_arm=bool(symbols))
    if blanks := int(np.isnan(series.values).sum()):
        grid.notes.append(
            f"Blank cells: {blanks:,}." + ("" if prices else " There, the arm is not on offer.")
        )
    if not prices and looks_like_prices(series.values):
        grid.notes.append("The numbers look like prices: all are above 0, and each is near the one before.")
    return _oldest_first(series, date_order, as_is) if by_date and series.dates else series


def looks_like_prices(values: Floats) -> bool:
    if len(values) < 3 or np.nanmin(values) <= 0:
        return False
    logs = np.log(values)
    steps = np.abs(np.diff(logs, axis=0))
    if not len(steps := steps[steps > 0]):
        return False
    # Independent draws lie as far from their neighbours as from any others. A price wanders.
    far = np.abs(logs[len(logs) // 2 :][: len(logs) // 2] - logs[: len(logs) // 2])
    wanders = len(values) < 30 or (far > np.median(steps)).sum() > 0.7 * np.isfinite(far).sum()
    return bool(np.median(steps) < 0.1 and wanders)


def _date_column(grid: Grid) -> Column | None:
    return min((each for each in grid.columns if each.holds_dates), key=_is_time_of_day, default=None)


def _is_time_of_day(column: Column) -> bool:
    return bool(re.match(r"\d\d?:\d\d", next(iter(column.texts.values()), "")))


def _labels(grid: Grid, column: Column | None, kept: list[int]) -> list[str] | None:
    """When each row was. The month, the day and the time of day may have columns of their own."""
    if column is None:
        return None
    named = {column_key(each.name): each for each in grid.columns if not each.holds_text}
    parts = [named[key] for key in takewhile(named.__contains__, ("year", "month", "day"))]
    if column in parts and len(parts) > 1:
        return ["-".join(each.cell(place).zfill(2) for each in parts) for place in kept]
    hours = [each for each in grid.columns if each is not column and _is_time_of_day(each)][:1]
    return [" ".join(each.cell(place) for each in (column, *hours)).strip() for place in kept]


def _with_dates(grid: Grid, dated: Column | None, kept: list[int]) -> list[int]:
    """A row of totals in any language has a word for its date or, below the others, nothing."""
    if dated is None or (dated.holds_text and not dated.holds_dates):
        return kept
    labels = {place: text for place, text in dated.texts.items() if not re.search(r"\d", text)}
    for place in reversed(kept):
        if dated.cell(place) and place not in labels:
            break
        labels.setdefault(place, "")
    grid.leave_out([(grid.rows[place], labels[place]) for place in kept if place in labels], "with no date")
    return [place for place in kept if place not in labels]


def _with_numbers(grid: Grid, series: Series) -> Series:
    if (blank := np.isnan(series.values).all(axis=1)).all():
        raise InvalidInput("the file has no row of numbers; add one")
    grid.leave_out([(row, "") for row in series.sources[blank].max(axis=1).tolist() if row], "with no number")
    return series.taken(np.flatnonzero(~blank).tolist())


def _names_arms(column: Column) -> bool:
    key = column_key(column.name)
    return not column.second_name and (key in _ID_NAMES or (key in _SYMBOL_NAMES and column.holds_text))


def _symbols(
    grid: Grid, named: Column | None, chosen: list[Column], labels: list[str] | None, kept: list[int]
) -> Column | None:
    """The column that says whose each row is, if the table has a row for each time and arm."""
    if named is None and labels and len(set(labels)) < len(labels) and _value_columns(chosen):
        words = (each for each in grid.columns if each.holds_text and not each.holds_dates)
        named = max(
            words, key=lambda each: len(set(zip(labels, map(each.cell, kept), strict=True))), default=None
        )
    if named is None or len(set(map(named.cell, kept))) < 2:
        return None
    if not labels:
        raise InvalidInput(
            f"{named.label} names the arms, but no column has dates; name one with --date-column"
        )
    for place in (place for place in kept if not named.cell(place)):
        raise grid.fault(grid.rows[place], named.at, "names no arm; fill it in")
    return named


def _check_layout(grid: Grid, chosen: list[Column], kept: list[int]) -> None:
    """Refuse a table whose arms may be in its rows."""
    if len(chosen) > 1 and all(times.is_date(each.name) for each in chosen):
        raise InvalidInput(
            "the columns are named as dates; give each date a row and each arm a column or, if they are "
            "arms, name them with --columns"
        )
    for words in (each for each in grid.columns if each.holds_text and not each.holds_dates):
        if len(chosen) == 1 and 1 < len(set(map(words.cell, kept))) <= len(kept) / 2:
            raise InvalidInput(
                f"{words.label} may name each row's arm; say so with --arm-column or, to read "
                f"{chosen[0].label} as one arm, name it with --columns"
            )


def _value_columns(chosen: list[Column]) -> list[Column]:
    return chosen if len(chosen) == 1 else [each for each in chosen if column_key(each.name) in _VALUE_NAMES]


def _value_column(chosen: list[Column], symbols: Column) -> Column:
    if len(found := _value_columns(chosen)) != 1:
        raise InvalidInput(
            f"{symbols.label} names each row's arm, but {listed([each.label for each in chosen])} all hold "
            "numbers; name the one to read with --columns"
        )
    return found[0]


def _by_arm(series: Series, arms: list[str], wanted: Sequence[str]) -> Series:
    if unknown := sorted(set(wanted) - set(arms)):
        raise InvalidInput(f"no column and no arm is called {shown(unknown[0])}; check its spelling")
    places = [place for place, arm in enumerate(arms) if not wanted or arm in wanted]
    series = series.taken(places)
    return series.gathered(series.dates or (), [arms[place] for place in places])


def _check_names(grid: Grid, chosen: list[Column]) -> None:
    """Ids such as 20725 may name columns, but other numbers do not."""
    names = [each.name for each in chosen]
    are_ids = (
        len(set(names)) == len(names) and "".join(names).isdigit() and not times.is_date(grid.columns[0].name)
    )
    if all(map(PLAIN.fullmatch, names)) and not are_ids:
        raise InvalidInput(
            "the file starts with numbers, not with a header; add a row that names each column"
        )
    if (repeated := Counter(names).most_common(1)[0])[1] > 1:
        find_column([each.name if each in chosen else "" for each in grid.columns], repeated[0])
        raise InvalidInput(f"--columns: names {shown(repeated[0])} twice")


def _check_likely(series: Series, *, prices: bool, is_named: bool, is_by_arm: bool) -> None:
    has_sides = {"bid", "ask"} <= set(map(column_key, series.names)) and not is_by_arm
    if prices and not is_named and (has_sides or are_one_assets_quotes(series.values)):
        raise InvalidInput(
            f"the columns {listed(list(map(shown, series.names)))} look like one asset's quotes; "
            "name those to read with --columns"
        )
    spellings: dict[str, str] = {}
    for name in series.names if is_by_arm else ():
        if (other := spellings.setdefault(arm_key(name), name)) != name:
            raise InvalidInput(f"{other!a} and {name!a} look like one arm; spell it one way, or add --as-is")
    marked = np.isin(series.values, _MARKERS)
    others = np.nan_to_num(np.where(marked, 0, series.values))
    stands_out = (series.values < -2 * np.abs(others).max()) | ((series.values <= -999) & (others.min() >= 0))
    series.refuse(marked & stands_out, f"{{value:g}} is unlike the other numbers; {MARKER}")


def _oldest_first(series: Series, date_order: DateOrder | None, as_is: bool) -> Series:
    dates = series.dates or []
    meanings = {date: times.readings(date, whole=False) for date in dict.fromkeys(dates)}
    orders = [date_order] if date_order else times.ORDERS
    calendars = [
        [meanings[date][order] for date in dates]
        for order in orders
        if all(order in each for each in meanings.values())
    ]
    keys: Sequence[Sequence[Any]] = calendars
    if not calendars and all(map(PLAIN.fullmatch, dates)):
        keys = [[float(date.replace(",", ".")) for date in dates]]
    elif not calendars and (as_is or not any(map(times.is_date, dates))):
        series.notes.append("The dates cannot be read, so the rows stay in the file's order.")
        return series
    elif not calendars:
        order = max(orders, key=lambda order: sum(order in each for each in meanings.values()))
        place = next(place for place, date in enumerate(dates) if order not in meanings[date])
        raise InvalidInput(
            f"row {series.rows[place]}: {shown(dates[place])} is no date, or is unlike the others; "
            "write dates as 2026-01-31, or keep the file's order with --as-is"
        )
    # 01/02 is either of two days. A reading under which the file runs one way is the one that was meant.
    keys = [each for each in keys if sorted(each) in (each, each[::-1])] or keys
    sortings = {tuple(sorted(range(len(dates)), key=each.__getitem__)) for each in keys}
    if len(sortings) > 1:
        raise InvalidInput(
            f"it is not clear which part of {shown(dates[0])} is the day; say so with --date-order"
        )
    if (places := list(sortings.pop())) != sorted(places):
        series.notes.append("The rows were put in the order of their dates, the oldest first.")
    return replace(series, calendars=[each for each in calendars if each in keys]).taken(places)
