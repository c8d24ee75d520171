"""Passes `/tensorboard/...` on to the child, so that one forwarded port serves both."""

import asyncio
import re
from collections.abc import AsyncIterator
from typing import TYPE_CHECKING
from urllib.parse import quote

from fastapi import APIRouter, Request, Response
from fastapi.responses import StreamingResponse

from tfinspect.web.access import query_without_token, relative_redirect, with_query
from tfinspect.web.api.routing import CurrentContext
from tfinspect.web.responses import error_response, is_for_a_person
from tfinspect.web.tensorboard.child import TensorBoardChild
from tfinspect.web.tensorboard.launcher import SECRET_HEADER

if TYPE_CHECKING:
    import httpx

router = APIRouter(include_in_schema=False)

# Only these pass. In particular our cookie and bearer token never reach the child, nor its cookies the browser.
_REQUEST_HEADERS = (
    "accept",
    "accept-encoding",
    "content-type",
    "if-none-match",
    "range",
    "x-tensorboard-feature-flags",
)
_RESPONSE_HEADERS = (
    "cache-control", "content-disposition", "content-encoding", "content-length", "content-range",
    "content-security-policy", "content-type", "etag", "expires",
)  # fmt: skip
#: The paths of TensorBoard's page. `one_run.py` says what the longer one is for.
_PAGE = re.compile(r"(experiment/[^/]+/)?")
#: That page puts an experiment of its own in front of some paths, and TensorBoard takes only one.
_OUTER_EXPERIMENT = re.compile(r"^experiment/[^/]+/(?=experiment/)")
_XPROF_PAGE = "data/plugin/profile/index.html"
#: The two pages ask for everything else by relative URL.
_ABSOLUTE_URLS = {
    b"url(/font-roboto/": b"url(font-roboto/",
    b'<base href="/data/plugin/profile/">': b'<base href="./">',
}
_PAGE_WAIT_SECONDS = 0.3
_DATA_WAIT_SECONDS = 60.0
#: How long the child's supervisor may take to see that it died.
_NOTICE_SECONDS = 0.5


@router.get("/tensorboard")
async def _add_slash(request: Request) -> Response:
    return relative_redirect("tensorboard/", request)


@router.api_route("/tensorboard/{path:path}", methods=["GET", "HEAD", "POST"])
async def forward(request: Request, context: CurrentContext, path: str) -> Response:
    """Answers with what TensorBoard answers."""
    child = context.tensorboard
    if child is None:
        return error_response(request, 404, "TensorBoard is off", "Start tfinspect without --no-tensorboard to use it.")
    if _PAGE.fullmatch(path):
        await child.restart_if_projector_needs_tensorflow()
    # A person gets a page that says what is going on; a script, or TensorBoard's own page, just waits.
    is_person = is_for_a_person(request)
    wait_seconds = _PAGE_WAIT_SECONDS if is_person else _DATA_WAIT_SECONDS
    attempts = 1 if is_person else 2
    for attempt in range(attempts):
        if attempt > 0:
            await asyncio.sleep(_NOTICE_SECONDS)
        client = await child.wait_until_ready(wait_seconds)
        if client is None:
            break
        answer = await _ask_child(client, child.secret, request, path)
        if answer is not None:
            return _relay(answer, path)
    return _not_ready(request, child)


async def _ask_child(client: "httpx.AsyncClient", secret: str, request: Request, path: str) -> "httpx.Response | None":
    """The child's answer to the same request, or None if it has just died."""
    import httpx

    # Only the path and query are replaced, so no request can name another host.
    target = with_query("/" + quote(_OUTER_EXPERIMENT.sub("", path)), quote(query_without_token(request), safe="%=&+"))
    url = client.base_url.copy_with(raw_path=target.encode())
    headers = {name: value for name, value in request.headers.raw if name.decode("latin-1") in _REQUEST_HEADERS}
    headers[SECRET_HEADER.encode()] = secret.encode()
    is_page = _is_page(path)
    if is_page:  # `_relay` edits it, so it must come whole.
        headers.pop(b"accept-encoding", None)
    outgoing = httpx.Request(request.method, url, headers=headers, content=await request.body())
    try:
        return await client.send(outgoing, stream=not is_page)
    except (httpx.TransportError, RuntimeError):  # A client raises the latter once it is closed.
        return None


def _relay(answer: "httpx.Response", path: str) -> Response:
    """The child's answer as ours, with its absolute URLs made relative."""
    headers = {name: answer.headers[name] for name in _RESPONSE_HEADERS if name in answer.headers}
    if location := answer.headers.get("location"):
        target = answer.url.join(location).raw_path.decode().lstrip("/")
        up_to_top = "../" * path.count("/")
        headers["location"] = f"./{up_to_top}{target}"
    if not _is_page(path):
        return StreamingResponse(_body(answer), answer.status_code, headers)
    headers.pop("content-length", None)
    headers.pop("content-encoding", None)
    content = answer.content
    for absolute, relative in _ABSOLUTE_URLS.items():
        content = content.replace(absolute, relative)
    return Response(content, answer.status_code, headers)


def _is_page(path: str) -> bool:
    return bool(_PAGE.fullmatch(path)) or path.endswith(_XPROF_PAGE)


async def _body(answer: "httpx.Response") -> AsyncIterator[bytes]:
    try:
        async for chunk in answer.aiter_raw():
            yield chunk
    finally:
        await answer.aclose()


def _not_ready(request: Request, child: TensorBoardChild) -> Response:
    """Says that TensorBoard is starting, or why it can't. As a page, this reloads itself."""
    if not child.failed:
        message = "This page goes on to it as soon as it answers."
        response = error_response(request, 503, "Starting TensorBoard…", message, waiting=True)
    else:
        message = "tfinspect keeps trying, and its other views work without it. This is what TensorBoard printed last:"
        if "pkg_resources" in child.last_output:
            message = f"This TensorBoard needs an older setuptools: run pip install 'setuptools<81'. {message}"
        response = error_response(
            request, 503, "TensorBoard can't start", message, waiting=True, output=child.last_output
        )
    response.headers["retry-after"] = "1"
    return response
