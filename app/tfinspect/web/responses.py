"""JSON answers, pages, and errors in whichever of the two the caller expects."""

from functools import cache
from pathlib import Path
from typing import Any

import jinja2
from fastapi import Request, Response
from fastapi.responses import HTMLResponse

from tfinspect.analysis.output import to_json

_PACKAGE = Path(__file__).resolve().parent.parent
#: A wheel has the assets inside the package; a checkout has them at its root.
ASSETS = _PACKAGE if (_PACKAGE / "templates").is_dir() else _PACKAGE.parent.parent


@cache
def _templates() -> jinja2.Environment:
    return jinja2.Environment(loader=jinja2.FileSystemLoader(ASSETS / "templates"), autoescape=True)


def json_response(value: Any, status: int = 200) -> Response:
    return Response(to_json(value), status, media_type="application/json")


def as_download(name: str) -> dict[str, str]:
    return {"content-disposition": f'attachment; filename="{name}"'}


def page(request: Request, template: str, status: int = 200, **values: Any) -> Response:
    # Every URL that we write is relative, so pages work behind a proxy that adds or strips a prefix.
    root = "../" * (request.scope["path"].count("/") - 1) or "./"
    query = [(name, value) for name, value in request.query_params.multi_items() if name != "token"]
    return HTMLResponse(_templates().get_template(template).render(root=root, query=query, **values), status)


def error_response(request: Request, status: int, title: str, message: str, **values: Any) -> Response:
    if "text/html" in request.headers.get("accept", "") and not request.scope["path"].startswith("/api/"):
        return page(request, "message.html", status, title=title, message=message, **values)
    return json_response({"error": message} | values, status)
