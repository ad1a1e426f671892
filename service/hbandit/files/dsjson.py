"""Vowpal Wabbit's DSJSON, which is also the log format of Azure Personalizer."""

from typing import Any

from hbalgo import InvalidInput
from hbandit.contract.personalizer import named_features
from hbandit.refusals import Invalid

# Where each field of a row comes from.
SOURCES = {
    "decision_id": "EventId",
    "arm": "_labelIndex",
    "probability": "p",
    "payoff": "_label_cost",
    "decided_at": "Timestamp",
    "offered": "c._multi",
    "context": "c",
}
# Personalizer files the lists of a rank request under these names.
_WRAPPERS = ("FromUrl", "j")


def is_event(record: dict[str, Any]) -> bool:
    if "arm" in record:
        return False
    return "_label_cost" in record or {"a", "c"} <= record.keys() or _is_lone_reward(record)


def to_row(event: dict[str, Any]) -> dict[str, Any] | None:
    """The event as a row of an import, or None if Vowpal Wabbit would not learn from it either."""
    if _is_lone_reward(event) or event.get("_skipLearn") is True:
        return None
    if "_outcomes" in event:
        raise _fault("_outcomes", "events with several slots cannot be read; write a row for each slot")
    shared = event.get("c")
    if not isinstance(shared, dict) or not isinstance(actions := shared.get("_multi"), list):
        raise _fault("c._multi", "must be the list of actions")
    cost = event.get("_label_cost")
    if not isinstance(cost, int | float) or isinstance(cost, bool):
        raise _fault("_label_cost", "must be a number, which is minus the payoff")
    chosen = event.get("_labelIndex")
    if type(chosen) is not int or not 0 <= chosen < len(actions):
        raise _fault("_labelIndex", f"must count from 0 into the {len(actions)} actions of c._multi")
    ranking = event.get("a", list(range(1, len(actions) + 1)))
    if not isinstance(ranking, list) or not all(
        type(at) is int and 1 <= at <= len(actions) for at in ranking
    ):
        raise _fault("a", f"must count from 1 into the {len(actions)} actions of c._multi")
    if chosen + 1 not in ranking:
        raise _fault("a", f"lacks {chosen + 1}, the action that _labelIndex names")
    arms = {at: _arm(actions[at - 1], at - 1) for at in sorted(ranking)}
    arm = arms[chosen + 1]
    return {
        "decision_id": event.get("EventId"),
        "arm": arm["id"],
        "probability": _probability(event, ranking, chosen),
        "payoff": 0 - cost,
        "decided_at": event.get("Timestamp"),
        "offered": [each if each["features"] else each["id"] for each in arms.values()],
        "context": _features(shared, "c"),
    }


def _is_lone_reward(record: dict[str, Any]) -> bool:
    """A reward that came too late to be joined with its event."""
    return "RewardValue" in record and "c" not in record


def _fault(field: str, cause: str) -> InvalidInput:
    return InvalidInput(f"field {field!r}: {cause}")


def _probability(event: dict[str, Any], ranking: list[int], chosen: int) -> Any:
    if "p" not in event or "a" not in event:
        return event.get("_label_probability")
    if not isinstance(event["p"], list) or len(event["p"]) != len(ranking):
        raise _fault("p", "must hold a probability for each entry of a")
    return event["p"][ranking.index(chosen + 1)]


def _arm(action: Any, at: int) -> dict[str, Any]:
    identity = action.get("i") if isinstance(action, dict) else None
    identity = identity if isinstance(identity, dict) and "id" in identity else {}
    if not isinstance(action, dict) or (arm_id := action.get("_tag") or identity.get("id")) is None:
        raise _fault(f"c._multi[{at}]", "has no id; put one in _tag or in i.id")
    if identity:
        action = action | {"i": {key: identity[key] for key in identity if key not in ("id", "constant")}}
    return {"id": arm_id, "features": _features(action, f"c._multi[{at}]")}


def _features(namespaces: dict[str, Any], field: str) -> dict[str, Any]:
    """Named as Personalizer's rank route names them, so that live calls meet what was imported."""
    objects: list[dict[str, Any]] = []
    for name, value in namespaces.items():
        wrapped = name in _WRAPPERS and isinstance(value, list) and all(type(each) is dict for each in value)
        objects += value if wrapped else [{name: value}]
    try:
        return named_features(objects, f"field {field!r}")
    except Invalid as refusal:
        raise InvalidInput(refusal.detail) from None
