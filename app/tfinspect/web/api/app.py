"""Puts the API together from the `routes` of this package's modules, so a new module needs no entry anywhere."""

import pkgutil
from functools import cache, partial
from importlib import import_module
from typing import Any

from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from starlette.exceptions import HTTPException

from tfinspect import __version__
from tfinspect.logdir.workers import ClusterError
from tfinspect.model.problem import InputError, NotFoundError, StaleError
from tfinspect.web import api
from tfinspect.web.api.bad_parameters import describe_faults
from tfinspect.web.api.routing import PREFIX, Route
from tfinspect.web.context import Context
from tfinspect.web.responses import error_response, http_error_response
from tfinspect.web.tensorboard import proxy


def create_api(context: Context) -> FastAPI:
    """The API with all of its routes, and the proxy to TensorBoard."""
    app = FastAPI(
        title="tfinspect",
        version=__version__,
        openapi_url="/api/v1/openapi.json",
        docs_url=None,  # FastAPI's pages for the schema load their code from a CDN.
        redoc_url=None,
        redirect_slashes=False,  # Its redirects are absolute, and would lose the prefix.
    )
    app.state.context = context
    routes: list[Route] = []
    for name in _all_modules():
        module = import_module(f"{api.__name__}.{name}")
        routes += getattr(module, "routes", [])  # Some modules only help the others.
    for route in routes:
        app.add_api_route(PREFIX + route.path, route.endpoint(), methods=[route.method], response_model=None)
    app.openapi = cache(partial(_describe, app, routes))  # type: ignore[method-assign]  # As FastAPI's manual does it.
    app.include_router(proxy.router)
    app.add_exception_handler(HTTPException, http_error_response)
    for kind in (InputError, ClusterError, RequestValidationError):
        app.add_exception_handler(kind, _explain)
    return app


def _all_modules() -> list[str]:
    return [module.name for module in pkgutil.iter_modules(api.__path__)]


def _describe(app: FastAPI, routes: list[Route]) -> dict[str, Any]:
    """The OpenAPI document, which is made only when someone asks for it."""
    from tfinspect.web.api.schema import describe_api

    return describe_api(app, routes)


async def _explain(request: Request, error: Exception) -> Response:
    """Answers a bad parameter or unusable input with its message. A file that has changed is read again."""
    if isinstance(error, RequestValidationError):
        return error_response(request, 422, "Bad request", describe_faults(error.errors()))
    if isinstance(error, StaleError):
        request.app.state.context.watcher.read_again(error.file)
    status = 404 if isinstance(error, NotFoundError) else 422
    return error_response(request, status, "Can't show this", str(error))
