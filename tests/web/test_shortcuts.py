"""A shortcut answers exactly as its route does, or not at all."""

import asyncio
import json
import threading

import httpx
import pytest
from hypothesis import given
from hypothesis import strategies as st
from starlette.requests import Request
from starlette.responses import Response

from tests.support.held_imports import held_import
from tfinspect.logdir.roots import parse_roots
from tfinspect.web.api.app import create_api
from tfinspect.web.context import Context
from tfinspect.web.settings import Settings
from tfinspect.web.shortcuts import take_shortcut

CHART = {"tag": "loss", "runs": ["diverging", "gone"], "width": 100, "smoothing": 0.5, "steps": None}
ODD_VALUES = [None, True, 0, 1, -1, 15, 16, 8000, 8001, 100.0, 0.999, 0.9991, float("nan"), 1 << 70, "20", "\ud800"]
ODD_VALUES += [[], [1], [0, 5], ["diverging"], ["diverging"] * 10_001, {}]


@pytest.fixture(scope="module")
def both_answers(demo):
    """A function that gives a request's status and body: by the shortcut, or None, and by the route."""
    context = Context(Settings(tuple(parse_roots([str(demo)])), tensorboard=False))
    context.library.scan()
    context.library.read_events()
    api = create_api(context)

    async def shortcut_only(scope, receive, send):
        request = Request(scope, receive)
        response = await take_shortcut(context, request, await request.body())
        await (response or Response(status_code=204))(scope, receive, send)

    async def ask(app, method, path, **options):
        async with httpx.AsyncClient(transport=httpx.ASGITransport(app), base_url="http://localhost/api/v1/") as http:
            answer = await http.request(method, path, **options)
        return None if answer.status_code == 204 else (answer.status_code, answer.headers, answer.content)

    return lambda *request, **options: [asyncio.run(ask(app, *request, **options)) for app in (shortcut_only, api)]


@pytest.mark.parametrize(
    "path", ["runs", "graph", "graph?run=session/train&scope=hidden1/", "graph?run=gone&run=session/train&scope=&x=1"]
)
def test_a_plain_request_gets_the_answer_of_its_route(both_answers, path):
    short, routed = both_answers("GET", path)
    assert short == routed


@pytest.mark.parametrize("wanted", [CHART, {"tag": "loss", "runs": ["diverging"]}, CHART | {"smoothing": 0}])
def test_a_plain_chart_is_the_same_as_by_its_route(both_answers, wanted):
    short, routed = both_answers("POST", "scalars/chart", json=wanted)
    assert short == routed and json.loads(short[2])["lines"]


@given(st.dictionaries(st.sampled_from([*CHART, "other"]), st.sampled_from(ODD_VALUES), max_size=2), st.data())
def test_an_odd_chart_is_the_same_or_left_to_the_route(both_answers, changes, data):
    left_out = data.draw(st.sampled_from([None, *CHART]))
    body = json.dumps({key: value for key, value in (CHART | changes).items() if key != left_out})
    short, routed = both_answers("POST", "scalars/chart", content=body, headers={"content-type": "application/json"})
    assert short in (None, routed)


@pytest.mark.parametrize(
    ("method", "path", "options"),
    [
        ("GET", "graph?run=gone", {}),
        ("GET", "graph?run=session/train&scope=gone/", {}),
        ("POST", "scalars/chart", {"json": [CHART]}),
        ("POST", "scalars/chart", {"content": "{", "headers": {"content-type": "application/json"}}),
        ("POST", "scalars/chart", {"content": json.dumps(CHART), "headers": {"content-type": "text/plain"}}),
    ],
)
def test_only_the_route_refuses(both_answers, method, path, options):
    short, (status, _, _) = both_answers(method, path, **options)
    assert short is None and status in (404, 422)


def test_the_first_answers_do_not_wait_for_fastapi_but_a_refusal_does(tmp_path, serve, demo):
    wait = f"while not os.path.exists({str(tmp_path / 'go')!r}): time.sleep(0.01)"
    server = serve("--logdir", demo, env=held_import(tmp_path, "fastapi", wait)).loaded()
    assert server.http.post("api/v1/scalars/chart", json=CHART).json()["lines"]
    assert server.api("graph")["children"]
    with server.http.stream("GET", "api/v1/live") as events:
        assert "diverging" in next(line for line in events.iter_lines() if line.startswith("data:"))
    threading.Timer(0.2, (tmp_path / "go").touch).start()
    refused = server.http.post("api/v1/scalars/chart", json=CHART | {"width": 1})
    assert refused.status_code == 422 and refused.json()["error"].startswith("width: ")
