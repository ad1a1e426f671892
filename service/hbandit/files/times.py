"""Times as logs hold them."""

import re
from contextlib import suppress
from datetime import UTC, datetime
from time import time as now

from pydantic import TypeAdapter

from hbalgo import InvalidInput
from hbandit.files.cells import shown, text_of

# In 1973. A smaller number is no time since 1970, but a count or a spreadsheet's day.
_EARLIEST_NUMBER = 1e8
_FUTURE_SECONDS = 366 * 86_400
_NUMBER = re.compile(r"\d+([.,]\d*)?")
_COMPACT = re.compile(r"((?:19|20)\d{6})(\d{4}|\d{6})?")
_DATETIME = TypeAdapter(datetime)


def compact_time(text: str) -> datetime | None:
    """Of digits such as 20260131 or 20260131180000."""
    if parts := _COMPACT.fullmatch(text):
        with suppress(ValueError):
            return datetime.fromisoformat(f"{parts[1]}T{parts[2] or '00'}")
    return None


def epoch_seconds(value: object) -> float:
    """From ISO 8601 (UTC unless it says otherwise), or from seconds or milliseconds since 1970."""
    text = text_of(value).strip()
    try:
        time = _parsed(text)
        seconds = (time if time.tzinfo else time.replace(tzinfo=UTC)).timestamp()
    except ValueError:
        seconds = -1
    if 0 <= seconds < now() + _FUTURE_SECONDS:
        return seconds
    cause = "is not a time" if seconds < 0 else f"would be in the year {time.year}"
    raise InvalidInput(
        f"decided_at: {shown(text)} {cause}; write it as 2026-01-31T18:00:00Z or in seconds since "
        "1970, or leave the column out by naming it as `decided_at=`"
    )


def _parsed(text: str) -> datetime:
    if not _NUMBER.fullmatch(text):
        # Unlike pydantic's reader, this one takes all of ISO 8601, such as the offset +00 of Postgres.
        return datetime.fromisoformat(text.replace("/", "-").removesuffix(" UTC"))
    if time := compact_time(text):
        return time
    if (number := float(text.replace(",", "."))) < _EARLIEST_NUMBER:
        raise ValueError
    return _DATETIME.validate_python(number)
