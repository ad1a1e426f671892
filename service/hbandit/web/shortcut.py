"""Takes the busiest requests straight to their routes, past the framework's routing and its layers."""

from fastapi import APIRouter, Request
from starlette.types import ASGIApp, Receive, Scope, Send

from hbandit.web.problems import EXPECTED_ERRORS, response_to
from hbandit.web.routing import JsonRoute


class Shortcut:
    """The innermost middleware, for a router whose paths are fixed. All else goes the usual way."""

    def __init__(self, app: ASGIApp, router: APIRouter) -> None:
        self._app = app
        self._routes = {
            (method, route.path): (route, route.get_route_handler())
            for route in router.routes
            if isinstance(route, JsonRoute)
            for method in route.methods or ()
        }

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if (found := self._routes.get((scope.get("method", ""), scope.get("path", "")))) is None:
            return await self._app(scope, receive, send)
        route, handle = found
        scope["route"], scope["endpoint"] = route, route.endpoint
        request = Request(scope, receive)
        try:
            response = await handle(request)
        except EXPECTED_ERRORS as error:
            response = await response_to(request, error)
        return await response(scope, receive, send)
