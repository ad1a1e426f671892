"""Both clients behind one blocking face, and a proxy that fails on cue in front of a real server."""

import asyncio
import threading
import time
from contextlib import ExitStack
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from hbandit import AsyncClient, Client


class Awaited:
    def __init__(self, runner, client):
        self._runner = runner
        self._client = client

    def __getattr__(self, name):
        return lambda *args, **kwargs: self._runner.run(getattr(self._client, name)(*args, **kwargs))


@pytest.fixture(params=["blocking", "async"])
def connect(request):
    with asyncio.Runner() as runner, ExitStack() as opened:

        def connect(*args, **kwargs):
            if request.param == "blocking":
                return opened.enter_context(Client(*args, **kwargs))
            client = Awaited(runner, AsyncClient(*args, **kwargs))
            opened.callback(client.aclose)
            return client

        yield connect


@pytest.fixture
def client(connect, sqlite_server):
    return connect(sqlite_server.url, timeout=60)


class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        proxy = self.server
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        proxy.seen.append((self.path, body, time.monotonic()))
        fault = proxy.faults.pop(0) if proxy.faults else None
        if isinstance(fault, tuple):
            return self.answer(*fault)
        headers = {"If-None-Match": self.headers.get("If-None-Match", "")}
        answer = proxy.behind.http.request(self.command, self.path, content=body, headers=headers)
        if fault == "hang":
            proxy.closing.wait()
        return None if fault else self.answer(answer.status_code, answer.content)

    do_GET = do_DELETE = do_POST

    def answer(self, status, body, headers=()):
        self.send_response(status)
        for header in [*headers, ("Content-Length", len(body))]:
            self.send_header(*header)
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_):
        pass


@pytest.fixture
def proxy(sqlite_server):
    """Each request takes the next of `faults`.

    A tuple is answered as it stands. "drop" and "hang" pass the request on, and lose its answer.
    """
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as proxy:
        proxy.behind, proxy.faults, proxy.seen, proxy.closing = sqlite_server, [], [], threading.Event()
        proxy.url = f"http://127.0.0.1:{proxy.server_port}"
        threading.Thread(target=proxy.serve_forever, args=(0.01,)).start()
        yield proxy
        proxy.closing.set()
        proxy.shutdown()
