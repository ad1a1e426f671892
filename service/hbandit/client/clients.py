"""The two ways to carry out the methods of `Routes`: blocking, and awaited."""

import os
from collections.abc import AsyncIterator, Iterable
from functools import partial
from typing import TYPE_CHECKING, Any, ClassVar, Generic, Self, TypeVar, cast
from weakref import WeakSet

import anyio
import httpx
import tenacity

from hbandit.client.deadline import Errand, HandshakeCloser
from hbandit.client.errors import HbanditError, InvalidRequest
from hbandit.client.exchange import Exchange, Request
from hbandit.client.routes import Routes
from hbandit.client.steps import R, Steps

if TYPE_CHECKING:
    from hbandit.client.local.handles import AsyncLocal, Local

H = TypeVar("H", httpx.Client, httpx.AsyncClient)

# A proxy in the environment cannot reach this machine's own loopback.
_NO_PROXY = {"all://127.0.0.1": None, "all://localhost": None}


class _Connected(Routes, Generic[H]):
    _http_type: ClassVar[Any]

    def __init__(
        self,
        url: str = "http://127.0.0.1:8000",
        key: str | None = None,
        *,
        timeout: float = 10.0,
        retries: int = 6,
        **httpx_options: Any,
    ) -> None:
        """`timeout` is the seconds that a request may take, its retries included.

        Other keywords, such as `verify`, `limits` or `transport`, go to httpx.
        """
        if not timeout > 0 or retries < 0:
            raise InvalidRequest("timeout must be above 0, and retries at least 0")
        self._timeout = timeout
        self._retries = retries
        self._key = (key or "").strip()
        if not (self._key.isascii() and self._key.isprintable()):
            raise InvalidRequest("key: must be printable ASCII")
        self._options = {"base_url": _checked_url(url), "mounts": _NO_PROXY, **httpx_options}
        self._locals: WeakSet[Any] = WeakSet()
        self._pools: dict[int, H] = {os.getpid(): self._connect()}

    def _connect(self) -> H:
        http: H = self._http_type(**self._options)
        if self._key:
            http.headers["Authorization"] = f"Bearer {self._key}"
        return http

    @property
    def _http(self) -> H:
        """This process's own: a forked one must leave its parent's connections alone."""
        return self._pools.get(process := os.getpid()) or self._pools.setdefault(process, self._connect())

    def _exchange(self, request: Request) -> Exchange:
        return Exchange(request, self._http.base_url, self._timeout, self._retries)


class Client(_Connected[httpx.Client]):
    """Calls an hbandit service. Make one and share it between threads: it keeps connections open."""

    _http_type = httpx.Client

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        try:
            for each in list(self._locals):
                if each.is_open:
                    each.close()
        finally:
            self._http.close()

    def local(
        self,
        experiment: str,
        *,
        refresh_seconds: float = 1.0,
        max_age_seconds: float = 300.0,
        buffer: int = 100_000,
        wait: bool = True,
    ) -> "Local":
        """Decide in this process, for an experiment that has `local`. Close it, or use it in a `with` block.

        The scorer is read every `refresh_seconds`, and gives way to the control once it is `max_age_seconds`
        old. Up to `buffer` decisions wait for the service. Without `wait`, this returns before the first
        scorer has come.
        """
        # Only this needs numpy.
        from hbandit.client.local.handles import Local

        opened = Local(self._run, experiment, refresh_seconds, max_age_seconds, buffer, wait)
        self._locals.add(opened)
        return opened.open()

    def _run(self, steps: Steps[R]) -> R:
        try:
            request = next(steps)
            while True:
                try:
                    exchange = self._exchange(request)
                    answer = tenacity.Retrying(**exchange.retry_rules())(self._attempt, exchange)
                except HbanditError as error:
                    request = steps.throw(error)
                else:
                    request = steps.send(answer)
        except StopIteration as done:
            return cast(R, done.value)

    def _attempt(self, exchange: Exchange) -> Any:
        arguments, errand = exchange.attempt(), Errand(exchange.deadline)
        if exchange.request.upload is not None:
            arguments["content"] = errand.from_caller(exchange.request.upload)
        with exchange.translating_errors():
            return errand.run(partial(self._carry_out, exchange, arguments, errand))

    def _carry_out(self, exchange: Exchange, arguments: dict[str, Any], errand: Errand) -> Any:
        with self._http.stream(**arguments) as response:
            chunks = errand.in_time(response.iter_bytes())
            if response.is_success and (target := exchange.request.download) is not None:
                for chunk in chunks:
                    errand.by_caller(target.write, chunk)
                return None
            return exchange.answer(response, b"".join(chunks))


class AsyncClient(_Connected[httpx.AsyncClient]):
    """`Client`, with every method awaited. Share one between the tasks of an event loop."""

    _http_type = httpx.AsyncClient

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.aclose()

    async def aclose(self) -> None:
        try:
            for each in list(self._locals):
                if each.is_open:
                    await each.aclose()
        finally:
            await self._http.aclose()

    def local(
        self,
        experiment: str,
        *,
        refresh_seconds: float = 1.0,
        max_age_seconds: float = 300.0,
        buffer: int = 100_000,
        wait: bool = True,
    ) -> "AsyncLocal":
        """As `Client.local`. Open it with `async with`."""
        # Only this needs numpy.
        from hbandit.client.local.handles import AsyncLocal

        opened = AsyncLocal(self._run, experiment, refresh_seconds, max_age_seconds, buffer, wait)
        self._locals.add(opened)
        return opened

    async def _run(self, steps: Steps[R]) -> R:
        try:
            request = next(steps)
            while True:
                try:
                    exchange = self._exchange(request)
                    answer: Any = await tenacity.AsyncRetrying(**exchange.retry_rules())(
                        self._attempt, exchange
                    )
                except HbanditError as error:
                    request = steps.throw(error)
                else:
                    request = steps.send(answer)
        except StopIteration as done:
            return cast(R, done.value)

    async def _attempt(self, exchange: Exchange) -> Any:
        arguments = exchange.attempt()
        if exchange.request.upload is not None:
            arguments["content"] = _awaitable_chunks(exchange.request.upload)
        if self._http.base_url.scheme == "https":
            arguments["extensions"] = {"trace": HandshakeCloser()}
        with exchange.translating_errors(), anyio.fail_after(arguments["timeout"]):
            async with self._http.stream(**arguments) as response:
                if response.is_success and (target := exchange.request.download) is not None:
                    async for chunk in response.aiter_bytes():
                        target.write(chunk)
                    return None
                return exchange.answer(response, await response.aread())


async def _awaitable_chunks(chunks: Iterable[bytes]) -> AsyncIterator[bytes]:
    for chunk in chunks:
        yield chunk


def _checked_url(url: str) -> httpx.URL:
    try:
        parsed = httpx.URL(url)
    except httpx.InvalidURL as error:
        raise InvalidRequest(f"url: {error}") from error
    if parsed.scheme not in ("http", "https") or not parsed.host or (parsed.port or 0) > 65535:
        raise InvalidRequest("url: must be http://HOST:PORT or https://HOST, such as http://127.0.0.1:8000")
    return parsed
