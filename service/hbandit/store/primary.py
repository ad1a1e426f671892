"""Opens connections to whichever of a URL's hosts is the primary."""

import logging
import math
from collections import deque
from time import monotonic
from typing import Any

import asyncpg

from hbandit.database_url import PostgresUrl

logger = logging.getLogger(__name__)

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
        self._hosts = deque(url.each_host)
        self._timeout = min(timeout, url.connect_seconds or timeout)
        if url.lacks_channel_binding:
            logger.warning(
                "channel_binding is not supported: TLS is required, but it does not prove who the database "
                "is; add sslmode=verify-full and sslrootcert=system, or the file of your host's authority"
            )

    def doubt(self) -> None:
        self.doubted_at = monotonic()

    async def connect(self, **arguments: Any) -> Any:
        *others, last = self._hosts
        for host in others:
            try:
                return await self._connect(host, arguments)
            except (OSError, asyncpg.PostgresError, asyncpg.TargetServerAttributeNotMatched):
                # So that later connections do not wait for it again.
                if self._hosts[0] == host:
                    self._hosts.rotate(-1)
        return await self._connect(last, arguments)

    async def _connect(self, host: str, arguments: dict[str, Any]) -> Any:
        connection = await asyncpg.connect(host, timeout=self._timeout, **arguments)
        try:
            if (encoding := connection.get_settings().server_encoding) not in _ENCODINGS:
                raise asyncpg.InterfaceError(
                    f"its encoding is {encoding}, which cannot hold all text; "
                    "use one made with CREATE DATABASE name ENCODING 'UTF8' TEMPLATE template0"
                )
            self.is_sharded = await _finds(connection, HAS_CITUS) and await _finds(
                connection, _IS_DISTRIBUTED
            )
        except BaseException:
            connection.terminate()
            raise
        return connection


async def _finds(connection: Any, query: str) -> bool:
    # `execute` prepares nothing, so it is safe behind PgBouncer outside a transaction.
    return bool(await connection.execute(query) != "SELECT 0")
