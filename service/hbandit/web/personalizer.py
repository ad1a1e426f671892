"""Azure Personalizer's Rank, Reward and Activate, translated to select, feedback and activate."""

import asyncio
import hashlib
import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Annotated, Any

from fastapi import APIRouter, Path, Request, Response
from pydantic import ValidationError

from hbandit.contract.decisions import Activate, Feedback, Select, Selection
from hbandit.contract.faults import invalid
from hbandit.contract.personalizer import ErrorResponse, Rank, Ranking, Reward, named_features
from hbandit.engine.experiments.arms import HEAVY_BYTES
from hbandit.ids import new_id
from hbandit.refusals import Conflict, Invalid, Refusal
from hbandit.web.problems import documented
from hbandit.web.routing import JsonRoute, NameInPath, engine_of

EventInPath = Annotated[str, Path(description="The `eventId` of a ranking.", examples=["visit-77"])]

_BASE = "/experiments/{name}/personalizer"
_THEIR_NAMES = {"arms": "actions", "context": "contextFeatures", "decision_id": "eventId", "payoff": "value"}
_OUR_NAME = re.compile(rf"(?:^|(?<=; ))({'|'.join(_THEIR_NAMES)})(?=[:.\[])")

router = APIRouter(
    route_class=JsonRoute,
    tags=["Azure Personalizer"],
    responses={
        status: {"description": problem["description"], "model": ErrorResponse}
        for status, problem in documented(404, 409, 413).items()
    },
)


@router.post(f"{_BASE}/v1.0/rank", status_code=201, include_in_schema=False)
@router.post(f"{_BASE}/rank", status_code=201)
async def personalizer_rank(request: Request, name: NameInPath, body: Rank) -> Ranking:
    """Choose an action. These three routes are also served under `personalizer/v1.0`."""
    is_light = int(request.headers.get("content-length", HEAVY_BYTES)) < HEAVY_BYTES
    with _in_their_words():
        select = _select(name, body) if is_light else await asyncio.to_thread(_select, name, body)
        return _ranking(body, await engine_of(request).selector.select(select))


@router.post(_BASE + "/v1.0/events/{event_id:id}/reward", status_code=204, include_in_schema=False)
@router.post(_BASE + "/events/{event_id:id}/reward", status_code=204)
async def personalizer_reward(
    request: Request, name: NameInPath, event_id: EventInPath, body: Reward
) -> Response:
    """Report an event's reward. Under `first`, a second one is ignored."""
    with _in_their_words(), suppress(Conflict):
        feedback = Feedback(
            experiment=name,
            decision_id=event_id,
            payoff=body.value,
            arm=None,
            feedback_id=_feedback_id(request, body),
        )
        await engine_of(request).feedback.report(feedback)
    return Response(status_code=204)


@router.post(_BASE + "/v1.0/events/{event_id:id}/activate", status_code=204, include_in_schema=False)
@router.post(_BASE + "/events/{event_id:id}/activate", status_code=204)
async def personalizer_activate(request: Request, name: NameInPath, event_id: EventInPath) -> None:
    """Say that a deferred event was shown, so that it is learned."""
    with _in_their_words():
        await engine_of(request).feedback.report(Activate(experiment=name, decision_id=event_id))


def _select(name: str, rank: Rank) -> Select:
    excluded = set(rank.excluded_actions or ())
    arms: list[Any] = []
    for place, action in enumerate(rank.actions):
        if action.id not in excluded:
            features = named_features(action.features, f"actions[{place}].features")
            arms.append({"id": action.id, "features": features} if features else action.id)
    if not arms:
        raise Invalid("excludedActions: excludes every action; leave at least one")
    return Select(
        experiment=name,
        arms=arms,
        context=named_features(rank.context_features, "contextFeatures") or None,
        decision_id=rank.event_id,
        count=1,
        explain=True,
        defer=bool(rank.defer_activation),
    )


def _ranking(rank: Rank, selection: Selection) -> Ranking:
    chosen = selection["arm"]
    # An event that was first made by /select may have kept the chosen arm's probability only.
    offered = selection.get("probabilities") or {chosen: selection["probability"]}
    order = sorted(
        dict.fromkeys(action.id for action in rank.actions),
        key=lambda arm: (arm != chosen, -offered.get(arm, -1)),
    )
    return {
        "ranking": [{"id": arm, "probability": offered.get(arm, 0.0)} for arm in order],
        "eventId": selection["decision_id"],
        "rewardActionId": chosen,
    }


def _feedback_id(request: Request, reward: Reward) -> str:
    """A reward has no id of its own, but Azure's newer clients keep one request id across their retries."""
    if (request_id := request.headers.get("x-ms-client-request-id")) is None:
        return new_id()
    return hashlib.blake2b(f"{request_id} {reward.value}".encode(), digest_size=16).hexdigest()


@contextmanager
def _in_their_words() -> Iterator[None]:
    """Makes a refusal name the field that the caller sent."""
    try:
        try:
            yield
        except ValidationError as error:
            raise invalid(error.errors(include_url=False, include_input=False)) from None
    except Refusal as refusal:
        refusal.detail = _OUR_NAME.sub(lambda ours: _THEIR_NAMES[ours[1]], refusal.detail)
        raise
