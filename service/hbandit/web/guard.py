"""Who may call what. Every request passes here before it is routed, so a new route starts out guarded."""

import base64
import ipaddress
import re
from collections.abc import Mapping
from functools import lru_cache

from starlette.types import ASGIApp, Receive, Scope, Send

from hbandit.refusals import Forbidden, Invalid, Refusal, Unauthorized
from hbandit.settings import ServiceSettings
from hbandit.web.keys import Keys
from hbandit.web.problems import is_personalizer_path, problem_of, respond

_PROBES = frozenset({"/healthz", "/readyz"})
_PUBLIC = frozenset(
    {"/docs", "/docs/swagger-ui.css", "/docs/swagger-ui-bundle.js", "/openapi.json", "/session"}
)
_FOR_CLIENTS = frozenset(
    {"/select", "/select/batch", "/feedback", "/feedback/batch", "/activate", "/allocate"}
)
_FOR_LOCAL_CLIENTS = re.compile(r"/decisions/batch|/experiments/[^/]+/scorer")
_READS = frozenset({"GET", "HEAD", "OPTIONS"})

Headers = Mapping[bytes, bytes]


def is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host.lower() == "localhost"


class Guard:
    def __init__(self, app: ASGIApp, settings: ServiceSettings) -> None:
        self._app = app
        self._has_keys = settings.has_keys
        self._keys = Keys(settings)
        self._allowed_hosts = {host.lower() for host in settings.allowed_hosts}
        self._any_address = settings.allow_no_keys
        self._is_own_host = lru_cache(maxsize=64)(self._check_host)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] == "http" and (refusal := self._refusal(scope)) is not None:
            if not (self._has_keys and _asks_for_the_dashboard(scope)):
                return await respond(scope["path"], problem_of(refusal))(scope, receive, send)
            # The sign-in form takes the page's place, and keeps its address.
            scope["path"] = "/session"
        return await self._app(scope, receive, send)

    def _refusal(self, scope: Scope) -> Refusal | None:
        path, headers = scope["path"], dict(scope["headers"])
        if path in _PROBES:
            return None
        key, by_browser = _presented_key(headers) if self._has_keys else (b"", True)
        if self._has_keys and path not in _PUBLIC:
            signed_in = by_browser and self._keys.has_session(headers.get(b"cookie", b"").decode("latin-1"))
            if not signed_in and (refusal := self._check_key(key, path)):
                return refusal
        # A page elsewhere can point its own name at this address.
        if not self._has_keys and not self._is_own_host(headers.get(b"host", b"localhost")):
            return Forbidden(
                "foreign_host",
                "Host: is not this service's; set HBANDIT_ADMIN_KEYS, or list it in HBANDIT_ALLOWED_HOSTS",
            )
        # A browser may add a session or a Basic password to any page's request, but never a Bearer key.
        if by_browser and scope["method"] not in _READS and _is_cross_site(headers):
            return Forbidden(
                "cross_site", "Origin: a page of another site may not write here; send a Bearer key"
            )
        return Invalid("path: must not contain the NUL character") if "\0" in path else None

    def _check_key(self, key: bytes, path: str) -> Refusal | None:
        is_admin, is_client = self._keys.is_admin(key), self._keys.is_client(key)
        if not (is_admin or is_client):
            return Unauthorized("unauthorized", "Authorization: send a valid key, as `Bearer KEY`")
        if not (is_admin or _is_for_clients(path)):
            return Forbidden(
                "admin_key_needed", "Authorization: a client key may only select and give feedback"
            )
        return None

    def _check_host(self, header: bytes) -> bool:
        host = header.decode("latin-1").lower()
        host = host[1:].partition("]")[0] if host.startswith("[") else host.partition(":")[0]
        if host in self._allowed_hosts or "*" in self._allowed_hosts or is_loopback(host):
            return True
        # Only a name can be rebound, so a service that was opened to the network takes any address.
        try:
            ipaddress.ip_address(host)
        except ValueError:
            return False
        return self._any_address


def _is_for_clients(path: str) -> bool:
    return (
        path in _FOR_CLIENTS
        or path.startswith("/ofrep/")
        or is_personalizer_path(path)
        or _FOR_LOCAL_CLIENTS.fullmatch(path) is not None
    )


def _asks_for_the_dashboard(scope: Scope) -> bool:
    accepted = dict(scope["headers"]).get(b"accept", b"")
    return (scope["method"], scope["path"]) == ("GET", "/") and b"text/html" in accepted


def _presented_key(headers: Headers) -> tuple[bytes, bool]:
    """The key, and whether a browser may have sent the request by itself."""
    scheme, _, credentials = headers.get(b"authorization", b"").partition(b" ")
    if scheme.lower() == b"bearer":
        return credentials.strip(), False
    if scheme.lower() != b"basic":
        key = headers.get(b"x-api-key") or headers.get(b"ocp-apim-subscription-key", b"")
        return key, not key
    try:
        return base64.b64decode(credentials).partition(b":")[2], True
    except ValueError:
        return b"", True


def _is_cross_site(headers: Headers) -> bool:
    # The browser's own word holds even where a proxy has changed `Host`.
    if (site := headers.get(b"sec-fetch-site", b"none")) != b"none":
        return site != b"same-origin"
    origin = headers.get(b"origin")
    return origin is not None and origin.partition(b"://")[2] != headers.get(b"host")
