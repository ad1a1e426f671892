"""Reads HBANDIT_DATABASE_URL. A fault is a `ValueError` that repeats nothing of what may be a password."""

import os
import re
import ssl
from dataclasses import dataclass, field
from pathlib import Path
from urllib.parse import parse_qsl, quote, unquote, urlencode

import certifi

_HOST = r"(?:\[[\w:.%]+\]|[\w.%~-]*)(?::\d{0,5})?"
_PLACE = re.compile(
    rf"(?P<hosts>{_HOST}(?:,{_HOST})*)(?:/(?P<database>[^/?]*))?(?:\?(?P<query>(?:[\w.]+=[^&]*(?:&|$))*))?"
)
# libpq keeps these to itself. asyncpg would send them to the server, which knows none of them.
_NOT_PASSED = (
    *("keepalives", "keepalives_idle", "keepalives_interval", "keepalives_count", "tcp_user_timeout"),
    *("client_encoding", "gssdelegation", "gssencmode", "load_balance_hosts", "requiressl"),
    *("sslcertmode", "sslcompression", "sslsni", "channel_binding", "connect_timeout"),
    # Hosts add these two for other programs.
    *("pgbouncer", "supa"),
)
_UNSUPPORTED = {
    "hostaddr": ".+",
    "gssencmode": "require",
    "require_auth": ".+",
    "requirepeer": ".+",
    "sslcertmode": "disable|require",
    "sslcrldir": ".+",
    "target_session_attrs": "read-only|standby|prefer-standby",
}
_SQLITE_OPTION = re.compile(r"mode=rwc?|cache=private|uri=true|(timeout|check_same_thread)=.*", re.IGNORECASE)


@dataclass(frozen=True)
class PostgresUrl:
    """`each_host` has a URL for each host, as asyncpg takes it."""

    each_host: tuple[str, ...] = field(repr=False)
    connect_seconds: float | None
    pgbouncer: bool
    lacks_channel_binding: bool


def read(url: str) -> Path | PostgresUrl:
    """A SQLite file, or how to reach Postgres."""
    if found := re.fullmatch(r"sqlite(?:\+\w+)?:///(?!:memory:)(.+)", url):
        return _sqlite(found[1])
    if found := re.fullmatch(r"postgres(?:ql)?(?:\+\w+)?://(.*)", url.strip()):
        return _postgres(found[1])
    raise ValueError("must be postgresql://USER:PASSWORD@HOST/DATABASE or sqlite:///FILE")


def _sqlite(text: str) -> Path:
    name, _, query = text.partition("?")
    # Release 0.1 took the query for a part of the name, and users' data may be in that file.
    if not query or Path(text).expanduser().exists():
        return Path(text).expanduser().absolute()
    options = query.split("&")
    for option in options:
        if not _SQLITE_OPTION.fullmatch(option):
            raise ValueError(f"SQLite's option {option!r} is not supported; use a plain sqlite:///FILE")
    path = Path(unquote(name.removeprefix("file:")) if name.startswith("file:") else name).expanduser()
    if "mode=rw" in options and not path.exists():
        raise ValueError(f"{path} does not exist, and mode=rw forbids creating it")
    return path.absolute()


def _postgres(text: str) -> PostgresUrl:
    credentials, place = _split(text)
    options = dict(parse_qsl(re.sub(r"(^|&)ssl=true\b", r"\1sslmode=require", place["query"] or "")))
    for name, values in _UNSUPPORTED.items():
        if re.fullmatch(values, options.get(name, "")):
            raise ValueError(f"{name}={options[name]} is not supported; remove it")
    if not re.fullmatch(r"-?\d+", options.get("connect_timeout", "0")):
        raise ValueError("connect_timeout must be a whole number of seconds")
    hosts = _hosts(place["hosts"], options)
    passed = {name: value for name, value in options.items() if name not in _NOT_PASSED} | _tls(options)
    if name := passed.pop("fallback_application_name", ""):
        passed.setdefault("application_name", name)
    if len(hosts) > 1 and passed.get("target_session_attrs", "any") == "any":
        passed["target_session_attrs"] = "read-write"
    user = ":".join(_encoded(part) for part in credentials.split(":", 1))
    rest = f"/{_encoded(place['database'])}" if place["database"] else ""
    return PostgresUrl(
        tuple(f"postgresql://{user}@{host}{rest}?{urlencode(passed)}" for host in hosts),
        max(int(options.get("connect_timeout", 0)), 0) or None,
        options.get("pgbouncer") == "true",
        options.get("channel_binding") == "require" and passed["sslmode"] != "verify-full",
    )


def _split(text: str) -> tuple[str, re.Match[str]]:
    """The credentials end at the first `@` before well-formed hosts, so a password may hold `/?#@`."""
    if (place := _PLACE.fullmatch(text)) and "@" not in (place["database"] or ""):
        return "", place
    for sign in re.finditer("@", text):
        credentials = text[: sign.start()]
        if "/" not in credentials.partition(":")[0] and (place := _PLACE.fullmatch(text, sign.end())):
            return credentials, place
    raise ValueError(
        "must be postgresql://USER:PASSWORD@HOST:PORT/DATABASE?NAME=VALUE, each part percent-encoded"
    )


def _hosts(listed: str, options: dict[str, str]) -> list[str]:
    """Each as in a URL. Takes `host` and `port` out of the options, if they are used."""
    hosts = listed.split(",")
    if not listed.partition(":")[0]:
        ports = options.pop("port", listed.partition(":")[2]).split(",")
        names = options.pop("host", "").split(",")
        if len(ports) not in (1, len(names)) or not all(re.fullmatch(r"\d*", port) for port in ports):
            raise ValueError("port must be one number, or one for each host")
        if names == [""]:
            options["port"] = ports[0]
            return names
        # A name may be an IPv6 address, a socket's folder, or have a port of its own.
        names = [
            f"[{name}]" if name.count(":") > 1 and "[" not in name else quote(name, safe="[]:")
            for name in names
        ]
        hosts = [
            f"{name}:{port}" if port else name for name, port in zip(names, ports * len(names), strict=False)
        ]
    if any(int(port) > 65535 for host in hosts for port in re.findall(r":(\d+)$", host)):
        raise ValueError("a port must be at most 65535")
    return [host or "localhost" for host in hosts]


def _tls(options: dict[str, str]) -> dict[str, str]:
    mode = options.get("sslmode") or os.environ.get("PGSSLMODE")
    if (options.get("sslrootcert") or os.environ.get("PGSSLROOTCERT")) == "system":
        if mode not in (None, "verify-full"):
            raise ValueError("sslrootcert=system needs sslmode=verify-full")
        return {"sslmode": "verify-full", "sslrootcert": _system_roots()}
    is_required = options.get("channel_binding") == "require" or options.get("requiressl") == "1"
    if is_required:
        return {"sslmode": mode if mode in ("verify-ca", "verify-full") else "require"}
    return {}


def _system_roots() -> str:
    """OpenSSL's file. Python on Windows and macOS has none, and gets Mozilla's."""
    return ssl.get_default_verify_paths().cafile or certifi.where()


def _encoded(part: str) -> str:
    return quote(unquote(part), safe="")
