"""Rows of one file that share a decision id and a slot, as the lines of an order do."""

import pickle
import sqlite3
from collections.abc import Iterable, Iterator
from contextlib import closing, contextmanager
from tempfile import SpooledTemporaryFile
from typing import Any, Literal, TypeVar

from hbalgo import InvalidInput
from hbandit.contract.transfer import ImportedRow
from hbandit.files.read.cells import shown

T = TypeVar("T")
_Rows = Iterator[tuple[int, ImportedRow]]


@contextmanager
def scratch_database() -> Iterator[sqlite3.Connection]:
    """With no name, it is a temporary file. It finds and sorts any number of rows in fixed memory."""
    with closing(sqlite3.connect("", check_same_thread=False)) as scratch:
        try:
            yield scratch
        except sqlite3.OperationalError as error:
            raise OSError(f"no room to check the file ({error}); set TMPDIR to another folder") from None


def held_back(items: Iterable[T]) -> Iterator[T]:
    """Gives the first only once it has taken the last. They wait on disk."""
    with SpooledTemporaryFile(2**20) as held:
        for pickled in map(pickle.dumps, items):
            held.write(pickled)
        end = held.tell()
        held.seek(0)
        while held.tell() < end:
            yield pickle.load(held)


def agreeing(
    rows: Iterator[tuple[int, ImportedRow, int]], duplicates: Literal["first", "sum"] | None
) -> _Rows:
    """All the rows, less their digests.

    Those of one choice must agree, unless the `first` stands or each gets their `sum`.
    """
    if duplicates == "first":
        yield from (row[:2] for row in rows)
        return
    with scratch_database() as scratch:
        scratch.execute("CREATE TABLE seen (id, slot, number, arm, payoff, digest, PRIMARY KEY (id, slot))")

        def first_of(row: ImportedRow) -> Any:
            query = "SELECT number, arm, payoff, digest FROM seen WHERE id = ? AND slot = ?"
            return scratch.execute(query, (row.decision_id, row.slot)).fetchone()

        def checked() -> _Rows:
            insert = "INSERT OR IGNORE INTO seen VALUES (?, ?, ?, ?, ?, ?)"
            for number, row, digest in rows:
                key = row.decision_id, row.slot
                # An export's rows are the log's own.
                if (
                    row.decision_id
                    and row.observation_number is None
                    and not scratch.execute(insert, (*key, number, row.arm, row.payoff, digest)).rowcount
                ):
                    first, arm, payoff, its_digest = first_of(row)
                    if arm != row.arm or not (duplicates or (payoff, its_digest) == (row.payoff, digest)):
                        what = "arms" if arm != row.arm else "payoffs" if payoff != row.payoff else "cells"
                        raise _disagreement(first, number, row.decision_id, what)
                    if duplicates:
                        update = "UPDATE seen SET payoff = payoff + ? WHERE id = ? AND slot = ?"
                        scratch.execute(update, (row.payoff, *key))
                yield number, row

        for number, row in held_back(checked()) if duplicates else checked():
            if duplicates and (found := first_of(row)):
                row.payoff = found[2]
            yield number, row


def _disagreement(first: int, number: int, decision_id: str, what: str) -> InvalidInput:
    remedy = "give each choice its `slot`" if what == "arms" else "add them up with `duplicates=sum`"
    return InvalidInput(
        f"rows {first} and {number} give the decision {shown(decision_id)} different {what}; {remedy}, "
        "keep the first with `duplicates=first`, or leave the ids out with `decision_id=`"
    )
