"""The routes of results and evaluation."""

from fastapi import APIRouter, Request

from hbandit.api.problems import documented
from hbandit.api.routing import JsonRoute, NameInPath, engine_of
from hbandit.contract.results import Evaluate, EvaluationView, ResultsView
from hbandit.engine.evaluation import evaluate
from hbandit.engine.results import read_results

router = APIRouter(route_class=JsonRoute, tags=["results"])


@router.get("/experiments/{name}/results", responses=documented(404))
async def get_results(request: Request, name: NameInPath) -> ResultsView:
    """Read each arm's value, the winner if there is one, the lift and the warnings."""
    return (await read_results(engine_of(request), name)).view


@router.post("/experiments/{name}/evaluate", responses=documented(404, 413))
async def evaluate_on_log(request: Request, name: NameInPath, body: Evaluate) -> EvaluationView:
    """Estimate what a fixed arm or another policy would have earned. Changes nothing."""
    return await evaluate(engine_of(request), name, body, request.is_disconnected)
