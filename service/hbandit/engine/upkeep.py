"""Removing what is deleted or past retention. Each job is safe to run on all replicas at once."""

import asyncio
import logging
from collections.abc import Awaitable, Callable
from typing import TypeVarTuple

from hbandit.store import pruning
from hbandit.store.database import Database, Transaction

logger = logging.getLogger(__name__)
Arguments = TypeVarTuple("Arguments")

# Longer than any transaction that was writing to an experiment when it was deleted.
_TOMBSTONE_SETTLE_SECONDS = 900
_SCAN_SECONDS = 600


async def purge_deleted(database: Database) -> None:
    async with database.read() as transaction:
        tombstones = await pruning.tombstones(transaction)
    for experiment_id, age in tombstones:
        await _in_chunks(database, pruning.purge, experiment_id)
        if age > _TOMBSTONE_SETTLE_SECONDS:
            async with database.write() as transaction:
                await pruning.finish_purge(transaction, experiment_id)


async def prune_old(database: Database, retention_days: float) -> None:
    async with database.read() as transaction:
        before = await pruning.now(transaction) - retention_days * 86_400
        living = await pruning.living_experiments(transaction)
    for experiment_id in living:
        removed = await _in_chunks(database, pruning.prune_decisions, experiment_id, before)
        removed += await _in_chunks(database, pruning.prune_observations, experiment_id, before)
        if removed:
            async with database.read(_SCAN_SECONDS) as transaction:
                unused_before = await pruning.oldest_use_of_arms(transaction, experiment_id)
            removed += await _in_chunks(database, pruning.prune_arm_sets, experiment_id, unused_before)
            logger.info("pruned", extra={"experiment_id": experiment_id, "rows": removed})


async def _in_chunks(
    database: Database, remove: Callable[[Transaction, *Arguments], Awaitable[int]], *arguments: *Arguments
) -> int:
    total = 0
    while True:
        async with database.write() as transaction:
            removed = await remove(transaction, *arguments)
        if not removed:
            return total
        total += removed
        # Lets requests have the one SQLite writer, and the CPU.
        await asyncio.sleep(0.01)
