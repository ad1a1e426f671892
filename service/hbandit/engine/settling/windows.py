"""Closing the windows that have ended."""

import asyncio

from hbandit.engine.runtime.tasks import Tasks
from hbandit.engine.settling.feedback import FeedbackDesk
from hbandit.store import decisions
from hbandit.store.database import Database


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
