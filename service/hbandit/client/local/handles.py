"""What `client.local` returns: a decider, with a thread or a task that talks to the service."""

import asyncio
import atexit
import logging
import math
import os
import time
from collections.abc import Callable, Coroutine
from contextlib import suppress
from functools import wraps
from threading import Event, Lock, Thread
from time import monotonic
from typing import Any, Concatenate, Self

from hbandit.client.errors import HbanditError, InvalidRequest, Unavailable
from hbandit.client.local.deciding import Decider
from hbandit.client.local.following import Follower
from hbandit.client.steps import P, R, Steps

logger = logging.getLogger("hbandit.local")

_SEND_SECONDS, _RETRY_SECONDS = 1.0, 0.25
_FLUSH_SECONDS, _EXIT_SECONDS = 60.0, 10.0


class _Handle:
    """The part that does no I/O. One caller at a time carries out its steps."""

    def __init__(
        self,
        run: Callable[[Steps[Any]], Any],
        experiment: str,
        refresh_seconds: float,
        max_age_seconds: float,
        buffer: int,
        wait: bool,
    ) -> None:
        if not (refresh_seconds > 0 and max_age_seconds > 0 and buffer >= 1):
            raise InvalidRequest("refresh_seconds and max_age_seconds must be above 0, and buffer at least 1")
        self._run, self._experiment, self._waits = run, experiment, wait
        self._refresh_seconds, self._max_age_seconds, self._buffer = refresh_seconds, max_age_seconds, buffer
        self._follower = Follower(experiment)
        self._refresh_at = -math.inf
        self._send_error: HbanditError | None = None
        self.is_open = False
        self._start_afresh()

    def _start_afresh(self) -> None:
        self._decider = Decider(self._experiment, self._follower, self._buffer, self._max_age_seconds)

    @property
    def buffered(self) -> int:
        """How many decisions the service has yet to commit."""
        return self._decider.outbox.buffered

    @property
    def dropped(self) -> int:
        """How many decisions were made while the buffer was full, and so are not logged."""
        return self._decider.outbox.dropped

    @property
    def dropped_feedback(self) -> int:
        """How many reports went with a decision that is not logged, or found no room."""
        return self._decider.outbox.dropped_feedback

    @property
    def refused(self) -> int:
        """How many decisions and reports the service refused. The logger `hbandit.local` has the causes."""
        return self._decider.outbox.refused

    @property
    def scorer_age(self) -> float:
        """The seconds since the service last confirmed the scorer."""
        return math.inf if self._follower.published is None else monotonic() - self._follower.confirmed_at

    @property
    def error(self) -> HbanditError | None:
        """Why the service cannot be used just now, if so."""
        return self._follower.error or self._send_error

    def _opening(self) -> Steps[None]:
        if self._waits:
            yield from self._follower.refresh(retries=None)
            self._refresh_at = monotonic() + self._refresh_seconds
        self.is_open = True

    def _open_decider(self) -> Decider:
        if not self.is_open:
            raise InvalidRequest("local: is not open; use it inside its `with` block")
        return self._decider

    @property
    def _pause(self) -> float:
        """Until the background's next round."""
        return max(0.0, min(self._refresh_at - monotonic(), _SEND_SECONDS))

    @property
    def _is_urgent(self) -> bool:
        return self._decider.outbox.is_filling and self._send_error is None

    def _attending(self, through: int) -> Steps[bool]:
        """Send one batch, and refresh if it is time. True if more of the first so many items can be sent."""
        outbox, had_error = self._decider.outbox, self.error is not None
        try:
            if outbox.holds(through):
                yield from outbox.send()
            self._send_error = None
        except HbanditError as error:
            self._send_error = error
        has_more = self._send_error is None and outbox.holds(through)
        # Last, so that the scorer has learned what was sent. But a backlog must not hold up the off switch.
        if monotonic() >= self._refresh_at + has_more * _SEND_SECONDS:
            self._refresh_at = monotonic() + min(self._refresh_seconds, _SEND_SECONDS)
            with suppress(HbanditError):
                yield from self._follower.refresh()
                self._refresh_at = monotonic() + self._refresh_seconds
        if self.error is not None and not had_error:
            logger.warning("%s cannot use the service for now: %s", self._experiment, self.error)
        return has_more

    def _retry_pause(self, patience_ends: float) -> float:
        """For a flush whose last batch failed. Raises the cause, unless it may pass in time."""
        error = self._send_error or Unavailable("the service did not answer")
        if isinstance(error, Unavailable) and monotonic() + _RETRY_SECONDS < patience_ends:
            return _RETRY_SECONDS
        detail = f"{self.buffered:,} decisions, and any feedback, are not yet committed: {error.detail}"
        raise type(error)(detail, error.code, error.status)


def _blocking(call: Callable[Concatenate[Decider, P], R]) -> Callable[Concatenate["Local", P], R]:
    @wraps(call)
    def run(self: "Local", /, *args: P.args, **kwargs: P.kwargs) -> R:
        result = call(self._open_decider(), *args, **kwargs)
        # Not a forked process's at once, since many of those never select.
        if self._thread is None:
            self._start()
        if self._is_urgent and not self._wake.is_set():
            self._wake.set()
        return result

    return run


class Local(_Handle):
    """Decides for one experiment in this process. Share it between threads; it also survives a fork."""

    select = _blocking(Decider.select)
    feedback = _blocking(Decider.feedback)
    activate = _blocking(Decider.activate)

    def _start_afresh(self) -> None:
        """A forked process leaves its parent's buffer to the parent, and needs locks and draws of its own."""
        super()._start_afresh()
        self._turn, self._starting, self._wake = Lock(), Lock(), Event()
        self._thread: Thread | None = None

    def open(self) -> Self:
        if not self.is_open:
            self._run(self._opening())
            _OPEN.add(self)
            self._start()
        return self

    def __enter__(self) -> Self:
        return self.open()

    def __exit__(self, *_: object) -> None:
        self.close()

    def flush(self, timeout: float = _FLUSH_SECONDS) -> None:
        """Return once all that came before is committed.

        Raises `Unavailable` if the service has taken nothing for `timeout` seconds. All stays in the buffer.
        """
        through, patience_ends = self._decider.outbox.added, monotonic() + timeout
        while self._decider.outbox.holds(through):
            self._attend(through)
            if self._send_error is None:
                patience_ends = monotonic() + timeout
            else:
                time.sleep(self._retry_pause(patience_ends))

    def close(self, timeout: float = _FLUSH_SECONDS) -> None:
        """Stop deciding, and `flush`. If that raises, `flush` may be called again."""
        self.is_open = False
        _OPEN.discard(self)
        self._wake.set()
        if self._thread is not None:
            self._thread.join()
        self.flush(timeout)

    def _start(self) -> None:
        with self._starting:
            if self._thread is None or not self._thread.is_alive():
                thread = Thread(target=self._work, name=f"hbandit-{self._experiment}", daemon=True)
                thread.start()
                self._thread = thread

    def _work(self) -> None:
        while self.is_open:
            self._wake.wait(self._pause)
            self._wake.clear()
            through = self._decider.outbox.added
            try:
                while self.is_open and self._attend(through):
                    pass
            except Exception:
                logger.exception("the background's work failed")
                self._wake.wait(_SEND_SECONDS)

    def _attend(self, through: int) -> bool:
        with self._turn:
            return bool(self._run(self._attending(through)))


_OPEN: set[Local] = set()


def _after_fork() -> None:
    for each in _OPEN:
        each._start_afresh()


@atexit.register
def _at_exit() -> None:
    for each in list(_OPEN):
        try:
            each.close(_EXIT_SECONDS)
        except HbanditError as error:
            logger.error("lost at exit: %s", error)


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_after_fork)


def _awaited(
    call: Callable[Concatenate[Decider, P], R],
) -> Callable[Concatenate["AsyncLocal", P], Coroutine[Any, Any, R]]:
    @wraps(call)
    async def run(self: "AsyncLocal", /, *args: P.args, **kwargs: P.kwargs) -> R:
        # Or a loop of selects would starve the background. First, so that a cancelled call logs nothing.
        await asyncio.sleep(0)
        result = call(self._open_decider(), *args, **kwargs)
        if self._is_urgent:
            self._wake.set()
        return result

    return run


class AsyncLocal(_Handle):
    """`Local`, with every method awaited. Open it with `async with`, in the asyncio loop that uses it."""

    select = _awaited(Decider.select)
    feedback = _awaited(Decider.feedback)
    activate = _awaited(Decider.activate)

    def _start_afresh(self) -> None:
        super()._start_afresh()
        self._turn, self._wake = asyncio.Lock(), asyncio.Event()
        self._task: asyncio.Task[None] | None = None

    async def __aenter__(self) -> Self:
        if not self.is_open:
            await self._run(self._opening())
            self._task = asyncio.create_task(self._work())
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.aclose()

    async def flush(self, timeout: float = _FLUSH_SECONDS) -> None:
        """As `Local.flush`."""
        through, patience_ends = self._decider.outbox.added, monotonic() + timeout
        while self._decider.outbox.holds(through):
            await self._attend(through)
            if self._send_error is None:
                patience_ends = monotonic() + timeout
            else:
                await asyncio.sleep(self._retry_pause(patience_ends))

    async def aclose(self, timeout: float = _FLUSH_SECONDS) -> None:
        """As `Local.close`."""
        self.is_open = False
        self._wake.set()
        if self._task is not None:
            await asyncio.wait([self._task])
        await self.flush(timeout)

    async def _work(self) -> None:
        while self.is_open:
            with suppress(TimeoutError):
                await asyncio.wait_for(self._wake.wait(), self._pause)
            self._wake.clear()
            through = self._decider.outbox.added
            try:
                while self.is_open and await self._attend(through):
                    pass
            except Exception:
                logger.exception("the background's work failed")
                await asyncio.sleep(_SEND_SECONDS)

    async def _attend(self, through: int) -> bool:
        async with self._turn:
            return bool(await self._run(self._attending(through)))
