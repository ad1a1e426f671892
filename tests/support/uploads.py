"""Imports that are held half-way."""

import json
import queue
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

from tests.support.server import eventually

HOLD = "hold-imports"
# With this code a server stages two rows at a time, and moves none while an experiment `HOLD` exists.
HOLDABLE = f"""
import asyncio
from hbandit.engine.transfer import importer, staging
from hbandit.store import experiments
importer.CHUNK_ROWS = staging.CHUNK_ROWS = 2
move = importer.Importer._move
async def held(self, *arguments):
    while True:
        async with self._database.read() as transaction:
            is_held = await experiments.by_name(transaction, "{HOLD}")
        if not is_held:
            return await move(self, *arguments)
        await asyncio.sleep(0.05)
importer.Importer._move = held
"""


def staged(server, name):
    own = f"experiment_id = (SELECT id FROM experiments WHERE name = '{name}')"
    return server.sql(f"SELECT count(*) FROM staged_rows WHERE {own}")[0][0]


def import_path(name, rows):
    return f"/experiments/{name}/import?format=jsonl{'&unit=unit' * any('unit' in row for row in rows)}"


def lines(rows):
    return "".join(f"{json.dumps(row)}\n" for row in rows).encode()


def imported(server, name, rows):
    answer = server.http.post(import_path(name, rows), content=lines(rows))
    assert answer.status_code == 200, answer.text


@contextmanager
def uploading(server, name, first, rest):
    """Sends the rows `first`, and `rest` after the block. Yields the future of the answer."""
    pieces = queue.Queue()
    # A reader may wait for a buffer's worth before it reads a row.
    pieces.put(lines(first) + (b" " * 1023 + b"\n") * 2048)
    with ThreadPoolExecutor(1) as threads:
        path = import_path(name, first)
        answer = threads.submit(server.http.post, path, content=iter(pieces.get, None))
        try:
            eventually(lambda: staged(server, name))
            yield answer
        finally:
            pieces.put(lines(rest))
            pieces.put(None)


@contextmanager
def entering(server, name, rows):
    """Holds an import after it is published and before it enters the log. Yields the future of the answer."""
    server.create(name=HOLD)
    with ThreadPoolExecutor(1) as threads:
        answer = threads.submit(server.http.post, import_path(name, rows), content=lines(rows))
        try:
            eventually(lambda: server.sql("SELECT 1 FROM imports WHERE state = 'published'"))
            yield answer
        finally:
            server.http.delete(f"/experiments/{HOLD}")
