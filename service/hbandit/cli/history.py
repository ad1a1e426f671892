"""`hbandit import --history`: a table of past returns, as the rows that teach a portfolio."""

import hashlib
import math
from collections import Counter
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

import orjson

if TYPE_CHECKING:
    from hbandit.files.series import Series


def history_lines(returns: "Series") -> Iterator[bytes]:
    """JSON Lines. A row's id is its date or else its content, so a second import adds only new rows."""
    times = returns.calendars[0] if len(returns.calendars) == 1 else None
    seen: Counter[str] = Counter()
    for place, values in enumerate(returns.values.tolist()):
        cells = zip(returns.names, values, strict=True)
        if not (payoffs := {arm: value for arm, value in cells if not math.isnan(value)}):
            continue
        row: dict[str, Any] = {"allocation": {"payoffs": payoffs}}
        if times:
            name = row["decided_at"] = times[place].isoformat()
        elif returns.dates:
            name = returns.dates[place]
        else:
            name = hashlib.sha256(orjson.dumps(payoffs, option=orjson.OPT_SORT_KEYS)).hexdigest()[:16]
        seen[name] += 1
        yield orjson.dumps(row | {"decision_id": f"history-{name}-{seen[name]}"}) + b"\n"
