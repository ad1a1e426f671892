"""libpq reads a Postgres URL, its variables and its files, so that they mean what they mean to psql.

asyncpg then connects, as it takes a third of psycopg's CPU time. What it cannot honour is refused.
"""

import os
import re
import ssl
from pathlib import Path
from typing import Any
from urllib.parse import urlencode

import certifi

Options = dict[str, str]

_PASSED = (
    *("sslmode", "sslnegotiation", "sslrootcert", "sslcrl", "sslcert", "sslkey", "sslpassword"),
    *("ssl_min_protocol_version", "ssl_max_protocol_version", "krbsrvname", "gsslib"),
    *("options", "application_name", "target_session_attrs"),
)
# Each option, with the values that are honoured or that change neither the server nor the trust in it.
# Whatever a later libpq adds is thus refused.
_ACCEPTED = dict.fromkeys(
    (
        *_PASSED,
        *("service", "servicefile", "host", "port", "dbname", "user", "password", "passfile"),
        *("connect_timeout", "fallback_application_name", "client_encoding", "load_balance_hosts"),
        *("keepalives", "keepalives_idle", "keepalives_interval", "keepalives_count", "tcp_user_timeout"),
        *("sslsni", "sslcompression", "gssdelegation", "max_protocol_version"),
    ),
    "(?s:.*)",
) | {
    "channel_binding": "disable|prefer",
    "gssencmode": "disable|prefer",
    "sslcertmode": "allow",
    "min_protocol_version": r"3\.0",
    "target_session_attrs": "any|read-write|primary",
}
_REMEDIES = {
    "channel_binding": "replace it by sslmode=verify-full, with sslrootcert=system or your host's authority"
}
_FORM = (
    "must be postgresql://USER:PASSWORD@HOST:PORT/DATABASE?NAME=VALUE, each part percent-encoded: "
    "in a password, write / as %2F, @ as %40 and % as %25"
)
# libpq checks this option last. A value that it refuses stops it when it has read all, before it connects.
_STOP = "load_balance_hosts"


class PostgresUrl:
    """`hosts` has each host with its port. Either may be empty, for the default."""

    def __init__(self, url: str) -> None:
        self._given = _parse(url)
        options = _complete(self._given)
        hosts, ports = options.get("host", "").split(","), options.get("port", "").split(",")
        if not all(re.fullmatch(r"\d*", port) and int(port or 1) in range(1, 2**16) for port in ports):
            raise ValueError(f"a port is a number of at most 65535; the URL {_FORM}")
        if not re.fullmatch(r"[+-]?\d+", seconds := options.get("connect_timeout", "0")):
            raise ValueError("connect_timeout must be a whole number of seconds")
        self.hosts = list(zip(hosts, ports * len(hosts), strict=False))
        self.connect_seconds = max(int(seconds), 0) or None

    def attempts(self, host: str, port: str) -> list[dict[str, Any]]:
        """Arguments for `asyncpg.connect`, to try in turn. The files are read anew, as passwords change."""
        options = _complete(self._given | {"host": host, "port": port})
        options.setdefault("application_name", options.get("fallback_application_name", ""))
        if len(self.hosts) > 1 and options.get("target_session_attrs", "any") == "any":
            options["target_session_attrs"] = "read-write"
        if options.get("sslrootcert") == "system":
            # Python on Windows and macOS has no such file, and gets Mozilla's.
            options["sslrootcert"] = ssl.get_default_verify_paths().cafile or certifi.where()
        passed = {name: options[name] for name in _PASSED if options.get(name)}
        return [
            {
                "dsn": "postgresql://?" + urlencode(passed | {"sslmode": mode}),
                "host": host or None,
                "port": int(port or 5432),
                "database": options["dbname"],
                "user": options["user"],
                "password": options.get("password", ""),
            }
            for mode in _tls_modes(options)
        ]


def _parse(url: str) -> Options:
    # Here, so that a service on SQLite never loads it.
    from psycopg import Error
    from psycopg.conninfo import conninfo_to_dict

    try:
        given = {name: str(value) for name, value in conninfo_to_dict(url).items()}
    except (Error, UnicodeError) as error:
        # libpq's own message quotes the URL.
        found = re.search(r'invalid URI query parameter: "([\w.]+)"', str(error))
        if found and "@" not in url.partition("?")[2]:
            raise ValueError(
                f"{found[1]} is no parameter of libpq; give a setting of the server as options=-cNAME%3DVALUE"
            ) from None
        raise ValueError(_FORM) from None
    # A bare @ or / cuts a password short, and leaves its end in the host or the database's name.
    if "@" in given.get("host", "") or ("user" not in given and "@" in url.partition("?")[0]):
        raise ValueError(_FORM)
    return given


def _complete(given: Options) -> Options:
    """With what the service file, the environment, the password file and the defaults add."""
    from psycopg.conninfo import make_conninfo
    from psycopg.pq import PGconn

    connection = PGconn.connect_start(make_conninfo("", **given | {_STOP: "stop"}).encode())
    try:
        if _STOP not in (fault := connection.get_error_message()):
            raise ValueError(fault)
        options = {option.keyword.decode(): option.val.decode() for option in connection.info if option.val}
        options["password"] = connection.password.decode()
    finally:
        connection.finish()
    for name, value in options.items():
        if name not in _ACCEPTED or not re.fullmatch(_ACCEPTED[name], value):
            shown = name if re.search("secret|key", name) else f"{name}={value}"
            raise ValueError(
                f"{shown} is not supported, whether in the URL, a PG* variable or a service file; "
                + _REMEDIES.get(name, "remove it")
            )
    return options


def _tls_modes(options: Options) -> list[str]:
    """Even where TLS is optional, libpq checks a certificate if it has an authority. asyncpg does not."""
    mode = options.get("sslmode", "prefer")
    default = os.path.expanduser("~/.postgresql/root.crt")  # noqa: PTH111 (Path raises if there is no home)
    if not Path(options.get("sslrootcert") or default).is_file():
        return [mode]
    return {"prefer": ["verify-ca", "disable"], "allow": ["disable", "verify-ca"]}.get(mode, [mode])
