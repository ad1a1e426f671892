"""The dashboard's one route. Its links are relative, so that it also works under a proxy's prefix."""

import asyncio
import secrets
from contextlib import suppress
from typing import Any

from fastapi import APIRouter, Request
from fastapi.responses import HTMLResponse

from hbandit.refusals import Invalid, Refusal
from hbandit.web.dashboard import pages
from hbandit.web.routing import engine_of

_CARDS = 24

router = APIRouter(include_in_schema=False)


@router.get("/")
async def dashboard(request: Request, experiment: str | None = None, after: str = "") -> HTMLResponse:
    if "\0" in after + (experiment or ""):
        raise Invalid("query: must not contain the NUL character")
    engine = engine_of(request)
    site = pages.Site(str(request.base_url).rstrip("/"), engine.settings.has_keys, secrets.token_urlsafe())
    try:
        if experiment is None:
            page = await engine.experiments.page(after, _CARDS)
            results: dict[str, Any] = {}
            for each in page.experiments:
                # One that is loading, damaged or just deleted must not hide the others.
                with suppress(Refusal):
                    if each.counts.observations:
                        results[each.name] = (await engine.results.read(each.name)).view
            html = await asyncio.to_thread(pages.experiments, site, page, results, after)
        else:
            reading = await engine.results.read(experiment)
            view = await engine.experiments.get(experiment)
            html = await asyncio.to_thread(pages.experiment, site, view, reading)
    except Refusal as refusal:
        return _respond(site, pages.refusal(site, refusal), refusal.status)
    return _respond(site, html, 200)


def _respond(site: pages.Site, html: str, status: int) -> HTMLResponse:
    policy = (
        f"default-src 'none'; script-src 'nonce-{site.nonce}'; style-src 'unsafe-inline'; img-src data:; "
        "connect-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'"
    )
    return HTMLResponse(html, status, {"Content-Security-Policy": policy, "Cache-Control": "no-store"})
