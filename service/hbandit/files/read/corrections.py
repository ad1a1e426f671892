"""A file of corrections: the payoff that each decision should have. It is checked whole before it is sent."""

import json
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

from pydantic import ValidationError

from hbalgo import InvalidInput
from hbandit.contract import limits
from hbandit.contract.corrections import FinalPayoff
from hbandit.contract.faults import invalid
from hbandit.contract.transfer import ImportFormat
from hbandit.files.read.cells import shown
from hbandit.files.read.formats import format_of, opened
from hbandit.files.read.numbers import DecimalMark
from hbandit.files.read.records import Records, Wanted
from hbandit.files.read.repeats import scratch_database

NumberedRow = tuple[int, dict[str, Any]]

# Leaves room for the rest of a body.
_REQUEST_BYTES = limits.BODY_BYTES // 2


class _Row(NamedTuple):
    number: int
    decision_id: str
    arm: str | None
    payoff: float | None


def read_payoffs(
    path: Path,
    *,
    names: Mapping[str, str] | None = None,
    decimal: DecimalMark | None = None,
    format: ImportFormat | None = None,
    sheet: str | None = None,
) -> Iterator[NumberedRow]:
    """Each row's number, with its `decision_id`, `payoff` (None if blank) and perhaps `arm`.

    `names` holds the file's own names for these. An ambiguous number is refused only after the last row.
    """
    named = dict(names or {})
    spelled = {key: named.get(key, key) for key in ("decision_id", "payoff", "arm")}
    required = {
        key: f"name the column to read, as in `{key}=NAME`"
        for key in spelled
        if key != "arm" or named.get(key)
    }
    wanted = Wanted({key: name for key, name in spelled.items() if name or key in required}, required)
    with opened(path) as stream:
        records = Records(stream, format or format_of(path) or "csv", wanted, decimal, sheet)
        for number, values, *_ in records:
            if values is None:
                continue
            if "decision_id" not in values:
                raise records.fault(number, "decision_id", "is required")
            row = {
                key: records.identifier(number, key, values[key])
                for key in ("decision_id", "arm")
                if key in values
            }
            payoff = records.payoff(number, "payoff", values["payoff"]) if "payoff" in values else None
            yield number, row | {"payoff": payoff}
        records.settle()
        # It may be an id whose payoff was left blank.
        for number, label in records.asides.notes:
            raise InvalidInput(f"row {number}: {shown(label)} looks like a note; remove it")


@contextmanager
def checked_requests(
    rows: Iterable[NumberedRow], *, void_blanks: bool
) -> Iterator[Iterator[list[NumberedRow]]]:
    """The rows in the file's order, in lists that each fit a request. Any fault is raised on entry."""
    with scratch_database() as scratch:
        scratch.execute("CREATE TABLE payoffs (number, decision_id, arm, payoff)")
        checked = (_checked(*row, void_blanks) for row in rows)
        scratch.executemany("INSERT INTO payoffs VALUES (?, ?, ?, ?)", checked)
        _check_agreement(scratch.execute("SELECT * FROM payoffs ORDER BY decision_id, arm, number"))
        yield _requests(scratch.execute("SELECT * FROM payoffs ORDER BY rowid"))


def _checked(number: int, row: dict[str, Any], void_blanks: bool) -> _Row:
    if row["payoff"] is None and not void_blanks:
        raise InvalidInput(f"row {number}: the payoff is blank; to void such choices, add --void-blanks")
    try:
        item = FinalPayoff.model_validate(row)
    except ValidationError as error:
        raise InvalidInput(f"row {number}, {invalid(error.errors()).detail}") from None
    return _Row(number, item.decision_id, item.arm, item.payoff)


def _check_agreement(ordered: Iterable[tuple[Any, ...]]) -> None:
    """A row with no arm comes first among its decision's, and speaks for every arm."""
    first = None
    for row in map(_Row._make, ordered):
        if first is None or first.decision_id != row.decision_id or first.arm not in (None, row.arm):
            first = row
        elif row.payoff != first.payoff:
            one, other = sorted((first.number, row.number))
            raise InvalidInput(
                f"rows {one} and {other} give the decision {shown(row.decision_id)} different payoffs; "
                "keep one row, with the final payoff"
            )


def _requests(rows: Iterable[tuple[Any, ...]]) -> Iterator[list[NumberedRow]]:
    request: list[NumberedRow] = []
    size = 0
    for number, decision_id, arm, payoff in rows:
        item = {"decision_id": decision_id, "arm": arm, "payoff": payoff}
        request.append((number, item))
        size += len(json.dumps(item))
        if len(request) == limits.CORRECTIONS or size > _REQUEST_BYTES:
            yield request
            request, size = [], 0
    if request:
        yield request
