"""The list of pages, and the routes that serve them and their assets.

Every page is the same HTML, the shell, whose script draws the view that the URL names. To add a page, give it a line in
`TABS` and a folder in static/js; static/js/shell/pages.js says what belongs in it.
"""

import functools
import json
import mimetypes
from importlib.util import find_spec

from starlette.background import BackgroundTask
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import BaseRoute, Mount, Route

from tfinspect.web.access import relative_redirect
from tfinspect.web.assets import STATIC
from tfinspect.web.responses import page
from tfinspect.web.settings import Settings
from tfinspect.web.static_files import Assets

#: The tabs in their order: each page's path and title, under the question that it answers.
TABS = {
    "What's wrong?": {"": "Overview"},
    "Why is it slow?": {
        "run": "Run",
        "ops": "Ops",
        "timeline": "Timeline",
        "source": "Source",
        "input": "Input",
    },
    "Too big?": {"memory": "Memory"},
    "NaN?": {"numerics": "Numerics"},
    "Won't restore?": {"checkpoints": "Checkpoints"},
    "Doesn't learn?": {"learning": "Learning"},
    "Explore": {"graph": "Graph", "compare": "Compare"},
}
VIEWS = {path: title for views in TABS.values() for path, title in views.items()}


def routes() -> list[BaseRoute]:
    mimetypes.add_type("text/javascript", ".js")  # Windows' registry may say text/plain, which browsers won't run.
    return [
        *(Route(f"/{path}", _shell) for path in VIEWS),
        *(Route(f"/{path}/", _drop_closing_slash) for path in VIEWS if path),
        Mount("/static", Assets(directory=STATIC)),
    ]


async def _shell(request: Request) -> Response:
    backend = request.app.state.backend
    path = request.scope["path"].removeprefix("/")
    response = page(
        request,
        "shell.html",
        settings=backend.settings,
        views=VIEWS,
        tabs=TABS,
        current=path,
        folder_of=_folder_of,
        modules=_modules_of(path),
        tensorboard_pages=_optional_tensorboard_pages(backend.settings),
    )
    if path == "graph" and request.method == "GET":
        asked = request.query_params
        response.background = BackgroundTask(backend.prepare_graph, asked.get("run"), asked.get("graph"))
    return response


async def _drop_closing_slash(request: Request) -> Response:
    """Sends `/graph/` to `/graph`, since the page's relative URLs would otherwise lead below it."""
    return relative_redirect(".." + request.scope["path"].removesuffix("/"), request)


def _optional_tensorboard_pages(settings: Settings) -> list[str]:
    """Those of TensorBoard's pages that need another package, and have it. No link leads to the others."""
    can_show = {
        "profile": find_spec("xprof") or find_spec("tensorboard_plugin_profile"),
        "debugger_v2": find_spec("tensorflow") and not any(root.is_remote for root in settings.roots),
    }
    return [name for name, is_possible in can_show.items() if is_possible]


def _folder_of(path: str) -> str:
    """A page's folder in static/js."""
    return path or "overview"


@functools.cache
def _modules_of(path: str) -> list[str]:
    """The scripts that a page will import, for the browser to fetch at once. scripts/imports.js writes the lists.

    They only make it faster, so the page also works while a list is missing or out of date.
    """
    modules: list[str] = []
    for listing in (STATIC / "js/imports.json", STATIC / "js" / _folder_of(path) / "imports.json"):
        if listing.exists():
            modules += json.loads(listing.read_bytes())
    return [module for module in modules if (STATIC / module).exists()]
