"""Experiments, and the lock on each one's log."""

import secrets
from dataclasses import asdict, dataclass, fields
from functools import cache
from typing import Any, NamedTuple

from sqlalchemy import (
    BigInteger,
    ColumnElement,
    Executable,
    bindparam,
    cast,
    delete,
    func,
    insert,
    select,
    update,
)

from hbandit.store.database import Transaction
from hbandit.store.dialects import Dialect
from hbandit.store.tables import decision_counts, experiments, log_heads


@dataclass(slots=True)
class Head:
    """The end of an experiment's log, and the counts that are kept under its lock.

    Attributes:
        corrected, changed: the numbers of the last correction and of the last entry in `changes`.
        voided: how many observations are void.
        base: retention removes the log up to this position, so no observation there can be learned again.
        base_decided_at: none of those was decided later than this.
        unattributed: how much feedback by unit found no decision.
        erased: when a unit was last erased, on the scale of those numbers.
        pending: how much feedback waits for its decision.
        look_at: when some choices may have come due, by the `Schedule` that `schedule` holds.
    """

    position: int = 0
    checksum: int = 0
    frozen_position: int | None = None
    corrected: int = 0
    changed: int = 0
    voided: int = 0
    base: int = 0
    base_decided_at: float | None = None
    unattributed: int = 0
    erased: int = 0
    pending: int = 0
    last_feedback_at: float | None = None
    look_at: float | None = None
    schedule: str | None = None

    @property
    def learned_position(self) -> int:
        """How far a policy follows the log."""
        return self.position if self.frozen_position is None else self.frozen_position

    @property
    def last_number(self) -> int:
        """Feedback's times and corrections' numbers rise together, so that one mark can follow both."""
        return max(self.corrected, round((self.last_feedback_at or 0) * 1e6))

    def stamp(self, now: float) -> float:
        """The time at which to receive feedback."""
        self.last_feedback_at = next_number(self.last_number, now) / 1e6
        return self.last_feedback_at

    def look_by(self, time: float) -> None:
        self.look_at = time if self.look_at is None else min(self.look_at, time)


def next_number(last: int, seconds: float) -> int:
    """The time in microseconds, so that a restore from backup never gives out a number twice."""
    return max(last + 1, round(seconds * 1e6))


class ExperimentRow(NamedTuple):
    """A living experiment's columns, its count of decisions and the end of its log."""

    id: int
    name: str
    stamp: int
    created_at: float
    definition: str
    policy_revision: int
    arms: str | None
    window_seconds: float
    changed: str | None
    decisions: int
    head: Head


_OWN = [(experiments if name in experiments.c else log_heads).c[name] for name in ExperimentRow._fields[:-2]]
_HEAD_NAMES = [field.name for field in fields(Head)]
_HEAD = [log_heads.c[name] for name in _HEAD_NAMES]
_ONE_HEAD = log_heads.c.experiment_id == bindparam("experiment")
WITH_HEAD = experiments.join(log_heads, log_heads.c.experiment_id == experiments.c.id)


def _decisions_of(experiment_id: ColumnElement[int]) -> ColumnElement[int]:
    total = cast(func.coalesce(func.sum(decision_counts.c.decisions), 0), BigInteger)
    return select(total).where(decision_counts.c.experiment_id == experiment_id).scalar_subquery()


_DECISIONS = _decisions_of(bindparam("experiment"))
_BY_ID = select(*_OWN, _DECISIONS, *_HEAD).select_from(WITH_HEAD).where(_ONE_HEAD)
_EVERY = select(*_OWN, _decisions_of(log_heads.c.experiment_id), *_HEAD).select_from(WITH_HEAD)
_NAMED = experiments.c.name == bindparam("name")
_BY_NAME = _EVERY.where(_NAMED)
_ID_BY_NAME = select(experiments.c.id).where(_NAMED)
_PAGE = (
    _EVERY.where(experiments.c.name > bindparam("after"))
    .order_by(experiments.c.name)
    .limit(bindparam("most"))
)
_LOCK = select(*_HEAD).where(_ONE_HEAD).with_for_update(key_share=True)
_MOVE_HEAD = update(log_heads).where(_ONE_HEAD)
_PROGRESS = select(experiments.c.stamp, *_HEAD).select_from(WITH_HEAD).where(_ONE_HEAD)


def _stamp() -> int:
    return secrets.randbits(63)


@cache
def _now(dialect: Dialect) -> Executable:
    return select(dialect.now)


async def now(transaction: Transaction) -> float:
    """The database's clock."""
    seconds: float = (await transaction.execute(_now(transaction.dialect))).scalar()
    return seconds


async def create(transaction: Transaction, **values: Any) -> bool:
    """False if the name is taken or, rarely, the id."""
    dialect = transaction.dialect
    # Random: a restore from backup rewinds a sequence, which would give out ids that replicas have cached.
    values["id"] = 1 + secrets.randbelow(2**31 - 1)
    statement = dialect.insert(experiments).values(stamp=_stamp(), created_at=dialect.now, **values)
    created = await transaction.execute(statement.on_conflict_do_nothing().returning(experiments.c.id))
    if (experiment_id := created.scalar()) is None:
        return False
    await transaction.execute(insert(log_heads).values(experiment_id=experiment_id, **asdict(Head())))
    return True


async def _rows(transaction: Transaction, statement: Executable, **parameters: Any) -> list[ExperimentRow]:
    found = await transaction.execute(statement, parameters)
    return [ExperimentRow._make((*row[: -len(_HEAD)], Head(*row[-len(_HEAD) :]))) for row in found]


async def by_name(transaction: Transaction, name: str) -> ExperimentRow | None:
    if transaction.dialect.is_sharded:
        # Only the id says which shard to ask.
        experiment_id = (await transaction.execute(_ID_BY_NAME, {"name": name})).scalar()
        return None if experiment_id is None else await by_id(transaction, experiment_id)
    return next(iter(await _rows(transaction, _BY_NAME, name=name)), None)


async def by_id(transaction: Transaction, experiment_id: int) -> ExperimentRow | None:
    return next(iter(await _rows(transaction, _BY_ID, experiment=experiment_id)), None)


async def page(transaction: Transaction, after: str, limit: int) -> list[ExperimentRow]:
    return await _rows(transaction, _PAGE, after=after, most=limit)


async def progress(transaction: Transaction, experiment_id: int) -> tuple[int, Head] | None:
    """The stamp and the head, or None once the experiment is deleted."""
    row = (await transaction.execute(_PROGRESS, {"experiment": experiment_id})).first()
    return None if row is None else (row[0], Head(*row[1:]))


async def lock(transaction: Transaction, experiment_id: int) -> Head | None:
    """Hold the experiment until the transaction ends. None if it is deleted.

    Read everything else, the clock too, in later statements: this one may have waited. A transaction locks
    one experiment only, so there is no order to get wrong. On SQLite, BEGIN IMMEDIATE is the lock.
    """
    row = (await transaction.execute(_LOCK, {"experiment": experiment_id})).first()
    return None if row is None else Head(*row)


async def move_head(transaction: Transaction, experiment_id: int, head: Head) -> None:
    values = {name: getattr(head, name) for name in _HEAD_NAMES}
    await transaction.execute(_MOVE_HEAD, {"experiment": experiment_id} | values)


async def change(transaction: Transaction, experiment_id: int, **values: Any) -> None:
    statement = update(experiments).where(experiments.c.id == experiment_id)
    await transaction.execute(statement.values(stamp=_stamp(), **values))


async def bury(transaction: Transaction, experiment_id: int) -> None:
    """Free the name and leave a tombstone. With its head gone, nothing more can be appended to the log."""
    await transaction.execute(delete(log_heads).where(_ONE_HEAD), {"experiment": experiment_id})
    await change(transaction, experiment_id, name=None, deleted_at=transaction.dialect.now)
