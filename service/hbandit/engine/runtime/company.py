"""Requests that arrive in one turn of the event loop are served together. There is no timer."""

import asyncio
import logging
from collections.abc import Awaitable, Callable, Hashable, Sequence
from typing import Generic, TypeVar

logger = logging.getLogger(__name__)
Item = TypeVar("Item")
Result = TypeVar("Result")


class Company(Generic[Item, Result]):
    """The first to arrive does the work for all. If that fails or is cancelled, the others each go alone."""

    def __init__(self, serve: Callable[[Sequence[Item]], Awaitable[Sequence[Result]]], most: int) -> None:
        """At `most` so many join the first."""
        self._serve, self._most = serve, most
        self._joining: dict[Hashable, list[tuple[Item, asyncio.Future[Result | None]]]] = {}

    async def serve(self, key: Hashable | None, item: Item) -> Result:
        """With those of the same key, or with None alone."""
        result = None
        if key in self._joining:
            answer = asyncio.get_running_loop().create_future()
            self._joining[key].append((item, answer))
            if len(self._joining[key]) == self._most:
                del self._joining[key]
            result = await answer
        elif key is not None and self._most:
            result = await self._lead(key, item)
        return (await self._serve([item]))[0] if result is None else result

    async def _lead(self, key: Hashable, item: Item) -> Result | None:
        others = self._joining[key] = []
        results: Sequence[Result | None] = ()
        try:
            try:
                await asyncio.sleep(0)
            finally:
                if len(others) < self._most:
                    del self._joining[key]
            results = await self._serve([item, *(each for each, _ in others)])
        except Exception:
            if not others:
                raise
            logger.exception("requests that were served together failed, and are tried one by one")
        finally:
            for place, (_, answer) in enumerate(others, start=1):
                if not answer.done():
                    answer.set_result(results[place] if results else None)
        return results[0] if results else None
