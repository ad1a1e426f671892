"""Refuses a query parameter that its route does not know, since the caller would think that it was obeyed."""

from collections.abc import Iterator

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
    known = list(_parameters(request.scope["route"].dependant))
    for name in request.query_params:
        if name not in known:
            takes = ", ".join(known) or "none"
            raise Invalid(f"{name[:100]}: is not a known query parameter; this route takes {takes}")


def _parameters(dependant: Dependant) -> Iterator[str]:
    for parameter in dependant.query_params:
        kind = parameter.field_info.annotation
        if isinstance(kind, type) and issubclass(kind, BaseModel):
            yield from (field.alias or name for name, field in kind.model_fields.items())
        else:
            yield parameter.alias
    for dependency in dependant.dependencies:
        yield from _parameters(dependency)
