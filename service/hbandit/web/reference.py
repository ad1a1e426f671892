"""Swagger UI, from files that the service has itself. Its links are relative, to suit a proxy's prefix."""

from importlib.resources import files

from fastapi import APIRouter, Request
from fastapi.responses import FileResponse, HTMLResponse, JSONResponse

_ASSETS = files("fastapi_swagger.resources")
_PAGE = """<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<title>hbandit API</title>
<link rel="icon" href="data:,">
<link rel="stylesheet" href="docs/swagger-ui.css">
<div id="swagger-ui"></div>
<script src="docs/swagger-ui-bundle.js"></script>
<script type="module">
const url = location.origin + location.pathname.replace(/\\/docs$/, "");
const spec = await (await fetch(`${url}/openapi.json`)).json();
SwaggerUIBundle({ dom_id: "#swagger-ui", spec: { ...spec, servers: [{ url }] }, deepLinking: true });
</script>
"""

router = APIRouter(include_in_schema=False)


@router.api_route("/openapi.json", methods=["GET", "HEAD"])
async def openapi_document(request: Request) -> JSONResponse:
    return JSONResponse(request.app.openapi())


@router.get("/docs")
async def reference() -> HTMLResponse:
    return HTMLResponse(_PAGE)


@router.get("/docs/swagger-ui.css")
async def reference_style() -> FileResponse:
    return FileResponse(str(_ASSETS / "swagger-ui.css"), media_type="text/css")


@router.get("/docs/swagger-ui-bundle.js")
async def reference_script() -> FileResponse:
    return FileResponse(str(_ASSETS / "swagger-ui-bundle.js"), media_type="text/javascript")
