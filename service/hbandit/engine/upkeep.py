"""What every replica does unasked. Each job is safe to run on all of them at once."""

import asyncio
import logging
from collections.abc import Awaitable, Callable
from contextlib import suppress
from typing import TypeVarTuple

from hbandit.engine.feedback import FeedbackDesk
from hbandit.engine.tasks import Tasks
from hbandit.refusals import Refusal
from hbandit.store import decisions, pruning
from hbandit.store.database import Database, Transaction

logger = logging.getLogger(__name__)
Arguments = TypeVarTuple("Arguments")

# Longer than any transaction that was writing to an experiment when it was deleted.
_TOMBSTONE_SETTLE_SECONDS = 900
_SCAN_SECONDS = 600


async def repeat(seconds: float, job: Callable[[], Awaitable[None]]) -> None:
    """Run `job` for ever, with a pause after each run, whatever becomes of it."""
    while True:
        try:
            with suppress(Refusal):
                await job()
        except Exception:
            logger.exception("upkeep failed")
        await asyncio.sleep(seconds)


class WindowCloser:
    """Closes each experiment's windows in a task of its own, so that a slow one delays no other."""

    def __init__(self, database: Database, desk: FeedbackDesk, tasks: Tasks) -> None:
        self._database = database
        self._desk = desk
        self._tasks = tasks
        self._closing: set[str] = set()
        self._turns = asyncio.Semaphore(4)

    async def run_once(self) -> None:
        async with self._database.read() as transaction:
            names = await decisions.experiments_due(transaction, self._database.healthy_seconds)
        for name in set(names) - self._closing:
            self._closing.add(name)
            self._tasks.start(self._close(name))

    async def _close(self, name: str) -> None:
        try:
            more = True
            while more:
                async with self._turns:
                    more = await self._desk.close_windows(name)
        finally:
            self._closing.discard(name)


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
