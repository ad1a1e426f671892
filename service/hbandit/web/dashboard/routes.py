"""The dashboard's routes. Its links are relative, so that it also works under a proxy's prefix."""

import asyncio
import secrets
from difflib import get_close_matches
from typing import Annotated, cast

from fastapi import APIRouter, Query, Request, Response
from fastapi.responses import HTMLResponse, RedirectResponse

from hbandit.contract.fields import Body, Name, SlotArms
from hbandit.engine.core import Engine
from hbandit.engine.reports.history import change_page
from hbandit.engine.reports.known_arms import known_arms
from hbandit.engine.reports.overview import Order, Overviews
from hbandit.engine.reports.reasons import Explained, explained, latest_learned
from hbandit.engine.reports.results import Reading
from hbandit.engine.reports.state import read_state
from hbandit.refusals import Forbidden, Invalid, Refusal
from hbandit.web.dashboard import pages
from hbandit.web.dashboard.learned import DRAWN_POLICIES
from hbandit.web.dashboard.paging import Address, Page
from hbandit.web.keys import SESSION_COOKIE, SESSION_SECONDS, Keys, new_session
from hbandit.web.routing import JsonRoute, engine_of

_EXPERIMENTS = 20
_CHANGES = 200
_DOUBTS, _COMPARED = 5, 500

router = APIRouter(include_in_schema=False, route_class=JsonRoute)


class SignIn(Body):
    key: str


class TypedArms(Body):
    experiment: Name
    arms: SlotArms


@router.get("/")
async def dashboard(request: Request, address: Annotated[Address, Query()]) -> HTMLResponse:
    if "\0" in address.search + address.decision + (address.experiment or ""):
        raise Invalid("query: must not contain the NUL character")
    engine, site = engine_of(request), _site(request)
    overviews = _overviews(engine)
    try:
        if address.experiment is None:
            order = cast(Order, address.sort if address.sort in pages.EXPERIMENT_ORDERS else "name")
            page = Page.of(await overviews.names(address.search.strip(), order), address.page, _EXPERIMENTS)
            found = await overviews.several(page.items)
            html = await asyncio.to_thread(pages.experiments, site, address, page, found)
        else:
            overview = await overviews.one(address.experiment)
            changes = await change_page(engine.database, overview.id, 2**63 - 1, _CHANGES)
            state = {}
            if overview.experiment.policy["name"] in DRAWN_POLICIES and isinstance(overview.reading, Reading):
                state = (await read_state(engine.models, address.experiment)).state
            why = await _why(engine, address.experiment, address.decision.strip())
            arms = await known_arms(engine.database, overview)
            html = await asyncio.to_thread(
                pages.experiment, site, address, overview, changes, arms, state, *why
            )
    except Refusal as refusal:
        return _respond(site, pages.refusal(site, refusal), refusal.status)
    return _respond(site, html, 200)


async def _why(engine: Engine, name: str, decision_id: str) -> tuple[Explained | Refusal | None, str | None]:
    row = await engine.experiments.row(name)
    if not decision_id:
        return None, await latest_learned(engine.database, row.id, row.head.position)
    try:
        return await explained(engine.database, engine.models, row, decision_id), None
    except Refusal as refusal:
        return refusal, None


@router.post("/unknown-arms")
async def unknown_arms(request: Request, body: TypedArms) -> list[dict[str, str | None]]:
    """Those that may be mistyped, each with the known arm that is most like it."""
    engine, typed = engine_of(request), [body.arms] if isinstance(body.arms, str) else body.arms
    # Results that are slow to come must not hold up an off switch.
    overview = await _overviews(engine).one(body.experiment, patience=2)
    known = await known_arms(engine.database, overview, typed)
    by_folded = {arm.casefold(): arm for arm in known[:_COMPARED]}

    def with_nearest(arm: str) -> dict[str, str | None]:
        nearest = get_close_matches(arm.casefold(), by_folded, 1)
        return {"arm": arm, "nearest": by_folded[nearest[0]] if nearest else None}

    unknown = [arm for arm in typed if arm not in known][:_DOUBTS]
    return await asyncio.to_thread(list, map(with_nearest, unknown))


def _overviews(engine: Engine) -> Overviews:
    return Overviews(engine.database, engine.experiments, engine.results, engine.tasks)


@router.get("/session")
async def sign_in_form(request: Request, _: Annotated[Address, Query()]) -> Response:
    """It stands in for the dashboard, so it takes the same query."""
    site = _site(request)
    if site.signed_in or not site.has_keys:
        return RedirectResponse("./", 303)
    response = _respond(site, pages.sign_in(site), 401)
    response.headers["WWW-Authenticate"] = 'Bearer realm="hbandit"'
    return response


@router.post("/session")
async def sign_in(request: Request, body: SignIn) -> Response:
    keys, key = Keys(engine_of(request).settings), body.key.strip().encode()
    if not keys.is_admin(key):
        cause = "a client key, which cannot open the dashboard" if keys.is_client(key) else "not a known key"
        raise Forbidden("admin_key_needed", f"That is {cause}. Give one of HBANDIT_ADMIN_KEYS.")
    return _with_session(request, new_session(key), SESSION_SECONDS)


@router.delete("/session")
async def sign_out(request: Request) -> Response:
    return _with_session(request, "", 0)


def _with_session(request: Request, session: str, seconds: int) -> Response:
    response = Response(status_code=204)
    # TLS ends at a proxy, so only the browser can tell. With no path, the cookie keeps to the proxy's prefix.
    secure = request.headers.get("origin", "").startswith("https:")
    response.set_cookie(SESSION_COOKIE, session, seconds, path=None, secure=secure, httponly=True)
    return response


def _site(request: Request) -> pages.Site:
    settings = engine_of(request).settings
    signed_in = Keys(settings).has_session(request.headers.get("cookie", ""))
    return pages.Site(
        str(request.base_url).rstrip("/"), settings.has_keys, signed_in, secrets.token_urlsafe()
    )


def _respond(site: pages.Site, html: str, status: int) -> HTMLResponse:
    policy = (
        f"default-src 'none'; script-src 'nonce-{site.nonce}'; style-src 'unsafe-inline'; img-src data:; "
        "connect-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'"
    )
    return HTMLResponse(html, status, {"Content-Security-Policy": policy, "Cache-Control": "no-store"})
