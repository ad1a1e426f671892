"""Writes choices as CSV, JSON Lines or Parquet, a column at a time."""

import io
import re
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from typing import Any, ClassVar, Literal, NamedTuple

import orjson

from hbandit.contract.fields import moment
from hbandit.contract.transfer import ExportFormat
from hbandit.files.read.cells import guarded


class Columns(NamedTuple):
    """Some rows of an export, in the order of the file's columns. JSON is held as text, as it is stored."""

    decision_id: Sequence[str | None]
    slot: Sequence[int | None]
    arm: Sequence[str | None]
    probability: Sequence[float | None]
    payoff: Sequence[float | None]
    status: Sequence[str]
    decided_at: Sequence[float | None]
    observation_number: Sequence[int | None]
    offered: Sequence[str | None]
    context: Sequence[str]
    unit: Sequence[str | None]
    group: Sequence[str | None]
    control_share: Sequence[float | None]
    metrics: Sequence[str | None]
    feedback: Sequence[str | None]
    weight: Sequence[float | None]
    allocation: Sequence[str | None]
    corrected_at: Sequence[float | None]
    scores: Sequence[str | None]
    pins: Sequence[str | None]
    excluded: Sequence[str | None]
    survival: Sequence[str | None]
    offered_id: Sequence[str | None]


_Kind = Literal["text", "integer", "number", "time", "json"]
_KINDS: Mapping[str, _Kind] = {
    **dict.fromkeys(("slot", "observation_number"), "integer"),
    **dict.fromkeys(("probability", "payoff", "control_share", "weight"), "number"),
    **dict.fromkeys(("decided_at", "corrected_at"), "time"),
    **dict.fromkeys(("offered", "context", "scores", "metrics", "feedback", "allocation"), "json"),
    **dict.fromkeys(("pins", "excluded", "survival"), "json"),
}
_ROW_GROUP_BYTES = 8 * 2**20
_HARMLESS = re.compile(r"\w[\w.:/-]*")
_NEEDS_QUOTES = re.compile(r'[",\r\n]')


class Writer(ABC):
    """Gives a file's bytes, in the order `start`, `write` for each batch of rows, and `end`."""

    media_type: ClassVar[str]

    def __init__(self, with_offered_ids: bool) -> None:
        self._names = Columns._fields if with_offered_ids else Columns._fields[:-1]
        self._kinds = [_KINDS.get(name, "text") for name in self._names]

    def start(self) -> bytes:
        return b""

    def write(self, columns: Columns) -> bytes:
        encoded = []
        for kind, values in zip(self._kinds, columns, strict=False):
            # Most columns hold one value in all rows, often null.
            if values[0] == values[-1] and values.count(values[0]) == len(values):
                encoded.append(self._column(kind, values[:1]) * len(values))
            else:
                encoded.append(self._column(kind, values))
        return self._write(encoded)

    def end(self) -> bytes:
        return b""

    @abstractmethod
    def _column(self, kind: _Kind, values: Sequence[Any]) -> list[Any]: ...

    @abstractmethod
    def _write(self, columns: list[Any]) -> bytes: ...


class _JsonLines(Writer):
    media_type = "application/x-ndjson"

    def _column(self, kind: _Kind, values: Sequence[Any]) -> list[bytes]:
        if kind == "json":
            return _each(str.encode, values, b"null")
        # A line break is in no value, so it shows where each ends.
        return _array(kind, values, orjson.OPT_INDENT_2)[4:-2].split(b",\n  ")

    def _write(self, columns: list[Any]) -> bytes:
        line = ("{" + ",".join(f'"{name}":%b' for name in self._names) + "}\n").encode()
        return b"".join(map(line.__mod__, zip(*columns, strict=True)))


class _Csv(Writer):
    media_type = "text/csv"

    def start(self) -> bytes:
        return ",".join(self._names).encode() + b"\r\n"

    def _column(self, kind: _Kind, values: Sequence[Any]) -> list[bytes]:
        if kind in ("text", "json"):
            return _each(_csv_text if kind == "text" else _csv_json, values, b"")
        return _array(kind, values).replace(b"null", b"").translate(None, b'["]').split(b",")

    def _write(self, columns: list[Any]) -> bytes:
        return b"\r\n".join(map(b",".join, zip(*columns, strict=True))) + b"\r\n"


class _Parquet(Writer):
    media_type = "application/vnd.apache.parquet"

    def start(self) -> bytes:
        import pyarrow.parquet

        types = {"integer": "int64", "number": "float64", "time": pyarrow.timestamp("us", "UTC")}
        self._schema = pyarrow.schema(
            {name: types.get(_KINDS.get(name, ""), "string") for name in self._names}
        )
        self._written = _Drain()
        self._file = pyarrow.parquet.ParquetWriter(self._written, self._schema, compression="zstd")
        self._group: list[Any] = []
        self._group_bytes = 0
        return self._written.take()

    def end(self) -> bytes:
        self._end_group()
        self._file.close()
        return self._written.take()

    def _column(self, kind: _Kind, values: Sequence[Any]) -> list[Any]:
        return _each(moment, values, None) if kind == "time" else list(values)

    def _write(self, columns: list[Any]) -> bytes:
        import pyarrow

        self._group.append(batch := pyarrow.record_batch(columns, schema=self._schema))
        self._group_bytes += batch.nbytes
        if self._group_bytes > _ROW_GROUP_BYTES:
            self._end_group()
        return self._written.take()

    def _end_group(self) -> None:
        import pyarrow

        if self._group:
            self._file.write_table(pyarrow.Table.from_batches(self._group))
            self._group, self._group_bytes = [], 0


class _Drain(io.BytesIO):
    def take(self) -> bytes:
        taken = self.getvalue()
        self.seek(0)
        self.truncate()
        return taken


def _each(convert: Callable[[Any], Any], values: Sequence[Any], blank: Any) -> list[Any]:
    """A column holds either a few values many times, or a new one in each row."""
    if len(set(values[:20])) == 20:
        return [blank if value is None else convert(value) for value in values]
    converted = {value: blank if value is None else convert(value) for value in set(values)}
    return list(map(converted.__getitem__, values))


def _array(kind: _Kind, values: Sequence[Any], option: int = 0) -> bytes:
    """One call of the encoder is many times quicker than one for each value."""
    shown = _each(moment, values, None) if kind == "time" else values
    return orjson.dumps(shown, option=option | orjson.OPT_UTC_Z)


def _csv_text(text: str) -> bytes:
    return text.encode() if _HARMLESS.fullmatch(text) else _quoted(guarded(text))


def _csv_json(json: str) -> bytes:
    """It starts with a bracket, and without semicolons no spreadsheet can start a cell inside it."""
    return _quoted(json.replace(";", "\\u003b"))


def _quoted(text: str) -> bytes:
    return ('"' + text.replace('"', '""') + '"' if _NEEDS_QUOTES.search(text) else text).encode()


WRITERS: Mapping[ExportFormat, type[Writer]] = {"jsonl": _JsonLines, "csv": _Csv, "parquet": _Parquet}
