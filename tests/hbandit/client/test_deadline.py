"""Each peer would keep a request going for half a minute, and never pauses for as long as the timeout."""

import socket
import threading
import time
from contextlib import suppress
from socketserver import BaseRequestHandler, ThreadingTCPServer

import pytest

from hbandit import Unavailable

TIMEOUT = 0.2
PATIENCE = 10
READY = b"HTTP/1.1 200 OK\r\nContent-Length: 2\r\n\r\n{}"


class Peer(BaseRequestHandler):
    def handle(self):
        with suppress(OSError):
            for answer in self.server.answers:
                self.request.recv(2**16)
                self.request.sendall(answer)
            for _ in range(600):
                self.server.step(self.request)
                time.sleep(0.05)


@pytest.fixture
def peer():
    with ThreadingTCPServer(("127.0.0.1", 0), Peer) as peer:
        peer.address, peer.daemon_threads = f"127.0.0.1:{peer.server_address[1]}", True
        peer.step = lambda connection: connection.sendall(b" ")
        threading.Thread(target=peer.serve_forever, args=(0.01,)).start()
        yield peer
        peer.shutdown()


def assert_falls_back(client):
    began = time.monotonic()
    assert client.select("shop", fallback="x", timeout=TIMEOUT).error.code == "timeout"
    assert time.monotonic() - began < PATIENCE


@pytest.mark.parametrize(
    ("scheme", "start"),
    [
        ("http", b"HTTP/1.1 200 OK\r\nSlow: "),
        ("http", b"HTTP/1.1 200 OK\r\nContent-Length: 600\r\n\r\n"),
        ("https", b"\x16\x03\x03\x02\x58"),
    ],
    ids=["headers", "body", "handshake"],
)
def test_a_dripping_answer(connect, peer, scheme, start):
    peer.answers = [start]
    assert_falls_back(connect(f"{scheme}://{peer.address}"))


def test_a_dripping_answer_on_a_connection_that_was_kept(connect, peer):
    peer.answers = [READY, b"HTTP/1.1 200 OK\r\nSlow: "]
    client = connect(f"http://{peer.address}")
    assert client.is_ready()
    assert_falls_back(client)


def test_a_peer_that_reads_slowly(connect, peer):
    peer.answers, peer.step = [], lambda connection: connection.recv(2**20) or connection.close()
    began = time.monotonic()
    with pytest.raises(Unavailable, match="did not answer within"):
        connect(f"http://{peer.address}").import_decisions("shop", [bytes(2**20)] * 600, timeout=TIMEOUT)
    assert time.monotonic() - began < PATIENCE


def test_a_name_that_is_slow_to_look_up(connect, monkeypatch):
    released = threading.Event()

    def look_up(*_, **__):
        released.wait(30)
        raise socket.gaierror

    monkeypatch.setattr(socket, "getaddrinfo", look_up)
    try:
        assert_falls_back(connect("http://localhost:1"))
    finally:
        released.set()


def test_only_the_callers_thread_touches_its_files(client, sqlite_server):
    name, threads = sqlite_server.create(arms=["a"]), set()

    def chunks():
        for chunk in (b'{"arm": "a", ', b'"payoff": 1}\n'):
            threads.add(threading.get_ident())
            yield chunk

    class Target:
        def write(self, _):
            threads.add(threading.get_ident())

    assert client.import_decisions(name, chunks())["imported"] == 1
    client.export_decisions(name, Target())
    assert threads == {threading.get_ident()}
