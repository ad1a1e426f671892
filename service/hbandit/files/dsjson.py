"""Vowpal Wabbit's DSJSON, which is also the log format of Azure Personalizer."""

from collections import Counter
from contextlib import suppress
from typing import Any, NamedTuple

from hbalgo import InvalidInput
from hbandit.contract import limits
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
    "slot": "_outcomes",
    "weight": "pdrop",
}
# Personalizer files the lists of a rank request under these names.
_WRAPPERS = ("FromUrl", "j")


def is_event(record: dict[str, Any]) -> bool:
    if "arm" in record:
        return False
    if "c" in record and ("a" in record or (isinstance(record["c"], dict) and "_multi" in record["c"])):
        return True
    return "_label_cost" in record or _is_lone_reward(record)


def to_rows(event: dict[str, Any]) -> list[dict[str, Any]]:
    """A row of an import for each slot, or none if Vowpal Wabbit would not learn from the event either."""
    dropped = event.get("pdrop") or 0
    if not _is_number(dropped) or not 0 <= dropped <= 1:
        raise _fault("pdrop", "must be the probability, from 0 to 1, that such an event was dropped")
    if _is_lone_reward(event) or event.get("_skipLearn") is True or event.get("a") == [] or dropped == 1:
        return []
    shared = event.get("c")
    if not isinstance(shared, dict) or not isinstance(actions := shared.get("_multi"), list):
        raise _fault("c._multi", "must be the list of actions")
    event = event | _label(event, shared, actions)
    if "_label_cost" not in event and "_labelIndex" not in event and not event.get("_outcomes"):
        return []
    choices = _slots(event, shared, actions) if "_outcomes" in event else [_single(event, len(actions))]
    arms = _arms(actions, sorted({at for choice in choices for at in choice.offered}))
    context = _features(shared, "c")
    return [
        {
            "decision_id": event.get("EventId"),
            "slot": slot,
            "arm": arms[choice.chosen]["id"],
            "probability": choice.probability,
            "payoff": 0 - choice.cost,
            "decided_at": event.get("Timestamp"),
            "offered": [
                arms[at] if arms[at]["features"] else arms[at]["id"] for at in sorted(choice.offered)
            ],
            "context": context,
            "weight": 1 / (1 - dropped) if dropped else None,
        }
        for slot, choice in enumerate(choices)
    ]


class _Choice(NamedTuple):
    """Actions are named by their place in c._multi, from 0."""

    chosen: int
    offered: set[int]
    probability: Any
    cost: float


def _label(event: dict[str, Any], shared: dict[str, Any], actions: list[Any]) -> dict[str, Any]:
    """The label under its usual names, whether it stands in the event, in `c` or in the chosen action."""
    label: dict[str, Any] = {}
    for at, owner in enumerate([event, shared, *actions], -2):
        for name, value in owner.items() if isinstance(owner, dict) else ():
            if not name.startswith("_label"):
                continue
            if name == "_label" and isinstance(value, str):
                with suppress(ValueError):
                    value = dict(
                        zip(("action", "cost", "probability"), map(float, value.split(":")), strict=True)
                    )
            if name == "_label" and not isinstance(value, dict):
                raise _fault("_label", 'must be an object, or text such as "2:-1:0.8"')
            parts = value if name == "_label" else {name.removeprefix("_label").lstrip("_"): value}
            label |= {f"_label_{key.lower()}": part for key, part in parts.items()}
            if at >= 0 and label.setdefault("_label_index", at) != at:
                raise _fault(f"c._multi[{at}]", "has a label, though another action was chosen")
    if "_label_index" in label:
        label["_labelIndex"] = label["_label_index"]
    return label


def _single(event: dict[str, Any], actions: int) -> _Choice:
    cost = _cost(event, "_label_cost")
    chosen = event.get("_labelIndex")
    if type(chosen) is not int or not 0 <= chosen < actions:
        raise _fault("_labelIndex", f"must count from 0 into the {actions} actions of c._multi")
    ranking = event.get("a", list(range(actions)))
    # Some programs list every action from 0.
    if not (_are_among(ranking, range(actions)) and len(set(ranking)) == actions):
        if not _are_among(ranking, range(1, actions + 1)):
            raise _fault("a", f"must count from 1 into the {actions} actions of c._multi")
        ranking = [at - 1 for at in ranking]
    if chosen not in ranking:
        raise _fault("a", f"lacks {chosen + 1}, the action that _labelIndex names")
    probability = labelled = event.get("_label_probability")
    if "p" in event and "a" in event:
        if not isinstance(event["p"], list) or len(event["p"]) != len(ranking):
            raise _fault("p", "must hold a probability for each entry of a")
        probability = event["p"][ranking.index(chosen)]
        # Vowpal Wabbit goes by the label. Where they agree, `p` has no digits left over from a float32.
        if _is_number(labelled) and _is_number(probability) and 0 < probability <= 1:
            probability = probability if abs(labelled - probability) < 1e-4 * probability else labelled
    return _Choice(chosen, set(ranking), probability, cost)


def _slots(event: dict[str, Any], shared: dict[str, Any], actions: list[Any]) -> list[_Choice]:
    """In a slate, each slot has its own actions and all share one cost. Otherwise it is the reverse."""
    outcomes = event["_outcomes"]
    if not isinstance(outcomes, list) or not 1 <= len(outcomes) <= limits.COUNT:
        raise _fault("_outcomes", f"must be a list with an object for each of 1 to {limits.COUNT} slots")
    owners = [action.get("_slot_id") if isinstance(action, dict) else None for action in actions]
    is_slate = any(owner is not None for owner in owners)
    choices: list[_Choice] = []
    for slot, outcome in enumerate(outcomes):
        field = f"_outcomes[{slot}]"
        if not isinstance(outcome, dict):
            raise _fault(field, "must be an object")
        own = [at for at, owner in enumerate(owners) if owner == slot or not is_slate]
        ranking, chances = _as_list(outcome.get("_a")), _as_list(outcome.get("_p"))
        if not ranking or not _are_among(ranking, range(len(own))):
            raise _fault(f"{field}._a", f"must count from 0 into the slot's {len(own)} actions")
        if len(chances) != len(ranking):
            raise _fault(f"{field}._p", "must hold a probability for each entry of _a")
        described = _as_list(shared.get("_slots"))[slot : slot + 1]
        included = next(
            (each["_inc"] for each in (outcome, *described) if isinstance(each, dict) and each.get("_inc")),
            None,
        )
        if included is not None and not _are_among(included := _as_list(included), range(len(own))):
            raise _fault(f"c._slots[{slot}]._inc", f"must count from 0 into the {len(own)} actions")
        # Some programs list the chosen action alone.
        is_alone = len(ranking) == 1 and chances[0] != 1
        listed = [own[at] for at in (*ranking, *((included or range(len(own))) if is_alone else ()))]
        # An offer is whole: it includes what the slots before it took.
        offered = {*listed, *(earlier.chosen for earlier in choices)}
        cost = _cost(event, "_label_cost") if is_slate else _cost(outcome, f"{field}._label_cost")
        choices.append(_Choice(own[ranking[0]], offered, chances[0], cost))
    return choices


def _is_lone_reward(record: dict[str, Any]) -> bool:
    """A reward that came too late to be joined with its event."""
    return "RewardValue" in record and "c" not in record


def _is_number(value: Any) -> bool:
    return type(value) in (int, float) and abs(value) < 1e308


def _as_list(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [value]


def _are_among(places: Any, allowed: range) -> bool:
    return isinstance(places, list) and all(type(at) is int and at in allowed for at in places)


def _fault(field: str, cause: str) -> InvalidInput:
    return InvalidInput(f"field {field!r}: {cause}")


def _cost(label: dict[str, Any], field: str) -> float:
    if not _is_number(label.get("_label_cost")):
        raise _fault(field, "must be a number, which is minus the payoff")
    return float(label["_label_cost"])


def _arms(actions: list[Any], places: list[int]) -> dict[int, dict[str, Any]]:
    """Vowpal Wabbit knows actions by their places, so one that repeats an id is another arm: mug#2."""
    arms = {at: _arm(actions[at], at) for at in places}
    copies: Counter[str] = Counter()
    for arm in arms.values():
        copies[name := str(arm["id"])] += 1
        if copies[name] > 1:
            arm["id"] = f"{name}#{copies[name]}"
    return arms


def _arm(action: Any, at: int) -> dict[str, Any]:
    if not isinstance(action, dict):
        raise _fault(f"c._multi[{at}]", "must be an object")
    identity = action.get("i")
    identity = identity if isinstance(identity, dict) and "id" in identity else {}
    arm_id = action.get("_tag") or identity.get("id")
    if identity:
        action = action | {"i": {key: identity[key] for key in identity if key not in ("id", "constant")}}
    return {"id": str(at + 1) if arm_id is None else arm_id, "features": _features(action, f"c._multi[{at}]")}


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
