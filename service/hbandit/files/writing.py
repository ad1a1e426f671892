"""Writes choices as CSV or JSON Lines."""

import csv
import io
from collections.abc import Callable, Mapping
from typing import NamedTuple

import orjson

from hbandit.contract.decisions import ChoiceStatus
from hbandit.contract.fields import moment
from hbandit.contract.transfer import FIELDS, ExportFormat
from hbandit.files.cells import guarded


class ExportedRow(NamedTuple):
    """In the order of `FIELDS`. `offered` and `context` are JSON, as they are stored."""

    decision_id: str | None
    slot: int
    arm: str
    probability: float | None
    payoff: float | None
    status: ChoiceStatus
    decided_at: float
    observation_number: int | None
    offered: str
    context: str


class Writer(NamedTuple):
    media_type: str
    header: bytes
    line: Callable[[ExportedRow], bytes]


def _json_line(row: ExportedRow) -> bytes:
    values = row._asdict() | {
        "decided_at": moment(row.decided_at),
        "offered": orjson.Fragment(row.offered),
        "context": orjson.Fragment(row.context),
    }
    return orjson.dumps(values, option=orjson.OPT_UTC_Z | orjson.OPT_APPEND_NEWLINE)


def _csv_line(row: ExportedRow) -> bytes:
    line = io.StringIO()
    csv.writer(line).writerow(
        (
            row.decision_id and guarded(row.decision_id),
            row.slot,
            guarded(row.arm),
            row.probability,
            row.payoff,
            row.status,
            moment(row.decided_at).isoformat().replace("+00:00", "Z"),
            row.observation_number,
            _without_semicolons(row.offered),
            _without_semicolons(row.context),
        )
    )
    return line.getvalue().encode()


def _without_semicolons(json: str) -> str:
    """The same JSON. It starts with a bracket, and now no spreadsheet can start a cell inside it."""
    return json.replace(";", "\\u003b")


WRITERS: Mapping[ExportFormat, Writer] = {
    "jsonl": Writer("application/x-ndjson", b"", _json_line),
    "csv": Writer("text/csv", ",".join(FIELDS).encode() + b"\r\n", _csv_line),
}
