"""The routes that a client key may call."""

from collections.abc import Awaitable, Callable
from typing import Any, TypeVar

from fastapi import APIRouter, Request

from hbandit.contract.decisions import (
    Activate,
    FailedItem,
    Feedback,
    FeedbackBatch,
    FeedbackResults,
    Receipt,
    Select,
    SelectBatch,
    Selection,
    SelectResults,
)
from hbandit.contract.fields import Body
from hbandit.refusals import Refusal
from hbandit.web.problems import documented, problem_of
from hbandit.web.routing import JsonRoute, engine_of

B = TypeVar("B", bound=Body)
R = TypeVar("R")

router = APIRouter(route_class=JsonRoute, tags=["decisions"])


@router.post("/select", responses=documented(404, 409, 413))
async def select(request: Request, body: Select) -> Selection:
    """Choose from the arms on offer. Answers once the decision is committed."""
    return await engine_of(request).selector.select(body)


@router.post("/feedback", responses=documented(404, 409, 413))
async def feedback(request: Request, body: Feedback) -> Receipt:
    """Report a choice's payoff, raw and in any unit. Answers once it is committed."""
    return {"status": await engine_of(request).feedback.report(body)}


@router.post("/activate", responses=documented(404, 413))
async def activate(request: Request, body: Activate) -> Receipt:
    """Say that a deferred decision was shown, so that it is learned."""
    return {"status": await engine_of(request).feedback.report(body)}


@router.post("/select/batch", responses=documented(413))
async def select_batch(request: Request, body: SelectBatch) -> SelectResults:
    """Make up to 1,000 decisions. A failed item is `{"error": problem}`."""
    return {"results": await _answer_each(body.requests, engine_of(request).selector.select_many)}


@router.post("/feedback/batch", responses=documented(413))
async def feedback_batch(request: Request, body: FeedbackBatch) -> FeedbackResults:
    """Report up to 1,000 payoffs. A failed item is `{"error": problem}`."""
    results = await _answer_each(body.requests, engine_of(request).feedback.report_many)
    return {"results": [Receipt(status=result) if isinstance(result, str) else result for result in results]}


async def _answer_each(
    items: list[Any], answer: Callable[[list[B]], Awaitable[list[R | Refusal]]]
) -> list[R | FailedItem]:
    answers = iter(await answer([item for item in items if not isinstance(item, Refusal)]))
    results = [item if isinstance(item, Refusal) else next(answers) for item in items]
    return [FailedItem(error=problem_of(each)) if isinstance(each, Refusal) else each for each in results]
