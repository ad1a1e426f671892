"""Experiments as their owner sees them: settings, signs of life and results, whichever can be had."""

import asyncio
from collections.abc import Sequence
from typing import NamedTuple, TypeVar

import orjson

from hbandit.contract.experiments import ExperimentView
from hbandit.engine.experiments.registry import Experiments
from hbandit.engine.reports.results import Reading, Results
from hbandit.engine.runtime.tasks import Tasks
from hbandit.refusals import Refusal, Unavailable
from hbandit.store import catalogue, experiments, listing, traces
from hbandit.store.database import Database
from hbandit.store.listing import Order

__all__ = ["Order", "Overview", "Overviews"]

T = TypeVar("T")

# A list waits this long for each experiment before it begins the next, and then this long for them all.
_TURN_SECONDS = 0.2
_LAST_SECONDS = 1.5
_SEARCHED = 200


class Overview(NamedTuple):
    """Times are the database's. `reading` may be the reason why there is none.

    `share_before` is the control's before the experiment was last switched off, if it had been on.
    """

    id: int
    experiment: ExperimentView
    now: float
    last_decision_at: float | None
    last_feedback_at: float | None
    catalogue_size: int
    share_before: float | None
    reading: Reading | Refusal


class Overviews:
    def __init__(self, database: Database, registry: Experiments, results: Results, tasks: Tasks) -> None:
        self._database = database
        self._experiments = registry
        self._results = results
        self._tasks = tasks

    async def names(self, part: str, order: Order) -> list[str]:
        async with self._database.read() as transaction:
            return await listing.names(transaction, part, order)

    async def one(self, name: str, patience: float | None = None) -> Overview:
        """`patience` is how many seconds it waits for the results."""
        reading = self._tasks.start(self._results.read(name))
        await asyncio.wait([reading], timeout=patience)
        row, view = await self._experiments.row(name), await self._experiments.get(name)
        async with self._database.read() as transaction:
            decided_at = await traces.last_decided_at(transaction, row.id)
            now = await experiments.now(transaction)
            size = (await catalogue.head(transaction, row.id)).size
            # An upgraded database has no time of its last feedback.
            found = [] if row.head.last_feedback_at else await traces.arrivals(transaction, row.id, _SEARCHED)
        fed_at = found[-1].received_at if found else row.head.last_feedback_at
        share_before = orjson.loads(row.changed or "{}").get("share_before")
        return Overview(row.id, view, now, decided_at, fed_at, size, share_before, _outcome(reading))

    async def several(self, names: Sequence[str]) -> dict[str, Overview | Refusal]:
        """One that is slow, damaged or just deleted does not hold up the others."""
        started = {}
        for name in names:
            started[name] = self._tasks.start(self.one(name))
            await asyncio.wait([started[name]], timeout=_TURN_SECONDS)
        if started:
            await asyncio.wait(started.values(), timeout=_LAST_SECONDS)
        return {name: _outcome(task) for name, task in started.items()}


def _outcome(task: asyncio.Task[T]) -> T | Refusal:
    if not task.done():
        return Unavailable("loading", "the experiment is still being loaded from its log")
    if (error := task.exception()) is None:
        return task.result()
    if isinstance(error, Refusal):
        return error
    return Unavailable("results_failed", "the results could not be read; the service's log has the cause")
