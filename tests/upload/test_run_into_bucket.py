"""`tfinspect run` and the other recorders with a URL for their folder."""

import os
import signal
import subprocess
import sys
from pathlib import Path

import psutil
import pytest

import tfinspect
from tests.support.buckets import SECRET_KEY
from tests.support.programs import COMMAND, run, run_json, wait_for

#: It needs no TensorFlow to leave a file in its run.
FAILING = """
import os, signal, sys
os.write(2, b"bfc_allocator.cc:512] ran out of memory trying to allocate 2GiB\\n")
signal.signal(signal.SIGTERM, lambda *_: os.write(1, b"TERM\\n"))
signal.signal(signal.SIGUSR1, lambda *_: os.write(1, b"USR1\\n"))
print(os.getpid(), flush=True)
sys.stdin.read()
sys.exit(7)
"""
TRAINING = """
import sys, time, tensorflow as tf
w = tf.Variable(tf.ones([50, 50]))
for step in range(100_000):
    with tf.GradientTape() as tape:
        loss = tf.reduce_sum(w * w)
    w.assign_sub(0.001 * tape.gradient(loss, w))
    time.sleep(0.02)
    if step == 40:
        print([name for name in ("s3fs", "aiobotocore") if name in sys.modules], flush=True)
"""


@pytest.fixture
def staged(tmp_path, monkeypatch):
    """Lists the staging folders that there are."""
    monkeypatch.setenv("TFINSPECT_STAGING_DIR", str(tmp_path / "staging"))
    return lambda: list(tmp_path.glob("staging/*"))


@pytest.fixture
def start(tmp_path, staged):
    jobs = []

    def start_job(url, code):
        (tmp_path / "train.py").write_text(code)
        streams = dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.PIPE)
        command = [*COMMAND, "run", "--logdir", url, "train.py"]
        jobs.append(subprocess.Popen(command, cwd=tmp_path, text=True, start_new_session=True, **streams))
        return jobs[-1]

    yield start_job
    for job in jobs:
        with job:
            job.kill()


def test_a_training_is_followed_live_and_its_death_is_uploaded_before_the_command_ends(s3, start, staged):
    url = f"{s3.url}/logs/run1"
    job = start(url, TRAINING)
    assert job.stdout.readline() == "[]\n"
    wait_for(lambda: any(key.endswith(".xplane.pb") for key in s3.contents()))
    wait_for(lambda: any(each["scalars"] for each in run_json("ls", url)["runs"]))
    next(child for child in psutil.Process(job.pid).children() if child.cmdline()[1:] == ["train.py"]).kill()
    assert job.wait() == -signal.SIGKILL
    assert not staged()
    assert "killed" in [finding["id"] for finding in run_json("check", url, code=1)["findings"]]
    told = job.stderr.read()
    assert "[killed]" in told
    assert f"tfinspect serve --logdir {url}\n" in told
    assert "/staging/" not in told
    assert not [key for key in s3.contents() if "/." in key]


def test_the_script_gets_each_signal_once_and_its_exit_code_is_kept(gcs, start, staged):
    job = start(f"{gcs.url}/logs", FAILING)
    job.stdout.readline()
    os.killpg(job.pid, signal.SIGTERM)
    assert job.stdout.readline() == "TERM\n"
    for number in (signal.SIGUSR1, signal.SIGTERM, signal.SIGUSR1):
        job.send_signal(number)
        assert job.stdout.readline() == f"{number.name[3:]}\n"
    printed, told = job.communicate()
    assert (job.returncode, printed) == (7, "")
    assert f"is in {gcs.url}/logs/out_of_memory.log\n" in told
    assert told.endswith(f"the run is uploaded to {gcs.url}/logs\n")
    assert list(gcs.contents()) == ["logs/out_of_memory.log"]
    assert not staged()


def test_a_script_that_has_left_the_process_group_still_gets_the_groups_signal(s3, start):
    job = start(f"{s3.url}/logs", "import os; os.setpgrp()\n" + FAILING)
    job.stdout.readline()
    os.killpg(job.pid, signal.SIGTERM)
    assert job.stdout.readline() == "TERM\n"
    assert job.communicate()[0] == ""


def test_killing_the_command_kills_the_script_but_not_the_upload(s3, start, staged):
    job = start(f"{s3.url}/logs", FAILING)
    script = psutil.Process(int(job.stdout.readline()))
    wait_for(lambda: list(staged()[0].glob("logs/*.log")))
    job.kill()
    wait_for(lambda: not staged())
    assert list(s3.contents()) == ["logs/out_of_memory.log"]
    assert job.stdout.read() == ""
    assert not script.is_running() or script.status() == psutil.STATUS_ZOMBIE


@pytest.mark.long
def test_after_an_outage_at_the_end_the_run_is_kept_and_the_command_that_is_named_uploads_it(s3, start, staged):
    job = start(
        f"{s3.url}/logs", "import sys; print(flush=True); sys.stdin.readline()\n" + FAILING.replace("exit(7)", "exit()")
    )
    job.stdout.readline()
    s3.before = lambda request: 403
    told = job.communicate("\n")[1]
    assert job.returncode == 2
    assert told.endswith(f"To upload the rest: tfinspect upload {staged()[0]}\n")
    s3.before = lambda request: None
    run("upload", staged()[0])
    assert list(s3.contents()) == ["logs/out_of_memory.log"]
    assert not staged()


@pytest.mark.parametrize(
    ("url", "cause"),
    [
        ("{bucket}/logs", "who may list, read and write it"),
        pytest.param("{bucket}-missing/logs", "no such bucket", marks=pytest.mark.long),
        ("s4://bucket/logs", "no driver knows"),
        pytest.param("memory://logs", "would be gone", marks=pytest.mark.long),
    ],
)
def test_a_url_that_cannot_be_written_is_refused_before_the_script_starts(s3, start, staged, tmp_path, url, cause):
    if url == "{bucket}/logs":
        s3.before = lambda request: 403 if request.method == "PUT" else None
    job = start(url.format(bucket=s3.url), FAILING)
    printed, told = job.communicate()
    assert (job.returncode, printed) == (2, "")
    assert cause in told
    assert SECRET_KEY not in told
    assert not staged()
    assert sorted(os.listdir(tmp_path)) == ["staging", "train.py"]


def test_a_file_url_is_a_local_folder(start, tmp_path):
    job = start(f"file://{tmp_path}/logs", FAILING)
    assert int(job.communicate()[0]) == job.pid
    assert (tmp_path / "logs/out_of_memory.log").exists()


def test_attach_records_into_a_bucket(s3, staged):
    command = [sys.executable, "-c", "import sys; print(flush=True); sys.stdin.read()"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as job:
        job.stdout.readline()
        answer = run_json("attach", job.pid, "--seconds", 1, "--logdir", f"{s3.url}/attached")
    assert answer["logdir"] == f"{s3.url}/attached"
    assert "/staging/" not in str(answer)
    [(key, journal)] = s3.contents().items()
    assert key.startswith("attached/")
    assert journal.splitlines()[-1].startswith(b"End ")
    assert not staged()


@pytest.mark.parametrize("logdir", ["s3://bucket/logs", Path("s3://bucket/logs")])
@pytest.mark.parametrize("recorder", ["profile", "ProfileCallback", "NanGuard"])
def test_a_recorder_inside_a_program_refuses_a_url_and_says_what_to_do(recorder, logdir, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(ValueError, match="tfinspect run --logdir URL"), getattr(tfinspect, recorder)(logdir):
        pass
    assert not os.listdir(tmp_path)
