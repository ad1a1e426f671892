"""Times as logs hold them."""

import re
from contextlib import suppress
from datetime import UTC, datetime

from hbalgo import InvalidInput
from hbandit.files.tabular import shown

# 1973 to 5138 in seconds. A spreadsheet's day number is below it, and milliseconds are above.
_EARLIEST, _LATEST = 1e8, 1e11
_NUMBER = re.compile(r"\d+([.,]\d*)?")


def epoch_seconds(value: object) -> float:
    """From ISO 8601 (UTC unless it says otherwise), or from seconds or milliseconds since 1970."""
    text = str(value).strip()
    if _NUMBER.fullmatch(text):
        number = float(text.replace(",", "."))
        for seconds in (number, number / 1000):
            if _EARLIEST <= seconds < _LATEST:
                return seconds
    else:
        with suppress(ValueError):
            time = datetime.fromisoformat(text.replace("/", "-").removesuffix(" UTC"))
            if 0 <= (seconds := time.replace(tzinfo=time.tzinfo or UTC).timestamp()) < _LATEST:
                return seconds
    raise InvalidInput(
        f"decided_at: {shown(text)} is not a time; write it as 2026-01-31T18:00:00Z or in seconds since "
        "1970, or leave the column out by naming it as `decided_at=`"
    )
