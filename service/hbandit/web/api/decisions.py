"""The routes that a client key may call."""

from collections import deque
from collections.abc import AsyncIterator
from typing import Any

import orjson
from fastapi import APIRouter, Request, Response
from fastapi.responses import StreamingResponse

from hbandit.contract.allocations import Allocate, Allocation
from hbandit.contract.decisions import (
    Activate,
    Feedback,
    FeedbackBatch,
    FeedbackResults,
    Receipt,
    Select,
    SelectBatch,
    Selection,
    SelectResults,
)
from hbandit.refusals import Refusal
from hbandit.web.batches import in_order, valid
from hbandit.web.problems import documented
from hbandit.web.routing import JsonRoute, engine_of

router = APIRouter(route_class=JsonRoute, tags=["decisions"])


@router.post("/select", responses=documented(404, 409, 413))
async def select(request: Request, body: Select) -> Selection:
    """Choose from the arms on offer. Answers once the decision is committed."""
    return await engine_of(request).selector.select(body)


@router.post("/feedback", responses=documented(404, 409, 413))
async def feedback(request: Request, body: Feedback) -> Receipt:
    """Report a choice's payoff, raw and in any unit. Answers once it is committed."""
    return await engine_of(request).feedback.report(body)


@router.post("/allocate", responses=documented(404, 409, 413))
async def allocate(request: Request, body: Allocate) -> Allocation:
    """Spread a whole over the arms, for the policy `portfolio`. Answers once the decision is committed."""
    return await engine_of(request).selector.allocate(body)


@router.post("/activate", responses=documented(404, 413))
async def activate(request: Request, body: Activate) -> Receipt:
    """Say that a deferred decision was shown, so that it is learned."""
    return await engine_of(request).feedback.report(body)


@router.post("/select/batch", response_model=SelectResults, responses=documented(413))
async def select_batch(request: Request, body: SelectBatch) -> Response:
    """Make up to 1,000 decisions. A failed item is `{"error": problem}`."""
    parts = _answer_parts(body.requests, engine_of(request).selector.select_in_slices(valid(body.requests)))
    first, is_whole = await anext(parts)
    if is_whole:
        return Response(first, media_type="application/json")

    async def stream() -> AsyncIterator[bytes]:
        yield first
        async for part, _ in parts:
            yield part

    # An answer can be far larger than its request, so each slice is sent once it is committed.
    return StreamingResponse(stream(), media_type="application/json")


@router.post("/feedback/batch", responses=documented(413))
async def feedback_batch(request: Request, body: FeedbackBatch) -> FeedbackResults:
    """Report up to 1,000 payoffs. A failed item is `{"error": problem}`."""
    receipts = await engine_of(request).feedback.report_many(valid(body.requests))
    return {"results": in_order(deque(body.requests), receipts)}


async def _answer_parts(
    items: list[Any], slices: AsyncIterator[list[Selection | Refusal]]
) -> AsyncIterator[tuple[bytes, bool]]:
    """The answer's JSON in parts, each with whether it is the last."""
    unanswered, opening = deque(items), b'{"results":['
    while opening:
        results = orjson.dumps(in_order(unanswered, await anext(slices, [])))[1:-1]
        yield opening + results + (b"" if unanswered else b"]}"), not unanswered
        opening = b"," if unanswered else b""
