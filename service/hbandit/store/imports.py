"""Imports on their way into the log: staged in chunks, published at once, then moved in chunks."""

import hashlib
import secrets
from collections.abc import Collection, Sequence
from typing import Any, NamedTuple

from sqlalchemy import ColumnElement, Table, bindparam, delete, insert, select, tuple_, update

from hbandit.contract import limits
from hbandit.store.bulk import insert_rows
from hbandit.store.database import Transaction
from hbandit.store.observations import ObservationRow, Source
from hbandit.store.tables import experiments, import_erasures, imports, staged_rows

# Rows that have no observation number go after those that have one.
UNNUMBERED = 2**62
_BLANK: dict[str, Any] = {"unit": None, "context": None, "payoff": 0.0, "metrics": None, "erased": True}
_IMPORT, _ERASED = Source.IMPORT.value, Source.ERASED.value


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
    erased: bool | None = None

    @staticmethod
    def line_of(number: int, slot: int) -> int:
        """One row of a file may hold several slots, as a DSJSON event does."""
        return number * limits.COUNT + slot

    @property
    def number(self) -> int:
        """The row's number in its file."""
        return self.line // limits.COUNT

    def observation(self, of: "Import") -> ObservationRow:
        arm_set = self.arm_set or of.arm_set
        assert arm_set is not None
        return ObservationRow(
            self.decision_id,
            self.slot,
            self.arm,
            self.probability,
            self.payoff,
            arm_set,
            self.context,
            _ERASED if self.erased else _IMPORT,
            of.started_at if self.decided_at is None else self.decided_at,
            # Settled no later than its arm set was stored, which is what keeps retention from removing that.
            of.started_at,
            self.unit,
            self.control,
            self.control_share,
            self.allocation,
            self.metrics,
            self.weight,
        )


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

    def past(self, rows: Sequence[StagedRow]) -> "Import":
        return self._replace(moved_rank=rows[-1].rank, moved_line=rows[-1].line) if rows else self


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
_ERASURES = select(import_erasures.c.digest).where(_of(import_erasures))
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
    """Blanks what was erased since the import began. Call `advance` first, which waits for an erasure."""
    if erased := set((await transaction.execute(_ERASURES, _parameters(key))).scalars()):
        rows = [
            row._replace(**_BLANK) if _digest(key, row.unit, row.decision_id) in erased else row
            for row in rows
        ]
    await insert_rows(transaction, staged_rows, StagedRow._fields, rows, **key._asdict())


def _digest(key: Key, unit: str | None, decision_id: str | None) -> bytes:
    """Whose a row is: its unit's or, if it names none, its decision's."""
    owner = f"decision {decision_id or ''}" if unit is None else f"unit {unit}"
    return hashlib.blake2b(owner.encode(), digest_size=16, salt=key.import_id.to_bytes(8)).digest()


async def erase(transaction: Transaction, experiment_id: int, unit: str, ids: Collection[str]) -> int:
    """Blank the rows of a unit and of its decisions in all imports under way, also the rows still to come.

    Returns how many of them had been published.
    """
    dialect, count = transaction.dialect, 0
    under_way = select(imports.c.import_id, imports.c.state).where(
        imports.c.experiment_id == experiment_id, imports.c.state != "finished"
    )
    by_id = staged_rows.c.unit.is_(None) & staged_rows.c.decision_id.in_(select(dialect.each_text()))
    blank = update(staged_rows).where(_of(staged_rows), (staged_rows.c.unit == unit) | by_id).values(_BLANK)
    for import_id, state in await transaction.execute(under_way.with_for_update(key_share=True)):
        key = Key(experiment_id, import_id)
        blanked = await transaction.execute(blank, _parameters(key, keys=dialect.texts(ids)))
        if state == "published":
            count += blanked.rowcount
        elif state == "staging":
            digests = [_digest(key, unit, None), *(_digest(key, None, each) for each in ids)]
            rows = [{"import_id": import_id, "digest": each} for each in digests]
            await transaction.insert(import_erasures, experiment_id, rows, "keep")
    return count


async def publish(transaction: Transaction, key: Key, **plan: Any) -> None:
    """Under the experiment's lock."""
    await advance(transaction, key, "staging", state="published", **plan)
    await transaction.execute(delete(import_erasures).where(_of(import_erasures)), _parameters(key))


async def published(transaction: Transaction, experiment_id: int) -> dict[Key, Import]:
    """Those whose rows are entering the log."""
    query = select(imports.c.import_id, *_READ.selected_columns).where(
        imports.c.experiment_id == experiment_id, imports.c.state == "published"
    )
    return {Key(experiment_id, row[0]): Import(*row[1:]) for row in await transaction.execute(query)}


async def following(transaction: Transaction, key: Key, of: Import) -> list[StagedRow]:
    """The next rows past those that `of` has moved."""
    start = _parameters(key, from_rank=of.moved_rank, from_line=of.moved_line, most=of.rows_per_move)
    return list(map(StagedRow._make, await transaction.execute(_NEXT, start)))


async def take(transaction: Transaction, key: Key, of: Import) -> list[StagedRow]:
    """Remove and return the next rows. The caller then stores `of.past` them."""
    if rows := await following(transaction, key, of):
        start = _parameters(key, from_rank=of.moved_rank, from_line=of.moved_line)
        await transaction.execute(_REMOVE, start | {"at_rank": rows[-1].rank, "at_line": rows[-1].line})
    return rows


async def forget(transaction: Transaction, key: Key) -> None:
    for table in (imports, import_erasures):
        await transaction.execute(delete(table).where(_of(table)), _parameters(key))


async def every(transaction: Transaction) -> list[tuple[Key, str, str, float]]:
    """Each import of a living experiment: its key, the experiment's name, its state and its idle seconds."""
    name = select(experiments.c.name).where(experiments.c.id == imports.c.experiment_id).scalar_subquery()
    idle = transaction.dialect.now - imports.c.touched_at
    found = await transaction.execute(
        select(imports.c.experiment_id, imports.c.import_id, name, imports.c.state, idle)
    )
    return [(Key(*row[:2]), row[2], row[3], row[4]) for row in found if row[2] is not None]
