"""Runs one model's computing so that it never holds up other experiments."""

import asyncio
from collections.abc import AsyncIterator, Callable, Sequence
from contextlib import asynccontextmanager, nullcontext
from functools import partial
from time import perf_counter
from typing import TypeVar

T = TypeVar("T")
R = TypeVar("R")

_SLICE_SECONDS = 0.002
# An item that takes this long goes to a thread the next time.
_SLOW_SECONDS = 0.01
_SHORTEST_TURN_SECONDS, _LONGEST_TURN_SECONDS = 0.0002, 0.02


class Budget:
    """Gives all background learning together as much of the event loop's time as the rest takes.

    With less, a rebuild might never overtake a log that grows under it.
    """

    def __init__(self) -> None:
        self._lock = asyncio.Lock()
        self._ended_at = perf_counter()

    @asynccontextmanager
    async def turn(self) -> AsyncIterator[float]:
        """Yields how many seconds the turn may last."""
        async with self._lock:
            yield min(max(perf_counter() - self._ended_at, _SHORTEST_TURN_SECONDS), _LONGEST_TURN_SECONDS)
            self._ended_at = perf_counter()


class Pacer:
    """One piece of work at a time: on the event loop in short slices or, if it is slow, in a thread.

    A thread for everything would cost more than most policies do.
    """

    def __init__(self, budget: Budget | None = None) -> None:
        self._budget = budget
        self._lock = asyncio.Lock()
        self._slow: set[str] = set()

    async def map(
        self,
        function: Callable[[T], R],
        items: Sequence[T],
        *,
        heavy: bool = False,
        next_is_slow: Callable[[], bool] = bool,
    ) -> list[R]:
        """`heavy` says that all of the work is known to be slow. Otherwise its last run decides."""
        results: list[R] = []
        while True:
            async with self._lock:
                if heavy or _kind_of(function) in self._slow:
                    await asyncio.to_thread(self._slice, function, items, results, _SLOW_SECONDS)
                else:
                    async with (
                        self._budget.turn() if self._budget else nullcontext(_SLICE_SECONDS) as seconds
                    ):
                        if next_is_slow():
                            await asyncio.to_thread(self._slice, function, items, results, seconds, slow=True)
                        else:
                            self._slice(function, items, results, seconds, next_is_slow)
            if len(results) == len(items):
                return results
            await asyncio.sleep(0)

    def alone(self) -> asyncio.Lock:
        """Hold it to do something quick between two pieces of work."""
        return self._lock

    async def in_thread(self, function: Callable[[], R]) -> R:
        async with self._lock:
            return await asyncio.to_thread(function)

    def _slice(
        self,
        function: Callable[[T], R],
        items: Sequence[T],
        results: list[R],
        seconds: float,
        stops: Callable[[], bool] = bool,
        slow: bool = False,
    ) -> None:
        started, spent = perf_counter(), 0.0
        while len(results) < len(items) and spent < seconds and not stops():
            results.append(function(items[len(results)]))
            spent = perf_counter() - started
        if spent > seconds + _SLOW_SECONDS and not slow:
            self._slow.add(_kind_of(function))
        else:
            self._slow.discard(_kind_of(function))


def _kind_of(function: Callable[..., object]) -> str:
    return (function.func if isinstance(function, partial) else function).__name__
