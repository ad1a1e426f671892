"""An experiment's own arms may be given as numbers or booleans. Their ids are their JSON, such as "true"."""

import json
from collections.abc import Sequence
from contextlib import suppress
from typing import TYPE_CHECKING, Annotated, Any, Literal, NotRequired

from pydantic import AfterValidator, Field, Tag, TypeAdapter, ValidationError, with_config
from typing_extensions import TypedDict

from hbandit.contract import limits
from hbandit.contract.fields import FIRST_MATCH, STRICT, ArmFeatures, Arms, SlotArms, TextId, WireArm

ArmType = Literal["string", "integer", "float", "boolean"]
ArmValue = str | bool | int | float

# A longer integer would lose digits in JavaScript, so it stays a string.
_Exact = Annotated[int, Field(gt=-(2**53), lt=2**53)]
_Close = Annotated[float, Field(gt=-(2**53), lt=2**53)]
_TYPES: dict[ArmType, TypeAdapter[Any]] = {
    "boolean": TypeAdapter(bool, config=STRICT),
    "integer": TypeAdapter(_Exact, config=STRICT),
    "float": TypeAdapter(_Close, config=STRICT),
}


class _Spelled(str):
    """An id that was not sent as a string."""

    __slots__ = ()


def _spelled(value: float) -> str:
    if len(text := json.dumps(value)) > limits.ID_LENGTH:
        raise ValueError(f"an id has at most {limits.ID_LENGTH} characters")
    return _Spelled(text)


_SPELLED = AfterValidator(_spelled)
_Value = (
    Annotated[TextId, Tag("<a string>")]
    | Annotated[bool, _SPELLED, Tag("<a boolean>")]
    | Annotated[int, _SPELLED, Tag("<an integer>")]
    | Annotated[float, _SPELLED, Tag("<a number>")]
)


@with_config(STRICT)
class OwnArm(TypedDict):
    """An arm with features: a vector of `dimension` numbers, or named ones as in a context."""

    id: Annotated[_Value, FIRST_MATCH]
    features: NotRequired[ArmFeatures | None]


if TYPE_CHECKING:
    OwnArms = Arms
    OwnSlotArms = SlotArms
else:
    _Arm = Annotated[_Value | Annotated[OwnArm, Tag("<an object>")], FIRST_MATCH]
    OwnArms = Annotated[list[_Arm], Field(min_length=1, max_length=limits.ARMS, fail_fast=True)]
    _Values = Annotated[
        list[Annotated[_Value, FIRST_MATCH]], Field(min_length=1, max_length=limits.COUNT, fail_fast=True)
    ]
    OwnSlotArms = Annotated[_Value | Annotated[_Values, Tag("<a list of ids>")], FIRST_MATCH]


def type_of(arms: Sequence[WireArm], before: ArmType = "string") -> ArmType:
    """The one type that all the arms have. Ids that are sent back as strings keep the type from `before`."""
    ids = [arm if isinstance(arm, str) else arm["id"] for arm in arms]
    kinds = [before, *_TYPES] if all(isinstance(arm, _Spelled) for arm in ids) else [before]
    return next((kind for kind in kinds if all(value_of(arm, kind) != arm for arm in ids)), "string")


def value_of(arm: str, kind: ArmType) -> ArmValue:
    """The id itself, if it is no value of that type."""
    with suppress(KeyError, ValidationError):
        value: ArmValue = _TYPES[kind].validate_json(arm)
        return value
    return arm
