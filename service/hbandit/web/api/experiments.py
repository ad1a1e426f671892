"""The routes of experiments."""

from typing import Annotated

from fastapi import APIRouter, Path, Query, Request, Response

from hbandit.contract.decisions import DecisionView
from hbandit.contract.experiments import (
    ChangeExperiment,
    CreateExperiment,
    ExperimentPage,
    ExperimentView,
    StateView,
)
from hbandit.contract.fields import NO_NUL_PATTERN
from hbandit.engine.reports.history import decision_view
from hbandit.engine.reports.state import read_state
from hbandit.web.problems import documented
from hbandit.web.routing import JsonRoute, NameInPath, engine_of, json_response

router = APIRouter(route_class=JsonRoute, tags=["experiments"])


@router.post(
    "/experiments",
    status_code=201,
    response_model=ExperimentView,
    responses={200: {"model": ExperimentView, "description": "It existed already."}, **documented(409, 413)},
)
async def create_experiment(request: Request, body: CreateExperiment) -> Response:
    """Create an experiment. Sending the same body again is safe."""
    experiment, created = await engine_of(request).experiments.create(body)
    return json_response(experiment, 201 if created else 200)


@router.get("/experiments", responses=documented())
async def list_experiments(
    request: Request,
    limit: Annotated[int, Query(ge=1, le=1000, description="The most experiments to return.")] = 100,
    after: Annotated[str, Query(pattern=NO_NUL_PATTERN, description="The previous page's `next`.")] = "",
) -> ExperimentPage:
    """List experiments in order of name."""
    return await engine_of(request).experiments.page(after, limit)


@router.get("/experiments/{name}", responses=documented(404))
async def get_experiment(request: Request, name: NameInPath) -> ExperimentView:
    """Read an experiment and its counts."""
    return await engine_of(request).experiments.get(name)


@router.patch("/experiments/{name}", responses=documented(404, 413))
async def change_experiment(request: Request, name: NameInPath, body: ChangeExperiment) -> ExperimentView:
    """Change the settings. A new policy learns the log from its start, while the previous one serves."""
    return await engine_of(request).experiments.change(name, body)


@router.delete("/experiments/{name}", status_code=204, responses=documented(404))
async def delete_experiment(request: Request, name: NameInPath) -> None:
    """Delete an experiment with all its data. The name is free at once, on every replica."""
    await engine_of(request).experiments.delete(name)


@router.get("/experiments/{name}/state", responses=documented(404))
async def get_state(request: Request, name: NameInPath) -> StateView:
    """Read what the policy has learned."""
    return await read_state(engine_of(request).models, name)


@router.get("/experiments/{name}/decisions/{decision_id:id}", responses=documented(404))
async def get_decision(
    request: Request, name: NameInPath, decision_id: Annotated[str, Path(examples=["order-1842"])]
) -> DecisionView:
    """Read one decision, with its feedback."""
    engine = engine_of(request)
    return await decision_view(engine.database, await engine.experiments.row(name), decision_id)
