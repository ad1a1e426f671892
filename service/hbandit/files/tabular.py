"""The one reader of users' CSV files, as spreadsheets and people save them. It streams.

Rows are numbered as a spreadsheet shows them: titles, blank rows and the header all count.
"""

import csv
import io
import math
import re
from collections import Counter
from collections.abc import Collection, Iterator
from contextlib import suppress
from itertools import chain
from typing import IO, Literal, NamedTuple

from hbalgo import InvalidInput

DecimalMark = Literal[".", ","]

ROW_CHARACTERS = 32 * 2**20
csv.field_size_limit(max(csv.field_size_limit(), ROW_CHARACTERS))

# The comma is last: the numbers of any other kind of file may be full of commas.
_SEPARATORS = "\t;|,"
# How far into a file its header is looked for.
_HEAD_LINES = 100
_HEAD_CHARACTERS = 2**20
_OTHER_MARK = {".": ",", ",": "."}
_PLAIN = re.compile(r"[+-]?(?=[.,]?\d)\d*(?:([.,])\d*)?(?:[eE][+-]?\d+)?")
_GROUPED = re.compile(r"[+-]?[1-9]\d{0,2}([.,'’\s])\d{3}(?:\1\d{3})*(?:(?!\1)([.,])\d*)?")
_AMBIGUOUS = re.compile(r"[+-]?[1-9]\d{0,2}[.,]\d{3}")
_TIME_NAMES = ("date", "time", "datetime", "timestamp", "day", "week", "month")
# Dates are never read, so the order of their parts does not matter.
_DATE = re.compile(
    r"\d{1,4}([-/.])\d\d?\1\d{1,4}\b|\d{4}[-/][wq]?\d|\d\d?:\d\d"
    r"|(\d\d?[-. ]+)?(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*[-. ]+\d",
    re.IGNORECASE,
)
# Where a spreadsheet could find a formula: at the start, or after a semicolon where that is the separator.
_FORMULA = r"""['"\s]*[=+\-@＝＋－＠]"""
# Spaces at either end are guarded too, since a reader drops them from other cells.
_RISKY_START = rf"{_FORMULA}|'*\s|(?s:.*)\s\Z"
_NEEDS_GUARD = re.compile(rf"\A(?={_RISKY_START})|(?<=;)(?={_FORMULA})")
_GUARD = re.compile(rf"\A'(?={_RISKY_START})|(?<=;)'(?={_FORMULA})")


class Row(NamedTuple):
    number: int
    cells: list[str]


def guarded(text: str) -> str:
    """Text that no spreadsheet runs as a formula, and that `Table.text` reads back exactly."""
    return _NEEDS_GUARD.sub("'", text)


def _unguarded(cell: str) -> str:
    text = cell.lstrip()
    if "'" in text and guarded(original := _GUARD.sub("", text)) == text:
        return original
    return text.rstrip()


def column_key(name: str) -> str:
    """What two spellings of a column's name share, such as `Decision ID` and `decision_id`."""
    return re.sub(r"[\s_-]", "", name).casefold()


def shown(text: str) -> str:
    """A user's text, short enough for a message."""
    return repr(text if len(text) <= 40 else text[:40] + "…")


def lines_of(stream: IO[bytes], newline: str = "") -> Iterator[str]:
    """A UTF-8 file's lines. Raises `InvalidInput` at one that is too long or is not UTF-8."""
    text = io.TextIOWrapper(stream, "utf-8-sig", "surrogateescape", newline)
    try:
        for number, line in enumerate(iter(lambda: text.readline(ROW_CHARACTERS), ""), 1):
            if len(line) == ROW_CHARACTERS:
                raise InvalidInput(f"line {number}: is over {ROW_CHARACTERS // 2**20} MiB long")
            if not line.isascii() and re.search("[\udc80-\udcff]", line):
                raise InvalidInput(
                    f"line {number}: is not UTF-8 text; save the file as UTF-8 (in a spreadsheet, CSV UTF-8)"
                )
            yield line
    finally:
        # Or the wrapper would close the caller's stream, which may be closed already.
        with suppress(ValueError):
            text.detach()


class Table:
    """A CSV file's header and, once, its rows. Any fault is an `InvalidInput` that says where it is.

    Whether 1,234 is a thousand or about one may only show in a later row, so trust no number until the
    iteration has ended: that is when an ambiguous file is refused.

    Attributes:
        names: the header's cells, trimmed; empty for a column that has no name.
        header_row: the number of their row.
    """

    def __init__(
        self, stream: IO[bytes], *, expected: Collection[str] = (), decimal: DecimalMark | None = None
    ) -> None:
        """`expected` are names that tell the header from titles. `decimal` settles the decimal mark."""
        lines = lines_of(stream)
        head = _head(lines)
        self._separator, self.header_row = _layout(
            [line[:_HEAD_CHARACTERS] for line in head], {column_key(name) for name in expected}
        )
        self._row_characters = 0
        self._rows = self._read(chain(head, lines))
        header = next(row for row in self._rows if row.number == self.header_row)
        self.names = tuple(map(_unguarded, _trimmed(header.cells)))
        self._full_width = len(header.cells)
        self._decimal = decimal
        # The decimal marks that some number has shown beyond doubt.
        self._proven: set[str] = set()
        # The first doubtful cell, by its mark and whether that was read as the decimal mark.
        self._doubts: dict[tuple[str, bool], tuple[Row, int]] = {}

    def __iter__(self) -> Iterator[Row]:
        """The rows below the header that are not blank. Each has a cell for every name."""
        width = len(self.names)
        for row in self._rows:
            if len(row.cells) != width and (
                len(row.cells) < width or any(map(str.strip, row.cells[self._full_width :]))
            ):
                remedy = "fill in the row" if len(row.cells) < width else "quote any cell that holds one"
                raise InvalidInput(
                    f"row {row.number}: has {len(row.cells)} cells separated by {self._separator!r}, but the "
                    f"header in row {self.header_row} has {width}; {remedy}"
                )
            yield row
        self._settle_doubts()

    def find(self, name: str) -> int | None:
        """The column with this name, whatever its case and spacing."""
        found = [at for at, each in enumerate(self.names) if each == name] or [
            at for at, each in enumerate(self.names) if column_key(each) == column_key(name)
        ]
        if len(found) > 1:
            raise InvalidInput(
                f"row {self.header_row}: columns {found[0] + 1} and {found[1] + 1} are both named "
                f"{shown(name)}; rename one"
            )
        return found[0] if found else None

    def text(self, row: Row, column: int) -> str:
        """A cell without the spaces around it, and without what `guarded` added."""
        return _unguarded(row.cells[column])

    def number(self, row: Row, column: int) -> float:
        """A cell's finite number."""
        text = row.cells[column].strip().replace("−", "-")
        if plain := _PLAIN.fullmatch(text):
            mark = plain[1]
            if mark and _AMBIGUOUS.fullmatch(text):
                text = text if self._is_decimal(mark, row, column) else text.replace(mark, "")
            elif mark:
                self._proven.add(mark)
        elif grouped := _GROUPED.fullmatch(text):
            text = text.replace(grouped[1], "")
            if mark := grouped[2] or _OTHER_MARK.get(grouped[1]):
                self._proven.add(mark)
        elif text:
            raise self.fault(
                row, column, f"{shown(text)} is not a number; write one such as -12.5, with no unit"
            )
        else:
            raise self.fault(row, column, "is empty; give it a number, or remove the row")
        if not math.isfinite(number := float(text.replace(",", "."))):
            raise self.fault(row, column, f"{shown(text)} is too large")
        return number

    def fault(self, row: Row, column: int, cause: str) -> InvalidInput:
        name = shown(self.names[column]) if self.names[column] else column + 1
        return InvalidInput(f"row {row.number}, column {name}: {cause}")

    def _is_decimal(self, mark: str, row: Row, column: int) -> bool:
        if self._decimal is not None:
            return mark == self._decimal
        is_decimal = _OTHER_MARK[mark] not in self._proven
        self._doubts.setdefault((mark, is_decimal), (row, column))
        return is_decimal

    def _settle_doubts(self) -> None:
        marks = self._proven or {"," if self._separator == ";" else "."}
        for (mark, is_decimal), (row, column) in self._doubts.items():
            if marks != {mark if is_decimal else _OTHER_MARK[mark]}:
                text = row.cells[column].strip()
                raise self.fault(
                    row,
                    column,
                    f"{shown(text)} is ambiguous: its {mark!r} may mark decimals or thousands; save numbers "
                    "without thousands separators, or name the decimal mark with the `decimal` option",
                )

    def _read(self, lines: Iterator[str]) -> Iterator[Row]:
        reader = csv.reader(self._bounded(lines), delimiter=self._separator, skipinitialspace=True)
        number = 0
        try:
            for number, cells in enumerate(reader, 1):
                # The reader takes an open quote to run to the end of the file, and so swallows rows.
                if self._row_characters < 0:
                    raise csv.Error
                self._row_characters = 0
                if any(map(str.strip, cells)):
                    yield Row(number, cells)
        except csv.Error:
            number += self._row_characters >= 0
            raise InvalidInput(f'row {number}: a quote (") is never closed; close it, or double it') from None

    def _bounded(self, lines: Iterator[str]) -> Iterator[str]:
        for line in lines:
            self._row_characters += len(line)
            if self._row_characters > ROW_CHARACTERS:
                raise csv.Error
            yield line
        self._row_characters = -1


def read_numbers(
    stream: IO[bytes], decimal: DecimalMark | None = None
) -> tuple[list[str], list[list[float]]]:
    """The names and the rows of a file of numbers, without its dates and the columns that have no name."""
    table = Table(stream, decimal=decimal)
    rows = iter(table)
    if (first := next(rows, None)) is None:
        raise InvalidInput("the file has a header but no rows; add a row of numbers")
    columns = [at for at, name in enumerate(table.names) if name and name.casefold() not in _TIME_NAMES]
    if columns[:1] == [0] and _DATE.match(first.cells[0].strip()):
        del columns[0]
    if not (names := [table.names[at] for at in columns]):
        raise InvalidInput("the file has no column of numbers, only dates; add one for each arm")
    if all(map(_PLAIN.fullmatch, names)) and (len(set(names)) < len(names) or not "".join(names).isdigit()):
        raise InvalidInput(
            "the file starts with numbers, not with a header; add a row that names each column"
        )
    # Refuses a name that is repeated.
    table.find(Counter(names).most_common(1)[0][0])
    numbers = []
    for row in chain([first], rows):
        # Spreadsheets put the word under the dates or the row labels.
        if is_total(row.cells[0]):
            raise table.fault(row, 0, "this looks like a row of totals; remove it")
        numbers.append([table.number(row, at) for at in columns])
    return names, numbers


def is_total(cell: str) -> bool:
    return cell.strip(" :").casefold() in ("total", "totals", "grand total", "sum")


def _head(lines: Iterator[str]) -> list[str]:
    head, size = [], 0
    for line in lines:
        head.append(line)
        size += len(line)
        if len(head) == _HEAD_LINES or size > _HEAD_CHARACTERS:
            break
    return head


def _trimmed(cells: list[str]) -> list[str]:
    return cells[: max((at + 1 for at, cell in enumerate(cells) if cell.strip()), default=0)]


def _filled(cells: list[str]) -> list[str]:
    return [cell.strip() for cell in cells if cell.strip()]


def _layout(head: list[str], expected: set[str]) -> tuple[str, int]:
    """The separator, and the number of the header's row."""
    readings: dict[str, list[Row]] = {}
    for separator in _SEPARATORS:
        with suppress(csv.Error):
            rows = enumerate(csv.reader(head, delimiter=separator, skipinitialspace=True), 1)
            readings[separator] = [Row(number, kept) for number, cells in rows if (kept := _trimmed(cells))]
    if len(readings) < len(_SEPARATORS) or not all(readings.values()):
        raise InvalidInput("the file is empty; it needs a header and rows")
    if expected:
        matches = (
            (
                len(expected.intersection(map(column_key, row.cells))),
                len(row.cells) > 1,
                -row.number,
                separator,
            )
            for separator, rows in readings.items()
            for row in rows
            # A row of data can be long, and no header is.
            if len(row.cells) <= 10_000
        )
        names, several, place, separator = max(matches, default=(0, False, 0, ","))
        if names and several:
            return separator, -place
    separator = next((each for each, rows in readings.items() if _usual_width(rows) > 1), ",")
    return separator, _header_among(readings[separator]).number


def _usual_width(rows: list[Row]) -> int:
    """That of the later rows, which are past any titles."""
    return Counter(len(row.cells) for row in rows[len(rows) // 2 :]).most_common(1)[0][0]


def _header_among(rows: list[Row]) -> Row:
    """The first row as wide as the table. Titles and notes above it are narrower."""
    width = _usual_width(rows)
    at = next(at for at, row in enumerate(rows) if len(row.cells) >= width)
    # Numbers under a narrower row of names are data with too many cells, not a header of numeric ids.
    if at and len(_filled(rows[at - 1].cells)) > 1 and all(map(_PLAIN.fullmatch, _filled(rows[at].cells))):
        return rows[at - 1]
    return rows[at]
