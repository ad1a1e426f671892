"""Opens connections to whichever of a URL's hosts is the primary."""

import math
from collections import deque
from time import monotonic
from typing import Any

import asyncpg

from hbandit.libpq import PostgresUrl

# SQL_ASCII stores the bytes that it is given, which are UTF-8.
_ENCODINGS = ("UTF8", "SQL_ASCII")
HAS_CITUS = "SELECT 1 FROM pg_extension WHERE extname = 'citus'"
_IS_DISTRIBUTED = (
    "SELECT 1 FROM pg_dist_partition WHERE logicalrelid = to_regclass('log_heads') AND partmethod = 'h'"
)


class Primary:
    """Connects, and keeps what connecting has shown.

    Attributes:
        doubted_at: a connection that was opened before this monotonic time may lead to a former primary.
        is_sharded: the newest connection found the tables distributed by Citus.
    """

    def __init__(self, url: PostgresUrl, timeout: float) -> None:
        self.doubted_at = -math.inf
        self.is_sharded = False
        self._hosts = deque(url.hosts)
        self._url = url
        self._is_pooled = False
        self._timeout = min(timeout, url.connect_seconds or timeout)

    def doubt(self) -> None:
        self.doubted_at = monotonic()

    async def connect(self) -> Any:
        faults = []
        for host in list(self._hosts):
            try:
                attempts = self._url.attempts(*host)
            except ValueError as error:
                raise asyncpg.InterfaceError(str(error)) from None
            for arguments in attempts:
                try:
                    return await self._connect(arguments)
                except (OSError, asyncpg.PostgresError, asyncpg.TargetServerAttributeNotMatched) as error:
                    faults.append(str(error) or type(error).__name__)
            # So that later connections do not wait for it again.
            if self._hosts[0] == host:
                self._hosts.rotate(-1)
        raise ConnectionError("; ".join(faults))

    async def _connect(self, arguments: dict[str, Any]) -> Any:
        # Only the unnamed statement is safe when each transaction may meet another server connection.
        cache = {"statement_cache_size": 0} if self._is_pooled else {}
        connection = await asyncpg.connect(timeout=self._timeout, **arguments, **cache)
        try:
            if (encoding := connection.get_settings().server_encoding) not in _ENCODINGS:
                raise asyncpg.InterfaceError(
                    f"its encoding is {encoding}, which cannot hold all text; "
                    "use one made with CREATE DATABASE name ENCODING 'UTF8' TEMPLATE template0"
                )
            # A pooler makes up the process id that it gives its client.
            is_pooled = self._is_pooled = await _finds(
                connection, f"SELECT 1 WHERE pg_backend_pid() <> {connection.get_server_pid()}"
            )
            self.is_sharded = await _finds(connection, HAS_CITUS) and await _finds(
                connection, _IS_DISTRIBUTED
            )
        except BaseException:
            connection.terminate()
            raise
        if is_pooled and not cache:
            connection.terminate()
            return await self._connect(arguments)
        return connection


async def _finds(connection: Any, query: str) -> bool:
    # `execute` prepares nothing, so it is safe behind PgBouncer outside a transaction.
    return bool(await connection.execute(query) != "SELECT 0")
