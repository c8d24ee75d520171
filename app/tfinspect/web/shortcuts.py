"""Answers the requests that a first chart or picture waits for, while the API is not loaded yet.

Importing FastAPI takes as long as all else between a launch and those answers. A shortcut calls the same query as its
route in web/api, but only for a plainly valid request. It refuses nothing: every other request, and every one that its
query refuses, is left to the route. tests/web/test_shortcuts.py holds the two together.
"""

import asyncio
from collections.abc import Callable
from contextlib import suppress
from typing import Any

import orjson
from starlette.requests import Request
from starlette.responses import Response

from tfinspect.logdir.workers import ClusterError
from tfinspect.model.problem import InputError
from tfinspect.queries import runs
from tfinspect.web.context import Context
from tfinspect.web.live import live_response
from tfinspect.web.responses import json_response

#: What a request for a chart may ask for, here and in its route.
MOST_CHART_RUNS = 10_000
LEAST_CHART_WIDTH, USUAL_CHART_WIDTH, MOST_CHART_WIDTH = 16, 600, 8000
MOST_SMOOTHING = 0.999

#: It is given the request's body too, and returns None to leave the request to the route.
Shortcut = Callable[[Context, Request, bytes], Response | None]


def has_shortcut(request: Request) -> bool:
    return (request.method, request.scope["path"]) in _SHORTCUTS


async def take_shortcut(context: Context, request: Request, body: bytes) -> Response | None:
    """The answer to a request that `has_shortcut`, or None if its route must answer."""
    with suppress(InputError, ClusterError):
        return await asyncio.to_thread(_SHORTCUTS[request.method, request.scope["path"]], context, request, body)
    return None


def _runs(context: Context, request: Request, body: bytes) -> Response:
    return json_response(runs.runs(context.workspace()))


def _live(context: Context, request: Request, body: bytes) -> Response:
    return live_response(context)


def _graph(context: Context, request: Request, body: bytes) -> Response:
    from tfinspect.queries.graphs import chosen, levels

    asked = request.query_params
    graph = chosen.choose_graph(context.workspace(), asked.get("run"), asked.get("graph"))
    return json_response(levels.level(graph, asked.get("scope", "")))


def _chart(context: Context, request: Request, body: bytes) -> Response | None:
    from tfinspect.queries import scalars

    if request.headers.get("content-type") != "application/json":
        return None
    try:
        wanted = {"width": USUAL_CHART_WIDTH, "smoothing": 0, "steps": None} | orjson.loads(body)
    except (ValueError, TypeError):  # It is not JSON, or not an object.
        return None
    if not _is_plain_chart(wanted):
        return None
    chart = scalars.chart(
        context.workspace(), wanted["tag"], wanted["runs"], wanted["width"], float(wanted["smoothing"]), None
    )
    return json_response(chart)


def _is_plain_chart(wanted: dict[str, Any]) -> bool:
    """Whether a chart of all steps is asked for, by values that are in range and need no converting."""
    names = wanted.get("runs")
    return (
        type(wanted.get("tag")) is str
        and type(names) is list
        and len(names) <= MOST_CHART_RUNS
        and all(type(name) is str for name in names)
        and type(wanted["width"]) is int
        and LEAST_CHART_WIDTH <= wanted["width"] <= MOST_CHART_WIDTH
        and type(wanted["smoothing"]) in (int, float)
        and 0 <= wanted["smoothing"] <= MOST_SMOOTHING
        and wanted["steps"] is None
    )


_SHORTCUTS: dict[tuple[str, str], Shortcut] = {
    ("GET", "/api/v1/runs"): _runs,
    ("GET", "/api/v1/live"): _live,
    ("GET", "/api/v1/graph"): _graph,
    ("POST", "/api/v1/scalars/chart"): _chart,
}
