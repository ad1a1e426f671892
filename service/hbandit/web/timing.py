"""Times every request, by route."""

import logging
from collections.abc import Awaitable
from functools import cache
from time import perf_counter

from prometheus_client import Histogram
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from hbandit import metrics

logger = logging.getLogger(__name__)


@cache
def _series(method: str, route: str, status: int) -> Histogram:
    return metrics.REQUEST_SECONDS.labels(method, route, status)


class Timing:
    def __init__(self, app: ASGIApp) -> None:
        self._app = app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self._app(scope, receive, send)
        started, status = perf_counter(), 500

        def note_status(message: Message) -> Awaitable[None]:
            nonlocal status
            status = message.get("status", status)
            return send(message)

        try:
            return await self._app(scope, receive, note_status)
        finally:
            # The route's pattern, never the path: that holds users' text.
            method, route = scope["method"], getattr(scope.get("route"), "path", "other")
            seconds = perf_counter() - started
            _series(method, route, status).observe(seconds)
            if logger.isEnabledFor(logging.DEBUG):
                logger.debug(
                    "request", extra={"method": method, "route": route, "status": status, "seconds": seconds}
                )
