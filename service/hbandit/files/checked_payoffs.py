"""A file's corrections, checked as a whole and kept on disk until they are sent."""

import json
import sqlite3
from collections.abc import Iterable, Iterator
from contextlib import closing, contextmanager
from typing import Any, NamedTuple

from pydantic import ValidationError

from hbalgo import InvalidInput
from hbandit.contract import limits
from hbandit.contract.corrections import FinalPayoff
from hbandit.contract.faults import invalid
from hbandit.files.cells import shown

NumberedRow = tuple[int, dict[str, Any]]

# Leaves room for the rest of a body.
_REQUEST_BYTES = limits.BODY_BYTES // 2


class _Row(NamedTuple):
    number: int
    decision_id: str
    arm: str | None
    payoff: float | None


@contextmanager
def checked_requests(
    rows: Iterable[NumberedRow], *, void_blanks: bool
) -> Iterator[Iterator[list[NumberedRow]]]:
    """The rows in the file's order, in lists that each fit a request. Any fault is raised on entry."""
    # With no name, this is a temporary file. It sorts any number of rows in a fixed amount of memory.
    with closing(sqlite3.connect("")) as scratch:
        try:
            scratch.execute("CREATE TABLE payoffs (number, decision_id, arm, payoff)")
            scratch.executemany(
                "INSERT INTO payoffs VALUES (?, ?, ?, ?)", (_checked(*row, void_blanks) for row in rows)
            )
            _check_agreement(scratch.execute("SELECT * FROM payoffs ORDER BY decision_id, arm, number"))
        except sqlite3.OperationalError as error:
            raise OSError(f"no room to check the file ({error}); set TMPDIR to another folder") from None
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
