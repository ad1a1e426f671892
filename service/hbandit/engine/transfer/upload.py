"""A request's body as a file that a thread can read."""

import asyncio
import io
from collections.abc import AsyncIterator
from concurrent.futures import Future
from typing import Any

from hbandit.refusals import Refusal

_SILENCE_SECONDS = 300


class Stalled(Refusal):
    status = 408


class Upload(io.RawIOBase):
    """Takes bytes from the sender only as they are read. Make it and close it on the event loop."""

    def __init__(self, body: AsyncIterator[bytes]) -> None:
        self._body = body
        self._loop = asyncio.get_running_loop()
        self._unread = memoryview(b"")
        self._awaited: Future[bytes] | None = None

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        if not self._unread:
            self._awaited = asyncio.run_coroutine_threadsafe(self._receive(), self._loop)
            if self.closed:
                self._awaited.cancel()
            self._unread = memoryview(self._awaited.result())
        size = min(len(buffer), len(self._unread))
        buffer[:size], self._unread = self._unread[:size], self._unread[size:]
        return size

    def close(self) -> None:
        """Also releases a thread that is waiting for the sender."""
        super().close()
        if self._awaited is not None:
            self._awaited.cancel()

    async def _receive(self) -> bytes:
        try:
            async with asyncio.timeout(_SILENCE_SECONDS):
                return await anext(self._body, b"")
        except TimeoutError:
            raise Stalled(
                "upload_stalled",
                f"body: nothing arrived for {_SILENCE_SECONDS} seconds; nothing was imported, so resend it",
            ) from None
