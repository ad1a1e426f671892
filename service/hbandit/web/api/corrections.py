"""The routes that change the past, and that tell what was changed."""

from typing import Annotated

from fastapi import APIRouter, Query, Request

from hbandit.contract.corrections import ChangePage, Correct, Corrected, PreviewVoid, VoidPreview
from hbandit.engine.reports.history import change_page
from hbandit.engine.settling.voiding import preview_void
from hbandit.web.problems import documented
from hbandit.web.routing import JsonRoute, NameInPath, engine_of

router = APIRouter(route_class=JsonRoute, tags=["corrections"])


@router.post("/experiments/{name}/corrections", responses=documented(404, 409, 413))
async def correct(request: Request, name: NameInPath, body: Correct) -> Corrected:
    """Change what was reported. The model is then rebuilt, while the previous one goes on serving."""
    return await engine_of(request).corrector.correct(name, body)


@router.post("/experiments/{name}/corrections/preview", responses=documented(404, 409))
async def preview_correction(request: Request, name: NameInPath, body: PreviewVoid) -> VoidPreview:
    """Tell what a void would remove. Nothing is changed."""
    engine = engine_of(request)
    return await engine.models.using(
        name, lambda model: preview_void(engine.database, model.experiment.id, body.void)
    )


@router.get("/experiments/{name}/changes", responses=documented(404))
async def list_changes(
    request: Request,
    name: NameInPath,
    limit: Annotated[int, Query(ge=1, le=1000, description="The most changes to return.")] = 100,
    after: Annotated[str, Query(pattern=r"^[0-9]{0,18}$", description="The previous page's `next`.")] = "",
) -> ChangePage:
    """List each change of settings, correction request, import and guardrail stop, newest first."""
    engine = engine_of(request)
    experiment_id = (await engine.experiments.row(name)).id
    return await change_page(engine.database, experiment_id, int(after or 2**63 - 1), limit)
