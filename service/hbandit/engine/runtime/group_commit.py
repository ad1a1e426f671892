"""Requests that arrive while one transaction is in flight share the next. There is no timer."""

import asyncio
from collections import deque
from collections.abc import Awaitable, Callable, Sequence
from typing import Generic, TypeVar

from hbandit import metrics
from hbandit.engine.runtime.tasks import Tasks
from hbandit.refusals import Refusal, Unavailable

Item = TypeVar("Item")
Result = TypeVar("Result")

# Keeps a transaction, and the lock that it may hold, short.
_FULL_GROUP = 1000


class GroupCommit(Generic[Item, Result]):
    """Feeds a bounded queue to `commit`, which answers each item of a group, in order."""

    def __init__(
        self,
        kind: str,
        commit: Callable[[list[Item]], Awaitable[Sequence[Result | Refusal]]],
        tasks: Tasks,
        depth: int,
        full_group: int = _FULL_GROUP,
    ) -> None:
        self._full_group = full_group
        self._sizes = metrics.GROUP_SIZE.labels(kind)
        self._commit = commit
        self._tasks = tasks
        self._depth = depth
        self._queue: deque[tuple[Sequence[Item], asyncio.Future[Sequence[Result | Refusal]]]] = deque()
        self._queued_items = 0
        self._draining = False

    async def submit(self, items: Sequence[Item]) -> Sequence[Result | Refusal]:
        """Returns once the items are committed or refused."""
        if self._queued_items >= self._depth:
            full = Unavailable("overloaded", "too many requests are waiting for the database; retry shortly")
            return [full] * len(items)
        answer: asyncio.Future[Sequence[Result | Refusal]] = asyncio.get_running_loop().create_future()
        self._queue.append((items, answer))
        self._queued_items += len(items)
        if not self._draining:
            self._draining = True
            self._tasks.start(self._drain())
        return await answer

    async def _drain(self) -> None:
        try:
            while self._queue:
                group, size = [], 0
                while self._queue and size < self._full_group:
                    group.append(self._queue.popleft())
                    size += len(group[-1][0])
                self._queued_items -= size
                self._sizes.observe(size)
                await self._answer(group)
        finally:
            self._draining = False

    async def _answer(
        self, group: list[tuple[Sequence[Item], asyncio.Future[Sequence[Result | Refusal]]]]
    ) -> None:
        items = [item for submitted, _ in group for item in submitted]
        try:
            results = await self._commit(items)
        except Unavailable as refusal:
            # Those behind would each wait out the same timeout.
            group = [*group, *self._queue]
            self._queue.clear()
            self._queued_items = 0
            results = [refusal] * sum(len(submitted) for submitted, _ in group)
        except Exception as fault:
            # Whatever was wrong with one request must not fail its neighbours.
            if len(group) > 1:
                for alone in group:
                    await self._answer([alone])
            elif not group[0][1].done():
                group[0][1].set_exception(fault)
            return
        start = 0
        for submitted, answer in group:
            if not answer.done():
                answer.set_result(results[start : start + len(submitted)])
            start += len(submitted)
