"""Removing what is deleted, outdated or past retention. Each job is safe to run on all replicas at once."""

import asyncio
import logging
from collections.abc import Awaitable, Callable
from contextlib import suppress
from typing import TypeVarTuple

from hbandit.contract import limits
from hbandit.engine.experiments.experiment import Experiment
from hbandit.engine.learning.base import advance_base
from hbandit.engine.learning.follower import Surroundings
from hbandit.engine.learning.log import Gone
from hbandit.engine.learning.models import Models
from hbandit.engine.runtime.portion import Portion
from hbandit.refusals import Refusal
from hbandit.store import experiments, pruning, snapshots
from hbandit.store.database import Transaction
from hbandit.store.scrubbing import Scrubber

logger = logging.getLogger(__name__)
Arguments = TypeVarTuple("Arguments")

# Longer than any transaction that was writing to an experiment when it was deleted.
_TOMBSTONE_SETTLE_SECONDS = 900
_SCAN_SECONDS = 600
_UNATTENDED_SECONDS = 10
_CHUNK_ROWS = 1000
_SETTLING_AT_ONCE = 8


class Upkeep:
    """One experiment's trouble never keeps a job from the others."""

    def __init__(self, surroundings: Surroundings, models: Models) -> None:
        self._surroundings = surroundings
        self._database = surroundings.database
        self._models = models
        self._portion = Portion(_CHUNK_ROWS)
        self._settling: set[str] = set()
        self._turns = asyncio.Semaphore(_SETTLING_AT_ONCE)
        self._scrubber = Scrubber(self._database)

    async def purge_deleted(self) -> None:
        async with self._database.read() as transaction:
            tombstones = await pruning.tombstones(transaction)
        for experiment_id, age in tombstones:
            with suppress(Refusal):
                if await self._in_chunks(pruning.purge, experiment_id):
                    self._scrubber.is_wal_due = True
                if age > _TOMBSTONE_SETTLE_SECONDS:
                    async with self._database.write() as transaction:
                        await pruning.finish_purge(transaction, experiment_id)

    async def finish_rebuilds(self) -> None:
        """Takes up those that a killed replica left, and those that rid the snapshots of an erased unit."""
        async with self._database.read() as transaction:
            before = await experiments.now(transaction) - _UNATTENDED_SECONDS
            names = await snapshots.experiments_outdated(transaction, round(before * 1e6))
        # Side by side, so that a small log does not wait for a long one.
        for name in set(names) - self._settling:
            self._settling.add(name)
            self._surroundings.tasks.start(self._settle(name))
        await self._scrubber.run()

    async def _settle(self, name: str) -> None:
        try:
            async with self._turns:
                await self._models.settle(name)
        finally:
            self._settling.discard(name)

    async def forget_erasures(self) -> None:
        """Once a decision from before them would be refused for its age."""
        async with self._database.read() as transaction:
            before = await experiments.now(transaction) - limits.LOCAL_AGE_SECONDS
            found = await pruning.experiments_with_erasures(transaction, before)
        for experiment_id in found:
            await self._in_chunks(pruning.prune_erasures, experiment_id, before)

    async def prune_old(self, retention_days: float) -> None:
        async with self._database.read() as transaction:
            living = await pruning.living_experiments(transaction)
        for experiment_id in living:
            with suppress(Refusal, Gone):
                await self._prune(experiment_id, retention_days * 86_400)

    async def _prune(self, experiment_id: int, retention_seconds: float) -> None:
        async with self._database.read() as transaction:
            if (row := await experiments.by_id(transaction, experiment_id)) is None:
                return
            experiment = Experiment(row)
            now = await experiments.now(transaction)
        # `per_unit` counts the decisions of its period.
        starts = (rule.period_at(now)[0] for rule in experiment.rules if rule.per_unit)
        before = min([now - max(retention_seconds, experiment.feedback.revise_seconds), *starts])
        removed = await self._in_chunks(pruning.prune_decisions, experiment_id, before)
        await self._in_chunks(
            pruning.prune_attributions, experiment_id, before - experiment.feedback.window_seconds
        )
        if experiment.has_catalogue:
            await self._in_chunks(pruning.prune_catalogue, experiment_id)
        through = await advance_base(self._surroundings, self._models, experiment, before)
        removed += await self._in_chunks(pruning.prune_log, experiment_id, through)
        if removed:
            async with self._database.read(_SCAN_SECONDS) as transaction:
                unused_before = await pruning.oldest_use_of_arms(transaction, experiment_id)
            removed += await self._in_chunks(pruning.prune_arm_sets, experiment_id, unused_before)
            logger.info("pruned", extra={"experiment_id": experiment_id, "rows": removed})

    async def _in_chunks(
        self, remove: Callable[[Transaction, int, *Arguments], Awaitable[int]], *arguments: *Arguments
    ) -> int:
        total = 0
        while True:
            with self._portion.next() as most:
                async with self._database.write(background=True) as transaction:
                    removed = await remove(transaction, most, *arguments)
            # Lets requests have the one SQLite writer, and the CPU, also between many empty experiments.
            await asyncio.sleep(0.01)
            if not removed:
                return total
            total += removed
