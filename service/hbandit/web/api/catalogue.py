"""The routes of an experiment's catalogue."""

from typing import Annotated

from fastapi import APIRouter, Path, Query, Request

from hbandit.contract import limits
from hbandit.contract.catalogue import CataloguePage, CatalogueSize, ChangeCatalogue, PutArm
from hbandit.contract.fields import NO_NUL_PATTERN, ArmObject
from hbandit.refusals import Invalid
from hbandit.web.problems import documented
from hbandit.web.routing import JsonRoute, NameInPath, engine_of

ArmInPath = Annotated[str, Path(description="The arm's id.", examples=["ten-off"])]

router = APIRouter(route_class=JsonRoute, tags=["catalogue"])


@router.put("/experiments/{name}/arms/{arm_id:id}", responses=documented(404, 413))
async def put_arm(request: Request, name: NameInPath, arm_id: ArmInPath, body: PutArm) -> ArmObject:
    """Add an arm to the catalogue, or replace its features. A select may then offer its bare id."""
    arm: ArmObject = {"id": _checked(arm_id), "features": body.features}
    await engine_of(request).catalogues.change(name, ChangeCatalogue.model_construct(put=[arm]))
    return arm


@router.delete("/experiments/{name}/arms/{arm_id:id}", status_code=204, responses=documented(404))
async def delete_arm(request: Request, name: NameInPath, arm_id: ArmInPath) -> None:
    """Remove an arm from the catalogue, if it is there. Past decisions keep the features that they saw."""
    await engine_of(request).catalogues.change(name, ChangeCatalogue(delete=[_checked(arm_id)]))


@router.get("/experiments/{name}/arms/{arm_id:id}", responses=documented(404))
async def get_arm(request: Request, name: NameInPath, arm_id: ArmInPath) -> ArmObject:
    """Read one arm of the catalogue."""
    engine = engine_of(request)
    return await engine.catalogues.get((await engine.experiments.row(name)).id, _checked(arm_id))


@router.post("/experiments/{name}/arms", responses=documented(404, 413))
async def change_catalogue(request: Request, name: NameInPath, body: ChangeCatalogue) -> CatalogueSize:
    """Put and delete up to 10,000 arms each."""
    return {"size": await engine_of(request).catalogues.change(name, body)}


@router.get("/experiments/{name}/arms", responses=documented(404))
async def list_arms(
    request: Request,
    name: NameInPath,
    limit: Annotated[
        int, Query(ge=1, le=limits.CATALOGUE_CHANGES, description="The most arms to return.")
    ] = 1000,
    after: Annotated[str, Query(pattern=NO_NUL_PATTERN, description="The previous page's `next`.")] = "",
) -> CataloguePage:
    """List the catalogue in order of id."""
    engine = engine_of(request)
    return await engine.catalogues.page((await engine.experiments.row(name)).id, after, limit)


def _checked(arm_id: str) -> str:
    if not 1 <= len(arm_id) <= limits.ID_LENGTH:
        raise Invalid(f"id: must have 1 to {limits.ID_LENGTH} characters")
    return arm_id
