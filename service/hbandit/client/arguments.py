"""From what callers pass to what is sent."""

from collections.abc import Iterable, Mapping, Sequence
from functools import partial
from typing import IO, Any
from urllib.parse import quote

from hbandit.client.errors import InvalidRequest
from hbandit.client.shapes import Choice, Id, PolicySpec
from hbandit.ids import RETRY_MARK, new_id

_UPLOAD_BYTES = 2**16


def given(**fields: Any) -> dict[str, Any]:
    return {name: value for name, value in fields.items() if value is not None}


def path_of(name: str, *parts: Id) -> str:
    # The service decodes a path before it routes it, so quoting cannot keep these apart from other routes.
    if not name or "/" in str(name):
        raise InvalidRequest(f"experiment: {name!r} is no name; use letters, digits, '.', '_' and '-'")
    # Dots too, or the id ".." would name the parent.
    return "/experiments/" + "/".join(
        quote(str(part), safe="").replace(".", "%2E") for part in (name, *parts)
    )


def policy_body(policy: PolicySpec | None) -> Mapping[str, Any] | None:
    return {"name": policy} if isinstance(policy, str) else policy


def arms_body(arms: Any, field: str = "arms") -> list[Any] | None:
    if arms is None:
        return None
    if isinstance(arms, str | bytes) or not isinstance(arms, Iterable):
        raise InvalidRequest(
            f"{field}: must be a list of arms, a mapping of ids to features, or a (K, d) array"
        )
    if isinstance(arms, set | frozenset):
        # A retry from another process must send them in the same order.
        arms = sorted(arms, key=str)
    if getattr(arms, "ndim", 1) == 2:
        arms = dict(enumerate(arms.__array__()))
    if isinstance(arms, Mapping):
        return [_arm_body(arm, features) for arm, features in arms.items()]
    return [_arm_body(arm.id, arm.features) if hasattr(arm, "features") else arm for arm in arms]


def _arm_body(arm: Id, features: object) -> object:
    return arm if features is None else {"id": arm, "features": features}


def by_arm(numbers: Mapping[str, float] | None) -> dict[str, float] | None:
    """Also from a pandas Series."""
    return None if numbers is None else {str(arm): value for arm, value in numbers.items()}


def pins_body(pins: Any) -> dict[str, Id] | None:
    if pins is not None and not isinstance(pins, Mapping):
        raise InvalidRequest("pins: must map slots to arms, as in {0: 'film-7'}")
    return {str(slot): arm for slot, arm in pins.items()} if pins else None


def select_body(request: Mapping[str, Any]) -> dict[str, Any]:
    scores = request.get("scores")
    if scores is not None and not hasattr(scores, "items"):
        raise InvalidRequest("scores: must map each arm's id to a number")
    converted: dict[str, Any] = {"arms": arms_body(request.get("arms")), "scores": by_arm(scores)}
    converted["pins"] = pins_body(request.get("pins"))
    return {"decision_id": new_id(), **given(**{**request, **converted})}


def feedback_body(request: Mapping[str, Any]) -> dict[str, Any]:
    return {"feedback_id": RETRY_MARK + new_id(), **given(**request)}


def fallback_choices(fallback: Id | Sequence[Id]) -> tuple[Choice, ...]:
    arms = fallback if isinstance(fallback, Iterable) and not isinstance(fallback, str) else [fallback]
    if not (choices := tuple(Choice(str(arm), 1.0) for arm in arms)):
        raise InvalidRequest("fallback: the list is empty; give at least one arm")
    return choices


def chunks_of(source: IO[bytes] | Iterable[bytes] | bytes) -> Iterable[bytes]:
    if isinstance(source, bytes):
        return [source]
    if hasattr(source, "read") and isinstance(source.read(0), bytes):
        return iter(partial(source.read, _UPLOAD_BYTES), b"")
    if hasattr(source, "read") or isinstance(source, str) or not isinstance(source, Iterable):
        raise InvalidRequest('source: must be bytes, or a file opened with "rb"')
    return source
