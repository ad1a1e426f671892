"""Closing the windows that have ended."""

import asyncio

from cachetools import LRUCache

from hbandit.engine.runtime.portion import Portion
from hbandit.engine.runtime.tasks import Tasks
from hbandit.engine.settling.feedback import FeedbackDesk
from hbandit.engine.settling.sizing import TRANSACTION_BYTES
from hbandit.store import decisions
from hbandit.store.database import Database


class WindowCloser:
    """Closes each experiment's windows in a task of its own, so that a slow one delays no other."""

    def __init__(self, database: Database, desk: FeedbackDesk, tasks: Tasks) -> None:
        self._database = database
        self._desk = desk
        self._tasks = tasks
        self._closing: set[str] = set()
        self._portions: LRUCache[str, Portion] = LRUCache(10_000)
        # Whoever has waited longest goes next.
        self._turns = asyncio.Semaphore(4)

    async def run_once(self) -> None:
        async with self._database.read() as transaction:
            names = await decisions.experiments_due(transaction, self._database.healthy_seconds)
        for name in set(names) - self._closing:
            self._closing.add(name)
            self._tasks.start(self._close(name))

    async def _close(self, name: str) -> None:
        portion = self._portions.setdefault(name, Portion(TRANSACTION_BYTES))
        try:
            more = True
            while more:
                async with self._turns:
                    with portion.next() as most_bytes:
                        more = await self._desk.close_windows(name, most_bytes)
        finally:
            self._closing.discard(name)
