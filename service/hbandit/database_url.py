"""Reads HBANDIT_DATABASE_URL. A fault is a `ValueError` that repeats nothing of what may be a password."""

import re
from pathlib import Path
from urllib.parse import unquote

from hbandit.libpq import PostgresUrl

_SQLITE_OPTION = re.compile(r"mode=rwc?|cache=private|uri=true|(timeout|check_same_thread)=.*", re.IGNORECASE)


def read(url: str) -> Path | PostgresUrl:
    """A SQLite file, or how to reach Postgres."""
    if found := re.fullmatch(r"sqlite(?:\+\w+)?:///(?!:memory:)(.+)", url):
        return _sqlite(found[1])
    if found := re.fullmatch(r"postgres(?:ql)?(?:\+\w+)?://(.*)", url.strip()):
        # Hosts add these two parameters for other programs.
        return PostgresUrl("postgresql://" + re.sub(r"(?<=[?&])(pgbouncer|supa)=[^&@]*(&|$)", "", found[1]))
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
