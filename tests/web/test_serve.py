import hashlib
import json
import os
import signal
import socket
import subprocess

import httpx
import psutil
import pytest

from tests.support.events import NAME, append, header, scalars, write
from tests.support.held_imports import held_import
from tests.support.programs import COMMAND, run, run_json, wait_for
from tfinspect.web.pages import VIEWS


def fingerprint(folder):
    return {
        path: (path.stat().st_mtime_ns, path.is_file() and hashlib.sha256(path.read_bytes()).digest())
        for path in (folder, *folder.rglob("*"))
    }


def has_tensorflow(process):
    return any("libtensorflow" in mapping.path for mapping in process.memory_maps())


def test_the_api_answers_as_the_commands_do(demo, demo_server):
    assert demo_server.api("runs") == run_json("ls", demo)
    assert demo_server.api("scalars", tag="loss", run="diverging") == run_json(
        "scalars", demo, "--tag=loss", "--run=diverging"
    )
    assert demo_server.api("ops", run="session/train") == run_json("ops", demo, "--run=session/train")
    assert demo_server.api("checkpoint", run="diverging") == run_json("ckpt", "ls", demo, "--run=diverging")


def test_serving_everything_loads_no_tensorflow_and_changes_no_byte(tf, demo, serve):
    before, server = fingerprint(demo), serve("--logdir", demo).loaded()
    for path in (*VIEWS, "tensorboard/", "tensorboard/data/runs"):
        assert server.http.get(path).status_code == 200
    for path in ("graph", "ops", "timeline", "memory", "checkpoint"):
        server.api(path, run="session/train")
    for path in ("checkpoint/tensor", "checkpoint/values"):
        server.api(path, run="session/train", key="hidden1/weights")
    process = psutil.Process(server.process.pid)
    assert has_tensorflow(psutil.Process())  # Or the next line could not fail.
    assert not any(map(has_tensorflow, (process, *process.children(recursive=True))))
    server.process.terminate()
    server.process.wait()
    assert fingerprint(demo) == before


def test_other_requests_are_answered_while_a_large_file_loads(tmp_path, serve):
    write(tmp_path / "small" / NAME, header() + scalars(range(5)))
    large, block = write(tmp_path / "large" / NAME, header()), scalars(range(1, 1001)) * 100
    for _ in range(120):
        append(large, block)
    server = serve("--logdir", tmp_path)
    wait_for(lambda: server.runs().get("small", {}).get("scalars"))
    assert server.http.get("healthz").status_code == server.http.get("?run=small").status_code == 200
    assert len(server.api("scalars", run="small", tag="loss")["points"]) == 5
    assert server.runs()["large"]["loading"]
    assert server.loaded().runs()["large"]["scalars"] == {"loss": 12_000_000}
    large.unlink()


def test_live_updates_carry_only_the_runs_that_changed(tmp_path, serve):
    paths = [write(tmp_path / name / NAME, header() + scalars([0])) for name in "ab"]
    with serve("--logdir", tmp_path).loaded().http.stream("GET", "api/v1/live") as response:
        messages = (json.loads(line[6:]) for line in response.iter_lines() if line.startswith("data: "))
        assert next(messages)["names"] == ["a", "b"]
        append(paths[1], scalars([1]))
        changed = next(message["changed"] for message in messages if message["changed"])
        assert [(item["name"], item["scalars"]) for item in changed] == [("b", {"loss": 2})]


def test_the_default_port_moves_on_but_a_given_one_does_not(tmp_path, serve):
    first, second = serve("--logdir", tmp_path, port=None), serve("--logdir", tmp_path, port=None)
    assert 6007 <= first.port < second.port
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        assert f"port {port} is already in use" in run("serve", "--logdir", tmp_path, "--port", port, code=2).stderr


@pytest.mark.parametrize("how", [signal.SIGINT, signal.SIGTERM])
def test_it_stops_cleanly_with_a_page_open(tmp_path, serve, how):
    server = serve("--logdir", tmp_path).loaded()
    with server.http.stream("GET", "api/v1/live") as response:
        server.process.send_signal(how)
        response.read()
    assert server.process.wait(30) == 0
    assert server.errors().splitlines() == [f"Watching {tmp_path}"]


@pytest.mark.parametrize(
    ("path", "status", "message"),
    [
        ("api/v1/graph?run=../../etc", 404, "no run"),
        ("api/v1/graph/node?run=session/train&node=hidden1/Rel", 404, "hidden1/Relu"),
        ("api/v1/ops?run=session/train&steps=7", 404, "step499"),
        ("api/v1/checkpoint?checkpoint=/etc/passwd", 404, "no checkpoint"),
        ("api/v1/checkpoint/values?run=session/train&key=logits/biases&index=99", 422, "outside axis 0"),
        ("api/v1/timeline/slices?start_ns=0&pixel_ns=0&pixels=1", 422, "pixel_ns"),
        ("static/..%2fpyproject.toml", 404, "Not Found"),
    ],
)
def test_a_bad_request_says_why(demo_server, path, status, message):
    response = demo_server.http.get(path)
    assert response.status_code == status and message in response.json()["error"]


#: A slow import, and a route that needs it.
NEEDED_IMPORTS = [("numpy", "api/v1/runs"), ("fastapi", "api/v1/findings")]


@pytest.mark.parametrize(("module", "route"), NEEDED_IMPORTS)
def test_pages_are_served_before_the_slow_imports_and_the_api_waits_for_them(tmp_path, serve, module, route):
    write(tmp_path / NAME, header() + scalars(range(3)))
    wait = f"while not os.path.exists({str(tmp_path / 'go')!r}): time.sleep(0.01)"
    server = serve("--logdir", tmp_path, env=held_import(tmp_path, module, wait))
    for path in ("", "graph", "static/js/main.js", "healthz"):
        assert server.http.get(path).status_code == 200
    with pytest.raises(httpx.ReadTimeout):
        server.http.get(route, timeout=0.2)
    (tmp_path / "go").touch()
    assert list(server.loaded().runs()) == ["."]
    assert "/api/v1/compare" in server.api("openapi.json")["paths"]


@pytest.mark.parametrize("module", ["numpy", "fastapi", "tfinspect.queries.compare.comparison"])
def test_a_broken_package_ends_the_server_with_its_error(tmp_path, module):
    env = os.environ | held_import(tmp_path, module, "raise ImportError('out of order')")
    command = [*COMMAND, "serve", "--logdir", tmp_path, "--port", "0"]
    done = subprocess.run(command, env=env, capture_output=True, text=True, timeout=60)
    assert done.returncode == 1 and done.stderr.endswith("ImportError: out of order\n")


@pytest.mark.parametrize(("module", "route"), NEEDED_IMPORTS)
@pytest.mark.parametrize("broken", [False, True])
def test_a_request_that_waits_for_the_imports_is_refused_when_the_server_stops(tmp_path, module, route, broken):
    wait = f"while not os.path.exists({str(tmp_path / 'go')!r}): time.sleep(0.01)"
    env = os.environ | held_import(tmp_path, module, wait + "\n        raise ImportError('out of order')" * broken)
    command = [*COMMAND, "serve", "--logdir", tmp_path, "--port", "0"]
    with subprocess.Popen(command, env=env, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True) as process:
        try:
            url = httpx.URL(process.stdout.readline().split()[-1])
            with socket.create_connection((url.host, url.port), timeout=60) as waiting:
                waiting.sendall(f"GET /{route} HTTP/1.1\r\nHost: localhost\r\n\r\n".encode())
                assert httpx.get(url.join("graph"), trust_env=False).status_code == 200
                (tmp_path / "go").touch() if broken else process.terminate()
                assert waiting.recv(1000).startswith(b"HTTP/1.1 503")
            (tmp_path / "go").touch()
            assert process.wait(60) == broken
            assert process.stderr.read().count("Traceback") == broken
        finally:
            process.kill()
