"""Runs one model's computing so that it never holds up other experiments."""

import asyncio
from collections.abc import Callable, Sequence
from time import perf_counter
from typing import TypeVar

T = TypeVar("T")
R = TypeVar("R")

_SLICE_SECONDS = 0.005
_SLOW_SECONDS = 0.02


class Pacer:
    """One piece of work at a time: on the event loop in short slices or, if it is slow, in a thread.

    A thread for everything would cost more than most policies do.
    """

    def __init__(self) -> None:
        self._lock = asyncio.Lock()
        self._slow: set[str] = set()

    async def map(self, function: Callable[[T], R], items: Sequence[T], *, heavy: bool = False) -> list[R]:
        """`heavy` says that the work is known to be slow. Otherwise its last run decides."""
        results: list[R] = []
        while True:
            async with self._lock:
                if heavy or function.__name__ in self._slow:
                    await asyncio.to_thread(self._slice, function, items, results)
                else:
                    self._slice(function, items, results)
            if len(results) == len(items):
                return results
            await asyncio.sleep(0)

    async def in_thread(self, function: Callable[[], R]) -> R:
        async with self._lock:
            return await asyncio.to_thread(function)

    def _slice(self, function: Callable[[T], R], items: Sequence[T], results: list[R]) -> None:
        started, spent = perf_counter(), 0.0
        while len(results) < len(items) and spent < _SLICE_SECONDS:
            results.append(function(items[len(results)]))
            spent = perf_counter() - started
        if spent > _SLOW_SECONDS:
            self._slow.add(function.__name__)
        else:
            self._slow.discard(function.__name__)
