"""One request with its retries, apart from the I/O: what to send, what an answer means, when to stop."""

import json
from collections.abc import Iterable, Iterator, Mapping, Set
from contextlib import contextmanager
from dataclasses import dataclass
from time import monotonic
from typing import IO, Any

import httpx
import orjson
import tenacity

from hbandit.client.errors import InvalidRequest, Unavailable, from_problem

_BACKOFF = tenacity.wait_random_exponential(multiplier=0.1, min=0.05, max=4)
_NEVER_SENT = (httpx.ConnectError, httpx.ConnectTimeout, httpx.PoolTimeout)


@dataclass(frozen=True)
class Request:
    """`timeout` and `retries` default to the client's.

    Attributes:
        body: sent as JSON, unless it is bytes.
        headers: with these, the answer is its `headers` and its `document`, which is None if not modified.
        upload: a body to stream, in place of the JSON of `body`.
        download: where to stream a successful answer.
        repeatable: whether it is safe to send again once it may have arrived.
    """

    method: str
    path: str
    body: object = None
    query: Mapping[str, Any] | None = None
    headers: Mapping[str, str] | None = None
    upload: Iterable[bytes] | None = None
    media_type: str = "application/json"
    download: IO[bytes] | None = None
    repeatable: bool = True
    timeout: float | None = None
    retries: int | None = None


class Exchange:
    def __init__(self, request: Request, url: httpx.URL, timeout: float, retries: int) -> None:
        self.request = request
        self._address = f"{url.scheme}://{url.netloc.decode()}"
        self._timeout = timeout if request.timeout is None else request.timeout
        self._retries = retries if request.retries is None else min(retries, request.retries)
        self.deadline = monotonic() + self._timeout
        self._content = request.upload if request.body is None else _encode(request.body)

    def retry_rules(self) -> dict[str, Any]:
        """The arguments of tenacity's `Retrying` and `AsyncRetrying`."""
        return {
            "retry": tenacity.retry_if_exception(self._may_repeat)
            | tenacity.retry_if_result(_has_unavailable_item),
            "wait": _pause,
            "stop": tenacity.stop_after_attempt(self._retries + 1)
            | tenacity.stop_before_delay(self._timeout),
            "retry_error_callback": lambda state: state.outcome.result(),
        }

    def attempt(self) -> dict[str, Any]:
        """The arguments of httpx's `stream`, with the time that is left."""
        return {
            "method": self.request.method,
            "url": self.request.path,
            "params": self.request.query,
            "content": self._content,
            "headers": {"Content-Type": self.request.media_type, **(self.request.headers or {})},
            "timeout": max(self.deadline - monotonic(), 0.001),
        }

    @contextmanager
    def translating_errors(self) -> Iterator[None]:
        try:
            yield
        except (httpx.TimeoutException, TimeoutError) as error:
            raise Unavailable(
                f"{self._address} did not answer within {self._timeout:.3g} s", "timeout"
            ) from error
        except httpx.RequestError as error:
            cause = str(error) or type(error).__name__
            raise Unavailable(f"the connection to {self._address} failed: {cause}", "unreachable") from error
        except httpx.InvalidURL as error:
            raise InvalidRequest(f"the name or id does not fit in a URL: {error}") from error

    def answer(self, response: httpx.Response, content: bytes) -> Any:
        """The JSON of a success. Anything else is raised, a proxy's own pages included."""
        if response.status_code == httpx.codes.NO_CONTENT:
            return None
        try:
            document = orjson.loads(content)
        except orjson.JSONDecodeError:
            document = None
        is_answered = response.is_success and isinstance(document, dict)
        if self.request.headers is not None and (
            is_answered or response.status_code == httpx.codes.NOT_MODIFIED
        ):
            return {"headers": response.headers, "document": document}
        if is_answered:
            return document
        if not (isinstance(document, dict) and {"code", "detail"} <= document.keys()):
            status = f"{response.status_code} {response.reason_phrase}"
            detail = f"{self._address} answered {status}, but not as hbandit does; check the URL"
            document = {"code": "unexpected_answer", "detail": detail}
        error = from_problem({**document, "status": response.status_code})
        if (
            isinstance(error, Unavailable)
            and (seconds := response.headers.get("Retry-After", "")).isdecimal()
        ):
            error.retry_after = float(seconds)
        raise error

    def _may_repeat(self, error: BaseException) -> bool:
        return isinstance(error, Unavailable) and (
            self.request.repeatable or isinstance(error.__cause__, _NEVER_SENT)
        )


def _has_unavailable_item(answer: Any) -> bool:
    """A batch answers 200 even while the database is away."""
    results = answer.get("results", ()) if answer else ()
    return any("error" in each and each["error"]["status"] >= 500 for each in results)


def _pause(state: tenacity.RetryCallState) -> float:
    error = state.outcome and state.outcome.exception()
    # The backoff comes on top, or all clients told the same Retry-After would return at once.
    return _BACKOFF(state) + (error.retry_after if isinstance(error, Unavailable) else 0)


def _encode(body: object) -> bytes:
    if isinstance(body, bytes):
        return body
    # orjson would write NaN as null, which means "none". This way the service names the field.
    try:
        return json.dumps(body, separators=(",", ":"), default=_plain).encode()
    except (TypeError, ValueError) as error:
        raise InvalidRequest(f"the request cannot be sent as JSON: {error}") from error


def _plain(value: Any) -> Any:
    if isinstance(value, Mapping):
        return dict(value)
    if isinstance(value, Set):
        # A retry from another process must send them in the same order.
        return sorted(value, key=str)
    if hasattr(value, "tolist"):
        return value.tolist()
    raise TypeError(f"it holds a {type(value).__name__}; use numbers, strings, booleans and lists")
