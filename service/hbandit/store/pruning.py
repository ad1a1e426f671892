"""Removing rows in short transactions: those of deleted experiments, and those past retention.

Each function that removes a chunk takes the most rows to remove, and returns how many it did.
"""

from typing import Any

from sqlalchemy import ColumnElement, Table, bindparam, delete, func, select, true, update

from hbandit.store.catalogue import head as catalogue_head
from hbandit.store.database import Transaction
from hbandit.store.experiments import now
from hbandit.store.tables import (
    arm_sets,
    attributions,
    catalogue,
    corrections,
    decisions,
    erasures,
    experiments,
    feedback,
    imports,
    log_heads,
    metadata,
    observations,
)

# Far longer than a replica goes without renewing the `offered_at` of a set in use.
_ARM_SET_SLACK_SECONDS = 86_400


async def tombstones(transaction: Transaction) -> list[tuple[int, float]]:
    """The id and the age in seconds of each deleted experiment that is not yet purged."""
    statement = select(experiments.c.id, transaction.dialect.now - experiments.c.deleted_at).where(
        experiments.c.name.is_(None), experiments.c.definition.is_not(None)
    )
    return [(experiment_id, age) for experiment_id, age in await transaction.execute(statement)]


async def purge(transaction: Transaction, most: int, experiment_id: int) -> int:
    """Remove a chunk of a deleted experiment's rows."""
    for table in metadata.tables.values():
        if "experiment_id" in table.c and (
            removed := await _remove_chunk(transaction, most, table, experiment_id)
        ):
            return len(removed)
    return 0


async def finish_purge(transaction: Transaction, experiment_id: int) -> None:
    statement = update(experiments).where(experiments.c.id == experiment_id)
    await transaction.execute(statement.values(definition=None, arms=None, changed=None))


async def living_experiments(transaction: Transaction) -> list[int]:
    return list((await transaction.execute(select(log_heads.c.experiment_id))).scalars())


async def prune_decisions(transaction: Transaction, most: int, experiment_id: int, before: float) -> int:
    """Remove a chunk of the decisions that closed before a time, with their feedback."""
    old = (decisions.c.decided_at < before) & decisions.c.closed & (decisions.c.closes_at < before)
    removed = await _remove_chunk(transaction, most, decisions, experiment_id, old)
    of_decision = [feedback.c[name] == bindparam(f"key_{name}") for name in ("experiment_id", "decision_id")]
    await transaction.execute_each(delete(feedback).where(*of_decision), removed)
    return len(removed)


async def prune_attributions(transaction: Transaction, most: int, experiment_id: int, before: float) -> int:
    return len(
        await _remove_chunk(
            transaction, most, attributions, experiment_id, attributions.c.received_at < before
        )
    )


async def experiments_with_erasures(transaction: Transaction, before: float) -> list[int]:
    query = select(erasures.c.experiment_id).where(erasures.c.erased_at < before).distinct()
    return list((await transaction.execute(query)).scalars())


async def prune_erasures(transaction: Transaction, most: int, experiment_id: int, before: float) -> int:
    return len(await _remove_chunk(transaction, most, erasures, experiment_id, erasures.c.erased_at < before))


async def prune_log(transaction: Transaction, most: int, experiment_id: int, through: int) -> int:
    """Remove a chunk of the observations up to a position, or of their corrections."""
    for table in (observations, corrections):
        if removed := await _remove_chunk(
            transaction, most, table, experiment_id, table.c.position <= through
        ):
            return len(removed)
    return 0


async def oldest_use_of_arms(transaction: Transaction, experiment_id: int) -> float:
    """A time before which no remaining decision, observation or import had its arm set offered."""
    times = [await now(transaction)]
    uses = (decisions, "decided_at"), (observations, "decided_at", "settled_at"), (imports, "started_at")
    for table, *names in uses:
        earliest = select(*(func.min(table.c[name]) for name in names))
        times += (await transaction.execute(earliest.where(table.c.experiment_id == experiment_id))).one()
    return min(time for time in times if time is not None) - _ARM_SET_SLACK_SECONDS


async def prune_arm_sets(transaction: Transaction, most: int, experiment_id: int, before: float) -> int:
    return len(
        await _remove_chunk(transaction, most, arm_sets, experiment_id, arm_sets.c.offered_at < before)
    )


async def prune_catalogue(transaction: Transaction, most: int, experiment_id: int) -> int:
    """Remove a chunk of the rows that stand for removed arms.

    A copy that missed one finds out by its checksum, and is read again. The newest change stays, since it
    brings a copy to the head's version.
    """
    newest = (await catalogue_head(transaction, experiment_id)).version
    removed = catalogue.c.arm.is_(None) & (catalogue.c.version < newest)
    return len(await _remove_chunk(transaction, most, catalogue, experiment_id, removed))


async def _remove_chunk(
    transaction: Transaction, most: int, table: Table, experiment_id: int, *conditions: ColumnElement[bool]
) -> list[dict[str, Any]]:
    """Returns the removed rows' keys, with `key_` before each name."""
    key = list(table.primary_key)
    names = [f"key_{column.name}" for column in key]
    chunk = select(*key).where(table.c.experiment_id == experiment_id, *conditions).limit(most)
    keys = [dict(zip(names, row, strict=True)) for row in await transaction.execute(chunk)]
    # The conditions are tested again, since a replica may have renewed the row. Under IS TRUE they cannot
    # draw the planner away from the primary key.
    by_key = (column == bindparam(name) for column, name in zip(key, names, strict=True))
    await transaction.execute_each(
        delete(table).where(*by_key, *(condition.is_(true()) for condition in conditions)), keys
    )
    return keys
