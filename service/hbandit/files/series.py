"""A table with a column of numbers for each arm and a row for each time: payoffs, returns or prices."""

from array import array
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from itertools import chain
from pathlib import Path

import numpy as np

from hbalgo import InvalidInput
from hbalgo.offer import Floats
from hbandit.files.cells import Row, Unreadable, column_key, is_summary, listed, shown, text_of
from hbandit.files.clocks import is_clock, is_date, time_order
from hbandit.files.formats import format_of, opened
from hbandit.files.limits import SERIES_CELLS
from hbandit.files.numbers import PLAIN, DecimalMark, Numbers, is_number
from hbandit.files.tabular import Table

# What R, pandas and databases write for no value.
_BLANKS = ("", "NA", "NaN", "nan", "null", "NULL")
_CLOSING = ("adjclose", "close")


@dataclass(frozen=True)
class Series:
    """Named columns of numbers.

    Attributes:
        values: (rows, columns), with NaN for a blank.
        dates: each row's, as the file writes it.
        rows: each row's number in the file.
        notes: what the user should be told of how the file was read.
    """

    names: list[str]
    values: Floats
    dates: list[str] | None
    rows: list[int]
    notes: list[str]


@dataclass
class _Column:
    """`texts` are the cells that are neither blank nor numbers, by their row's place. They count as NaN."""

    at: int
    name: str
    numbers: "array[float]" = field(default_factory=lambda: array("d"))
    texts: dict[int, str] = field(default_factory=dict)

    @property
    def label(self) -> str:
        return shown(self.name) if self.name else f"column {self.at + 1}"

    @property
    def values(self) -> Floats:
        return np.frombuffer(self.numbers)

    def holds_text(self) -> bool:
        return len(self.texts) > int(np.isfinite(self.values).sum())

    def holds_dates(self) -> bool:
        return self.holds_text() and 2 * sum(map(is_date, self.texts.values())) >= len(self.texts)

    def cell(self, place: int) -> str:
        number = self.numbers[place]
        return self.texts.get(place, "") if np.isnan(number) else text_of(number)


def read_series(
    path: Path,
    *,
    columns: Sequence[str] = (),
    date_column: str | None = None,
    prices: bool = False,
    decimal: DecimalMark | None = None,
    sheet: str | None = None,
    by_date: bool = True,
) -> Series:
    """The named `columns` or, by default, all that hold numbers and are no time or index.

    With `prices` they must be above 0, and are returned as they are. `by_date` puts the oldest row first.
    """
    if (format := format_of(path) or "csv") == "jsonl":
        raise InvalidInput("the file must be a table: CSV, Parquet or .xlsx")
    with opened(path) as stream:
        grid = _Grid(Table(stream, format, sheet=sheet), decimal)
    return grid.series(columns, date_column, prices, by_date)


def check_header(first: str, names: Sequence[str]) -> None:
    """Ids such as 20725 may name columns, but other numbers do not. `first` is the header's first cell."""
    are_ids = len(set(names)) == len(names) and "".join(names).isdigit() and not is_date(first)
    if all(map(PLAIN.fullmatch, names)) and not are_ids:
        raise InvalidInput(
            "the file starts with numbers, not with a header; add a row that names each column"
        )


class _Grid:
    """All of a table's cells, and the notes on what is made of them."""

    def __init__(self, table: Table, decimal: DecimalMark | None) -> None:
        self._table = table
        self._numbers = Numbers(table.fault, decimal, table.usual_mark)
        self._notes: list[str] = []
        self._columns = [_Column(at, name) for at, name in enumerate(table.names)]
        # Those that may be arms.
        self._candidates = self._columns
        self._rows: list[int] = []
        for row in self._below_header(iter(table)):
            for column in self._columns:
                self._add(column, row)
            self._rows.append(row.number)
            if len(self._rows) * len(self._columns) > SERIES_CELLS:
                raise InvalidInput(f"the table has over {SERIES_CELLS:,} cells; use a part of it")
        if not self._rows:
            raise InvalidInput("the file has a header but no rows; add a row of numbers")

    def series(self, names: Sequence[str], date_column: str | None, prices: bool, by_date: bool) -> Series:
        chosen = [self._named(name) for name in names]
        dated = None if date_column is None else self._named(date_column)
        dated = dated or next((each for each in self._columns if each.holds_dates()), None)
        kept = self._without_summaries(dated)
        clock = None
        if not chosen:
            chosen, clock = self._arms(kept, dated, prices)
        if (labels := dated or clock) is not None:
            kept = self._dated_rows(kept, labels)
        # From a year upwards, a clock's numbers are dates, and no count.
        if dated is None and clock is not None and np.nanmin(clock.values) >= 1900:
            dated = clock
        self._check(chosen, kept, prices)
        kept = self._with_numbers(kept, chosen)
        if dated is not None and by_date:
            kept = self._oldest_first(kept, dated)
        values = np.column_stack([each.values[kept] for each in chosen])
        used = f"Columns used: {listed([each.label for each in chosen])}"
        self._notes.insert(0, f"{used}; the dates are in {dated.label}." if dated else f"{used}.")
        if blanks := int(np.isnan(values).sum()):
            self._notes.append(
                f"Blank cells: {blanks:,}." + ("" if prices else " There, the arm is not on offer.")
            )
        if not prices and _look_like_prices(values):
            self._notes.append(
                "The numbers look like prices, not returns: all are above 0, and each is near the one before."
            )
        dates = dated and [dated.cell(place) for place in kept]
        rows = [self._rows[place] for place in kept]
        return Series([each.name for each in chosen], values, dates or None, rows, self._notes)

    def _below_header(self, rows: Iterator[Row]) -> Iterator[Row]:
        """Takes in a second row of names, as pandas and yfinance write, and passes over a row of units."""
        if (first := next(rows, None)) is None:
            return rows
        below = [text_of(self._table.value(first, each.at)) for each in self._columns]
        above = list(self._table.names)
        if not any(below[1:]) or any(is_number(each.rstrip("% ")) or is_date(each) for each in below):
            return chain([first], rows)
        for fields, arms in ((above, below), (below, above)):
            if closing := _closing(fields):
                for at in closing:
                    self._columns[at].name = arms[at]
                self._candidates = [self._columns[at] for at in (0, *closing)]
                self._notes.append(f"Of each ticker's columns, only {shown(fields[closing[0]])} is read.")
                break
        else:
            if len(set(above[1:])) == len(above[1:]) and all(above[1:]):
                self._notes.append(f"Left out row {first.number}, which has no number.")
                return rows
            for column, upper, lower in zip(self._columns, above, below, strict=True):
                column.name = lower if below.count(lower) == 1 else f"{upper} {lower}".strip()
        # A third row may name the dates, and nothing else.
        if (third := next(rows, None)) is None:
            return rows
        if any(third.cells[1:]) or is_date(name := text_of(third.cells[0])):
            return chain([third], rows)
        self._columns[0].name = name.strip()
        return rows

    def _add(self, column: _Column, row: Row) -> None:
        cell, number = self._table.value(row, column.at), np.nan
        if type(cell) is Unreadable:
            raise self._table.fault(row.number, column.at, cell.cause)
        if cell not in _BLANKS:
            try:
                number = self._numbers.read(row.number, column.at, cell)
            except InvalidInput:
                column.texts[len(self._rows)] = text_of(cell)
        column.numbers.append(number)

    def _named(self, name: str) -> _Column:
        for same in (str, column_key):
            if found := [each for each in self._candidates if same(each.name) == same(name)]:
                _check_distinct(found)
                return found[0]
        names = listed([each.label for each in self._candidates])
        raise InvalidInput(f"the header has no column {shown(name)}, only {names}; check its spelling")

    def _without_summaries(self, dated: _Column | None) -> list[int]:
        labels = {
            place: text
            for column in (self._columns[0], dated or self._columns[0])
            for place, text in column.texts.items()
            if is_summary(text)
        }
        return self._leave_out(range(len(self._rows)), labels, "of totals or averages")

    def _dated_rows(self, kept: list[int], dated: _Column) -> list[int]:
        """A row of totals in any language has no date."""
        if dated.holds_text() and not dated.holds_dates():
            return kept
        labels = {place: text for place, text in dated.texts.items() if not is_date(text)}
        for place in reversed(kept):
            if dated.cell(place) and place not in labels:
                break
            labels.setdefault(place, "")
        return self._leave_out(kept, labels, "with no date")

    def _with_numbers(self, kept: list[int], chosen: list[_Column]) -> list[int]:
        blank = np.isnan([each.values for each in chosen]).all(axis=0)
        kept = self._leave_out(kept, dict.fromkeys(np.flatnonzero(blank).tolist(), ""), "with no number")
        if not kept:
            raise InvalidInput("the file has no row of numbers; add one")
        return kept

    def _leave_out(self, places: Sequence[int], labels: dict[int, str], kind: str) -> list[int]:
        rows = [
            f"row {self._rows[place]}" + (f" ({shown(labels[place])})" if labels[place] else "")
            for place in places
            if place in labels
        ]
        if rows:
            self._notes.append(f"Left out, as rows {kind}: {listed(rows, 10)}.")
        return [place for place in places if place not in labels]

    def _arms(
        self, kept: list[int], dated: _Column | None, prices: bool
    ) -> tuple[list[_Column], _Column | None]:
        """The columns of payoffs, and the first of those that are a time or an index."""
        arms, clocks, others = [], [], []
        for column in self._candidates:
            values = column.values[kept]
            values = values[np.isfinite(values)]
            if column is dated or not (column.name or len(values) or column.texts):
                continue
            if column.holds_text() or not len(values):
                example = next(iter(column.texts.values()), None)
                others.append(f"{column.label} ({f'text, such as {shown(example)}' if example else 'empty'})")
            elif is_clock(column.name, values, may_rise=prices and bool(dated or column.at)):
                clocks.append(column)
                others.append(f"{column.label} (a time or an index)")
            elif not column.name:
                others.append(f"{column.label} (no name)")
            else:
                arms.append(column)
        # One asset's Open, High, Low, Close and Volume.
        if (closing := _closing([each.name for each in arms])) and "open" in (
            column_key(each.name) for each in arms
        ):
            others += [
                f"{each.label} (no closing price)" for at, each in enumerate(arms) if at not in closing
            ]
            arms = [arms[at] for at in closing]
        if others:
            self._notes.append(f"Columns left out: {listed(others)}. To choose them yourself, use --columns.")
        if not arms:
            found = listed(others) or "dates"
            raise InvalidInput(f"the file has no column of numbers, only {found}; add one for each arm")
        return arms, next(iter(clocks), None)

    def _check(self, chosen: list[_Column], kept: list[int], prices: bool) -> None:
        check_header(self._table.names[0], [each.name for each in chosen])
        repeated = Counter(each.name for each in chosen).most_common(1)[0][0]
        _check_distinct([each for each in chosen if each.name == repeated])
        played = set(kept)
        faults = [
            (place, each.at, text) for each in chosen for place, text in each.texts.items() if place in played
        ]
        if faults:
            place, at, text = min(faults)
            self._numbers.read(self._rows[place], at, text)
        self._numbers.settle([each.at for each in chosen])
        for column in chosen if prices else ():
            if len(low := np.flatnonzero(column.values[kept] <= 0)):
                cause = "a price must be above 0; if these are returns, leave out --prices"
                raise self._table.fault(self._rows[kept[low[0]]], column.at, cause)

    def _oldest_first(self, kept: list[int], dated: _Column) -> list[int]:
        dates = [dated.cell(place) for place in kept]
        date, times = Counter(dates).most_common(1)[0]
        if times > 1:
            self._notes.append(f"{times} rows have the date {shown(date)}. Each row counts as a period.")
        if (order := time_order(dates)) is None:
            self._notes.append("The order of the dates is not clear, so the rows stay in the file's order.")
            return kept
        if order != sorted(order):
            self._notes.append("The rows were put in the order of their dates, the oldest first.")
        return [kept[place] for place in order]


def _check_distinct(namesakes: list[_Column]) -> None:
    if len(namesakes) > 1:
        first, second, *_ = namesakes
        raise InvalidInput(
            f"columns {first.at + 1} and {second.at + 1} are both named {first.label}; rename one"
        )


def _closing(fields: Sequence[str]) -> list[int]:
    """The places of the closing prices: the adjusted ones, if there are any."""
    keys = list(map(column_key, fields))
    return next(([at for at, key in enumerate(keys) if key == each] for each in _CLOSING if each in keys), [])


def _look_like_prices(values: Floats) -> bool:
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
