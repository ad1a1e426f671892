"""The routes of results and evaluation."""

from fastapi import APIRouter, Request

from hbandit.contract.results import Evaluate, EvaluationView, ResultsView
from hbandit.web.problems import documented
from hbandit.web.routing import JsonRoute, NameInPath, engine_of

router = APIRouter(route_class=JsonRoute, tags=["results"])


@router.get("/experiments/{name}/results", responses=documented(404))
async def get_results(request: Request, name: NameInPath) -> ResultsView:
    """Read each arm's value, the winner if there is one, the lift and the warnings."""
    return (await engine_of(request).results.read(name)).view


@router.post("/experiments/{name}/evaluate", responses=documented(404, 413))
async def evaluate_on_log(request: Request, name: NameInPath, body: Evaluate) -> EvaluationView:
    """Estimate what a fixed arm or another policy would have earned. Changes nothing."""
    return await engine_of(request).evaluations.run(name, body, request.is_disconnected)
