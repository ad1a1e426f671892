"""A request's body as a file that a thread can read."""

import asyncio
import io
from collections.abc import AsyncIterator
from typing import Any

from anyio import from_thread

from hbandit.refusals import Refusal

_SILENCE_SECONDS = 300


class Stalled(Refusal):
    status = 408


class Upload(io.RawIOBase):
    """Takes bytes from the sender only as they are read. Read it in one of anyio's worker threads."""

    def __init__(self, body: AsyncIterator[bytes]) -> None:
        self._body = body
        self._unread = memoryview(b"")

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        self._unread = self._unread or memoryview(from_thread.run(self._receive))
        size = min(len(buffer), len(self._unread))
        buffer[:size], self._unread = self._unread[:size], self._unread[size:]
        return size

    async def _receive(self) -> bytes:
        try:
            async with asyncio.timeout(_SILENCE_SECONDS):
                return await anext(self._body, b"")
        except TimeoutError:
            raise Stalled(
                "upload_stalled",
                f"body: nothing arrived for {_SILENCE_SECONDS} seconds; nothing was imported, so resend it",
            ) from None
