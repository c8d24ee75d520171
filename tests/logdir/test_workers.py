"""The workers of this machine."""

import os
import subprocess
import sys
import time
from pathlib import Path

import psutil
import pytest

from tests.support.worker_calls import die_on, touch
from tfinspect.logdir.cores import usable_cores
from tfinspect.logdir.workers import SPARE_JOBS, LocalWorkers
from tfinspect.model.problem import InputError

UNGUARDED_SCRIPT = """
import multiprocessing
from tfinspect.logdir.workers import LocalWorkers

print("began", flush=True)
work = lambda: print(*LocalWorkers().map(abs, [("a", (-1,)), ("b", (-2,))]), flush=True)
work()
daemon = multiprocessing.get_context("fork").Process(target=work, daemon=True)
daemon.start()
daemon.join()
"""


def test_a_map_reuses_a_process_on_each_core_and_ends_them():
    pids = set(LocalWorkers().map(os.getpid, [("file", ())] * 20 * usable_cores()))
    assert len(pids) == usable_cores()
    assert not any(map(psutil.pid_exists, pids))


def test_a_map_keeps_the_order_and_works_only_a_little_ahead(tmp_path):
    paths = [str(tmp_path / str(number)) for number in range(usable_cores() + 20)]
    results = LocalWorkers().map(touch, [(path, (path, 0.5 if path == paths[0] else 0)) for path in paths])
    assert next(results) == paths[0]
    assert len(list(tmp_path.iterdir())) <= usable_cores() + SPARE_JOBS
    assert list(results) == paths[1:]


def test_a_map_blames_the_job_that_was_killed():
    results = LocalWorkers().map(die_on, [(f"{number}.pb", (number, 3)) for number in range(9)])
    assert [next(results) for _ in range(3)] == [0, 1, 2]
    with pytest.raises(InputError, match=r"^3\.pb: the process that was reading it was killed"):
        next(results)


def test_errors_come_back_and_prints_disturb_nothing():
    workers = LocalWorkers()
    assert workers.run("file", os.write, 1, b"noise") == 5
    with pytest.raises(ValueError, match="invalid literal"):
        workers.run("file", int, "x")
    with pytest.raises(RuntimeError, match="ZeroDivisionError"):
        workers.run("file", divmod, 1, 0)


def test_closed_workers_refuse_work():
    workers = LocalWorkers()
    workers.close()
    with pytest.raises(InputError, match="shutting down"):
        list(workers.map(abs, [("file", (1,))]))


def test_a_script_without_a_guard_is_not_run_again_and_a_daemon_may_have_workers(tmp_path):
    (tmp_path / "script.py").write_text(UNGUARDED_SCRIPT)
    done = subprocess.run([sys.executable, tmp_path / "script.py"], capture_output=True, text=True, check=True)
    assert (done.stdout, done.stderr) == ("began\n1 2\n1 2\n", "")


def test_a_busy_worker_dies_with_its_parent(tmp_path):
    program = (
        "import sys; from tfinspect.logdir.workers import LocalWorkers; from tests.support.worker_calls import touch;"
        "LocalWorkers().run('file', touch, sys.argv[1], 200)"
    )
    with subprocess.Popen([sys.executable, "-c", program, tmp_path / "began"], cwd=Path(__file__).parents[2]) as parent:
        while not (tmp_path / "began").exists() and parent.poll() is None:
            time.sleep(0.02)
        (worker,) = psutil.Process(parent.pid).children()
        parent.kill()
    wait_until_dead(worker)


def wait_until_dead(process):
    """An orphan stays a zombie where nothing reaps it, as in a container."""
    for _ in range(500):
        try:
            if process.status() == psutil.STATUS_ZOMBIE:
                return
        except psutil.NoSuchProcess:
            return
        time.sleep(0.02)
    process.kill()
    pytest.fail("The worker lived on.")
