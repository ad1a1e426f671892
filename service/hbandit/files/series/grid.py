"""All of a table's cells, by column."""

import re
from array import array
from collections.abc import Collection, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property
from itertools import chain

import numpy as np

from hbalgo import InvalidInput
from hbalgo.offer import Floats
from hbandit.files.read.asides import Asides
from hbandit.files.read.cells import MISSING, Row, Unreadable, listed, shown, text_of
from hbandit.files.read.limits import SERIES_CELLS
from hbandit.files.read.numbers import DecimalMark, Numbers, is_number
from hbandit.files.read.table import Table, find_column
from hbandit.files.read.times import is_date
from hbandit.files.series.shape import too_large

# What R, pandas and databases write for no value.
_BLANKS = ("", "NA", "NaN", "nan", "null", "NULL")
# These do not make a column one of text, which would be left out. They are refused.
_MEANT_AS_NUMBER = re.compile(rf"{MISSING.pattern}|-?[$€£¥] ?-?[\d.,]+|-?[\d., ]+[$€£¥]", re.IGNORECASE)
_CURRENCY = re.compile(r"^[$€£¥]|[$€£¥]$")


@dataclass(eq=False)
class Column:
    """Attributes:
    second_name: from a second row of names, as pandas and yfinance write.
    texts: the cells that are neither blank nor numbers, by their row's place. They count as NaN.
    currency: the first sign that a price had. A price with another is no number.
    """

    at: int
    name: str
    second_name: str = ""
    numbers: "array[float]" = field(default_factory=lambda: array("d"))
    texts: dict[int, str] = field(default_factory=dict)
    currency: str = ""

    @property
    def label(self) -> str:
        return shown(self.name) if self.name else f"column {self.at + 1}"

    @property
    def values(self) -> Floats:
        return np.frombuffer(self.numbers)

    @cached_property
    def holds_text(self) -> bool:
        return sum(not _MEANT_AS_NUMBER.fullmatch(text) for text in self.texts.values()) > int(
            np.isfinite(self.values).sum()
        )

    @cached_property
    def holds_dates(self) -> bool:
        return self.holds_text and 2 * sum(map(is_date, self.texts.values())) >= len(self.texts)

    def cell(self, place: int) -> str:
        number = self.numbers[place]
        return self.texts.get(place, "") if number != number else text_of(number)


class Grid:
    """Attributes:
    rows: the number in the file of each row of data.
    notes: on what was left out.
    """

    def __init__(
        self, table: Table, decimal: DecimalMark | None, missing: Collection[str], prices: bool, percent: bool
    ) -> None:
        self.columns = [Column(at, name) for at, name in enumerate(table.names)]
        self.rows = array("q")
        self.notes: list[str] = []
        self._table = table
        self._numbers = Numbers(self.fault, decimal, table.usual_mark)
        blanks, markers = {*_BLANKS, *missing}, set()
        for marker in missing:
            with suppress(ValueError):
                markers.add(float(marker.removesuffix("%" if percent else "").replace(",", ".")))
        asides = Asides(table.names)
        for row in self._below_header(row for row in table if asides.is_data(row.number, row.cells)):
            table.check_width(row)
            for column in self.columns:
                cell, number = table.value(row, column.at), np.nan
                if type(cell) is Unreadable:
                    raise self.fault(row.number, column.at, cell.cause)
                if prices and type(cell) is str and (sign := _CURRENCY.search(cell)):
                    column.currency = column.currency or sign[0]
                    cell = cell.strip(column.currency).strip()
                if percent and type(cell) is str:
                    cell = cell.removesuffix("%").rstrip()
                if type(cell) is not str or cell not in blanks:
                    try:
                        number = self._numbers.read(row.number, column.at, cell)
                    except InvalidInput:
                        column.texts[len(self.rows)] = text_of(cell)[:256]
                column.numbers.append(np.nan if number in markers else number)
            self.rows.append(row.number)
            if len(self.rows) * len(self.columns) > SERIES_CELLS:
                raise too_large()
        if not self.rows:
            raise InvalidInput("the file has a header but no rows; add a row of numbers")
        self.leave_out(asides.totals, "of totals or averages")
        self.leave_out(asides.notes, "of notes")

    def named(self, name: str, among: Sequence[Column] = ()) -> Column:
        among = among or self.columns
        if (at := find_column([each.name for each in among], name)) is None:
            names = listed([each.label for each in among])
            raise InvalidInput(f"the header has no column {shown(name)}, only {names}; check its spelling")
        return among[at]

    def check_numbers(self, columns: Sequence[Column], places: Collection[int]) -> None:
        """Refuse a word, or a number whose decimal mark is in doubt."""
        words = [(place, each.at, text) for each in columns for place, text in each.texts.items()]
        if faults := [word for word in words if word[0] in places]:
            place, at, text = min(faults)
            remedy = (
                "write one such as -12.5, with no unit. If it stands for no value, name it with --missing"
            )
            raise self.fault(self.rows[place], at, f"{shown(text)} is not a number; {remedy}")
        self._numbers.settle([each.at for each in columns])

    def leave_out(self, rows: Sequence[tuple[int, str]], kind: str) -> None:
        if names := [f"row {number}" + (f" ({shown(label)})" if label else "") for number, label in rows]:
            self.notes.append(f"Left out, as rows {kind}: {listed(names, 10)}.")

    def fault(self, row: int, at: int, cause: str) -> InvalidInput:
        return InvalidInput(f"row {row}, column {self.columns[at].label.removeprefix('column ')}: {cause}")

    def _below_header(self, rows: Iterator[Row]) -> Iterator[Row]:
        """Takes in a second row of names or units, and a third that only names the dates."""
        for row in rows:
            cells = [text_of(self._table.value(row, each.at)) for each in self.columns]
            is_second = any(each.second_name for each in self.columns)
            if (
                any(is_number(each.rstrip("% ")) or is_date(each) for each in cells)
                or any(cells[1:]) == is_second
            ):
                return chain([row], rows)
            if is_second:
                self.columns[0].name = cells[0]
                break
            for column, cell in zip(self.columns, cells, strict=True):
                column.second_name = cell
            self.notes.append(f"Row {row.number} has no number, and is read as a part of the header.")
        return rows
