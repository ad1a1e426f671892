"""The routes that a client key may call."""

from collections.abc import Awaitable, Callable
from typing import Any, TypeVar

from fastapi import APIRouter, Request
from pydantic import ValidationError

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
from hbandit.contract.faults import invalid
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
    return {"results": await _answer_each(body.requests, Select, engine_of(request).selector.select_many)}


@router.post("/feedback/batch", responses=documented(413))
async def feedback_batch(request: Request, body: FeedbackBatch) -> FeedbackResults:
    """Report up to 1,000 payoffs. A failed item is `{"error": problem}`."""
    results = await _answer_each(body.requests, Feedback, engine_of(request).feedback.report_many)
    return {"results": [Receipt(status=result) if isinstance(result, str) else result for result in results]}


async def _answer_each(
    items: list[Any], model: type[B], answer: Callable[[list[B]], Awaitable[list[R | Refusal]]]
) -> list[R | FailedItem]:
    checked = [item if isinstance(item, model) else _validated(item, model) for item in items]
    answers = iter(await answer([item for item in checked if not isinstance(item, Refusal)]))
    results = [item if isinstance(item, Refusal) else next(answers) for item in checked]
    return [FailedItem(error=problem_of(each)) if isinstance(each, Refusal) else each for each in results]


def _validated(item: Any, model: type[B]) -> B | Refusal:
    """The batch let this item through unvalidated. Validating it alone says what is wrong."""
    try:
        return model.model_validate(item)
    except ValidationError as error:
        return invalid(error.errors(include_url=False, include_input=False))
