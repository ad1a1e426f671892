"""What the routers share: the engine, the name in a path, and a quick, strict way to take JSON."""

from collections.abc import Callable, Coroutine
from typing import Annotated, Any, TypeVar, get_type_hints

import orjson
from fastapi import Path, Request, Response
from fastapi.routing import APIRoute
from pydantic import BaseModel
from starlette.convertors import PathConvertor, register_url_convertor

from hbandit.contract import limits
from hbandit.contract.parsing import parse
from hbandit.engine.core import Engine
from hbandit.refusals import TooLarge
from hbandit.web.query import check_query

M = TypeVar("M", bound=BaseModel)

NameInPath = Annotated[str, Path(description="The experiment's name.", examples=["checkout-offer"])]


class _IdConvertor(PathConvertor):
    """An id may hold slashes, and line breaks too."""

    regex = "(?s:.*)"


register_url_convertor("id", _IdConvertor())


def engine_of(request: Request) -> Engine:
    engine: Engine = request.scope["state"]["engine"]
    return engine


def json_response(content: object, status: int = 200) -> Response:
    body = content.model_dump_json() if isinstance(content, BaseModel) else orjson.dumps(content)
    return Response(body, status, media_type="application/json")


async def read_json(request: Request, model: type[M]) -> M:
    """Validate the body straight from its bytes, whatever its Content-Type."""
    chunks, size = [], 0
    _check_size(int(request.headers.get("content-length", 0)))
    async for chunk in request.stream():
        size += len(chunk)
        _check_size(size)
        chunks.append(chunk)
    text = b"".join(chunks)
    chunks.clear()
    return await parse(model, text)


def _check_size(size: int) -> None:
    if size > limits.BODY_BYTES:
        raise TooLarge(
            "body_too_large",
            f"body: is over {limits.BODY_BYTES // 2**20} MiB; send fewer arms or a smaller batch",
        )


class JsonRoute(APIRoute):
    """The route class of an endpoint `(request, body, **path parameters)` that returns a `Response` or JSON.

    FastAPI still documents it from the signature. Going round its dependency solver halves the cost of a
    select, and gives every JSON body the same limit and the same errors. Endpoints with no `body` are served
    as usual.
    """

    def get_route_handler(self) -> Callable[[Request], Coroutine[Any, Any, Response]]:
        endpoint = self.endpoint
        if (model := get_type_hints(endpoint).get("body")) is None:
            return super().get_route_handler()

        async def handle(request: Request) -> Response:
            if request.scope["query_string"]:
                await check_query(request)
            answer = await endpoint(
                request=request, body=await read_json(request, model), **request.path_params
            )
            return answer if isinstance(answer, Response) else json_response(answer, self.status_code or 200)

        return handle
