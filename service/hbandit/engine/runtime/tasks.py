"""Work that outlives the request that began it."""

import asyncio
import logging
from collections.abc import Awaitable, Callable, Coroutine
from contextlib import suppress
from typing import Any, TypeVar

from hbandit.refusals import Refusal

logger = logging.getLogger(__name__)
T = TypeVar("T")


class Tasks:
    """Holds background tasks, logs their faults, and ends them at shutdown."""

    def __init__(self) -> None:
        self._running: set[asyncio.Task[Any]] = set()

    def start(self, work: Coroutine[Any, Any, T]) -> asyncio.Task[T]:
        task = asyncio.create_task(work)
        self._running.add(task)
        task.add_done_callback(self._finished)
        return task

    async def stop(self) -> None:
        """Nothing is lost: what was acknowledged is committed, and the rest is redone from the log."""
        while self._running:
            for task in self._running:
                task.cancel()
            await asyncio.wait(self._running, timeout=1)

    def _finished(self, task: asyncio.Task[Any]) -> None:
        self._running.discard(task)
        error = None if task.cancelled() else task.exception()
        # Whoever needs refused work asks for it again, and is told why.
        if error is not None and not isinstance(error, Refusal):
            logger.error("background work failed", exc_info=error)


async def repeat(seconds: float, job: Callable[[], Awaitable[None]]) -> None:
    """Run `job` for ever, with a pause after each run, whatever becomes of it."""
    while True:
        try:
            with suppress(Refusal):
                await job()
        except Exception:
            logger.exception("upkeep failed")
        await asyncio.sleep(seconds)
