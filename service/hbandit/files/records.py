"""A file of any format as records: for each row, the values of the columns that a caller wants."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from typing import IO, Any

from hbalgo import InvalidInput
from hbandit.contract.transfer import EXPORT_SIGNATURE, ImportFormat
from hbandit.files import dsjson
from hbandit.files.cells import Unreadable, column_key, is_summary, shown, text_of
from hbandit.files.json_lines import json_objects
from hbandit.files.numbers import DecimalMark, Numbers, truth_of
from hbandit.files.tabular import Table

# A row's number, and its values by key, without the blank ones. None for a row that holds nothing to learn.
Record = tuple[int, dict[str, Any] | None]
# Among a record's values, the first cell of a table's row, if that is a word such as Total.
SUMMARY = "(summary)"

_MOST_NAMES = 1000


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

    def among(self, header: Collection[str]) -> Mapping[str, str]:
        is_export = set(map(column_key, header)).issuperset(map(column_key, EXPORT_SIGNATURE))
        return self.every() if is_export else self.names

    def every(self) -> Mapping[str, str]:
        return {**self.names, **self.in_exports}


class Records(ABC):
    """Iterate once, then `settle`. Any fault is an `InvalidInput` that says where it is.

    Attributes:
        header: the names that the file has shown so far.
        found: the file's own spelling of each key's name, for those that it has shown.
        typed: as for a `Table`.
    """

    header: Collection[str]
    typed: bool
    _noun: str

    def __init__(self, wanted: Wanted, decimal: DecimalMark | None, usual_mark: DecimalMark) -> None:
        self.found: dict[str, str] = {}
        self._wanted = wanted
        self._numbers = Numbers(self.fault, decimal, usual_mark)
        self.number = self._numbers.read

    @abstractmethod
    def __iter__(self) -> Iterator[Record]: ...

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
        self._numbers.settle(self.found)

    def _check_doubt(self, row: int, key: str, name: str, cell: Any) -> None:
        if self._wanted.in_doubt[key](cell):
            raise InvalidInput(
                f"row {row}, {self._noun} {shown(name)}: this may be the {key} of each decision; read it "
                f"with `{key}={name}`, or leave it out with `{key}=` (in a command, `--column {key}=`)"
            )

    def fault(self, row: int, key: str, cause: str) -> InvalidInput:
        name = self._wanted.every().get(key, key)
        return InvalidInput(f"row {row}, {self._noun} {shown(self.found.get(key, name))}: {cause}")


class _TableRecords(Records):
    _noun = "column"

    def __init__(self, table: Table, wanted: Wanted, decimal: DecimalMark | None) -> None:
        super().__init__(wanted, decimal, table.usual_mark)
        self.header, self.typed = table.names, table.typed
        self._table = table
        self._columns = {}
        for key, name in wanted.among(table.names).items():
            at = table.require(name, wanted.required[key]) if key in wanted.required else table.find(name)
            if at is not None:
                self._columns[key], self.found[key] = at, table.names[at]
        self._doubts = [
            (key, name, at)
            for at, name in enumerate(table.names)
            if (key := column_key(name)) in wanted.in_doubt and key not in self._columns
        ]

    def __iter__(self) -> Iterator[Record]:
        value, columns = self._table.value, self._columns.items()
        for row in self._table:
            for key, name, at in self._doubts:
                self._check_doubt(row.number, key, name, row.cells[at])
            values = {key: cell for key, at in columns if (cell := value(row, at)) != ""}
            for key, cell in values.items():
                if type(cell) is Unreadable:
                    raise self.fault(row.number, key, cell.cause)
            if not self.typed and is_summary(row.cells[0]):
                values[SUMMARY] = value(row, 0)
            yield row.number, values


class _JsonRecords(Records):
    """JSON objects, of which any may be a DSJSON event."""

    _noun = "field"
    typed = True

    def __init__(
        self, stream: IO[bytes], all_events: bool, wanted: Wanted, decimal: DecimalMark | None
    ) -> None:
        super().__init__(wanted, decimal, ".")
        self.header: dict[str, None] = {}
        self._stream = stream
        self._all_events = all_events

    def __iter__(self) -> Iterator[Record]:
        spellings = lru_cache(maxsize=16)(self._spellings)
        for number, record in json_objects(self._stream, self._is_event):
            is_event = record is not None and self._is_event(record)
            try:
                rows = dsjson.to_rows(record) if record is not None and is_event else [record]
            except InvalidInput as error:
                raise InvalidInput(f"row {number}, {error}") from None
            for row in rows or [None]:
                if row is None:
                    yield number, None
                else:
                    names, doubts = spellings(tuple(row), is_event)
                    for key, name in doubts:
                        self._check_doubt(number, key, name, row[name])
                    yield number, {key: row[name] for key, name in names if row[name] is not None}

    def settle(self) -> None:
        super().settle()
        if self.header and (unseen := self._wanted.required.keys() - self.found):
            name = self._wanted.names[min(unseen)]
            raise InvalidInput(f"no row has the field {shown(name)}; check its spelling")

    def _is_event(self, record: dict[str, Any]) -> bool:
        return self._all_events or dsjson.is_event(record)

    def _spellings(self, names: Sequence[str], is_event: bool) -> tuple[list[tuple[str, str]], ...]:
        """Each key that a row with these names has, and how it spells it. Then those that are in doubt."""
        spelled = {column_key(name): name for name in names}
        found = {
            key: name if name in names else spelled[column_key(name)]
            for key, name in (self._wanted.every() if is_event else self._wanted.among(names)).items()
            if column_key(name) in spelled
        }
        sources = dsjson.SOURCES if is_event else {}
        self.found |= {key: sources.get(name, name) for key, name in found.items()}
        if len(self.header) < _MOST_NAMES:
            self.header |= dict.fromkeys(sources.get(name, name) for name in names[:_MOST_NAMES])
        doubts = (key for key in self._wanted.in_doubt if key in spelled and key not in found)
        return list(found.items()), [(key, spelled[key]) for key in doubts]


def open_records(
    stream: IO[bytes],
    format: ImportFormat,
    wanted: Wanted,
    decimal: DecimalMark | None = None,
    sheet: str | None = None,
) -> Records:
    if format in ("jsonl", "dsjson"):
        return _JsonRecords(stream, format == "dsjson", wanted, decimal)
    expected = wanted.every().values()
    return _TableRecords(Table(stream, format, expected=expected, sheet=sheet), wanted, decimal)
