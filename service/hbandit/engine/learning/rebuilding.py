"""One way to change the past: learn the log again beside the model that serves, then take its place."""

import asyncio
import logging
import math
from abc import ABC
from contextlib import suppress
from time import monotonic

from hbandit import metrics
from hbandit.engine.learning.follower import PATIENCE_SECONDS, Follower, Phase
from hbandit.engine.learning.log import Gone
from hbandit.engine.learning.model import L
from hbandit.refusals import Unavailable
from hbandit.store.experiments import Head

logger = logging.getLogger(__name__)

# Revisions come all day. After a rebuild, the next waits this many times as long as that one took.
_REST = 2
_SHORTEST_REST_SECONDS = 0.5
_RETRY_SECONDS = 3
# A reader waits this long for a rebuild, so that a small experiment shows a correction at once.
_COURTESY_SECONDS = 0.5


class Rebuilding(Follower[L], ABC):
    """Rebuilds its model whenever the experiment wants another: for a correction, a policy or a revision."""

    _head = Head()
    _rebuild: asyncio.Task[None] | None = None
    # The last rebuild: the last entry of `changes` before it, and the rest that it has earned.
    _changed_before, _rest_seconds, _rested_at = 0, 0.0, -math.inf

    async def reach(self, position: int) -> None:
        """Catch up for a reader, who would rather wait a little for a long backlog or a short rebuild."""
        asked_at = monotonic()
        deadline = asked_at + PATIENCE_SECONDS
        await self.catch_up(asked_at)
        while self.position < min(position, self._limit) and await self._await_step(deadline):
            pass
        if self._rebuild is not None:
            await asyncio.wait([self._rebuild], timeout=_COURTESY_SECONDS)
            await self.catch_up(asked_at)

    async def settle(self) -> None:
        """Catch up, see the rebuild through if one is due, and leave a snapshot in place of outdated ones."""
        await self.finish()
        if self._rebuild is not None:
            await asyncio.wait([self._rebuild])
        await self.pacer.in_thread(self._snapshot_as_served)
        await self._saver.save(self.experiment)

    def _snapshot_as_served(self) -> None:
        if self.loaded:
            self._take_snapshot(served=True)

    def notice(self, head: Head) -> None:
        self._head = head
        if self._serves and self._rebuild is None and self._is_due:
            self._rebuild = self._surroundings.tasks.start(self._rebuild_model())

    @property
    def _is_due(self) -> bool:
        return self.model.name != self.wanted(self.experiment, self._head)

    @property
    def _is_asked_for(self) -> bool:
        return self._head.changed != self._changed_before

    async def _rebuild_model(self) -> None:
        try:
            # What an owner asked for does not wait.
            while monotonic() < self._rested_at and not self._is_asked_for:
                await asyncio.sleep(0.05)
            with suppress(Gone):
                if self._is_due:
                    await self._replace_model()
        finally:
            self._rebuild = None

    async def _replace_model(self) -> None:
        was_asked_for = self._is_asked_for
        started, self._changed_before = monotonic(), self._head.changed
        self._rested_at = started + _RETRY_SECONDS
        successor = type(self)(self.experiment, self._surroundings, serves=False)
        await successor.finish()
        # So that a restart, and the other replicas, need not repeat the rebuild.
        await successor.pacer.in_thread(successor._snapshot_as_served)
        with suppress(Unavailable):
            await successor._saver.save(successor.experiment)
        # The log has grown meanwhile, and the next select must not wait for that much.
        await successor.finish()

        async with self.pacer.alone():
            self.fault = successor.fault
            self._install(successor.model)
            self._enter(Phase.FOLLOWING, successor.checked_at)
        seconds = monotonic() - started
        self._rest_after(0 if was_asked_for else seconds)
        metrics.REBUILD_SECONDS.labels(self.kind).observe(seconds)
        logger.debug(
            "rebuilt", extra={"experiment": self.experiment.name, "kind": self.kind, "seconds": seconds}
        )

    def _rest_after(self, rebuild_seconds: float) -> None:
        # Adopting another replica's rebuild is quick, which says little about the next.
        earned = max(_REST * rebuild_seconds, self._rest_seconds / 2)
        # What arrives during a rest lengthens the next rebuild, so on a busy replica both would keep growing.
        longest = self.experiment.feedback.revise_seconds or self.experiment.feedback.window_seconds
        self._rest_seconds = max(min(earned, longest), _SHORTEST_REST_SECONDS)
        self._rested_at = monotonic() + self._rest_seconds
