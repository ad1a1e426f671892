"""Liveness, readiness and metrics."""

from fastapi import APIRouter, Request, Response
from prometheus_client import CONTENT_TYPE_LATEST
from starlette.responses import PlainTextResponse

from hbandit import metrics
from hbandit.web.problems import documented
from hbandit.web.routing import engine_of

router = APIRouter(tags=["operation"], responses=documented())


@router.head("/healthz", include_in_schema=False)
@router.get("/healthz")
async def health() -> dict[str, str]:
    """The process is alive. Needs no key."""
    return {"status": "ok"}


@router.head("/readyz", include_in_schema=False)
@router.get("/readyz")
async def readiness(request: Request) -> dict[str, str]:
    """The database takes writes and has this version's schema. Needs no key."""
    await engine_of(request).readiness.check()
    return {"status": "ok"}


@router.get("/metrics", response_class=PlainTextResponse)
def prometheus_metrics() -> Response:
    """Prometheus metrics, summed over the workers."""
    return Response(metrics.exposition(), media_type=CONTENT_TYPE_LATEST)
