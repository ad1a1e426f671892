"""The routes of export and import. Both stream, so no limit applies to a body's size."""

import asyncio
import logging
from collections.abc import AsyncIterator, Mapping
from typing import Annotated

from fastapi import APIRouter, Query, Request
from fastapi.responses import StreamingResponse
from starlette.types import Send

from hbandit.contract.transfer import ExportOptions, ImportFormat, ImportOptions, ImportReport
from hbandit.engine.transfer.exporter import Export
from hbandit.refusals import Invalid, Refusal
from hbandit.web.problems import documented
from hbandit.web.routing import NameInPath, engine_of

logger = logging.getLogger(__name__)

router = APIRouter(tags=["export and import"])

_FORMATS: Mapping[str, ImportFormat] = {
    "text/csv": "csv",
    "text/tab-separated-values": "csv",
    "application/x-ndjson": "jsonl",
    "application/jsonl": "jsonl",
    "application/json": "jsonl",
    "application/vnd.apache.parquet": "parquet",
    "application/x-parquet": "parquet",
    "application/vnd.openxmlformats-officedocument.spreadsheetml.sheet": "xlsx",
}
_TEXT = {"schema": {"type": "string"}}
_EXAMPLES = {
    "text/csv": {**_TEXT, "example": "arm,payoff\nnone,0\nten-off,54.9\n"},
    "application/x-ndjson": _TEXT,
    "application/vnd.apache.parquet": {"schema": {"type": "string", "format": "binary"}},
}


class _Download(StreamingResponse):
    async def stream_response(self, send: Send) -> None:
        try:
            await super().stream_response(send)
        except Refusal as refusal:
            # Too late for a status. The server drops an unfinished answer, which tells the client.
            logger.warning("an export was cut short", extra={"cause": refusal.detail})


async def _uninterrupted(chunks: AsyncIterator[bytes]) -> AsyncIterator[bytes]:
    """Starlette cancels the stream when its caller leaves, and a cancelled query costs its connection."""
    while (chunk := await asyncio.shield(anext(chunks, None))) is not None:
        yield chunk


@router.get(
    "/experiments/{name}/decisions",
    response_class=StreamingResponse,
    responses={200: {"description": "One row for each choice.", "content": _EXAMPLES}, **documented(404)},
)
async def export_decisions(
    request: Request, name: NameInPath, options: Annotated[ExportOptions, Query()]
) -> StreamingResponse:
    """Stream the log: observations in the order they were learned, then the choices that have none."""
    export = await Export.begin(engine_of(request).database, name, options)
    headers = {
        "Content-Disposition": f'attachment; filename="{name}.{options.format}"',
        "X-Content-Type-Options": "nosniff",
    }
    return _Download(_uninterrupted(export.stream()), headers=headers, media_type=export.media_type)


@router.post(
    "/experiments/{name}/import",
    responses=documented(404),
    openapi_extra={"requestBody": {"required": True, "content": _EXAMPLES}},
)
async def import_decisions(
    request: Request, name: NameInPath, options: Annotated[ImportOptions, Query()]
) -> ImportReport:
    """Learn from a past log in CSV, JSON Lines, DSJSON, Parquet or .xlsx: all its rows, or none."""
    media_type = request.headers.get("content-type", "").partition(";")[0].strip().lower()
    options.format = options.format or _FORMATS.get(media_type)
    if options.format is None:
        raise Invalid(
            "Content-Type: must be text/csv, application/x-ndjson or that of Parquet or .xlsx; "
            "set it, or add ?format=csv",
            "unknown_format",
        )
    return await engine_of(request).importer.run(name, request.stream(), options)
