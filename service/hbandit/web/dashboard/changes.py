"""The record of changes, in words."""

from collections.abc import Mapping
from datetime import datetime
from itertools import groupby
from typing import Any, NamedTuple

from hbandit.contract.corrections import ChangeView
from hbandit.web.dashboard.numbers import counted, duration, number, set_share
from hbandit.web.dashboard.rules import in_words

_DURATIONS = {
    "window_seconds": "A decision now waits {} for its feedback",
    "revise_seconds": "Late feedback now counts for {}",
    "sticky_seconds": "A unit now keeps its decision for {}",
}


class Entry(NamedTuple):
    """`number` is that of its mark on the charts, if it has one. `void` is the stretch that it emptied."""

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


def _entry(mark: int, change: ChangeView) -> Entry:
    detail, void = change.detail, None
    if change.kind == "guardrail":
        text = f"A guardrail switched it off. {detail['reason']}"
    elif change.kind == "import":
        text = f"Imported {counted(detail['imported'], 'row')}"
    elif stretch := detail.get("void"):
        start, end = (datetime.fromisoformat(stretch[side]) for side in ("from", "to"))
        arm = f" of {stretch['arm']!r}" if "arm" in stretch else ""
        if detail["corrected"]:
            # A void never reaches into the future.
            end = min(end, change.at)
            text = f"Voided {counted(detail['corrected'], 'choice')}{arm}"
            void = None if arm else (start.timestamp(), end.timestamp())
        else:
            text = f"Found nothing{arm} to void"
        text += f", from {_time(start)} to {_time(end)}"
    elif detail.get("erase"):
        text = f"Erased a unit, with {counted(detail['corrected'], 'choice')}"
    else:
        text = told(detail) or "Changed nothing"
    return Entry(mark, change.at, text, void)


def _time(time: datetime) -> str:
    return f"{time:%b %d %Y, %H:%M %Z}"


def told(settings: Mapping[str, Any]) -> str:
    """A change of settings."""
    return ". ".join(_setting(name, value) for name, value in settings.items())


def _setting(name: str, value: Any) -> str:
    match name, value:
        case "status", str():
            return "Frozen" if value == "frozen" else "Resumed"
        case "control" | "feedback", dict():
            return told(value) or f"Set the {name}"
        case "metric_goals", dict() if value:
            ways = {"maximize": "more", "minimize": "less"}
            return ". ".join(f"Of {metric!r}, {ways[goal]} is better" for metric, goal in value.items())
        case "share", 1:
            return "Switched off"
        case "share", _:
            return f"Control’s share set to {set_share(value)}"
        case "arm", None:
            return "The control is now each request’s own first choice"
        case "arm", _:
            return f"The control is now {', '.join(map(repr, value if isinstance(value, list) else [value]))}"
        case "default_payoff", None | "auto":
            return (
                "Silence is now left out" if value is None else "The service now works out what silence means"
            )
        case "default_payoff", _:
            return f"Silence now counts as {number(value)}"
        case "aggregate", str():
            return "Only a choice’s first payoff counts" if value == "first" else "A choice’s payoffs add up"
        case _, int() | float() if name in _DURATIONS:
            return _DURATIONS[name].format(duration(value))
        case "arms", int():
            return f"Now {counted(value, 'arm')}"
        case "local", bool():
            return f"Callers may {'now' if value else 'no longer'} decide in their own process"
        case "rules", [_, *_]:
            return f"The rules are now: {'; '.join(map(in_words, value))}"
        case "catalogue", True:
            return "Began a catalogue"
        case "policy", {"name": policy, **parameters}:
            given = "".join(f", {key} {each}".replace("_", " ") for key, each in parameters.items() if each)
            return f"Policy set to {policy}{given}"
    return f"{'Changed' if value else 'Removed'} the {name}".replace("_", " ")
