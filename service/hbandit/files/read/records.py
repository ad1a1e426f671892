"""A file of any format as records: for each row, the values of the columns that a caller wants."""

import re
from collections.abc import Callable, Collection, Generator, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from typing import IO, Any, NamedTuple

from hbalgo import InvalidInput
from hbandit.contract.transfer import EXPORT_SIGNATURE, FIELDS, ImportFormat
from hbandit.files import dsjson
from hbandit.files.read.asides import Asides, totals_fault
from hbandit.files.read.cells import ERROR, Unreadable, column_key, listed, shown, text_of
from hbandit.files.read.json_lines import json_objects
from hbandit.files.read.numbers import DecimalMark, Numbers, truth_of
from hbandit.files.read.table import Table, find_column

_MOST_NAMES = 1000
IDS = ("decision_id", "arm", "unit")
# What programs write for no id. NA, None and null are left to be names.
_NO_ID = re.compile(rf"{ERROR.pattern}|N/A|n/a|NaN|nan|NULL|\\N|<NA>")
_ROUNDED = re.compile(r"\d([.,]\d+)?[Ee]\+\d\d|\d{17,}\.0")
_SUSPECT = re.compile(f"{_NO_ID.pattern}|{_ROUNDED.pattern}")


class Record(NamedTuple):
    """Attributes:
    values: by key, without the blank ones. None for a row that holds nothing to learn.
    is_exact: it is an export's row or a DSJSON event, in which every value is what it seems.
    digest: of all its cells, read or not. It tells a row that is repeated from another line of one order.
    """

    number: int
    values: dict[str, Any] | None
    is_exact: bool = True
    digest: int = 0


@dataclass(frozen=True)
class Wanted:
    """The file's name for each key.

    Attributes:
        required: the keys that the file must have, each with what to do if it has not.
        in_exports: read only from a file that has every column of an export.
        in_doubt: those of `in_exports` for which any other file is refused, by whether a cell calls for that.
    """

    names: Mapping[str, str]
    required: Mapping[str, str]
    in_exports: Mapping[str, str] = field(default_factory=dict)
    in_doubt: Mapping[str, Callable[[Any], bool]] = field(default_factory=dict)


class _Layout(NamedTuple):
    """The place of each key that is read, and of each that is in doubt, among a row's names."""

    read: list[tuple[str, int]]
    doubts: list[tuple[str, int]]
    names: Sequence[str]
    is_exact: bool


class Records:
    """Iterate once, then `settle`. Any fault is an `InvalidInput` that says where it is.

    Attributes:
        header: the names that the file has shown so far.
        found: the file's own spelling of each key's name, for those that it has shown.
        typed: the file states each value's type.
    """

    def __init__(
        self,
        stream: IO[bytes],
        format: ImportFormat,
        wanted: Wanted,
        decimal: DecimalMark | None = None,
        sheet: str | None = None,
        arms: Collection[str] = (),
    ) -> None:
        """`arms` are names that are never taken for anything else."""
        self.header: dict[str, None] = {}
        self.found: dict[str, str] = {}
        self._wanted, self._arms = wanted, arms
        self._every = {**wanted.names, **wanted.in_exports}
        self.is_json = format in ("jsonl", "dsjson")
        self.typed = self.is_json or format == "parquet"
        if self.is_json:
            self._records = self._of_json(stream, lambda each: format == "dsjson" or dsjson.is_event(each))
            self.asides, self._numbers = Asides((), arms), Numbers(self.fault, decimal)
        else:
            table = Table(stream, format, expected=self._every.values(), sheet=sheet)
            try:
                layout = self._layout(table.names)
                self._check_required("the header has no column")
            except InvalidInput as error:
                table.close()
                raise table.header_fault(str(error)) from None
            self._records = self._of_table(table, layout)
            self.asides, self._numbers = (
                Asides(table.names, arms),
                Numbers(self.fault, decimal, table.usual_mark),
            )
        self.number = self._numbers.read

    def __iter__(self) -> Iterator[Record]:
        return self._records

    def close(self) -> None:
        """Let go at once of the row in hand, of the file's copy and of any process that reads it."""
        self._records.close()

    def payoff(self, row: int, key: str, value: Any) -> float:
        """A number, or a boolean as 1 or 0."""
        try:
            return self.number(row, key, value)
        except InvalidInput:
            if (truth := truth_of(value)) is None:
                raise
            return truth

    def fraction(self, row: int, key: str, value: Any) -> float:
        """A number that is at most 1, so that 1.000 cannot be a thousand."""
        return 1.0 if value in ("1.000", "1,000") else self.number(row, key, value)

    def identifier(self, row: int, key: str, value: Any) -> Any:
        """A spreadsheet or a data frame turns the id 7 into the number 7.0."""
        return value if isinstance(value, (str, list, dict, bytes)) else text_of(value)

    def settle(self) -> None:
        """Raise the faults that only show at the end of the file."""
        if totals := self.asides.totals:
            raise totals_fault(totals[0])
        self._numbers.settle()
        if self.header:
            self._check_required("no row has the field")

    def fault(self, row: int, key: str, cause: str) -> InvalidInput:
        name = self.found.get(key) or self._every.get(key, key)
        return InvalidInput(f"row {row}, {'field' if self.is_json else 'column'} {shown(name)}: {cause}")

    def _of_table(self, table: Table, layout: _Layout) -> Generator[Record]:
        payoff = dict(layout.read).get("payoff")
        for row in table:
            values = table.values(row, layout.read)
            if layout.is_exact or self._is_data(row.number, row.cells, values):
                table.check_width(row)
                if payoff in row.merged:
                    raise self.fault(
                        row.number, "payoff", "is merged with another cell; give each row its own"
                    )
                yield self._checked(row.number, values, row.cells, layout)

    def _of_json(self, stream: IO[bytes], is_event: Callable[[dict[str, Any]], bool]) -> Generator[Record]:
        layout_of = lru_cache(maxsize=16)(self._layout)
        for number, record in json_objects(stream, is_event):
            event = record is not None and is_event(record)
            try:
                rows = [] if record is None else dsjson.to_rows(record) if event else [record]
                layouts = [layout_of(tuple(row), event) for row in rows]
            except InvalidInput as error:
                raise InvalidInput(f"row {number}, {error}") from None
            for row, layout in zip(rows, layouts, strict=True):
                cells = list(row.values())
                values = {key: cells[at] for key, at in layout.read if cells[at] not in (None, "")}
                if layout.is_exact or self._is_data(number, cells, values):
                    yield self._checked(number, values, cells, layout)
            if not rows:
                yield Record(number, None)

    def _is_data(self, number: int, cells: Sequence[Any], values: dict[str, Any]) -> bool:
        return self.asides.is_data(number, cells, values.get("arm", ""), values.get("decision_id"))

    def _checked(self, number: int, values: dict[str, Any], cells: Sequence[Any], layout: _Layout) -> Record:
        for key, at in layout.doubts:
            if self._wanted.in_doubt[key](cells[at] if at < len(cells) else ""):
                self.found[key] = name = layout.names[at]
                remedy = f"`{key}={name}`, or leave it out with `{key}=` (in a command, `--column {key}=`)"
                raise self.fault(
                    number, key, f"this may be the {key} of each decision; read it with {remedy}"
                )
        for key, cell in values.items():
            if type(cell) is Unreadable:
                raise self.fault(number, key, cell.cause)
            if key not in IDS or layout.is_exact or (type(cell) is str and not _SUSPECT.fullmatch(cell)):
                continue
            if type(cell) is str and _NO_ID.fullmatch(cell) and cell not in self._arms:
                raise self.fault(
                    number, key, f"{shown(cell)} stands for no value; mend it, or blank the cell"
                )
            if (type(cell) is float and not abs(cell) < 2**53) or (
                type(cell) is str and _ROUNDED.fullmatch(cell)
            ):
                raise self.fault(number, key, f"{cell} has lost its last digits; save such ids as text")
        return Record(number, values, layout.is_exact, 0 if layout.is_exact else _digest(cells))

    def _layout(self, names: Sequence[str], is_event: bool = False) -> _Layout:
        keys = set(map(column_key, names))
        is_export = keys.issuperset(map(column_key, EXPORT_SIGNATURE))
        wanted = self._every if is_event or is_export else self._wanted.names
        read = {key: at for key, name in wanted.items() if (at := find_column(names, name)) is not None}
        doubted = self._wanted.in_doubt.keys() - read.keys()
        doubts = [(key, at) for at, name in enumerate(names) if (key := column_key(name)) in doubted]
        sources = dsjson.SOURCES if is_event else {}
        self.found |= {key: sources.get(names[at], names[at]) for key, at in read.items()}
        if len(self.header) < _MOST_NAMES:
            self.header |= dict.fromkeys(sources.get(name, name) for name in names[:_MOST_NAMES])
        # The first release's exports have these columns alone.
        return _Layout(
            list(read.items()), doubts, names, is_event or keys.issuperset(map(column_key, FIELDS))
        )

    def _check_required(self, lack: str) -> None:
        for key, remedy in self._wanted.required.items():
            if key not in self.found:
                names = listed(list(map(shown, self.header)))
                raise InvalidInput(f"{lack} {shown(self._wanted.names[key])}, only {names}; {remedy}")


def _digest(cells: Sequence[Any]) -> int:
    try:
        return hash(tuple(cells))
    except TypeError:
        return hash(tuple(cell for cell in cells if not isinstance(cell, list | dict)))
