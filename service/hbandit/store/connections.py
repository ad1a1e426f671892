"""From a database URL to SQLAlchemy engines. They are in autocommit: `Database` begins and commits."""

import asyncio
import sqlite3
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from time import monotonic
from typing import Any, NamedTuple

from sqlalchemy import URL, event
from sqlalchemy.exc import DisconnectionError
from sqlalchemy.ext.asyncio import AsyncConnection, AsyncEngine, create_async_engine

from hbandit.settings import ServiceSettings
from hbandit.store.fence import SQLITE_MARK
from hbandit.store.primary import Primary


class Loan(NamedTuple):
    connection: AsyncConnection
    driver: Any


class Lender:
    """Lends an engine's connections, and with a `primary` keeps the last that came back at hand.

    A trip through the pool costs as much as the statements of a select do.
    """

    def __init__(self, engine: AsyncEngine, timeout: float, primary: Primary | None = None) -> None:
        self.engine, self._timeout, self._primary = engine, timeout, primary
        self._spare: Loan | None = None
        self._waiting = 0

    async def lend(self) -> Loan:
        spare, self._spare = self._spare, None
        if spare and self._primary and _is_sound(spare.driver, spare.connection.info, self._primary):
            return spare
        self._waiting += 1
        try:
            if spare:
                await spare.connection.close()
            # The pool and the handshake have their own timeouts; a new connection's first queries do not.
            async with asyncio.timeout(2 * self._timeout):
                connection = await self.engine.connect()
        finally:
            self._waiting -= 1
        return Loan(connection, (await connection.get_raw_connection()).driver_connection)

    async def take_back(self, loan: Loan) -> None:
        is_unused = not (loan.connection.in_transaction() or loan.connection.invalidated)
        if self._primary and is_unused and not (self._spare or self._waiting):
            self._spare = loan
        else:
            await loan.connection.close()

    async def close(self) -> None:
        spare, self._spare, self._primary = self._spare, None, None
        if spare:
            await spare.connection.close()
        await self.engine.dispose()


def _is_sound(driver: Any, info: Mapping[str, float], primary: Primary) -> bool:
    return not driver.is_closed() and info["opened_at"] >= primary.doubted_at


def postgres_engine(primary: Primary, settings: ServiceSettings) -> AsyncEngine:
    # SQLAlchemy runs only migrations, and may be behind PgBouncer, so it names no statement.
    arguments = {
        "async_creator_fn": primary.connect,
        "prepared_statement_cache_size": 0,
        "prepared_statement_name_func": lambda: "",
    }
    engine = _engine("postgresql+asyncpg://", settings.database_connections, settings, connect_args=arguments)

    @event.listens_for(engine.sync_engine, "connect")
    def note_time(_: Any, entry: Any) -> None:
        entry.info["opened_at"] = monotonic()

    @event.listens_for(engine.sync_engine, "checkout")
    def prepare(connection: Any, entry: Any, _: Any) -> None:
        if not _is_sound(connection.driver_connection, entry.info, primary):
            raise DisconnectionError
        # Not set on the engine: behind PgBouncer, SQLAlchemy's first queries need their own transaction.
        connection.autocommit = True

    @event.listens_for(engine.sync_engine, "close")
    def hang_up(connection: Any, _: Any) -> None:
        # A polite close waits for the server, for ever if it is stalled.
        connection.driver_connection.terminate()

    return engine


def sqlite_engine(path: Path, connections: int, settings: ServiceSettings) -> AsyncEngine:
    engine = _engine(
        URL.create("sqlite+aiosqlite", database=str(path)),
        connections,
        settings,
        isolation_level="AUTOCOMMIT",
        skip_autocommit_rollback=True,
        connect_args={"timeout": settings.database_timeout_seconds},
    )

    @event.listens_for(engine.sync_engine, "do_connect")
    def fail_without_a_thread(*_: Any) -> None:
        # Only its owner may read a new file. SQLite gives the -wal file the same mode.
        with suppress(OSError):
            path.resolve().touch(0o600, exist_ok=False)
        # When aiosqlite cannot open the file, its thread outlives the event loop and prints a traceback.
        sqlite3.connect(path).close()

    @event.listens_for(engine.sync_engine, "connect")
    def make_durable(connection: Any, _: Any) -> None:
        cursor = connection.cursor()
        cursor.execute("PRAGMA journal_mode=WAL")
        cursor.execute("PRAGMA synchronous=FULL")
        # On macOS a plain fsync leaves the data in the drive's cache.
        cursor.execute("PRAGMA fullfsync=ON")
        cursor.execute("PRAGMA secure_delete=ON")
        cursor.execute(SQLITE_MARK)
        cursor.close()

    return engine


def _engine(url: str | URL, connections: int, settings: ServiceSettings, **options: Any) -> AsyncEngine:
    return create_async_engine(
        url,
        pool_size=connections,
        max_overflow=0,
        pool_timeout=settings.database_timeout_seconds,
        pool_use_lifo=True,
        hide_parameters=True,
        **options,
    )
