"""Clears what was erased or deleted out of SQLite's files."""

from time import monotonic
from typing import Any

from hbandit.store import snapshots
from hbandit.store.database import Database

# Writes wait while the file is rewritten, which for this much takes about half a second.
_REWRITTEN_BYTES = 64 * 2**20
# After a rewrite, the next waits this many times as long as that one took.
_REST = 10
_BYTES_IN_USE = (
    "SELECT (page_count - freelist_count) * page_size "
    "FROM pragma_page_count, pragma_freelist_count, pragma_page_size"
)
# Writes also wait while the checkpoint waits for readers.
_READERS_MILLISECONDS = 200


class Scrubber:
    """`secure_delete` zeroes a row, but not its copies in the -wal file or those that a page's split left."""

    def __init__(self, database: Database) -> None:
        self.is_wal_due = False
        self._database = database
        self._seen: set[tuple[Any, ...]] = set()
        # Each experiment's last erasure before the file was last rewritten.
        self._rewritten: set[tuple[Any, ...]] = set()
        self._rested_at = 0.0

    async def run(self) -> None:
        """Scrubs if anything has been erased since the last time, or before this process started."""
        if self._database.path is None:
            return
        async with self._database.read() as transaction:
            found = await snapshots.erasures(transaction)
        erasures = {each[:2] for each in found}
        rewrites = not erasures <= self._rewritten and monotonic() >= self._rested_at
        self.is_wal_due |= rewrites or found != self._seen
        self._seen = found
        if not self.is_wal_due:
            return
        async with self._database.sqlite_writer() as driver:
            try:
                if rewrites:
                    await self._rewrite(driver)
                    self._rewritten = erasures
            finally:
                self.is_wal_due = not await _empty_wal(driver)

    async def _rewrite(self, driver: Any) -> None:
        started = monotonic()
        try:
            if await _ask(driver, _BYTES_IN_USE) <= _REWRITTEN_BYTES:
                await driver.execute("VACUUM")
        finally:
            self._rested_at = monotonic() + _REST * (monotonic() - started)


async def _empty_wal(driver: Any) -> bool:
    """False if a reader still needs it."""
    patience = await _ask(driver, "PRAGMA busy_timeout")
    await _ask(driver, f"PRAGMA busy_timeout = {_READERS_MILLISECONDS}")
    try:
        return not await _ask(driver, "PRAGMA wal_checkpoint(TRUNCATE)")
    finally:
        await _ask(driver, f"PRAGMA busy_timeout = {patience}")


async def _ask(driver: Any, statement: str) -> int:
    return int((await driver.execute_fetchall(statement))[0][0])
