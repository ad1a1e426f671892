"""The service's keys, and the sessions that stand for an admin key in a browser."""

import hashlib
import hmac
import time
from collections.abc import Iterable

from starlette.requests import cookie_parser

from hbandit.settings import ServiceSettings

SESSION_COOKIE = "hbandit_session"
SESSION_SECONDS = 7 * 86_400


class Keys:
    """A session is its end, signed with a key. So every replica knows it, and it goes when the key does."""

    def __init__(self, settings: ServiceSettings) -> None:
        self._admin = [_hashed(key.encode()) for key in settings.admin_keys]
        self._client = [_hashed(key.encode()) for key in settings.client_keys]

    def is_admin(self, key: bytes) -> bool:
        return _is_among(_hashed(key), self._admin)

    def is_client(self, key: bytes) -> bool:
        return _is_among(_hashed(key), self._client)

    def has_session(self, cookies: str) -> bool:
        session = cookie_parser(cookies).get(SESSION_COOKIE, "")
        end = session.partition(".")[0]
        genuine = _is_among(session.encode(), (_signed(end, key).encode() for key in self._admin))
        return genuine and time.time() < int(end)


def new_session(admin_key: bytes) -> str:
    return _signed(str(int(time.time()) + SESSION_SECONDS), _hashed(admin_key))


def _signed(end: str, hashed_key: bytes) -> str:
    return f"{end}.{hmac.digest(hashed_key, f'session until {end}'.encode(), 'sha256').hex()}"


def _hashed(key: bytes) -> bytes:
    """Of one length, so that a comparison's time says nothing about a key's."""
    return hashlib.sha256(key).digest()


def _is_among(secret: bytes, known: Iterable[bytes]) -> bool:
    # A sum, since `any` would stop at the match.
    return sum(hmac.compare_digest(secret, each) for each in known) > 0
