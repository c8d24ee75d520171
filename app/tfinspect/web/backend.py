"""Brings up the readers and the API while the first page is already being served, and then passes requests to the API.

Importing them takes several times as long as all the rest. So they are loaded in two stages, each in a thread:

1. The context, which starts reading the log directory. With it, web/shortcuts.py can answer a page's first requests.
2. The API. Its imports would hold those answers up, so it is loaded when a request needs it, or else at a quiet moment.
"""

import asyncio
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cached_property
from importlib import import_module
from typing import TYPE_CHECKING, Any, TypeVar

from starlette.requests import ClientDisconnect, Request
from starlette.responses import Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from tfinspect.web.responses import json_response
from tfinspect.web.settings import Settings

if TYPE_CHECKING:
    from tfinspect.queries.workspace import Workspace
    from tfinspect.web.context import Context

T = TypeVar("T")
#: A quiet moment is this long without any reading or answering.
_QUIET_SECONDS = 0.5
#: The API is loaded after this long, however busy the server is.
_MOST_DELAY_SECONDS = 5
_LOOK_SECONDS = 0.01


class Backend:
    """The ASGI application for every request that is not for a page or an asset."""

    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        #: Whether a request has come that only the API can answer.
        self._api_is_wanted = False
        self._jobs_under_way = 0
        self._last_busy = time.monotonic()

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if not self._api.done() and (context := await self._wait_for(self._context)):
            from tfinspect.web.shortcuts import has_shortcut, take_shortcut

            request = Request(scope, receive)
            if has_shortcut(request):
                try:
                    body = await request.body()
                except ClientDisconnect:
                    return
                with self._busy():
                    response = await take_shortcut(context, request, body)
                if response:
                    await response(scope, receive, send)
                    return
                receive = _with_body_again(body, receive)
        self._api_is_wanted = True
        api = await self._wait_for(self._api) or _refusal()
        await api(scope, receive, send)

    async def start(self) -> None:
        """Loads every stage. It raises if a package is missing or broken."""
        await self._api

    async def prepare_graph(self, run: str | None, graph: str | None) -> None:
        """Reads a graph while the browser is still loading the page, whose own request reports any fault."""
        context = await self._wait_for(self._context)
        if context is None:
            return
        with self._busy():
            prepare = await asyncio.to_thread(_import_graph_preparation)
            deadline = time.monotonic() + _MOST_DELAY_SECONDS
            while _is_reading(context) and time.monotonic() < deadline and not self._stopping.done():
                await asyncio.sleep(_LOOK_SECONDS)
            await asyncio.to_thread(prepare, context.workspace(), run, graph)

    def refuse_work(self) -> None:
        """Ends the requests and parses that a server that stops would otherwise wait for."""
        if not self._stopping.done():
            self._stopping.set_result(None)
        if _has_succeeded(self._context):
            self._context.result().refuse_work()

    async def close(self) -> None:
        """Stops the watcher and the child processes."""
        context = await self._context
        context.refuse_work()
        await context.close()

    async def _wait_for(self, stage: asyncio.Task[T]) -> T | None:
        """A stage's result. It is None if the server stops first, or if the stage failed, which `start` reports."""
        if not stage.done():
            either: list[asyncio.Future[Any]] = [stage, self._stopping]
            await asyncio.wait(either, return_when=asyncio.FIRST_COMPLETED)
        return stage.result() if _has_succeeded(stage) else None

    @contextmanager
    def _busy(self) -> Iterator[None]:
        """Marks work that loading the API should not hold up."""
        self._jobs_under_way += 1
        try:
            yield
        finally:
            self._jobs_under_way -= 1
            self._last_busy = time.monotonic()

    async def _load_api(self) -> ASGIApp:
        context = await self._context
        began = self._last_busy = time.monotonic()
        while not self._api_is_wanted:
            now = time.monotonic()
            if self._jobs_under_way or _is_reading(context):
                self._last_busy = now
            if now - self._last_busy >= _QUIET_SECONDS or now - began >= _MOST_DELAY_SECONDS:
                break
            await asyncio.sleep(_LOOK_SECONDS)
        return await asyncio.to_thread(_import_api, context)

    # These are made at their first use, because they need a running event loop.

    @cached_property
    def _stopping(self) -> asyncio.Future[None]:
        return asyncio.get_running_loop().create_future()

    @cached_property
    def _context(self) -> "asyncio.Task[Context]":
        return asyncio.create_task(asyncio.to_thread(_start_reading, self.settings))

    @cached_property
    def _api(self) -> asyncio.Task[ASGIApp]:
        return asyncio.create_task(self._load_api())


def _has_succeeded(task: asyncio.Task[Any]) -> bool:
    return task.done() and task.exception() is None


def _is_reading(context: "Context") -> bool:
    state = context.library.state
    return not state.scanned or state.unread_bytes > 0


def _refusal() -> Response:
    return json_response({"error": "The server is stopping; see its terminal."}, 503)


def _with_body_again(body: bytes, receive: Receive) -> Receive:
    """A `receive` that begins with a body which has been read already."""
    unsent: list[Message] = [{"type": "http.request", "body": body}]

    async def receive_again() -> Message:
        return unsent.pop() if unsent else await receive()

    return receive_again


def _start_reading(settings: Settings) -> "Context":
    from tfinspect.web.context import Context

    context = Context(settings)
    context.watcher.start()
    import_module("tfinspect.web.shortcuts")  # Or the first request would import it on the event loop.
    return context


def _import_graph_preparation() -> "Callable[[Workspace, str | None, str | None], None]":
    from tfinspect.queries.graphs.levels import prepare_first_picture

    return prepare_first_picture


def _import_api(context: "Context") -> ASGIApp:
    from tfinspect.web.api.app import create_api

    return create_api(context)
