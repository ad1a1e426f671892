"""A loopback proxy in front of Postgres that can stall, refuse, or lose the answer to a commit."""

import asyncio
import threading
from contextlib import suppress

from tests.support.postgres import free_port

_COMMIT = b"Q\0\0\0\x0bCOMMIT\0"
_WRITE = b"BEGIN ISOLATION LEVEL READ COMMITTED"


class Proxy:
    """Forwards for the length of a `with` block.

    Attributes:
        upstream: the port that new connections are forwarded to.
        stalled: while true, connections stay open and no byte passes.
        stall_on: bytes that start a stall when they are sent.
        refusing: while true, each connection is closed as soon as it is used.
        answers_to_lose: this many more writes will commit, and then have their connection cut.
        holding_commits: while true, a write stops short of its commit, and so keeps its locks.
    """

    def __init__(self, cluster):
        self.upstream = cluster.port
        self.port = free_port()
        self.heal()

    def url(self, database_url):
        return database_url.replace(f":{self.upstream}/", f":{self.port}/") + "?sslmode=disable"

    def __enter__(self):
        listening = threading.Event()
        self._thread = threading.Thread(target=lambda: asyncio.run(self._serve(listening)))
        self._closing = False
        self._thread.start()
        assert listening.wait(30)
        return self

    def __exit__(self, *_):
        self._closing = True
        self._thread.join()

    def heal(self):
        self.stall_on = b""
        self.stalled = self.refusing = self.holding_commits = False
        self.answers_to_lose = self.commits_held = 0

    async def _serve(self, listening):
        server = await asyncio.start_server(self._connect, "127.0.0.1", self.port)
        listening.set()
        await _while(lambda: not self._closing)
        server.close()

    async def _connect(self, client_reader, client_writer):
        writers, pumps = [client_writer], []
        writing = doomed = False

        async def forward_requests():
            nonlocal writing, doomed
            while (data := await client_reader.read(2**16)) and not self.refusing:
                self.stalled |= bool(self.stall_on) and self.stall_on in data
                await _while(lambda: self.stalled)
                if b"BEGIN" in data:
                    writing = _WRITE in data
                if writing and _COMMIT in data:
                    self.commits_held += self.holding_commits
                    await _while(lambda: self.holding_commits)
                    if doomed := self.answers_to_lose > 0:
                        self.answers_to_lose -= 1
                server_writer.write(data)

        async def forward_answers():
            while (data := await server_reader.read(2**16)) and not doomed:
                await _while(lambda: self.stalled)
                client_writer.write(data)

        with suppress(OSError, asyncio.CancelledError):
            server_reader, server_writer = await asyncio.open_connection("127.0.0.1", self.upstream)
            writers.append(server_writer)
            pumps = [asyncio.create_task(forward_requests()), asyncio.create_task(forward_answers())]
            await asyncio.wait(pumps, return_when=asyncio.FIRST_COMPLETED)
        for writer in writers:
            writer.close()
        for pump in pumps:
            pump.cancel()
        await asyncio.gather(*pumps, return_exceptions=True)


async def _while(condition):
    while condition():
        await asyncio.sleep(0.01)
