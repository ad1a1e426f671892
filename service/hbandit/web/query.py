"""Refuses a query parameter or a body that a route would ignore, since the caller would think it obeyed."""

from collections.abc import Iterator
from typing import get_origin

from fastapi import Request
from fastapi.dependencies.models import Dependant
from pydantic import BaseModel

from hbandit.contract import ofrep
from hbandit.refusals import Invalid
from hbandit.web.problems import is_personalizer_path


async def check_query(request: Request) -> None:
    path = request.scope["path"]
    # Other products' clients add parameters of their own, such as `api-version`.
    if path.startswith(ofrep.PREFIX) or is_personalizer_path(path):
        return
    known = dict(_parameters(request.scope["route"].dependant))
    for name in request.query_params:
        if name not in known:
            takes = ", ".join(known) or "none"
            raise Invalid(f"{name[:100]}: is not a known query parameter; this route takes {takes}")
        if get_origin(known[name]) is not list and len(set(request.query_params.getlist(name))) > 1:
            raise Invalid(f"{name}: has several values; give it once")
    if request.method in ("GET", "DELETE"):
        async for chunk in request.stream():
            if chunk.strip() not in (b"", b"{}", b"null"):
                raise Invalid(f"body: is not read by a {request.method}; leave it out")


def _parameters(dependant: Dependant) -> Iterator[tuple[str, object]]:
    for parameter in dependant.query_params:
        kind = parameter.field_info.annotation
        if isinstance(kind, type) and issubclass(kind, BaseModel):
            yield from ((field.alias or name, field.annotation) for name, field in kind.model_fields.items())
        else:
            yield parameter.alias, kind
    for dependency in dependant.dependencies:
        yield from _parameters(dependency)
