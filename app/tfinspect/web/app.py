"""Puts the routes together."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from starlette.exceptions import HTTPException

from tfinspect import __version__
from tfinspect.model.problem import InputError, NotFoundError, StaleError
from tfinspect.web import pages
from tfinspect.web.access import Gate
from tfinspect.web.api import checkpoints, compare, findings, graph, memory, numerics, ops, runs, scalars, timeline
from tfinspect.web.context import Context
from tfinspect.web.responses import error_response
from tfinspect.web.tensorboard import proxy


def create_app(context: Context) -> FastAPI:
    @asynccontextmanager
    async def lifespan(_: FastAPI) -> AsyncIterator[None]:
        context.watcher.start()
        yield
        context.workers.close()
        if context.tensorboard:
            await context.tensorboard.stop()
        await asyncio.to_thread(context.watcher.stop)

    app = FastAPI(
        title="tfinspect",
        version=__version__,
        lifespan=lifespan,
        openapi_url="/api/v1/openapi.json",
        docs_url=None,  # FastAPI's pages for the schema load their code from a CDN.
        redoc_url=None,
        redirect_slashes=False,  # Its redirects are absolute, and would lose the prefix.
    )
    app.state.context = context
    for view in (runs, scalars, graph, ops, timeline, memory, checkpoints, numerics, findings, compare):
        app.include_router(view.router, prefix="/api/v1")
    app.include_router(proxy.router)
    pages.add_to(app)
    for kind in (InputError, RequestValidationError, HTTPException):
        app.add_exception_handler(kind, _explain)
    app.add_middleware(Gate, settings=context.settings)
    return app


async def _explain(request: Request, error: Exception) -> Response:
    if isinstance(error, HTTPException):
        return error_response(request, error.status_code, error.detail, f"{error.detail}: {request.scope['path']}")
    if isinstance(error, RequestValidationError):
        faults = "; ".join(f"{fault['loc'][-1]}: {fault['msg']}" for fault in error.errors())
        return error_response(request, 422, "Bad request", faults)
    if isinstance(error, StaleError):
        request.app.state.context.watcher.read_again(error.file)
    return error_response(request, 404 if isinstance(error, NotFoundError) else 422, "Can't show this", str(error))
