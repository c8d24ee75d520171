"""What answers from the first moment: the gate, the pages and their assets. The rest goes on to the backend."""

from starlette.applications import Starlette
from starlette.exceptions import HTTPException
from starlette.middleware import Middleware

from tfinspect.web import pages
from tfinspect.web.access import Gate
from tfinspect.web.backend import Backend
from tfinspect.web.responses import http_error_response


def create_app(backend: Backend) -> Starlette:
    app = Starlette(
        routes=pages.routes(),
        middleware=[Middleware(Gate, settings=backend.settings)],
        exception_handlers={HTTPException: http_error_response},
    )
    app.state.backend = app.router.default = backend
    app.router.redirect_slashes = False  # Its redirects are absolute, and would lose the prefix.
    return app
