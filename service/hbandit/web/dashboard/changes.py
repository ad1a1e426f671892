"""The record of changes, in words."""

import json
from datetime import datetime
from itertools import groupby
from typing import Any, NamedTuple

from hbandit.contract.corrections import ChangeView
from hbandit.web.dashboard.numbers import counted


class Entry(NamedTuple):
    """`number` is that of its mark on the charts, if it has one. `void` is the stretch that it voided."""

    number: int | None
    at: datetime
    text: str
    void: tuple[float, float] | None = None


def entries(changes: list[ChangeView]) -> list[Entry]:
    """Newest first. Corrected payoffs may come all day, so each run of them is one entry with no mark."""
    found: list[Entry] = []
    marks = 0
    for routine, run in groupby(reversed(changes), lambda change: "payoffs" in change.detail):
        if routine:
            joined = list(run)
            corrected = sum(change.detail["corrected"] for change in joined)
            found.append(Entry(None, joined[-1].at, f"Corrected {counted(corrected, 'payoff')}"))
            continue
        for change in run:
            marks += 1
            found.append(_entry(marks, change))
    return found[::-1]


def _entry(number: int, change: ChangeView) -> Entry:
    detail, void = change.detail, None
    if change.kind == "guardrail":
        text = f"A guardrail switched it off. {detail['reason']}"
    elif change.kind == "import":
        text = f"Imported {counted(detail['imported'], 'row')}"
    elif stretch := detail.get("void"):
        start, end = (datetime.fromisoformat(stretch[side]) for side in ("from", "to"))
        void = start.timestamp(), end.timestamp()
        arm = f" of {stretch['arm']!r}" if "arm" in stretch else ""
        text = f"Voided {counted(detail['corrected'], 'choice')}{arm}, from {_time(start)} to {_time(end)}"
    elif detail.get("erase"):
        text = f"Erased a unit, with {counted(detail['corrected'], 'choice')}"
    else:
        text = "; ".join(_setting(name, value) for name, value in detail.items()) or "Changed nothing"
    return Entry(number, change.at, text, void)


def _time(time: datetime) -> str:
    return f"{time:%b %d, %H:%M %Z}"


def _setting(name: str, value: Any) -> str:
    match name, value:
        case "status", str():
            return "Frozen" if value == "frozen" else "Resumed"
        case "control", {"share": 1}:
            return "Switched off: everyone gets the control"
        case "control", {"share": share, **others} if others.keys() <= {"arm"}:
            arm = f", with {others['arm']!r}" if others.get("arm") else ""
            return f"Control’s share set to {100 * share:g}%{arm}"
        case "arms", int():
            return f"Now {counted(value, 'arm')}"
        case "catalogue", True:
            return "Began a catalogue"
        case "policy", {"name": policy}:
            return f"Policy set to {policy}"
        case _, None:
            return f"Removed `{name}`"
    return f"Set `{name}` to {json.dumps(value, ensure_ascii=False)}"
