"""The pages and their assets. Every view is the same shell; its script draws the view that the URL names."""

import importlib.util
import mimetypes
from pathlib import Path

from fastapi import FastAPI, Request, Response
from fastapi.responses import FileResponse
from fastapi.staticfiles import StaticFiles

from tfinspect.web.access import relative_redirect
from tfinspect.web.context import Shared
from tfinspect.web.responses import ASSETS, page

VIEWS = {
    "": "Overview",
    "graph": "Graph",
    "ops": "Ops",
    "timeline": "Timeline",
    "memory": "Memory",
    "checkpoints": "Checkpoints",
}


async def _shell(request: Request, context: Shared) -> Response:
    return page(request, "shell.html", views=VIEWS, settings=context.settings)


async def _without_slash(request: Request) -> Response:
    return relative_redirect(f"..{request.scope['path'][:-1]}", request)


def _plotly(request: Request) -> Response:
    """plotly.js from the Python package, found without importing it."""
    spec = importlib.util.find_spec("plotly")
    assert spec and spec.origin
    path = Path(spec.origin).parent / "package_data" / "plotly.min.js"
    response = FileResponse(path, stat_result=path.stat())
    if request.headers.get("if-none-match") == response.headers["etag"]:
        return Response(status_code=304)
    return response


def add_to(app: FastAPI) -> None:
    mimetypes.add_type("text/javascript", ".js")  # Windows' registry may say text/plain, which browsers won't run.
    for path in VIEWS:
        app.add_api_route(f"/{path}", _shell, methods=["GET", "HEAD"], include_in_schema=False)
        if path:
            app.add_api_route(f"/{path}/", _without_slash, include_in_schema=False)
    app.add_api_route("/static/plotly.min.js", _plotly, include_in_schema=False)
    app.mount("/static", StaticFiles(directory=ASSETS / "static"))
