"""OpenFeature's evaluation of one flag, translated to a select."""

import re
from functools import partial

from fastapi import APIRouter, Request

from hbandit.contract import limits
from hbandit.contract.arm_values import value_of
from hbandit.contract.fields import NAME_PATTERN
from hbandit.contract.ofrep import (
    FLAGS,
    UNIT,
    FlagFailure,
    FlagMetadata,
    FlagRequest,
    FlagSelect,
    FlagValue,
    named_features,
)
from hbandit.refusals import Invalid, NotFound, unknown_experiment
from hbandit.web.problems import documented_as
from hbandit.web.routing import JsonRoute, NameInPath, engine_of
from hbandit.web.translating import in_their_words, translated

_THEIR_NAMES = {"unit": f"context.{UNIT}"}

router = APIRouter(
    route_class=JsonRoute,
    tags=["OpenFeature"],
    responses=documented_as(FlagFailure, 400, 404),
)


@router.post(FLAGS + "/{name:id}")
async def evaluate_flag(request: Request, name: NameInPath, body: FlagRequest) -> FlagValue:
    """A select for the unit `targetingKey`, as OpenFeature's server-side OFREP providers send it."""
    if not re.fullmatch(NAME_PATTERN, name):
        raise unknown_experiment(name[:100])
    with in_their_words(_THEIR_NAMES):
        select, left_out = await translated(request, partial(_select, name, body))
        selection = await engine_of(request).selector.select(select)
    metadata: FlagMetadata = {
        "decision_id": selection["decision_id"],
        "probability": selection["probability"],
        "group": selection.get("group", "policy"),
    }
    if left_out:
        metadata["ignored"] = ", ".join(left_out)[: limits.TEXT_LENGTH]  # type: ignore[typeddict-unknown-key]
    arm = selection["arm"]
    experiment = (await engine_of(request).models.find(name)).experiment
    value = value_of(arm, (experiment.definition | experiment.changed).get("arm_type", "string"))
    return {"key": name, "value": value, "variant": arm, "reason": "SPLIT", "metadata": metadata}


@router.post(FLAGS, include_in_schema=False)
async def evaluate_all_flags() -> None:
    raise NotFound(
        "not_served",
        "bulk evaluation is not served, as the protocol never says which of the flags were seen; "
        "use a server-side provider, which asks for one flag at a time",
    )


def _select(name: str, body: FlagRequest) -> tuple[FlagSelect, list[str]]:
    attributes = dict(body.context or {})
    if (unit := attributes.pop(UNIT, None)) in (None, ""):
        raise Invalid(f"context.{UNIT}: is required; name whoever the flag is for", "targeting_key_missing")
    context, left_out = named_features(attributes)
    return FlagSelect(experiment=name, unit=unit, context=context or None), left_out
