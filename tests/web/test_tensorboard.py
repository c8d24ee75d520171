import select
import signal
import socket

import httpx
import psutil
import pytest

from tests.support.events import NAME, header, scalars, write
from tests.support.programs import wait_for


@pytest.fixture
def logs(tmp_path):
    write(tmp_path / "logs" / "a" / NAME, header() + scalars(range(3)))
    return tmp_path / "logs"


def family(server):
    return psutil.Process(server.process.pid).children(recursive=True)


def alive(process):
    try:
        return process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


def tensorboard_runs(server):
    response = server.http.get("tensorboard/data/runs")
    return response.status_code == 200 and sorted(response.json())


def test_it_starts_on_first_use_on_loopback_with_no_gpu(logs, serve):
    server = serve("--logdir", logs).loaded()
    assert family(server) == []
    assert wait_for(lambda: tensorboard_runs(server)) == ["a"]
    points = server.http.get("tensorboard/data/plugin/scalars/scalars", params={"run": "a", "tag": "loss"}).json()
    assert [point[1:] for point in points] == [[0, 0], [1, 1], [2, 2]]
    child = family(server)[0]
    assert child.environ()["CUDA_VISIBLE_DEVICES"] == "-1"
    listening = [c.laddr.ip for p in family(server) for c in p.net_connections() if c.status == psutil.CONN_LISTEN]
    assert listening and set(listening) <= {"127.0.0.1", "::1"}
    (port,) = [c.laddr.port for c in child.net_connections() if c.status == psutil.CONN_LISTEN]
    assert httpx.get(f"http://127.0.0.1:{port}/data/runs", trust_env=False).status_code == 403


def test_it_names_the_runs_of_several_log_directories_as_we_do(logs, tmp_path, serve):
    write(tmp_path / "more" / "b" / NAME, header() + scalars([0]))
    (logs / "loop").symlink_to(".")
    server = serve("--logdir", logs, "--logdir", f"x={tmp_path / 'more'}").loaded()
    assert list(server.runs()) == ["logs/a", "x/b"]
    wait_for(lambda: tensorboard_runs(server) == ["logs/a", "x/b"])


@pytest.mark.parametrize("victim", [0, -1], ids=["TensorBoard", "its data server"])
def test_it_comes_back_after_being_killed(logs, serve, victim):
    server = serve("--logdir", logs)
    wait_for(lambda: tensorboard_runs(server))
    old = family(server)
    old[victim].kill()
    wait_for(lambda: not any(map(alive, old)))
    assert server.http.get("api/v1/runs").status_code == 200
    assert wait_for(lambda: tensorboard_runs(server)) == ["a"]


@pytest.mark.parametrize("how", [signal.SIGTERM, signal.SIGKILL])
def test_neither_it_nor_its_data_server_outlives_us(logs, serve, how):
    server = serve("--logdir", logs)
    wait_for(lambda: tensorboard_runs(server))
    children = family(server)
    assert any("tensorboard_data_server" in child.exe() for child in children)
    server.process.send_signal(how)
    wait_for(lambda: not any(map(alive, children)), 20)


def test_when_it_cannot_start_its_output_is_shown_and_it_is_tried_again(logs, tmp_path, serve):
    broken = write(tmp_path / "site" / "werkzeug.py", b"raise ImportError('<b>no werkzeug</b>')")
    server = serve("--logdir", logs, env={"PYTHONPATH": str(broken.parent)}).loaded()
    response = server.http.get("tensorboard/")
    assert response.status_code == 503 and "no werkzeug" in response.json()["output"]
    assert "&lt;b&gt;no werkzeug" in server.http.get("tensorboard/", headers={"accept": "text/html"}).text
    assert server.runs()["a"]["scalars"] == {"loss": 3}
    broken.unlink()
    assert wait_for(lambda: tensorboard_runs(server)) == ["a"]


def test_tensorflow_is_loaded_once_the_projector_needs_it(tf, logs, serve):
    server = serve("--logdir", logs)
    wait_for(lambda: tensorboard_runs(server))
    assert "without-tensorflow" in family(server)[0].cmdline()
    key = "words/.ATTRIBUTES/VARIABLE_VALUE"
    write(logs / "projector_config.pbtxt", f'embeddings {{\n  tensor_name: "{key}"\n}}\n'.encode())
    tf.train.Checkpoint(words=tf.Variable(tf.ones([5, 3]))).save(str(logs / "ckpt"))
    wait_for(lambda: "." in server.runs())
    assert server.http.get("tensorboard/").status_code == 200
    response = server.http.get("tensorboard/data/plugin/projector/tensor", params={"run": ".", "name": key})
    assert response.content == tf.ones([5, 3]).numpy().tobytes()


def test_it_can_be_turned_off(logs, serve):
    server = serve("--logdir", logs, "--no-tensorboard")
    assert "--no-tensorboard" in server.http.get("tensorboard/").json()["error"]
    assert 'id="tensorboard"' not in server.http.get("").text
    assert family(server) == []


def test_no_request_makes_the_proxy_reach_another_server(logs, serve):
    server = serve("--logdir", logs)
    with socket.create_server(("127.0.0.1", 0)) as decoy:
        place = f"127.0.0.1:{decoy.getsockname()[1]}"
        for path in (
            f"/{place}/",
            f"http://{place}/",
            f"@{place}/",
            f"%2f{place}",
            f"..%2f..%2f{place}",
            f"%5c{place}",
        ):
            headers = {"host": place, "x-forwarded-host": place}
            response = server.http.get(f"{server.url}tensorboard/{path}", headers=headers)
            assert response.status_code < 500 and response.headers.get("location", "./").startswith("./")
        assert select.select([decoy], [], [], 0)[0] == []
