import os
import select
import shutil
import signal
import socket
import stat

import psutil
import pytest
from tensorboard.backend.event_processing import io_wrapper, plugin_event_accumulator, plugin_event_multiplexer

from tests.support.events import NAME, append, header, record, scalars, write
from tests.support.programs import wait_for
from tfinspect.logdir.roots import Root
from tfinspect.web.tensorboard.events import feed_python_loader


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
    assert {found.laddr.ip for found in server.listening()} <= {"127.0.0.1", "::1"}


@pytest.mark.parametrize("options", [[], ["--fast-tensorboard"]], ids=["Python loader", "data server"])
def test_it_names_the_runs_of_several_log_directories_as_we_do(logs, tmp_path, serve, options):
    write(tmp_path / "more,x:y" / "b" / NAME, header() + scalars([0]))
    write(tmp_path / "more,x:y" / NAME, header() + scalars([0]))
    write(tmp_path / "elsewhere" / "c" / NAME, header() + scalars([0]))
    (logs / "loop").symlink_to(".")
    (logs / "linked").symlink_to(tmp_path / "elsewhere")
    server = serve("--logdir", logs, "--logdir", f"x={tmp_path / 'more,x:y'}", *options).loaded()
    names = ["logs/a", "logs/linked/c", "x", "x/b"]
    assert sorted(server.runs()) == names
    wait_for(lambda: tensorboard_runs(server) == names)


def test_its_python_loader_serves_what_its_fast_one_does(tf, logs, serve):
    with tf.summary.create_file_writer(str(logs / "b")).as_default():
        tf.summary.graph(tf.function(lambda: tf.ones(2) + 1, autograph=False).get_concrete_function().graph)
        for step in range(3):
            tf.summary.scalar("loss", step / 2, step)
            tf.summary.histogram("weights", [0.0, step], step, buckets=2)
            tf.summary.text("note", f"step {step}", step)
            tf.summary.image("picture", tf.ones([1, 2, 2, 1]), step)
        tf.summary.flush()
    paths = [
        "scalars/scalars?run=a&tag=loss",
        "scalars/scalars?run=b&tag=loss",
        "histograms/histograms?run=b&tag=weights",
        "text/text?run=b&tag=note",
        "images/tags",
        "graphs/info",
    ]

    def answers(server):
        responses = [server.http.get(f"tensorboard/data/plugin/{path}") for path in paths]
        return [response.is_success and response.json() for response in responses]

    python, fast = serve("--logdir", logs), serve("--logdir", logs, "--fast-tensorboard")
    wait_for(lambda: all(answers(fast)) and answers(python) == answers(fast))


def test_the_projector_finds_the_runs_of_several_log_directories(logs, tmp_path, serve):
    write(logs / "a/projector_config.pbtxt", b'embeddings { tensor_name: "words" tensor_path: "words.tsv" }')
    write(logs / "a/words.tsv", b"1\t2\n3\t4\n")
    server = serve("--logdir", logs, "--logdir", tmp_path / "none")
    wait_for(lambda: server.http.get("tensorboard/data/plugin/projector/runs").json() == ["logs/a"])
    response = server.http.get("tensorboard/data/plugin/projector/tensor", params={"run": "logs/a", "name": "words"})
    assert list(memoryview(response.content).cast("f")) == [1, 2, 3, 4]


def test_its_python_loader_gets_every_event_of_every_file(logs, monkeypatch):
    # Set to themselves, so that they are restored for the tests that take TensorBoard as their reference.
    monkeypatch.setattr(io_wrapper, "GetLogdirSubdirectories", io_wrapper.GetLogdirSubdirectories)
    for name in ("_GeneratorFromPath", "TensorEvent"):
        monkeypatch.setattr(plugin_event_accumulator, name, getattr(plugin_event_accumulator, name))
    feed_python_loader([Root("", str(logs))], str(logs))
    loader = plugin_event_multiplexer.EventMultiplexer(tensor_size_guidance={"scalars": 100})

    def steps(tag):
        loader.AddRunsFromDirectory(str(logs)).Reload()
        return [event.step for event in loader.Tensors("a", tag)]

    later = write(logs / "a" / f"{NAME}.later", header() + record(b"\xff no event") + scalars([0], "other"))
    os.mkfifo(logs / "a" / f"{NAME}.fifo")
    loader.AddRunsFromDirectory(str(logs))
    assert loader.FirstEventTimestamp("a") == 1.7e9  # It takes one event, and must leave the rest.
    assert (steps("loss"), steps("other")) == ([0, 1, 2], [0])
    append(logs / "a" / NAME, scalars([3]))
    append(later, scalars([1], "other")[:20])
    assert (steps("loss"), steps("other")) == ([0, 1, 2, 3], [0])
    append(later, scalars([1], "other")[20:])
    assert steps("other") == [0, 1]
    shutil.rmtree(logs / "a")
    assert loader.AddRunsFromDirectory(str(logs)).Reload().Runs() == {}


def test_it_shows_the_scalars_embeddings_and_profiles_of_a_bucket(s3, logs, recorded, serve):
    s3.copy(recorded / "fit", "logs/fit")
    s3.put(f"logs/a/{NAME}", header() + scalars(range(3)))
    s3.put("logs/a/projector_config.pbtxt", b'embeddings { tensor_name: "words" tensor_path: "0/words.tsv" }')
    s3.put("logs/a/0/words.tsv", b"1\t2\n3\t4\n")
    server = serve("--logdir", f"far={s3.url}/logs", "--logdir", f"near={logs}", "--fast-tensorboard")

    def plugin(route, **parameters):
        return server.http.get(f"tensorboard/data/plugin/{route}", params=parameters)

    def points():
        answer = plugin("scalars/scalars", run="far/a", tag="loss")
        return answer.status_code == 200 and len(answer.json())

    wait_for(lambda: tensorboard_runs(server) == ["far/a", "far/fit", "near/a"])
    wait_for(lambda: points() == 3)
    s3.put(f"logs/a/{NAME}", header() + scalars(range(5)))
    assert list(memoryview(plugin("projector/tensor", run="far/a", name="words").content).cast("f")) == [1, 2, 3, 4]
    (run,) = plugin("profile/runs").json()
    assert plugin("profile/data", run=run, tag="framework_op_stats", host="host").json()
    wait_for(lambda: points() == 5)


def test_xprof_works_and_writes_only_into_a_private_folder(recorded, tmp_path, serve):
    logs, temporary, thesis = tmp_path / "logs", tmp_path / "temporary", write(tmp_path / "thesis", b"mine")
    shutil.copytree(recorded / "fit", logs / "fit")
    (capture,) = (logs / "fit/plugins/profile").iterdir()
    (capture / "cache_version.txt").symlink_to(thesis)
    temporary.mkdir()
    before = set(logs.rglob("*"))
    server = serve("--logdir", logs, "--logdir", f"x={tmp_path / 'more'}", env={"TMPDIR": str(temporary)})

    def xprof(route, **parameters):
        return server.http.get(f"tensorboard/data/plugin/profile/{route}", params=parameters)

    run = f"logs/fit/{capture.name}"
    assert xprof("runs").json() == [run]
    assert "overview_page" in xprof("run_tools", run=run).json()
    for tool in ("overview_page", "trace_viewer@", "framework_op_stats"):
        assert xprof("data", run=run, tag=tool, host="host").json()
    assert xprof("run_tools", run=capture.name, session_path=str(capture)).status_code == 403
    assert xprof("runs", run_path=str(capture.parent)).status_code == 403
    for route in ("capture_profile", "generate_cache"):
        assert server.http.post(f"tensorboard/data/plugin/profile/{route}").status_code == 403
    assert xprof("config").json()["hideCaptureProfileButton"]
    assert set(logs.rglob("*")) == before and thesis.read_bytes() == b"mine"

    (logs / "fit").rename(tmp_path / "more")
    assert xprof("runs").json() == [f"x/{capture.name}"]
    (private,) = temporary.iterdir()
    assert stat.S_IMODE(private.stat().st_mode) == 0o700
    family(server)[0].kill()
    wait_for(lambda: not private.exists())
    wait_for(lambda: tensorboard_runs(server))
    server.process.kill()
    wait_for(lambda: not any(temporary.iterdir()))


@pytest.mark.parametrize("victim", [0, -1], ids=["TensorBoard", "its data server"])
def test_it_comes_back_after_being_killed(logs, serve, victim):
    server = serve("--logdir", logs, "--fast-tensorboard")
    wait_for(lambda: tensorboard_runs(server))
    old = family(server)
    old[victim].kill()
    wait_for(lambda: not any(map(alive, old)))
    assert server.http.get("api/v1/runs").status_code == 200
    assert wait_for(lambda: tensorboard_runs(server)) == ["a"]


@pytest.mark.parametrize("how", [signal.SIGTERM, signal.SIGKILL])
def test_neither_it_nor_its_data_server_outlives_us(logs, serve, how):
    server = serve("--logdir", logs, "--fast-tensorboard")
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


@pytest.mark.long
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
