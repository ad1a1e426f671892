"""Reads a file as rows of an import, under the names that its columns have."""

import re
from abc import ABC, abstractmethod
from collections.abc import Iterator
from functools import lru_cache
from typing import IO, Any

from pydantic import ValidationError
from pydantic_core import from_json

from hbalgo import InvalidInput
from hbandit.contract.faults import invalid
from hbandit.contract.transfer import FIELDS, ImportedRow, ImportOptions
from hbandit.files import dsjson
from hbandit.files.tabular import Row, Table, column_key, is_total, lines_of, shown
from hbandit.files.times import epoch_seconds

# A row's number, and its values by field. None for a row that holds nothing to learn.
Record = tuple[int, dict[str, Any] | None]

_REQUIRED = ("arm", "payoff")
_NEVER_LEARNED = ("pending", "expired", "inactive")
_FAULT = re.compile(r"(\w+)([^:]*): (.*)", re.DOTALL)


class Reader(ABC):
    """The rows of one file, with their numbers. Any fault is an `InvalidInput` that says where it is.

    Some faults only show at the end of the file. `skipped` counts the rows that never had a payoff.
    """

    _noun: str

    def __init__(self, stream: IO[bytes], options: ImportOptions) -> None:
        self.skipped = 0
        self._stream = stream
        self._options = options
        given = {field: getattr(options, field) for field in FIELDS}
        self._named = {field: name for field, name in given.items() if name}
        # A column that was named for one field is not also read under its own name.
        taken = set(map(column_key, [*self._named.values(), *options.context_column]))
        self._names = self._named | {
            field: field
            for field, name in given.items()
            if name is None and (field in _REQUIRED or column_key(field) not in taken)
        }

    def __iter__(self) -> Iterator[tuple[int, ImportedRow]]:
        for number, values in self._records():
            if values is None or ("payoff" not in values and values.get("status") in _NEVER_LEARNED):
                self.skipped += 1
                continue
            try:
                if "decided_at" in values:
                    values["decided_at"] = epoch_seconds(values["decided_at"])
                row = ImportedRow.model_validate(values)
            except ValidationError as error:
                faults = error.errors(include_url=False, include_input=False)
                of_first_field = [fault for fault in faults if fault["loc"][:1] == faults[0]["loc"][:1]]
                raise self.located(number, invalid(of_first_field).detail) from None
            except InvalidInput as error:
                raise self.located(number, str(error)) from None
            yield number, row

    def located(self, number: int, message: str) -> InvalidInput:
        """The fault of a row, from a message that starts with the field it is about."""
        if parts := _FAULT.fullmatch(message):
            field, within, cause = parts.groups()
            field = "offered" if field == "arms" else field
            if field in FIELDS:
                cause = f"{field}{within}: {cause}" if within else cause
                return InvalidInput(f"row {number}, {self._noun} {shown(self._name_of(field))}: {cause}")
        return InvalidInput(f"row {number}: {message}")

    def _name_of(self, field: str) -> str:
        return self._names.get(field, field)

    @abstractmethod
    def _records(self) -> Iterator[Record]:
        """Each row's values as JSON would hold them, without the empty ones."""


class CsvReader(Reader):
    _noun = "column"

    def _records(self) -> Iterator[Record]:
        table = Table(self._stream, expected=self._names.values(), decimal=self._options.decimal)
        columns = {}
        for field, name in self._names.items():
            if (column := table.find(name)) is not None:
                columns[field] = column
            elif field in _REQUIRED or field in self._named:
                raise _no_column(table, name, field)
        features = {}
        for name in self._options.context_column:
            if (column := table.find(name)) is None:
                raise _no_column(table, name, "context_column")
            features[name] = column
        labelled, last = 0, None
        for row in table:
            cells = ((field, at) for field, at in columns.items() if row.cells[at].strip())
            values = {field: _value(table, row, field, at) for field, at in cells}
            if features:
                filled = ((name, at) for name, at in features.items() if row.cells[at].strip())
                _add_features(values, {name: _feature(table, row, at) for name, at in filled})
            last = row if is_total(row.cells[0]) and "offered" not in values else None
            labelled += last is not None
            yield row.number, values
        # Only if no other row has the word: an arm may be called "sum".
        if last is not None and labelled == 1:
            raise table.fault(last, 0, "this looks like a row of totals; remove it")


def _no_column(table: Table, name: str, option: str) -> InvalidInput:
    names = ", ".join(map(shown, table.names[:20]))
    return InvalidInput(
        f"row {table.header_row}: the header has no column {shown(name)}, only {names}; "
        f"name the column to read, as in `{option}=NAME`"
    )


def _value(table: Table, row: Row, field: str, column: int) -> Any:
    if field in ("payoff", "probability"):
        return table.number(row, column)
    if field in ("slot", "observation_number"):
        number = table.number(row, column)
        return int(number) if number.is_integer() else number
    text = table.text(row, column)
    if field in ("offered", "context"):
        try:
            return from_json(text)
        except ValueError as error:
            example = '["a", "b"]' if field == "offered" else '{"country": "DE"}'
            raise table.fault(row, column, f"must be JSON such as {example}: {error}") from None
    return text.lower() if field == "status" else text


def _feature(table: Table, row: Row, column: int) -> float | bool | str:
    text = table.text(row, column)
    if text.lower() in ("true", "false"):
        return text.lower() == "true"
    try:
        return table.number(row, column)
    except InvalidInput:
        return text


def _add_features(values: dict[str, Any], features: dict[str, Any]) -> None:
    # A context that is no object is left for validation to refuse.
    if isinstance(context := values.get("context") or {}, dict):
        values["context"] = context | features


class JsonReader(Reader):
    """JSON Lines, in which any line may be DSJSON."""

    _noun = "field"
    _in_dsjson = False

    def _records(self) -> Iterator[Record]:
        unseen = {*self._named.values(), *self._options.context_column}
        keys_of = lru_cache(maxsize=16)(self._keys_of)
        anything = False
        for number, line in enumerate(lines_of(self._stream, "\n"), 1):
            if line.isspace():
                continue
            record = _json_object(number, line)
            self._in_dsjson = self._options.format == "dsjson" or dsjson.is_event(record)
            if self._in_dsjson:
                try:
                    if (converted := dsjson.to_row(record)) is None:
                        yield number, None
                        continue
                except InvalidInput as error:
                    raise InvalidInput(f"row {number}, {error}") from None
                record = converted
            keys = keys_of(tuple(record))
            given = {name: record[key] for name, key in keys.items() if record[key] is not None}
            values = {field: given[name] for field, name in self._names.items() if name in given}
            if features := {name: given[name] for name in self._options.context_column if name in given}:
                _add_features(values, features)
            unseen.difference_update(keys)
            anything = True
            yield number, values
        if unseen and anything:
            raise InvalidInput(f"no row has the field {shown(min(unseen))}; check its spelling")

    def _keys_of(self, keys: tuple[str, ...]) -> dict[str, str]:
        """How a row spells each name that is wanted, for those that it has."""
        spelled = {column_key(key): key for key in keys}
        return {
            name: name if name in keys else spelled[column_key(name)]
            for name in (*self._names.values(), *self._options.context_column)
            if column_key(name) in spelled
        }

    def _name_of(self, field: str) -> str:
        return dsjson.SOURCES.get(field, field) if self._in_dsjson else super()._name_of(field)


def _json_object(number: int, line: str) -> dict[str, Any]:
    remedy = "write one JSON object on each line"
    try:
        # NaN passes here, so that validation can name its field.
        record = from_json(line.rstrip(), allow_inf_nan=True)
    except ValueError as error:
        cause = str(error).replace("line 1 column", "character")
        raise InvalidInput(f"row {number}: is not valid JSON ({cause}); {remedy}") from None
    if not isinstance(record, dict):
        raise InvalidInput(f"row {number}: is not a JSON object; {remedy}, with no list around them")
    return record


def open_reader(stream: IO[bytes], options: ImportOptions) -> Reader:
    return (CsvReader if options.format == "csv" else JsonReader)(stream, options)
