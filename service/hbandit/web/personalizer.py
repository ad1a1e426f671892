"""Azure Personalizer's Rank, Reward and Activate, translated to select, feedback and activate."""

import hashlib
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import Annotated, Any, TypeVar

from fastapi import APIRouter, Depends, Path, Request, Response

from hbandit.contract.decisions import Activate, Select, Selection
from hbandit.contract.personalizer import ErrorResponse, EventFeedback, Rank, Ranking, Reward, named_features
from hbandit.ids import RETRY_MARK, new_id
from hbandit.refusals import Conflict, Invalid, NotFound
from hbandit.web.problems import documented_as
from hbandit.web.routing import JsonRoute, NameInPath, engine_of, read_json
from hbandit.web.translating import in_their_words, translated

F = TypeVar("F", bound=Callable[..., Any])

EventInPath = Annotated[str, Path(description="The `eventId` of a ranking.", examples=["visit-77"])]

_BASE = "/experiments/{name}/personalizer"
_THEIR_NAMES = {"arms": "actions", "context": "contextFeatures", "decision_id": "eventId", "payoff": "value"}
# Each client has one of these built in. The calls that are served are the same in all.
_VERSIONS = ("v1.0", "v1.1-preview.1", "v1.1-preview.2", "v1.1-preview.3")

router = APIRouter(
    route_class=JsonRoute,
    tags=["Azure Personalizer"],
    responses=documented_as(ErrorResponse, 404, 409, 413),
)


def _served(path: str, status: int, *, in_schema: bool = True) -> Callable[[F], F]:
    def serve(endpoint: F) -> F:
        router.post(f"{_BASE}/{path}", status_code=status, include_in_schema=in_schema)(endpoint)
        for version in _VERSIONS:
            router.post(f"{_BASE}/{version}/{path}", status_code=status, include_in_schema=False)(endpoint)
        return endpoint

    return serve


@_served("rank", 201)
async def personalizer_rank(request: Request, name: NameInPath, body: Rank) -> Ranking:
    """Choose an action. These three routes also take a version, as in `personalizer/v1.0/rank`."""
    with in_their_words(_THEIR_NAMES):
        select = await translated(request, partial(_select, name, body))
        return _ranking(body, await engine_of(request).selector.select(select))


@_served("events/{event_id:id}/reward", 204)
async def personalizer_reward(
    request: Request, name: NameInPath, event_id: EventInPath, body: Reward
) -> Response:
    """Report an event's reward. A second one is ignored, unless the experiment says `sum`."""
    with in_their_words(_THEIR_NAMES), suppress(Conflict):
        feedback = EventFeedback(
            experiment=name,
            decision_id=event_id,
            payoff=body.value,
            arm=None,
            feedback_id=RETRY_MARK + _feedback_id(request, body),
        )
        await engine_of(request).feedback.report(feedback)
    return Response(status_code=204)


@_served("events/{event_id:id}/activate", 204)
async def personalizer_activate(request: Request, name: NameInPath, event_id: EventInPath) -> None:
    """Say that a deferred event was shown, so that it is learned."""
    with in_their_words(_THEIR_NAMES):
        await engine_of(request).feedback.report(Activate(experiment=name, decision_id=event_id))


@_served("multislot/{call:path}", 404, in_schema=False)
async def personalizer_multislot() -> None:
    raise NotFound(
        "not_served",
        "multi-slot calls are not served; use POST /select with `count`, and POST /feedback with `arm`. "
        "/docs lists the routes",
    )


def _name_in_query(experiment: str = "") -> str:
    """`@azure/cognitiveservices-personalizer` drops its own path if the endpoint has one."""
    if not experiment:
        raise Invalid("experiment: is required; end the endpoint with ?experiment=NAME")
    return experiment


_NameInQuery = Annotated[str, Depends(_name_in_query)]


@router.post("/personalizer/v1.0/rank", status_code=201, include_in_schema=False)
async def rank_by_query(request: Request, name: _NameInQuery) -> Ranking:
    return await personalizer_rank(request, name, await read_json(request, Rank))


@router.post("/personalizer/v1.0/events/{event_id:id}/reward", status_code=204, include_in_schema=False)
async def reward_by_query(request: Request, name: _NameInQuery, event_id: str) -> Response:
    return await personalizer_reward(request, name, event_id, await read_json(request, Reward))


@router.post("/personalizer/v1.0/events/{event_id:id}/activate", status_code=204, include_in_schema=False)
async def activate_by_query(request: Request, name: _NameInQuery, event_id: str) -> None:
    await personalizer_activate(request, name, event_id)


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
