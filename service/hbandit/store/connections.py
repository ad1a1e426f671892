"""From a database URL to SQLAlchemy engines. They are in autocommit: `Database` begins and commits."""

import sqlite3
from contextlib import suppress
from pathlib import Path
from time import monotonic
from typing import Any

from sqlalchemy import URL, event
from sqlalchemy.exc import DisconnectionError
from sqlalchemy.ext.asyncio import AsyncEngine, create_async_engine

from hbandit.settings import ServiceSettings
from hbandit.store.fence import SQLITE_MARK
from hbandit.store.primary import Primary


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
        if connection.driver_connection.is_closed() or entry.info["opened_at"] < primary.doubted_at:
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
