"""Writes choices as CSV, JSON Lines or Parquet, a column at a time."""

import io
import re
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from typing import Any, ClassVar, Literal, NamedTuple

import orjson

from hbandit.contract.fields import moment
from hbandit.contract.transfer import ExportFormat
from hbandit.files.cells import guarded


class Columns(NamedTuple):
    """Some rows of an export, in the order of the file's columns. JSON is held as text, as it is stored."""

    decision_id: Sequence[str | None]
    slot: Sequence[int]
    arm: Sequence[str]
    probability: Sequence[float | None]
    payoff: Sequence[float | None]
    status: Sequence[str]
    decided_at: Sequence[float]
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
    offered_id: Sequence[str | None]


_Kind = Literal["text", "integer", "number", "time", "json"]
_Encoder = Callable[[Any], bytes]
_KINDS: Mapping[str, _Kind] = {
    **dict.fromkeys(("slot", "observation_number"), "integer"),
    **dict.fromkeys(("probability", "payoff", "control_share", "weight"), "number"),
    **dict.fromkeys(("decided_at", "corrected_at"), "time"),
    **dict.fromkeys(("offered", "context", "metrics", "feedback", "allocation"), "json"),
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
        return self._write([self._column(*each) for each in zip(self._kinds, columns, strict=False)])

    def end(self) -> bytes:
        return b""

    @abstractmethod
    def _column(self, kind: _Kind, values: Sequence[Any]) -> Any: ...

    @abstractmethod
    def _write(self, columns: list[Any]) -> bytes: ...


class _JsonLines(Writer):
    media_type = "application/x-ndjson"

    def _column(self, kind: _Kind, values: Sequence[Any]) -> list[bytes]:
        if kind in ("integer", "number"):
            return orjson.dumps(values)[1:-1].split(b",")
        special: dict[str, _Encoder] = {"time": _json_time, "json": str.encode}
        return _each(special.get(kind, orjson.dumps), values, b"null")

    def _write(self, columns: list[Any]) -> bytes:
        line = ("{" + ",".join(f'"{name}":%b' for name in self._names) + "}\n").encode()
        return b"".join(map(line.__mod__, zip(*columns, strict=True)))


class _Csv(Writer):
    media_type = "text/csv"

    def start(self) -> bytes:
        return ",".join(self._names).encode() + b"\r\n"

    def _column(self, kind: _Kind, values: Sequence[Any]) -> list[bytes]:
        if kind in ("integer", "number"):
            return orjson.dumps(values)[1:-1].replace(b"null", b"").split(b",")
        special: dict[str, _Encoder] = {"time": _csv_time, "json": _csv_json}
        return _each(special.get(kind, _csv_text), values, b"")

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

    def _column(self, kind: _Kind, values: Sequence[Any]) -> Any:
        return _each(moment, values, None) if kind == "time" else values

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
    """Most columns hold a few values many times, and the others a new one in each row."""
    if values[0] == values[-1] and values.count(values[0]) == len(values):
        return [blank if values[0] is None else convert(values[0])] * len(values)
    if len(set(values[:20])) == 20:
        return [blank if value is None else convert(value) for value in values]
    converted = {value: blank if value is None else convert(value) for value in set(values)}
    return list(map(converted.__getitem__, values))


def _json_time(seconds: float) -> bytes:
    return orjson.dumps(moment(seconds), option=orjson.OPT_UTC_Z)


def _csv_time(seconds: float) -> bytes:
    return _json_time(seconds)[1:-1]


def _csv_text(text: str) -> bytes:
    return text.encode() if _HARMLESS.fullmatch(text) else _quoted(guarded(text))


def _csv_json(json: str) -> bytes:
    """It starts with a bracket, and without semicolons no spreadsheet can start a cell inside it."""
    return _quoted(json.replace(";", "\\u003b"))


def _quoted(text: str) -> bytes:
    return ('"' + text.replace('"', '""') + '"' if _NEEDS_QUOTES.search(text) else text).encode()


WRITERS: Mapping[ExportFormat, type[Writer]] = {"jsonl": _JsonLines, "csv": _Csv, "parquet": _Parquet}
