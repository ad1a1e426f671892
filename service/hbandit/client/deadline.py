"""Deadlines for requests. httpx times each read and write alone, so a slow drip never ends."""

import ssl
from collections.abc import Iterator
from concurrent.futures import Future
from contextlib import contextmanager
from contextvars import ContextVar
from threading import Thread
from time import monotonic
from typing import Any

import httpcore
import httpx

_WRITE_BYTES = 2**15
# Of the calling thread, and not of a client: several clients may share one transport.
_DEADLINE: ContextVar[float | None] = ContextVar("deadline", default=None)


def heed_deadlines(client: httpx.Client) -> None:
    """httpcore takes a network backend, but httpx has no argument that passes one on."""
    for transport in (client._transport, *client._mounts.values()):
        if isinstance(transport, httpx.HTTPTransport):
            pool = transport._pool
            if type(pool._network_backend) is httpcore.SyncBackend:
                pool._network_backend = _Backend()


@contextmanager
def ending_at(deadline: float) -> Iterator[None]:
    token = _DEADLINE.set(deadline)
    try:
        yield
    finally:
        _DEADLINE.reset(token)


def _left(timeout: float | None, expired: type[httpcore.TimeoutException]) -> float | None:
    if (deadline := _DEADLINE.get()) is None:
        return timeout
    if (seconds := deadline - monotonic()) <= 0:
        raise expired
    return seconds


class _Stream(httpcore.NetworkStream):
    def __init__(self, stream: httpcore.NetworkStream) -> None:
        self._stream = stream

    def read(self, max_bytes: int, timeout: float | None = None) -> bytes:
        return self._stream.read(max_bytes, _left(timeout, httpcore.ReadTimeout))

    def write(self, buffer: bytes, timeout: float | None = None) -> None:
        for start in range(0, len(buffer), _WRITE_BYTES):
            self._stream.write(buffer[start : start + _WRITE_BYTES], _left(timeout, httpcore.WriteTimeout))

    def start_tls(
        self, ssl_context: ssl.SSLContext, server_hostname: str | None = None, timeout: float | None = None
    ) -> httpcore.NetworkStream:
        try:
            seconds = _left(timeout, httpcore.ConnectTimeout)
        except httpcore.ConnectTimeout:
            self.close()
            raise
        return _Stream(self._stream.start_tls(ssl_context, server_hostname, seconds))

    def close(self) -> None:
        self._stream.close()

    def get_extra_info(self, info: str) -> Any:
        return self._stream.get_extra_info(info)


class _Backend(httpcore.SyncBackend):
    def connect_tcp(
        self, host: str, port: int, timeout: float | None = None, *args: Any, **options: Any
    ) -> httpcore.NetworkStream:
        """In a thread, since looking up a name has no timeout, and each of its addresses gets a whole one."""
        seconds, connect = _left(timeout, httpcore.ConnectTimeout), super().connect_tcp
        connected: Future[httpcore.NetworkStream] = Future()

        def attempt() -> None:
            try:
                connected.set_result(connect(host, port, seconds, *args, **options))
            except Exception as error:
                connected.set_exception(error)

        Thread(target=attempt, daemon=True).start()
        try:
            return _Stream(connected.result(seconds))
        except TimeoutError:
            connected.add_done_callback(lambda late: None if late.exception() else late.result().close())
            raise httpcore.ConnectTimeout from None

    def connect_unix_socket(self, *args: Any, **options: Any) -> httpcore.NetworkStream:
        return _Stream(super().connect_unix_socket(*args, **options))


class HandshakeCloser:
    """An httpcore `trace`. httpcore leaves the socket open when an async TLS handshake is cancelled."""

    _stream: httpcore.AsyncNetworkStream | None = None

    async def __call__(self, event: str, details: dict[str, Any]) -> None:
        if event == "connection.connect_tcp.complete":
            self._stream = details["return_value"]
        elif event == "connection.start_tls.failed" and self._stream:
            await self._stream.aclose()
