"""Imports on their way into the log: staged in chunks, published at once, then moved in chunks."""

import secrets
from collections.abc import Sequence
from typing import Any, NamedTuple

from sqlalchemy import ColumnElement, Table, bindparam, delete, insert, select, tuple_, update

from hbandit.contract import limits
from hbandit.store.bulk import insert_rows
from hbandit.store.database import Transaction
from hbandit.store.tables import experiments, imports, staged_rows

# Rows that have no observation number go after those that have one.
UNNUMBERED = 2**62


class Key(NamedTuple):
    experiment_id: int
    import_id: int


class StagedRow(NamedTuple):
    """Learned in the order of `rank`, then `line`. What is None is filled in from the `Import`."""

    rank: int
    line: int
    decision_id: str | None
    slot: int
    arm: str
    probability: float | None
    payoff: float
    arm_set: bytes | None
    context: str | None
    decided_at: float | None
    unit: str | None
    control: bool | None
    control_share: float | None
    allocation: str | None
    metrics: str | None
    weight: float | None

    @staticmethod
    def line_of(number: int, slot: int) -> int:
        """One row of a file may hold several slots, as a DSJSON event does."""
        return number * limits.COUNT + slot

    @property
    def number(self) -> int:
        """The row's number in its file."""
        return self.line // limits.COUNT


class Import(NamedTuple):
    """`state` goes from staging to published and then finished, or from staging to abandoned."""

    state: str
    started_at: float
    arm_set: bytes | None
    rows_per_move: int
    moved_rank: int
    moved_line: int
    imported: int
    duplicates: int


def _of(table: Table) -> ColumnElement[bool]:
    return (table.c.experiment_id == bindparam("experiment")) & (table.c.import_id == bindparam("import"))


def _parameters(key: Key, **more: Any) -> dict[str, Any]:
    return {"experiment": key.experiment_id, "import": key.import_id, **more}


_READ = select(*(imports.c[name] for name in Import._fields)).where(_of(imports))
_ORDER = tuple_(staged_rows.c.rank, staged_rows.c.line)
_PLACE = tuple_(
    bindparam("at_rank", type_=staged_rows.c.rank.type), bindparam("at_line", type_=staged_rows.c.line.type)
)
_START = tuple_(
    bindparam("from_rank", type_=staged_rows.c.rank.type),
    bindparam("from_line", type_=staged_rows.c.line.type),
)
# Both start past what was moved, or each would step over the dead index entries of all before it.
_NEXT = (
    select(*(staged_rows.c[name] for name in StagedRow._fields))
    .where(_of(staged_rows), _ORDER > _START)
    .order_by(*_ORDER.clauses)
    .limit(bindparam("most"))
)
_REMOVE = delete(staged_rows).where(_of(staged_rows), _ORDER > _START, _ORDER <= _PLACE)


async def begin(transaction: Transaction, experiment_id: int, rows_per_move: int) -> Key:
    key, now = Key(experiment_id, secrets.randbits(63)), transaction.dialect.now
    fresh = Import("staging", 0, None, rows_per_move, -1, 0, imported=0, duplicates=0)
    values = key._asdict() | fresh._asdict() | {"started_at": now, "touched_at": now}
    await transaction.execute(insert(imports).values(values))
    return key


async def advance(transaction: Transaction, key: Key, was: str, **values: Any) -> bool:
    """Note that the import is alive, and change it. False, with no change, unless its state is `was`."""
    statement = update(imports).where(_of(imports), imports.c.state == was)
    changed = statement.values(touched_at=transaction.dialect.now, **values)
    return bool((await transaction.execute(changed, _parameters(key))).rowcount)


async def read(transaction: Transaction, key: Key) -> Import | None:
    row = (await transaction.execute(_READ, _parameters(key))).first()
    return None if row is None else Import._make(row)


async def stage(transaction: Transaction, key: Key, rows: Sequence[StagedRow]) -> None:
    await insert_rows(transaction, staged_rows, StagedRow._fields, rows, **key._asdict())


async def take(transaction: Transaction, key: Key, of: Import) -> list[StagedRow]:
    """Remove and return the next rows. The caller then stores the last one's rank and line as moved."""
    start = _parameters(key, from_rank=of.moved_rank, from_line=of.moved_line)
    found = await transaction.execute(_NEXT, start | {"most": of.rows_per_move})
    rows = list(map(StagedRow._make, found.all()))
    if rows:
        await transaction.execute(_REMOVE, start | {"at_rank": rows[-1].rank, "at_line": rows[-1].line})
    return rows


async def forget(transaction: Transaction, key: Key) -> None:
    await transaction.execute(delete(imports).where(_of(imports)), _parameters(key))


async def every(transaction: Transaction) -> list[tuple[Key, str, str, float]]:
    """Each import of a living experiment: its key, the experiment's name, its state and its idle seconds."""
    name = select(experiments.c.name).where(experiments.c.id == imports.c.experiment_id).scalar_subquery()
    idle = transaction.dialect.now - imports.c.touched_at
    found = await transaction.execute(
        select(imports.c.experiment_id, imports.c.import_id, name, imports.c.state, idle)
    )
    return [(Key(*row[:2]), row[2], row[3], row[4]) for row in found if row[2] is not None]
