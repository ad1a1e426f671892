"""Names the query parameters that a route does not know in a header of its answer."""

from collections.abc import Awaitable, Iterator
from typing import Any
from urllib.parse import quote

from pydantic import BaseModel
from starlette.datastructures import QueryParams
from starlette.types import ASGIApp, Message, Receive, Scope, Send

_HEADER = b"hbandit-ignored-parameters"
# Proxies refuse an answer whose headers are over 4 kB.
_NAMES = 10
_NAME_LENGTH = 200


class IgnoredParameters:
    def __init__(self, app: ASGIApp) -> None:
        self._app = app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if not scope.get("query_string"):
            return await self._app(scope, receive, send)

        def add_header(message: Message) -> Awaitable[None]:
            if message["type"] == "http.response.start" and (names := _ignored(scope)):
                message = {**message, "headers": [*message["headers"], (_HEADER, ", ".join(names).encode())]}
            return send(message)

        return await self._app(scope, receive, add_header)


def _ignored(scope: Scope) -> list[str]:
    if "endpoint" not in scope:
        return []
    route: Any = scope.get("route")
    known = set(_parameters(route.dependant)) if hasattr(route, "dependant") else set()
    names = [name for name in QueryParams(scope["query_string"]) if name not in known]
    return [quote(name, safe="")[:_NAME_LENGTH] for name in names[:_NAMES]]


def _parameters(dependant: Any) -> Iterator[str]:
    for parameter in dependant.query_params:
        kind = parameter.field_info.annotation
        if isinstance(kind, type) and issubclass(kind, BaseModel):
            yield from (field.alias or name for name, field in kind.model_fields.items())
        else:
            yield parameter.alias
    for dependency in dependant.dependencies:
        yield from _parameters(dependency)
