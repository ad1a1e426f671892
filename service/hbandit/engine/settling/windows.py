"""What time alone brings about: windows end, and choices come due."""

import asyncio
from functools import partial
from time import monotonic

from cachetools import LRUCache

from hbandit import metrics
from hbandit.engine.learning.live import LiveModel
from hbandit.engine.learning.models import Models
from hbandit.engine.runtime.portion import Portion
from hbandit.engine.runtime.tasks import Tasks
from hbandit.engine.settling.feedback import FeedbackDesk
from hbandit.engine.settling.ledger import Ledger
from hbandit.engine.settling.sizing import TRANSACTION_BYTES, most_decisions, most_observations, whole_portion
from hbandit.engine.settling.sweep import Sweep
from hbandit.refusals import DatabaseUnavailable, Unavailable
from hbandit.store import decisions
from hbandit.store.database import Database

# Then the next visit asks again whether windows have ended, even if the sweep never catches up.
_VISIT_SECONDS = 10


class Timekeeper:
    """Attends to each experiment in a task of its own, so that a slow one delays no other."""

    def __init__(self, database: Database, models: Models, desk: FeedbackDesk, tasks: Tasks) -> None:
        self._database = database
        self._models = models
        self._desk = desk
        self._tasks = tasks
        self._attended: set[str] = set()
        self._portions: LRUCache[str, Portion] = LRUCache(10_000)
        # Whoever has waited longest goes next.
        self._turns = asyncio.Semaphore(4)

    async def run_once(self) -> None:
        async with self._database.read() as transaction:
            due = await decisions.experiments_due(transaction, self._database.healthy_seconds)
        for name in due.keys() - self._attended:
            self._attended.add(name)
            self._tasks.start(self._attend(name, closes=due[name]))

    async def _attend(self, name: str, closes: bool) -> None:
        portion = self._portions.setdefault(name, Portion(TRANSACTION_BYTES))
        try:
            sweeps, until = True, monotonic() + _VISIT_SECONDS
            while (closes or sweeps) and monotonic() < until:
                async with self._turns:
                    closes = closes and await self._models.using(name, partial(self._close_some, portion))
                    sweeps = await self._models.using(name, partial(self._sweep, portion))
        except Unavailable as refusal:
            # Whatever held the lock has also refused feedback, if only on other replicas.
            if not isinstance(refusal, DatabaseUnavailable):
                self._desk.note_refusal(name)
            raise
        finally:
            self._attended.discard(name)

    async def _sweep(self, portion: Portion, model: LiveModel) -> bool:
        sweep = Sweep(self._database, self._models, model, portion)
        return await sweep.run(self._desk.calm_seconds(model.experiment.name))

    async def _close_some(self, portion: Portion, model: LiveModel) -> bool:
        """True if there may be more."""
        with portion.next() as most_bytes:
            async with self._database.write(background=True) as transaction:
                experiment, head = await model.lock(transaction)
                calm_seconds, most = self._desk.calm_seconds(experiment.name), most_decisions(most_bytes)
                ended = await decisions.ended(transaction, experiment.id, calm_seconds, most)
                decided = await whole_portion(transaction, experiment.id, ended, most_bytes)
                ledger = await Ledger.open(transaction, experiment, decided, head)
                closed = sum(
                    ledger.close(each, most_observations(each, most_bytes)) for each in decided.values()
                )
                appended = await ledger.store(transaction)
            metrics.WINDOWS_CLOSED.inc(closed)
            await self._models.committed(model, head, appended)
        return closed < len(ended) or closed == most
