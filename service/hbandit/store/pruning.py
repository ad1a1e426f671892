"""Removing rows in short transactions: those of deleted experiments, and those past retention."""

from itertools import takewhile
from typing import Any

from sqlalchemy import ColumnElement, Table, bindparam, delete, func, select, true, update

from hbandit.store import observations as log
from hbandit.store.database import Transaction
from hbandit.store.decisions import by_ids
from hbandit.store.snapshots import older_position
from hbandit.store.tables import (
    arm_sets,
    decisions,
    experiments,
    feedback,
    imports,
    log_heads,
    metadata,
    observations,
)

CHUNK = 1000
# Far longer than a replica goes without renewing the `offered_at` of a set in use.
_ARM_SET_SLACK_SECONDS = 86_400


async def now(transaction: Transaction) -> float:
    return (await transaction.execute(select(transaction.dialect.now))).scalar_one()  # type: ignore[no-any-return]


async def tombstones(transaction: Transaction) -> list[tuple[int, float]]:
    """The id and the age in seconds of each deleted experiment that is not yet purged."""
    statement = select(experiments.c.id, transaction.dialect.now - experiments.c.deleted_at).where(
        experiments.c.name.is_(None), experiments.c.definition.is_not(None)
    )
    return [(experiment_id, age) for experiment_id, age in await transaction.execute(statement)]


async def purge(transaction: Transaction, experiment_id: int) -> int:
    """Remove a chunk of a deleted experiment's rows. Returns how many."""
    for table in metadata.tables.values():
        if "experiment_id" in table.c and (removed := await _remove_chunk(transaction, table, experiment_id)):
            return len(removed)
    return 0


async def finish_purge(transaction: Transaction, experiment_id: int) -> None:
    statement = update(experiments).where(experiments.c.id == experiment_id)
    await transaction.execute(statement.values(definition=None, arms=None))


async def living_experiments(transaction: Transaction) -> list[int]:
    return list((await transaction.execute(select(log_heads.c.experiment_id))).scalars())


async def prune_decisions(transaction: Transaction, experiment_id: int, before: float) -> int:
    """Remove a chunk of the decisions that closed before a time, with their feedback."""
    old = decisions.c.closed & (decisions.c.closes_at < before)
    removed = await _remove_chunk(transaction, decisions, experiment_id, old)
    of_decision = [feedback.c[name] == bindparam(f"key_{name}") for name in ("experiment_id", "decision_id")]
    await transaction.execute_each(delete(feedback).where(*of_decision), removed)
    return len(removed)


async def prune_observations(transaction: Transaction, experiment_id: int, before: float) -> int:
    """Remove a chunk from the start of the log: what is old, below both older snapshots, and has no decision.

    While its decision remains, an observation is what tells a retry of feedback from late feedback.
    """
    covered = select(older_position(experiment_id, "policy"), older_position(experiment_id, "summary"))
    positions = (await transaction.execute(covered)).one()
    first = await log.first_position(transaction, experiment_id)
    if first is None or None in positions:
        return 0
    rows = await log.between(transaction, experiment_id, first - 1, min(positions), CHUNK)
    ids = {row.decision_id for row in rows if row.decision_id is not None}
    remaining = await by_ids(transaction, experiment_id, ids)
    old = list(takewhile(lambda row: row.settled_at < before and row.decision_id not in remaining, rows))
    start = (observations.c.experiment_id == experiment_id, observations.c.position < first + len(old))
    await transaction.execute(delete(observations).where(*start))
    return len(old)


async def oldest_use_of_arms(transaction: Transaction, experiment_id: int) -> float:
    """A time before which no remaining decision, observation or import had its arm set offered."""
    times = [await now(transaction)]
    uses = (decisions, "decided_at"), (observations, "decided_at", "settled_at"), (imports, "started_at")
    for table, *names in uses:
        earliest = select(*(func.min(table.c[name]) for name in names))
        times += (await transaction.execute(earliest.where(table.c.experiment_id == experiment_id))).one()
    return min(time for time in times if time is not None) - _ARM_SET_SLACK_SECONDS


async def prune_arm_sets(transaction: Transaction, experiment_id: int, before: float) -> int:
    return len(await _remove_chunk(transaction, arm_sets, experiment_id, arm_sets.c.offered_at < before))


async def _remove_chunk(
    transaction: Transaction, table: Table, experiment_id: int, *conditions: ColumnElement[bool]
) -> list[dict[str, Any]]:
    """Returns the removed rows' keys, with `key_` before each name."""
    key = list(table.primary_key)
    chunk = select(*(column.label(f"key_{column.name}") for column in key)).limit(CHUNK)
    found = await transaction.execute(chunk.where(table.c.experiment_id == experiment_id, *conditions))
    keys = [dict(row) for row in found.mappings()]
    # The conditions are tested again, since a replica may have renewed the row. Under IS TRUE they cannot
    # draw the planner away from the primary key.
    by_key = (column == bindparam(f"key_{column.name}") for column in key)
    await transaction.execute_each(
        delete(table).where(*by_key, *(condition.is_(true()) for condition in conditions)), keys
    )
    return keys
