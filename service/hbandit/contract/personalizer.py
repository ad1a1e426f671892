"""Azure Personalizer's Rank and Reward, in its own words: an action is an arm and an event a decision."""

from collections.abc import Iterator
from itertools import islice
from typing import Annotated, Any

from pydantic import ConfigDict, Field
from pydantic.alias_generators import to_camel
from typing_extensions import TypedDict

from hbalgo.offer import MAX_EMBEDDING, MAX_TAGS
from hbandit.contract import limits
from hbandit.contract.decisions import Feedback
from hbandit.contract.fields import Body, Id, Payoff
from hbandit.refusals import Invalid

Features = Annotated[
    list[dict[str, Any]],
    Field(
        fail_fast=True,
        description="Objects, which may nest and hold arrays. Of names like `_id`, only `_text` is read.",
    ),
]

_RANK_EXAMPLE: dict[str, Any] = {
    "actions": [{"id": "none", "features": []}, {"id": "ten-off", "features": [{"discount": 10}]}],
    "contextFeatures": [{"user": {"country": "DE"}}],
    "eventId": "visit-77",
}


class Action(Body):
    id: Id
    features: Features | None = None


class Rank(Body):
    """Only `actions` is required."""

    model_config = ConfigDict(alias_generator=to_camel, json_schema_extra={"examples": [_RANK_EXAMPLE]})

    actions: list[Action] = Field(min_length=1, max_length=limits.ARMS, fail_fast=True)
    context_features: Features | None = None
    excluded_actions: list[Id] | None = Field(None, max_length=limits.ARMS, fail_fast=True)
    event_id: Id | None = Field(None, description="Sending it again returns the stored ranking.")
    defer_activation: bool | None = Field(None, description="Learn from this event only if it is activated.")


class Reward(Body):
    """The payoff of the event's `rewardActionId`, raw and in any unit."""

    model_config = ConfigDict(json_schema_extra={"examples": [{"value": 54.9}]})

    value: Payoff


class EventFeedback(Feedback):
    """Its sender expects an event with no reward to count as 0, as it does in Azure."""


class RankedAction(TypedDict):
    id: str
    probability: float


class Ranking(TypedDict):
    """The chosen action, then the others by probability, then the excluded ones."""

    ranking: list[RankedAction]
    eventId: str
    rewardActionId: str


class ErrorDetail(TypedDict):
    code: str
    message: str


class ErrorResponse(TypedDict):
    error: ErrorDetail


def named_features(features: Features | None, field: str) -> dict[str, Any]:
    """Nested objects as flat named features. `Select` then checks the values."""
    # An array's items are features of their own, unless they are then too many.
    for whole_arrays in (False, True):
        leaves = list(islice(_leaves("", features or [], field, whole_arrays), limits.NAMED_FEATURES + 1))
        if len(leaves) <= limits.NAMED_FEATURES:
            break
    else:
        raise Invalid(f"{field}: has over {limits.NAMED_FEATURES} features; send fewer")
    named: dict[str, Any] = {}
    for name, value in leaves:
        unique, copies = name, 1
        while unique in named:
            copies += 1
            unique = f"{name}#{copies}"
        named[unique] = value
    return named


def _leaves(name: str, value: Any, field: str, whole_arrays: bool) -> Iterator[tuple[str, Any]]:
    if len(name) > limits.ID_LENGTH:
        raise Invalid(f"{field}: a feature's full name is over {limits.ID_LENGTH} characters; shorten it")
    if isinstance(value, dict):
        for key, inner in value.items():
            # As in Vowpal Wabbit, each of its words is a feature.
            if key == "_text" and isinstance(inner, str):
                inner = list(dict.fromkeys(inner.split(None, limits.PART_VALUES)))
            elif key.startswith("_"):
                continue
            yield from _leaves(f"{name}.{key}" if name else key, inner, field, whole_arrays)
    elif isinstance(value, list) and whole_arrays and name and (most := _longest_list(value)):
        yield from ((name, value[start : start + most]) for start in range(0, len(value), most))
    elif isinstance(value, list):
        for place, item in enumerate(value):
            # A number means something by its place. A string is a tag, wherever it stands.
            if isinstance(item, str):
                yield from _leaves(f"{name}={item}", True, field, whole_arrays)
            else:
                inner = name if isinstance(item, dict) else f"{name}[{place}]"
                yield from _leaves(inner, item, field, whole_arrays)
    elif value is not None:
        yield name, value


def _longest_list(items: list[Any]) -> int:
    """How many such items one feature may hold. 0 unless all are numbers or all are strings."""
    kinds = set(map(type, items))
    return MAX_EMBEDDING if kinds <= {int, float} else MAX_TAGS if kinds == {str} else 0
