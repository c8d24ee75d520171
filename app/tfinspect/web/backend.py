"""Brings up the readers and the API while the first page is already being served.

Importing them takes three times as long as all the rest, so it is done in stages, each in a thread when first needed.
"""

import asyncio
from functools import cached_property
from typing import TYPE_CHECKING, Any

from starlette.types import ASGIApp, Receive, Scope, Send

from tfinspect.web.responses import json_response
from tfinspect.web.settings import Settings

if TYPE_CHECKING:
    from tfinspect.web.context import Context

#: What a page needs to list the runs and draw their charts.
_FIRST_VIEWS, _FIRST_PATHS = ("runs", "scalars"), ("/api/v1/runs", "/api/v1/live", "/api/v1/scalars")
_PATIENCE_SECONDS = 2


class Backend:
    def __init__(self, settings: Settings) -> None:
        self.settings = settings

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        api = await self._loaded(self._first_api if scope["path"].startswith(_FIRST_PATHS) else self._whole_api)
        await (api or json_response({"error": "The server is stopping; see its terminal."}, 503))(scope, receive, send)

    async def start(self) -> None:
        """Raises if a package is missing or broken."""
        library = (await self.context).library
        await self._first_api
        for _ in range(_PATIENCE_SECONDS * 10):  # Reading goes first, unless it is long.
            await asyncio.sleep(0.1)
            if library.state.scanned and not library.state.unread_bytes:
                break
        await self._whole_api

    async def prepare_graph(self, run: str | None, graph: str | None) -> None:
        if not await self._loaded(self._whole_api):
            return
        from tfinspect.web.api.graph import prepare_graph

        await asyncio.to_thread(prepare_graph, await self.context, run, graph)

    def refuse_work(self) -> None:
        """Ends what a server that stops would otherwise wait for."""
        if not self._stopping.done():
            self._stopping.set_result(None)
        if self.context.done() and not self.context.exception():
            self.context.result().refuse_work()

    async def close(self) -> None:
        context = await self.context
        context.refuse_work()
        await context.close()

    async def _loaded(self, stage: asyncio.Task[ASGIApp]) -> ASGIApp | None:
        """None if the server stops first, or if the stage failed, which `start` reports."""
        if not stage.done():
            either: list[asyncio.Future[Any]] = [stage, self._stopping]
            await asyncio.wait(either, return_when=asyncio.FIRST_COMPLETED)
        return stage.result() if stage.done() and not stage.exception() else None

    @cached_property
    def _stopping(self) -> asyncio.Future[None]:
        return asyncio.get_running_loop().create_future()

    @cached_property
    def context(self) -> "asyncio.Task[Context]":
        def watch() -> "Context":
            from tfinspect.web.context import Context

            context = Context(self.settings)
            context.watcher.start()
            return context

        return asyncio.create_task(asyncio.to_thread(watch))

    @cached_property
    def _first_api(self) -> asyncio.Task[ASGIApp]:
        def create(context: "Context") -> ASGIApp:
            from tfinspect.web.api.app import create_api

            return create_api(context, _FIRST_VIEWS)

        async def stage() -> ASGIApp:
            return await asyncio.to_thread(create, await self.context)

        return asyncio.create_task(stage())

    @cached_property
    def _whole_api(self) -> asyncio.Task[ASGIApp]:
        async def stage() -> ASGIApp:
            await self._first_api
            from tfinspect.web.api.app import create_api

            return await asyncio.to_thread(create_api, await self.context)

        return asyncio.create_task(stage())
