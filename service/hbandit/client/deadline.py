"""Deadlines for requests. httpx times each read and write alone, so a slow drip never ends."""

from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future
from contextvars import copy_context
from functools import partial
from queue import Empty, SimpleQueue
from threading import Thread, get_ident
from time import monotonic
from typing import Any, TypeVar

T = TypeVar("T")


class Errand:
    """Blocking work in a thread of its own, which the caller stops waiting for at a deadline.

    Only the caller's thread touches the caller's files and generators, and none does once it has left.
    """

    def __init__(self, deadline: float) -> None:
        self._deadline = deadline
        self._caller = get_ident()
        # What the caller is to do next. None says that the work is done.
        self._chores: SimpleQueue[Callable[[], None] | None] = SimpleQueue()

    def run(self, work: Callable[[], T]) -> T:
        """Raises `TimeoutError`."""
        outcome: Future[T] = Future()

        def attend() -> None:
            _settle(outcome, work)
            self._chores.put(None)

        try:
            Thread(target=copy_context().run, args=(attend,), name="hbandit-request", daemon=True).start()
        except RuntimeError:
            # From Python 3.12 on, a function that runs at exit can start no thread.
            return work()
        try:
            while chore := self._chores.get(timeout=self._left()):
                chore()
        except Empty:
            raise TimeoutError from None
        return outcome.result()

    def by_caller(self, function: Callable[..., T], *arguments: Any) -> T:
        if get_ident() == self._caller:
            return function(*arguments)
        outcome: Future[T] = Future()
        self._chores.put(partial(_settle, outcome, partial(function, *arguments)))
        return outcome.result(self._left())

    def from_caller(self, chunks: Iterable[bytes]) -> Iterator[bytes]:
        return iter(partial(self.by_caller, next, iter(chunks), None), None)

    def in_time(self, chunks: Iterable[bytes]) -> Iterator[bytes]:
        """Ends the work that nobody waits for any more."""
        for chunk in chunks:
            self._left()
            yield chunk

    def _left(self) -> float:
        if (seconds := self._deadline - monotonic()) <= 0:
            raise TimeoutError
        return seconds


def _settle(outcome: Future[T], work: Callable[[], T]) -> None:
    try:
        outcome.set_result(work())
    except BaseException as error:
        outcome.set_exception(error)


class HandshakeCloser:
    """For httpx's extension `trace`. A cancelled TLS handshake would leave its socket open."""

    _stream: Any = None

    async def __call__(self, event: str, details: dict[str, Any]) -> None:
        if event == "connection.connect_tcp.complete":
            self._stream = details["return_value"]
        elif event == "connection.start_tls.failed" and self._stream:
            await self._stream.aclose()
