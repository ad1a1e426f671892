"""OpenFeature's remote evaluation protocol, OFREP 0.3: a flag is an experiment, and a variant an arm."""

from collections.abc import Iterator
from itertools import islice
from typing import Any, Literal

from pydantic import ConfigDict, Field, TypeAdapter, ValidationError
from typing_extensions import TypedDict

from hbandit.contract import limits
from hbandit.contract.arm_values import ArmValue
from hbandit.contract.decisions import Group, ProblemDocument, Select
from hbandit.contract.fields import STRICT, Body, NamedFeatures

PREFIX = "/ofrep/"
FLAGS = "/ofrep/v1/evaluate/flags"
UNIT = "targetingKey"

ErrorCode = Literal["PARSE_ERROR", "TARGETING_KEY_MISSING", "INVALID_CONTEXT", "FLAG_NOT_FOUND", "GENERAL"]

_ERROR_CODES: dict[str, ErrorCode] = {
    "malformed_json": "PARSE_ERROR",
    "targeting_key_missing": "TARGETING_KEY_MISSING",
    "unknown_experiment": "FLAG_NOT_FOUND",
    "body_too_large": "INVALID_CONTEXT",
}
# The messages of bad input start with the field at fault.
_FIELD_ERRORS: dict[str, ErrorCode] = {"context": "INVALID_CONTEXT", "body": "PARSE_ERROR"}
_FEATURES = TypeAdapter(NamedFeatures, config=STRICT)


class FlagRequest(Body):
    """Other fields are ignored, as the protocol may gain some."""

    model_config = ConfigDict(
        extra="ignore", json_schema_extra={"examples": [{"context": {UNIT: "user-1", "country": "DE"}}]}
    )

    context: dict[str, Any] | None = Field(
        default=None, description="`targetingKey` is the unit, and is required. The rest is the context."
    )


class FlagSelect(Select):
    """An application reads a flag again and again, so it is sticky unless the experiment says otherwise."""


class FlagMetadata(TypedDict):
    """`group` is `policy` if the experiment has no control."""

    decision_id: str
    probability: float
    group: Group


class FlagValue(TypedDict):
    """`variant` is the chosen arm's id, and `value` that arm in the type that the arms were given in."""

    key: str
    value: ArmValue
    variant: str
    reason: Literal["SPLIT"]
    metadata: FlagMetadata


class FlagFailure(TypedDict):
    key: str
    errorCode: ErrorCode
    errorDetails: str


def failure_of(path: str, problem: ProblemDocument) -> tuple[int, FlagFailure]:
    """The protocol has one status for all bad input."""
    status, detail = problem["status"], problem["detail"]
    by_field = (code for field, code in _FIELD_ERRORS.items() if detail.startswith(field))
    code = _ERROR_CODES.get(problem["code"]) or next(by_field, "GENERAL")
    failure: FlagFailure = {"key": path.partition(f"{FLAGS}/")[2], "errorCode": code, "errorDetails": detail}
    return 400 if status in (413, 422) else status, failure


def named_features(attributes: dict[str, Any]) -> tuple[dict[str, Any], list[str]]:
    """Nested attributes as flat named features, and the attributes that are left out wholly or in part.

    An application gives every flag the same context, so what is past a limit must not fail the evaluation.
    """
    flat = {
        name: list(islice(_leaves(name, value), limits.NAMED_FEATURES + 1))
        for name, value in attributes.items()
    }
    features: dict[str, Any] = {}
    left_out = []
    # The small ones first, so that a large one crowds out none of them.
    for name in sorted(flat, key=lambda name: (len(flat[name]), name)):
        fits = len(features) + len(flat[name]) <= limits.NAMED_FEATURES
        usable = [leaf for leaf in flat[name] if fits and _is_feature(*leaf)]
        features.update(usable)
        if len(usable) < len(flat[name]):
            left_out.append(name)
    return features, left_out


def _is_feature(name: str, value: Any) -> bool:
    try:
        _FEATURES.validate_python({name: value})
    except ValidationError:
        return False
    return True


def _leaves(name: str, value: Any) -> Iterator[tuple[str, Any]]:
    if len(name) > limits.ID_LENGTH:
        # No feature has such a name, and those below it would grow without end.
        yield name, value
    elif isinstance(value, dict):
        for key, inner in value.items():
            yield from _leaves(f"{name}.{key}", inner)
    elif isinstance(value, list) and not _is_tags_or_embedding(value):
        for place, item in enumerate(value):
            yield from _leaves(f"{name}[{place}]", item)
    elif value is not None:
        yield name, value


def _is_tags_or_embedding(items: list[Any]) -> bool:
    kinds = set(map(type, items))
    return kinds <= {str} or kinds <= {int, float}
