"""Makes responses: JSON, pages, and errors in whichever of the two the caller expects."""

from typing import Any
from urllib.parse import quote

from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import HTMLResponse, Response

from tfinspect.display.output import to_json
from tfinspect.web.assets import templates

#: A proxy that strips `/tool` sends us `/` with or without the closing slash, which every relative URL needs, and so
#: does the cookie. Only the browser knows. These are the only inline scripts, which the policy allows by their hashes.
ADD_SLASH = 'if(!location.pathname.endsWith("/")){stop();location.replace(location.pathname+"/"+location.search)}'
CONFIRM_SLASH = 'location.replace(location.pathname.replace(/[/]?$/,"/")+location.search+"&slash")'


def json_response(value: Any, status: int = 200) -> Response:
    return Response(to_json(value), status, media_type="application/json")


def as_download(name: str) -> dict[str, str]:
    """The header that has a browser save a response under this name."""
    quoted = quote(name, safe="")
    parameter = f'filename="{name}"' if quoted == name else f"filename*=utf-8''{quoted}"
    return {"content-disposition": f"attachment; {parameter}"}


def page(request: Request, template: str, status: int = 200, **values: Any) -> Response:
    """Renders a template. It also gets `root`, the way up to our top folder, and the query without its token."""
    # Every URL that we write is relative, so pages work behind a proxy that adds or strips a prefix.
    path = request.scope["path"]
    depth = path.count("/") - 1
    root = "../" * depth if depth > 0 else "./"
    query = [(name, value) for name, value in request.query_params.multi_items() if name != "token"]
    values.setdefault("script", ADD_SLASH if path == "/" else "")
    return HTMLResponse(templates().get_template(template).render(root=root, query=query, **values), status)


def is_for_a_person(request: Request) -> bool:
    """Whether a browser is opening this URL as a page."""
    return "text/html" in request.headers.get("accept", "") and not request.scope["path"].startswith("/api/")


def error_response(request: Request, status: int, title: str, message: str, **values: Any) -> Response:
    """An error as a page for a person, and else as `{"error": message}`. Both get the further `values`."""
    if is_for_a_person(request):
        return page(request, "message.html", status, title=title, message=message, **values)
    return json_response({"error": message} | values, status)


async def http_error_response(request: Request, error: Exception) -> Response:
    """Answers an error of the framework, such as an unknown path, in the same way as our own."""
    assert isinstance(error, HTTPException)
    return error_response(request, error.status_code, error.detail, f"{error.detail}: {request.scope['path']}")
