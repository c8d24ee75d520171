"""`--cluster`, on a real Dask cluster."""

import os
import shutil
import socket
import sys
import threading

import pytest

from tests.support.dask_cluster import DaskCluster
from tests.support.mixed_runs import EVENTS, write_hosts, write_losses, write_mixed_runs
from tests.support.programs import run, run_json, run_process, wait_for
from tests.support.worker_calls import die_in_call, touch
from tfinspect.logdir.cluster import connection, dask_workers
from tfinspect.logdir.cluster.dask_workers import DaskWorkers
from tfinspect.logdir.workers import ClusterError

#: A path that leads each process to its own working folder, as a path does on machines that share no disk.
OWN_FOLDER = "/proc/self/cwd"


@pytest.fixture(scope="module")
def started(tmp_path_factory):
    cluster = DaskCluster(tmp_path_factory.mktemp("dask"))
    yield cluster
    cluster.stop()


@pytest.fixture
def cluster(started):
    return started.have_workers(2)


@pytest.fixture(scope="module")
def logs(tmp_path_factory):
    folder = tmp_path_factory.mktemp("logs")
    write_mixed_runs(folder)
    return folder


def printed(done):
    return done.stdout, done.stderr


def error_of(*arguments):
    return run(*arguments, code=2).stderr


def test_check_prints_the_same_and_nothing_of_dasks(cluster, logs):
    here = run("check", logs, "--json", "--ignore", "overfitting", code=1)
    before = cluster.tasks_given()
    there = run_process("check", logs, "--json", "--ignore", "overfitting", "--cluster", cluster.address, code=1)
    assert printed(there) == printed(here)
    assert cluster.tasks_given() - before >= 3
    assert here.stderr.count("leads nowhere") == 2 and here.stdout.count('"straggler"') >= 2


def test_report_writes_the_same(cluster, logs, tmp_path):
    before = cluster.tasks_given()
    run("report", logs, "-o", tmp_path / "there.html", "--cluster", cluster.address)
    assert cluster.tasks_given() - before >= 3
    run("report", logs, "-o", tmp_path / "here.html")
    assert (tmp_path / "there.html").read_text() == (tmp_path / "here.html").read_text()


def test_ops_has_each_host_read_on_the_cluster(cluster, tmp_path):
    before = cluster.tasks_given()
    there = run_json("ops", write_hosts(tmp_path), "--cluster", cluster.address)
    assert cluster.tasks_given() - before == 3
    shutil.rmtree(os.environ["TFINSPECT_CACHE_DIR"], ignore_errors=True)
    assert there == run_json("ops", tmp_path) and len(there["devices"]) == 3


def test_the_server_answers_the_same(cluster, logs, serve):
    server = serve("--logdir", logs, "--no-tensorboard", "--cluster", cluster.address).loaded()
    before = cluster.tasks_given()
    assert server.api("findings") == run_json("check", logs, code=1)
    assert cluster.tasks_given() - before >= 3
    before = cluster.tasks_given()
    assert server.api("ops", run="hosts")["ops"] == run_json("ops", logs, "--run", "hosts")["ops"]
    assert cluster.tasks_given() - before == 3
    assert [line for line in server.errors().splitlines() if not line.startswith("Watching")] == []


@pytest.mark.skipif(not os.path.exists(OWN_FOLDER), reason="needs Linux")
@pytest.mark.parametrize("command", ["check", "ops"])
def test_files_that_the_workers_lack_or_have_an_old_copy_of_are_an_error(cluster, tmp_path, monkeypatch, command):
    monkeypatch.chdir(tmp_path)
    write_hosts(tmp_path / command / "hosts")
    for number in range(60):
        write_losses(tmp_path / command / str(number))
    arguments = (command, f"{OWN_FOLDER}/{command}", "--cluster", cluster.address)
    assert "the cluster's workers can't read it. Mount the logs" in error_of(*arguments)
    shutil.copytree(tmp_path / command, cluster.folder / command)
    for file in (tmp_path / command / "7" / EVENTS, *tmp_path.rglob("worker1.*")):
        os.utime(file, (1, 1))
    assert "workers see another file at this path" in error_of(*arguments)


def test_check_outlives_a_worker_that_is_killed_midway(cluster, logs):
    cluster.client.run(die_in_call, 2, workers=list(cluster.client.nthreads())[:1])
    assert printed(run("check", logs, "--cluster", cluster.address, code=1)) == printed(run("check", logs, code=1))
    assert len(cluster.client.nthreads()) == 1


def test_a_file_that_kills_every_worker_is_an_error_and_no_finding(cluster, tmp_path):
    cluster.client.run(die_in_call, 1)
    write_hosts(tmp_path)
    for other_host in tmp_path.rglob("worker[12].*"):
        other_host.unlink()
    error = error_of("check", tmp_path, "--cluster", cluster.address)
    assert "worker0.xplane.pb: each of the cluster's workers that read it died" in error


def test_a_cluster_without_workers_is_an_error(started, logs, monkeypatch):
    monkeypatch.setattr(connection, "FIRST_WORKER_SECONDS", 0.2)
    error = error_of("check", logs, "--cluster", started.have_workers(0).address)
    assert f"it has no workers. Start one with `dask worker {started.address}`" in error


@pytest.mark.parametrize(
    ("package", "told"),
    [
        ("raise ModuleNotFoundError", "a worker has no tfinspect, and this is tfinspect"),
        pytest.param("__version__ = '0.0.1'", "a worker has tfinspect 0.0.1 without", marks=pytest.mark.long),
    ],
)
def test_a_worker_without_our_tfinspect_is_an_error(started, logs, tmp_path, package, told):
    (tmp_path / "tfinspect.py").write_text(package)
    try:
        started.have_workers(0).have_workers(1, python_path=tmp_path)
        assert told in error_of("check", logs, "--cluster", started.address)
    finally:
        started.have_workers(0)


def test_a_worker_that_turns_out_to_have_other_code_or_leaves_for_good_is_an_error(started, monkeypatch):
    monkeypatch.setattr(dask_workers, "WORKER_RETURN_SECONDS", 0.2)
    workers = DaskWorkers(started.have_workers(1).address)
    assert list(workers.map(abs, [("file", (-number,)) for number in range(9)])) == list(range(9))
    with monkeypatch.context() as changed:
        for module in (connection, dask_workers):
            changed.setattr(module, "release", lambda: "tfinspect 9")
        with pytest.raises(ClusterError, match=r"a worker has tfinspect .* \(code \w+\), and this is tfinspect 9"):
            workers.run("file", abs, 1)
    with pytest.raises(ClusterError, match="it has no workers"):
        workers.run("file", os._exit, 9)
    workers.close()


def test_a_scheduler_that_goes_away_is_an_error(tmp_path):
    cluster = DaskCluster(tmp_path).have_workers(1)
    began = tmp_path / "began"
    try:
        workers = DaskWorkers(cluster.address)
        threading.Thread(target=lambda: wait_for(began.exists) and cluster.scheduler.kill()).start()
        with pytest.raises(ClusterError, match="the connection to its scheduler was lost"):
            workers.run("file", touch, began, 200)
        workers.close()
    finally:
        cluster.stop()


@pytest.mark.long
def test_the_server_tells_of_a_lost_scheduler_and_uses_the_next(tmp_path, logs, serve):
    first = DaskCluster(tmp_path).have_workers(1)
    try:
        server = serve("--logdir", logs, "--no-tensorboard", "--cluster", first.address).loaded()
    finally:
        first.stop()
    refusal = server.http.get("api/v1/findings")
    assert refusal.status_code == 422 and f"--cluster {first.address}" in refusal.json()["error"]
    second = DaskCluster(tmp_path, first.address.rpartition(":")[2]).have_workers(1)
    try:
        assert server.api("findings") == run_json("check", logs, code=1)
        assert len(server.errors().splitlines()) == 1
    finally:
        second.stop()


def test_an_address_where_nothing_listens_is_an_error(logs, monkeypatch):
    monkeypatch.setattr(connection, "CONNECT_SECONDS", 0.5)
    with socket.socket() as taken:
        taken.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{taken.getsockname()[1]}"
        assert f"--cluster {address}: no Dask scheduler answered" in error_of("ops", logs, "--cluster", address)
        assert "distributed.comm.tls" in error_of("ops", logs, "--cluster", f"tls://{address}")


@pytest.mark.parametrize("address", ["", "tcp://me:hunter2@127.0.0.1:1", "ws://127.0.0.1:1/?token=hunter2"])
def test_what_is_no_address_is_refused_and_not_repeated(logs, address):
    error = error_of("check", logs, "--cluster", address)
    assert "no address of the form" in error and "hunter2" not in error


def test_without_dask_the_extra_is_named(logs, monkeypatch):
    monkeypatch.setitem(sys.modules, "distributed", None)
    assert "pip install 'tfinspect[dask]'" in error_of("report", logs, "--cluster", "127.0.0.1:1")
