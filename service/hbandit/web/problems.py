"""Every error as an RFC 9457 problem document."""

from collections.abc import Mapping
from http import HTTPStatus
from typing import Any

import orjson
from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect

from hbalgo import InvalidInput
from hbandit.contract import ofrep
from hbandit.contract.decisions import ProblemDocument
from hbandit.contract.faults import invalid
from hbandit.refusals import Invalid, Refusal

MEDIA_TYPE = "application/problem+json"

_HEADERS = {
    # Never Basic: a browser would ask for the key itself, and keep it with no way to sign out.
    401: {"WWW-Authenticate": 'Bearer realm="hbandit"'},
    503: {"Retry-After": "1"},
}
EXPECTED_ERRORS = (Refusal, InvalidInput, RequestValidationError, ClientDisconnect, HTTPException)
_MEANINGS = {
    400: "Bad input. Nothing was changed.",
    401: "The key is missing or unknown.",
    403: "The key may not do this, or the request came from another site.",
    404: "The experiment or decision does not exist.",
    409: "The name or id was already used for something else.",
    413: "The body is too large.",
    422: "Bad input. Nothing was changed.",
    503: "Not now. Retry with the same ids after `Retry-After` seconds.",
}
_PERSONALIZER_REMEDY = (
    "this Personalizer client needs an endpoint with no path, as in http://HOST?experiment=NAME"
)


def documented(*statuses: int) -> dict[int | str, dict[str, Any]]:
    """A route's `responses`: these problems, and those that any route may have."""
    content = {MEDIA_TYPE: {"schema": {"$ref": "#/components/schemas/ProblemDocument"}}}
    return {
        status: {"description": _MEANINGS[status], "content": content}
        for status in {*statuses, 401, 403, 422, 503}
    }


def documented_as(model: type, *statuses: int) -> dict[int | str, dict[str, Any]]:
    """The same, for a route that has another protocol's errors."""
    return {
        status: {"description": problem["description"], "model": model}
        for status, problem in documented(*statuses).items()
    }


def _document(status: int, code: str, detail: str) -> ProblemDocument:
    return {
        "type": "about:blank",
        "title": HTTPStatus(status).phrase,
        "status": status,
        "code": code,
        "detail": detail,
    }


def problem_of(refusal: Refusal) -> ProblemDocument:
    return _document(refusal.status, refusal.code, refusal.detail)


def respond(path: str, problem: ProblemDocument, headers: Mapping[str, str] | None = None) -> Response:
    status = problem["status"]
    response_headers = {**_HEADERS.get(status, {}), **(headers or {})}
    if is_personalizer_path(path):
        body = {"error": {"code": problem["code"], "message": problem["detail"]}}
        return Response(orjson.dumps(body), status, response_headers, "application/json")
    if path.startswith(ofrep.PREFIX):
        status, failure = ofrep.failure_of(path, problem)
        return Response(orjson.dumps(failure), status, response_headers, "application/json")
    return Response(orjson.dumps(problem), status, response_headers, MEDIA_TYPE)


def is_personalizer_path(path: str) -> bool:
    """Azure Personalizer's routes take client keys, and have an error format of their own."""
    return path.startswith("/personalizer/") or path.split("/", 4)[1:4:2] == ["experiments", "personalizer"]


async def response_to(request: Request, error: Exception) -> Response:
    headers = None
    match error:
        case Refusal():
            problem = problem_of(error)
        case InvalidInput():
            problem = problem_of(Invalid(str(error)))
        case RequestValidationError():
            problem = problem_of(invalid([{**fault, "loc": fault["loc"][1:]} for fault in error.errors()]))
        case ClientDisconnect():
            problem = _document(400, "incomplete_body", "the connection closed before the whole body arrived")
        case HTTPException():
            code = HTTPStatus(error.status_code).phrase.lower().replace(" ", "_")
            lost_its_path = error.status_code == 405 and "ocp-apim-subscription-key" in request.headers
            remedy = _PERSONALIZER_REMEDY if lost_its_path else "/docs lists the routes"
            problem, headers = _document(error.status_code, code, f"{error.detail}; {remedy}"), error.headers
        case _:
            problem = _document(500, "internal_error", "the service failed; its log has the cause")
    return respond(request.scope["path"], problem, headers)


def handle_errors(app: FastAPI) -> None:
    for kind in (*EXPECTED_ERRORS, Exception):
        app.add_exception_handler(kind, response_to)
