"""The base: snapshots at the edge of retention, from which all that remains can be learned again."""

import asyncio
import math
from itertools import takewhile
from typing import Any

from hbandit.engine.experiments.experiment import Experiment
from hbandit.engine.learning.follower import Follower, Surroundings
from hbandit.engine.learning.live import FOLLOWERS
from hbandit.engine.learning.log import PAGE_ROWS, Gone
from hbandit.engine.learning.model import Taken
from hbandit.engine.learning.models import Models
from hbandit.engine.learning.saving import lacks_correction, may_store, tidy_snapshots
from hbandit.engine.learning.shelf import Shelf
from hbandit.store import decisions, experiments, observations, snapshots
from hbandit.store.database import Database
from hbandit.store.experiments import Head


async def advance_base(
    surroundings: Surroundings, models: Models, experiment: Experiment, before: float
) -> int:
    """Move the base past what was settled before a time. Returns the position up to which the log may go."""
    head, shelves = await _shelves(surroundings.database, experiment)
    if any(
        shelf.serving is not None and shelf.serving.model[:2] != shelf.wanted[:2] and not head.base
        for shelf in shelves
    ):
        # Another policy or revision needs the whole log, once.
        await models.settle(experiment.name)
    else:
        # Should one snapshot be damaged, the one before it must still have its log.
        limit = min(shelf.current[-2].position if len(shelf.current) > 1 else 0 for shelf in shelves)
        position, decided_at = await _edge(surroundings.database, experiment.id, head.base, limit, before)
        if position > head.base:
            await _move(surroundings, experiment, position, decided_at)
            head, shelves = await _shelves(surroundings.database, experiment)
    return min(0 if shelf.base is None else shelf.base.position for shelf in shelves)


async def _shelves(database: Database, experiment: Experiment) -> tuple[Head, list[Shelf]]:
    async with database.read() as transaction:
        if (progress := await experiments.progress(transaction, experiment.id)) is None:
            raise Gone
        entries = (await snapshots.entries(transaction, experiment.id))[experiment.id]
    head = progress[1]
    return head, [Shelf(entries, each.kind, each.wanted(experiment, head), head) for each in FOLLOWERS]


async def _edge(
    database: Database, experiment_id: int, position: int, limit: int, before: float
) -> tuple[int, float]:
    """How far the log is old and has no decisions, and the latest time of a decision on the way.

    While its decision remains, an observation may be revised, and tells a retry from late feedback.
    """
    decided_at = -math.inf
    while position < limit:
        async with database.read() as transaction:
            rows = await observations.briefly_between(transaction, experiment_id, position, limit, PAGE_ROWS)
            ids = {row.decision_id for row in rows if row.decision_id is not None}
            remaining = await decisions.by_ids(transaction, experiment_id, ids, briefly=True)
        old = list(takewhile(lambda row: row.settled_at < before and row.decision_id not in remaining, rows))  # noqa: B023
        if old:
            position, decided_at = old[-1].position, max(decided_at, *(row.decided_at for row in old))
        if len(old) < PAGE_ROWS:
            break
    return position, decided_at


async def _move(surroundings: Surroundings, experiment: Experiment, position: int, decided_at: float) -> None:
    """Does nothing if the experiment, or the log up to `position`, is changed meanwhile."""
    taken = [
        await _snapshot_at(each(experiment, surroundings, serves=False, until=position)) for each in FOLLOWERS
    ]
    rows = [await asyncio.to_thread(each.packed) for each in taken]
    if any(each.entry.position != position for each in taken):
        return
    async with surroundings.database.write() as transaction:
        head = await experiments.lock(transaction, experiment.id)
        progress = await experiments.progress(transaction, experiment.id)
        if head is None or progress is None or progress[0] != experiment.stamp or head.base >= position:
            return
        for each in taken:
            is_stale = await lacks_correction(transaction, experiment.id, head, each.entry)
            if is_stale or not await may_store(transaction, experiment.id, each):
                return
        for each, row in zip(taken, rows, strict=True):
            await snapshots.add(transaction, experiment.id, each.entry, row)
        head.base, head.base_decided_at = position, max(decided_at, head.base_decided_at or -math.inf)
        await experiments.move_head(transaction, experiment.id, head)
        for follower, each in zip(FOLLOWERS, taken, strict=True):
            await tidy_snapshots(
                transaction, experiment.id, head, each.entry, follower.wanted(experiment, head)
            )


async def _snapshot_at(follower: Follower[Any]) -> Taken:
    await follower.finish()
    return await follower.pacer.in_thread(lambda: follower.model.take_snapshot(follower.kind, served=False))
