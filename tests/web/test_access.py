import httpx
import pytest

from tests.support.programs import run
from tfinspect.web.pages import VIEWS

OUTSIDE_THE_API = (*VIEWS, "static/js/main.js", "static/plotly.min.js", "tensorboard/", "tensorboard/data/runs", "nope")


def test_only_healthz_is_open_without_the_token(demo, serve):
    server = serve("--logdir", demo, "--token", "s3cret")
    schema = server.http.get("api/v1/openapi.json", headers={"authorization": "Bearer s3cret"}).json()
    assert "/api/v1/live" in schema["paths"]
    for path in (*OUTSIDE_THE_API, *schema["paths"]):
        for method in ("GET", "POST"):
            assert server.http.request(method, path).status_code == 401
        assert (
            server.http.get(path, params={"token": "s3cre"}, headers={"authorization": "Bearer x"}).status_code == 401
        )
    assert server.http.get("healthz").status_code == 200


def test_the_printed_url_sets_a_cookie_that_scripts_cannot_read(tmp_path, serve):
    server = serve("--logdir", tmp_path, env={"TFINSPECT_TOKEN": "a b&ü"})
    response = server.http.get(server.printed_url)
    assert response.status_code == 200
    assert "HttpOnly" in response.headers["set-cookie"] and "SameSite=Lax" in response.headers["set-cookie"]
    assert server.http.get("api/v1/runs").status_code == 200


def test_off_loopback_a_token_is_made_unless_refused(tmp_path, serve):
    guarded, unguarded = (
        serve("--logdir", tmp_path, "--bind_all"),
        serve("--logdir", tmp_path, "--bind_all", "--no-token"),
    )
    token = httpx.URL(guarded.printed_url).params["token"]
    assert len(token) >= 32
    assert guarded.http.get("").status_code == 401
    assert guarded.http.get("", headers={"authorization": f"Bearer {token}", "host": "gpu-box"}).status_code == 200
    assert unguarded.http.get("").status_code == 200 and "there is no token" in unguarded.errors()


@pytest.mark.parametrize("flags", [["--token", ""], ["--token", "x", "--no-token"], ["--bind_all", "--host", "::1"]])
def test_flags_that_contradict_are_refused(tmp_path, flags):
    assert flags[0] in run("serve", "--logdir", tmp_path, "--port", 0, *flags, code=2).stderr


def test_a_foreign_host_name_is_refused_unless_allowed(tmp_path, serve):
    server = serve("--logdir", tmp_path, "--allow-host", "Lab.example")
    hosts = {
        "localhost:9": 200,
        "[::1]:9": 200,
        "lab.example:80": 200,
        "evil.example": 403,
        "localhost.evil.example": 403,
    }
    for path in ("", "api/v1/runs"):
        assert {host: server.http.get(path, headers={"host": host}).status_code for host in hosts} == hosts
    assert server.http.get("tensorboard/", headers={"host": "evil.example"}).status_code == 403


def test_the_policy_allows_no_inline_script_and_no_other_host(demo_server):
    policy = dict(
        part.strip().split(" ", 1) for part in demo_server.http.get("").headers["content-security-policy"].split(";")
    )
    assert (policy["default-src"], policy["script-src"]) == ("'self'", "'self' 'wasm-unsafe-eval'")


def test_a_path_prefix_covers_every_url(demo, serve):
    server = serve("--logdir", demo, "--path_prefix", "tools/tfi/")
    origin = f"http://127.0.0.1:{server.port}"
    assert server.printed_url == f"{origin}/tools/tfi/"
    for path in (*OUTSIDE_THE_API[:-1], "healthz", "api/v1/runs"):
        assert server.http.get(path).status_code == 200
    assert server.http.get(f"{origin}/api/v1/runs").status_code == 404
    redirects = {
        "/": "",
        "/tools/tfi?run=a": "?run=a",
        "/tools/tfi/graph/": "graph",
        "/tools/tfi/tensorboard": "tensorboard/",
    }
    for path, target in redirects.items():
        assert server.http.get(origin + path, follow_redirects=True).url == server.url + target
