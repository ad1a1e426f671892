"""Whether this replica should be sent requests."""

import asyncio
from time import monotonic

from hbandit.engine.runtime.tasks import Tasks
from hbandit.refusals import Unavailable
from hbandit.store import schema
from hbandit.store.database import Database

_FULL_SECONDS = 2


class Readiness:
    """Answers /readyz.

    Attributes:
        stopping: the replica has been told to shut down, and serves only until its load balancer notices.
    """

    def __init__(self, database: Database, tasks: Tasks) -> None:
        self.stopping = False
        self._database = database
        self._tasks = tasks
        self._probe: asyncio.Task[None] | None = None

    async def check(self) -> None:
        """Raise `Unavailable` unless a decision could be committed now."""
        if self.stopping:
            raise Unavailable("shutting_down", "this replica is shutting down; send requests to another")
        # A full disk may still have room for the probe's one row.
        if monotonic() - self._database.full_at < _FULL_SECONDS:
            raise Unavailable("database_unavailable", "the database's disk is full; free some space")
        # Anyone may ask, so however many do, they use one connection.
        if self._probe is None or self._probe.done():
            self._probe = self._tasks.start(self._write())
        await asyncio.shield(self._probe)

    async def notice_recovery(self) -> None:
        """Only a write ends an outage of writes, and a replica that is not ready is sent none."""
        if self._database.refuses_writes:
            await self.check()

    async def _write(self) -> None:
        async with self._database.write() as transaction:
            await schema.check_writable(transaction)
