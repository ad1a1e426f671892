"""Transactions that end promptly, and what is known of the database's health."""

import asyncio
import logging
import math
import sqlite3
from collections.abc import AsyncIterator
from contextlib import AbstractAsyncContextManager, asynccontextmanager
from time import monotonic
from typing import Any

import asyncpg
from sqlalchemy import exc
from sqlalchemy.ext.asyncio import AsyncConnection

from hbandit.libpq import PostgresUrl
from hbandit.refusals import DatabaseUnavailable, Unavailable
from hbandit.settings import ServiceSettings
from hbandit.store import fence
from hbandit.store.connections import Lender, postgres_engine, sqlite_engine
from hbandit.store.dialects import Citus, Dialect, Postgres, Sqlite
from hbandit.store.primary import Primary
from hbandit.store.transaction import CitusTransaction, Compiled, PostgresTransaction
from hbandit.store.transaction import Transaction as Transaction

logger = logging.getLogger(__name__)

_FAILURES = (
    exc.DBAPIError,
    exc.TimeoutError,
    asyncpg.PostgresError,
    asyncpg.InterfaceError,
    asyncpg.InternalClientError,
    sqlite3.Error,
    OSError,
)
# Faults of a statement, which say nothing of the database's health.
_MISTAKES = (exc.IntegrityError, exc.DataError, asyncpg.IntegrityConstraintViolationError, asyncpg.DataError)
_LOCK_NOT_AVAILABLE = "55P03"
_READ_ONLY = "25006"
_FOR_CITUS = (
    # While Citus hides shards from the catalogs, asyncpg's look-up of an array type can take seconds.
    "SET LOCAL citus.show_shards_for_app_name_prefixes = '*'; "
    "SET LOCAL citus.propagate_set_commands = 'local'"
)
_TIMER_SECONDS = 0.005
_DISK_FULL = ("53100", "SQLITE_FULL")


class Database:
    """A SQLite file or a Postgres database. Any failure to reach or write it raises `Unavailable`.

    Attributes:
        refuses_writes: a write has failed, and none has been committed since.
        full_at: the monotonic time at which a write last failed for lack of space.
    """

    def __init__(self, settings: ServiceSettings) -> None:
        self.path = settings.sqlite_path
        self.refuses_writes = False
        self.full_at = -math.inf
        self._timeout = settings.database_timeout_seconds
        self._healthy_since: float | None = None
        self._failing = False
        self._compiled = Compiled()
        self._guard = fence.guard()
        self._dialect: Dialect
        self._citus = Citus()
        self._primary: Primary | None = None
        if isinstance(place := settings.database, PostgresUrl):
            self._dialect = Postgres()
            self._primary = Primary(place, self._timeout)
            self._writer = self._reader = Lender(
                postgres_engine(self._primary, settings), self._timeout, self._primary
            )
        else:
            self._dialect = Sqlite()
            self._writer = Lender(sqlite_engine(place, 1, settings), self._timeout)
            self._reader = Lender(
                sqlite_engine(place, settings.database_connections, settings), self._timeout
            )

    @property
    def dialect(self) -> Dialect:
        """Whether it is sharded is known from the first transaction on."""
        return self._citus if self._primary and self._primary.is_sharded else self._dialect

    @property
    def healthy_seconds(self) -> float:
        """How long the database has answered since the start or the last failure."""
        return 0.0 if self._healthy_since is None else monotonic() - self._healthy_since

    def write(
        self, timeout: float | None = None, *, background: bool = False, guarded: bool = True
    ) -> AbstractAsyncContextManager[Transaction]:
        """Commits on leaving, unless an exception leaves. Each statement sees all commits before it.

        If `background` work runs out of time, that is held against the work and not against the database.
        Only a migration is not `guarded` against a later schema.
        """
        begin = "BEGIN IMMEDIATE" if self.path else "BEGIN ISOLATION LEVEL READ COMMITTED"
        return self._transaction(
            self._writer,
            begin,
            self._guard if guarded else "",
            timeout or self._timeout,
            writes=True,
            background=background,
        )

    def read(
        self, timeout: float | None = None, *, background: bool = False
    ) -> AbstractAsyncContextManager[Transaction]:
        """Every statement sees the database as it was at the first."""
        begin = "BEGIN" if self.path else "BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY"
        return self._transaction(
            self._reader, begin, "", timeout or self._timeout, writes=False, background=background
        )

    @asynccontextmanager
    async def sqlite_writer(self) -> AsyncIterator[Any]:
        """The driver's connection, for what cannot run in a transaction. Writes wait meanwhile."""
        async with self._writer.engine.connect() as connection:
            yield (await connection.get_raw_connection()).driver_connection

    async def close(self) -> None:
        await self._reader.close()
        await self._writer.close()

    @asynccontextmanager
    async def _transaction(
        self, lender: Lender, begin: str, guard: str, timeout: float, *, writes: bool, background: bool
    ) -> AsyncIterator[Transaction]:
        run = self._on_sqlite if self.path else self._on_postgres
        deadline = math.inf
        try:
            loan = await lender.lend()
            deadline = monotonic() + timeout
            try:
                async with run(*loan, begin, guard, timeout) as transaction:
                    yield transaction
            finally:
                await lender.take_back(loan)
        except _FAILURES as error:
            fence.raise_if_refused(error)
            if isinstance(error, _MISTAKES):
                raise
            # A timer may fire a moment early. SQLite sets no deadline, so what fails there is the database.
            overran = self.path is None and monotonic() > deadline - _TIMER_SECONDS
            if background and overran and await self._answers():
                raise DatabaseUnavailable(f"the transaction took over {timeout:g} s") from error
            raise self._unavailable(getattr(error, "orig", None) or error, writes, overran) from error
        # A database that is read-only or full still answers reads.
        if writes or not self.refuses_writes:
            self._note_success()

    async def _answers(self) -> bool:
        """Tells work that was too large from a database that has stalled."""
        try:
            async with self.read():
                return True
        except Unavailable:
            return False

    def _note_success(self) -> None:
        self.refuses_writes = False
        if self._healthy_since is None:
            self._healthy_since = monotonic()
        if self._failing:
            self._failing = False
            logger.info("the database answers again")

    @asynccontextmanager
    async def _on_postgres(
        self, connection: AsyncConnection, driver: Any, begin: str, guard: str, timeout: float
    ) -> AsyncIterator[Transaction]:
        # A stalled server answers no cancel request either, so the deadline cuts the connection.
        deadline = asyncio.get_running_loop().call_later(timeout, driver.terminate)
        milliseconds = round(timeout * 1000)
        dialect = self.dialect
        # The timeouts free the locks of a replica that is paused or cut off. A plan is kept, so it must not
        # be a scan that suited the table while it was empty.
        limits = (
            f"SET LOCAL lock_timeout = {milliseconds // 2}; SET LOCAL statement_timeout = {milliseconds}; "
            f"SET LOCAL idle_in_transaction_session_timeout = {milliseconds}; "
            f"SET LOCAL enable_seqscan = off; SET LOCAL jit = off; {fence.POSTGRES_MARK}"
        )
        try:
            if dialect.is_sharded:
                # Citus passes on the whole text that holds a SET, so BEGIN goes apart. It needs a statement's
                # values to find its shard, and so cannot plan once for all values.
                await driver.execute(f"{begin}; {_FOR_CITUS}")
                await driver.execute(limits)
                if guard:
                    await driver.execute(guard)
            else:
                await driver.execute(
                    f"{begin}; {limits}; SET LOCAL plan_cache_mode = force_generic_plan; {guard}"
                )
            kind = CitusTransaction if dialect.is_sharded else PostgresTransaction
            yield kind(connection, dialect, driver, self._compiled)
            await driver.execute("COMMIT")
        except Exception as error:
            if not driver.is_closed():
                await driver.execute("ROLLBACK")
            elif isinstance(error, AttributeError):
                # asyncpg's way of failing when it is cut between preparing a statement and running it.
                raise ConnectionError("the connection was cut") from error
            raise
        except BaseException:
            driver.terminate()
            raise
        finally:
            deadline.cancel()

    @asynccontextmanager
    async def _on_sqlite(
        self, connection: AsyncConnection, driver: Any, begin: str, guard: str, timeout: float
    ) -> AsyncIterator[Transaction]:
        try:
            await (driver.executescript(f"{begin}; {guard}") if guard else driver.execute(begin))
            yield Transaction(connection, self.dialect)
            await driver.commit()
        except BaseException:
            if not connection.invalidated:
                await driver.rollback()
            raise

    def _unavailable(self, cause: BaseException, writes: bool, overran: bool) -> Unavailable:
        code = getattr(cause, "sqlstate", None) or getattr(cause, "sqlite_errorname", None)
        if code == _LOCK_NOT_AVAILABLE:
            return Unavailable("experiment_busy", "another replica holds this experiment; retry shortly")
        if self._primary and (overran or code == _READ_ONLY):
            self._primary.doubt()
        self._healthy_since = None
        self.refuses_writes |= writes
        if code in _DISK_FULL:
            self.full_at = monotonic()
        reason = str(cause).partition("\n")[0] or type(cause).__name__
        if not self._failing:
            self._failing = True
            logger.error("the database failed", extra={"cause": reason})
        return DatabaseUnavailable(reason)
