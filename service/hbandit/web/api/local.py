"""The routes for deciding in the caller's process. A client key may call them."""

from collections import deque
from typing import Annotated, Any

from fastapi import APIRouter, Header, Query, Request, Response

from hbandit.contract.local import DecisionBatch, DecisionResults, ScorerView
from hbandit.web.batches import in_order, valid
from hbandit.web.problems import documented
from hbandit.web.routing import JsonRoute, NameInPath, engine_of

router = APIRouter(route_class=JsonRoute, tags=["local"])

_UNCHANGED: dict[int | str, dict[str, Any]] = {304: {"description": "The caller has this scorer."}}


@router.get("/experiments/{name}/scorer", response_model=ScorerView, responses=documented(404) | _UNCHANGED)
async def get_scorer(
    request: Request,
    name: NameInPath,
    catalogue_after: Annotated[
        int, Query(ge=0, lt=2**63, description="The version of the catalogue that the caller has.")
    ] = 0,
    if_none_match: Annotated[str, Header(max_length=4096)] = "",
) -> Response:
    """Read the published model. The header `Hbandit-Time` is the service's clock, in seconds since 1970."""
    published = await engine_of(request).publisher.publish(name, catalogue_after, if_none_match.split('"'))
    headers = {
        "ETag": f'"{published.name}"',
        "Hbandit-Time": repr(published.now),
        "Cache-Control": "no-store",
    }
    if published.body is None:
        return Response(status_code=304, headers=headers)
    return Response(published.body, headers=headers, media_type="application/json")


@router.post("/decisions/batch", responses=documented(404, 413))
async def take_decisions(request: Request, body: DecisionBatch) -> DecisionResults:
    """Log up to 1,000 decisions that were made from a scorer. A failed item is `{"error": problem}`."""
    receipts = await engine_of(request).intake.take(body, valid(body.requests))
    return {"results": in_order(deque(body.requests), receipts)}
