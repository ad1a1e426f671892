"""The ASGI application."""

import gc
import sys
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from importlib.metadata import version
from typing import Any

from fastapi import Depends, FastAPI
from threadpoolctl import threadpool_limits

from hbandit.engine.core import Engine
from hbandit.settings import ServiceSettings
from hbandit.web import dashboard, ofrep, personalizer, reference
from hbandit.web.api import catalogue, corrections, decisions, experiments, health, local, results, transfer
from hbandit.web.guard import Guard
from hbandit.web.openapi import separate_defaults
from hbandit.web.problems import handle_errors
from hbandit.web.query import check_query
from hbandit.web.shortcut import Shortcut
from hbandit.web.shutdown import delay_shutdown
from hbandit.web.timing import Timing

# The busiest routes first: they are matched in order.
_ROUTERS = (
    decisions.router,
    local.router,
    ofrep.router,
    experiments.router,
    catalogue.router,
    corrections.router,
    health.router,
    personalizer.router,
    transfer.router,
    results.router,
    dashboard.router,
    reference.router,
)
_DESCRIPTION = (
    "A decision service for heavy-tailed payoffs. To try it here, run the examples of "
    "`POST /experiments`, `POST /select` and `POST /feedback`, in that order."
)


class _Service(FastAPI):
    def openapi(self) -> dict[str, Any]:
        if self.openapi_schema is not None:
            return self.openapi_schema
        document = super().openapi()
        separate_defaults(document)
        document["components"]["securitySchemes"] = {"key": {"type": "http", "scheme": "bearer"}}
        # The empty entry stands for a service with no keys.
        document["security"] = [{"key": []}, {}]
        return document


def create_app(settings: ServiceSettings | None = None) -> FastAPI:
    """The service, on a database whose schema is up to date. Settings default to the environment's."""
    settings = settings or ServiceSettings()

    @asynccontextmanager
    async def lifespan(app: FastAPI) -> AsyncIterator[dict[str, Engine]]:
        async with Engine(settings) as engine:
            _tune_process()
            delay_shutdown(engine.readiness, settings.shutdown_delay_seconds)
            yield {"engine": engine}

    app = _Service(
        title="hbandit",
        version=version("hbandit"),
        description=_DESCRIPTION,
        lifespan=lifespan,
        dependencies=[Depends(check_query)],
        openapi_url=None,
        redirect_slashes=False,
        generate_unique_id_function=lambda route: route.name,
    )
    for router in _ROUTERS:
        app.include_router(router)
    handle_errors(app)
    app.add_middleware(Shortcut, router=decisions.router)
    app.add_middleware(Guard, settings=settings)
    app.add_middleware(Timing)
    return app


def _tune_process() -> None:
    # Requests that wait for a commit outlive young collections, and set off full ones.
    gc.freeze()
    gc.set_threshold(50_000, 20, 20)
    # Matrices here are too small to gain from threads, and one thread gives the same sums every time.
    threadpool_limits(1)
    # How long the event loop waits for the interpreter while a heavy request runs in a thread.
    sys.setswitchinterval(0.0005)
