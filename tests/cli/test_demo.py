"""`tfinspect demo`: its stories, and what it leaves when it is cut off or a story fails."""

import json
import os
import re
import shutil
import signal
import textwrap
import threading
from pathlib import Path

import psutil
import pytest

from tests.support.demo import FINDINGS, leave_only, wait_for_training
from tests.support.events import write
from tests.support.faults import line_with
from tests.support.findings import findings_in
from tests.support.programs import run, run_json, wait_for
from tests.support.variants import long_but
from tfinspect.capture.demo import story_folder, trainer
from tfinspect.capture.demo.link import missing_stories
from tfinspect.capture.demo.stories import SCRIPTS, STORIES, Story, written_by
from tfinspect.capture.demo.story_folder import UNFINISHED, StoryFolder

#: What the line of each story's finding has, what its advice has, and the edit that follows the advice.
FAULTS = {
    "wont_learn": ("Adam(learning_rate", "learning_rate=0.001", ("rate=0.2", "rate=0.001")),
    "not_a_number": ("tf.sqrt(", "sqrt(x + 1e-12)", ("(squares)", "(squares + 1e-12)")),
    "slow_input": ("rows = [[sorted", "`.cache()`", ("map(prepare)", "map(prepare).cache()")),
    "memory_hog": ("encoder = ", "only the numbers", ("append(features)", "append(float(tf.reduce_mean(features)))")),
    "wont_restore": ("saver.restore(", "Use the code", None),
}
#: It needs no TensorFlow. It leaves an event file in its folder, and then does as its last line says.
QUICK = """
import os, pathlib, sys, time
from tests.support.events import header, scalars, write
name = f"events.out.tfevents.1700000000.host.{os.getpid()}.0.v2"
write(pathlib.Path(__file__).with_name(name), header() + scalars(range(3)))
"""


@pytest.mark.parametrize("story", FINDINGS)
def test_a_story_s_finding_has_its_script_s_line_and_a_fix(demo, story):
    line, advice, _ = FAULTS[story]
    finding = findings_in(demo / story)[FINDINGS[story]]
    assert Path(finding["file"]).parts[-2:] == (story, f"{story}.py")
    assert finding["line"] == line_with(line, demo / story / f"{story}.py") and advice in finding["advice"]


@pytest.mark.long
@pytest.mark.parametrize("story", FINDINGS)
def test_following_the_advice_ends_the_fault(demo_server, story, tmp_path):
    edit = FAULTS[story][-1]
    script = shutil.copytree(SCRIPTS, tmp_path / "scripts") / f"{story}.py"
    if edit is None:
        code = demo_server.api("checkpoint/failed", run=story)["code"]
        edit = ("    saver.restore(sess, CHECKPOINT)\n", textwrap.indent(code, "    ") + "\n")
    text = script.read_text()
    assert text.count(edit[0]) == 1
    script.write_text(text.replace(*edit))
    run("run", "--nan", "--logdir", tmp_path / "after", script)
    left = {found["id"] for found in findings_in(tmp_path / "after").values() if found["severity"] != "info"}
    timed = {"step-time-drift", "python-overhead", "input-bound"}  # These depend on the machine.
    assert left <= timed - {FINDINGS[story]}


def test_without_a_leak_running_out_of_memory_is_at_the_line_that_raised_it(demo, tmp_path):
    untraced = shutil.copytree(demo / "memory_hog", tmp_path / "run", ignore=shutil.ignore_patterns("plugins"))
    finding = findings_in(untraced)["out-of-memory"]
    assert finding["line"] == line_with("= train_step(", untraced / "memory_hog.py")
    assert "growth" not in finding["advice"]


def test_the_scripts_know_nothing_of_us():
    assert {path.name for path in SCRIPTS.glob("*.py")} == {name for story in STORIES for name in story.files}
    assert not [path for path in SCRIPTS.glob("*.py") if "tfinspect" in path.read_text()]


def test_every_file_of_a_story_is_one_that_it_would_clear_away(demo):
    assert not missing_stories(str(demo))
    for story in STORIES:
        names = StoryFolder(str(demo), story).files()
        (pid,) = (int(name.split(".")[-2]) for name in names if name.endswith(".journal"))
        assert {name for name in names if not written_by(pid).fullmatch(name)} == set(story.files)


def first_live_event(server):
    with server.http.stream("GET", "api/v1/live") as events:
        return json.loads(next(line for line in events.iter_lines() if line.startswith("data:")).removeprefix("data:"))


@pytest.mark.parametrize("ending", [signal.SIGINT, signal.SIGKILL], ids=["interrupted", "killed"])
def test_it_serves_while_it_trains_and_its_end_is_the_training_s(tmp_path, serve, ending):
    hanging = tmp_path / "packages/keras.py"
    hanging.parent.mkdir()
    hanging.write_text(f"import time\nopen({str(tmp_path / 'began')!r}, 'w')\ntime.sleep(600)")
    logdir = tmp_path / "logs"
    server = serve("--logdir", logdir, "--no-tensorboard", command="demo", env={"PYTHONPATH": str(hanging.parent)})
    wait_for((tmp_path / "began").exists)
    assert first_live_event(server)["activity"] == "Training wont_learn (1 of 6)…"
    started = psutil.Process(server.process.pid).children(recursive=True)
    assert any(each.cmdline()[-1].endswith("wont_learn.py") for each in started)
    server.process.send_signal(ending)
    assert server.process.wait() == (0 if ending == signal.SIGINT else -ending)
    wait_for(lambda: not any(each.is_running() and each.status() != psutil.STATUS_ZOMBIE for each in started))
    assert not os.listdir(logdir) and "wont_learn is trained again at the next start" in server.errors()


def test_a_story_that_fails_is_told_of_and_the_server_goes_on(tmp_path, serve):
    (tmp_path / "keras.py").write_text("raise SystemExit('this Keras is broken')")
    logdir = leave_only(tmp_path / "logs", "wont_learn", "not_a_number")
    server = serve("--logdir", logdir, "--no-tensorboard", command="demo", env={"PYTHONPATH": str(tmp_path)})
    said = wait_for_training(server)
    assert re.findall(r"(\w+) has failed", said) == missing_stories(str(logdir)) == ["wont_learn", "not_a_number"]
    assert "this Keras is broken" in said and first_live_event(server)["activity"] == ""


def test_a_folder_that_cannot_be_written_is_refused_before_anything_is_served(tmp_path):
    (tmp_path / "file").touch()
    done = run("demo", "--logdir", tmp_path / "file/logs", code=2)
    assert "it can't be written" in done.stderr and not done.stdout


@pytest.fixture
def quick(tmp_path, monkeypatch):
    """`quick(logdir, last_line)` is a trainer whose one story is `QUICK` with that line."""
    scripts = tmp_path / "scripts"
    scripts.mkdir()
    monkeypatch.setenv("PYTHONPATH", str(Path(__file__).parents[2]))
    monkeypatch.setattr(trainer, "STORIES", [Story("quick", "a test", imports=())])
    for module in (trainer, story_folder):
        monkeypatch.setattr(module, "SCRIPTS", scripts)

    def make(logdir, last_line=""):
        (scripts / "quick.py").write_text(QUICK + last_line)
        return trainer.Trainer(str(logdir))

    return make


def test_a_story_that_is_cut_off_loses_only_our_files_and_is_trained_again(tmp_path, quick):
    folder = tmp_path / "logs/quick"
    first = quick(folder.parent, "time.sleep(600)")
    folder.mkdir(parents=True)
    (folder / UNFINISHED).write_text("old.journal\n../outside")
    for path in (folder / "old.journal", folder / "mine.journal", folder / "../outside"):
        path.touch()
    theirs = ["notes.tmp", "1700000000.host.1.journal", "events.out.tfevents.1.host.1.v2", "second/checkpoint"]
    (training := threading.Thread(target=first.train_missing)).start()
    try:
        wait_for(lambda: list(folder.glob("*tfevents*.0.v2")))
        for name in theirs:
            write(folder / name, b"")
    finally:
        first.stop.set()
        training.join()
    assert StoryFolder(str(folder.parent), trainer.STORIES[0]).files() == {UNFINISHED, "mine.journal", *theirs}
    assert (folder / "../outside").exists()
    quick(folder.parent).train_missing()
    assert not (folder / UNFINISHED).exists() and run_json("ls", folder)["runs"][0]["scalars"] == {"loss": 3}


def test_a_script_that_was_edited_is_not_cleared_away(tmp_path):
    folder = StoryFolder(str(tmp_path), STORIES[0])
    folder.mark_unfinished(folder.story.files)
    folder.write("wont_learn.py", b"mine")
    folder.write("digits.py", (SCRIPTS / "digits.py").read_bytes())
    folder.clear()
    assert folder.files() == {UNFINISHED, "wont_learn.py"}


def test_what_has_a_story_s_name_but_no_mark_is_left_alone(tmp_path, quick):
    (leave_only(tmp_path / "logs", "healthy") / "healthy").write_text("a file")
    assert not missing_stories(str(tmp_path / "logs"))
    (mine := tmp_path / "logs/quick/checkpoint").parent.mkdir()
    mine.touch()
    quick(tmp_path / "logs").train_missing()
    assert os.listdir(mine.parent) == ["checkpoint"]
    (tmp_path / "linked/quick").mkdir(parents=True)
    (tmp_path / "linked/quick/train").symlink_to(mine.parent)
    assert not StoryFolder(str(tmp_path / "linked"), trainer.STORIES[0]).needs_training()


@pytest.mark.parametrize("cloud", long_but(["s3", "gcs"], "s3"))
def test_a_story_that_is_half_uploaded_is_trained_again(cloud, request, quick):
    bucket = request.getfixturevalue(cloud)
    logdir = f"{bucket.url}/demo"
    first = quick(logdir)

    def lose_the_connection(request):
        has_lost = any("tfevents" in key for key in bucket.contents())
        return 403 if has_lost else None

    bucket.before = lose_the_connection
    first.train_missing()
    bucket.before = lambda request: None
    assert any("tfevents" in key for key in bucket.contents()) and "demo/quick/quick.py" not in bucket.contents()
    bucket.put("demo/quick/notes.txt", b"mine")
    quick(logdir).train_missing()
    (events,) = (key for key in bucket.contents() if "tfevents" in key)
    assert set(bucket.contents()) == {events, "demo/quick/notes.txt", "demo/quick/quick.py"}
    assert not StoryFolder(logdir, trainer.STORIES[0]).needs_training()


@pytest.mark.parametrize("failure", ["too_large", "full"])
def test_a_leak_is_not_blamed_for_a_failure_that_it_did_not_lead_to(demo, memory_runs, tmp_path, failure):
    """One asks for more than has leaked, and the other is said to be of another allocator."""
    folder = shutil.copytree(demo / "memory_hog", tmp_path / "run")
    assert findings_in(folder)["out-of-memory"]["advice"].startswith("Stop the growth first.")
    log = (memory_runs / failure / "job.err").read_text()
    log = log.replace("bfc_cpu_allocator_for_gpu", "GPU_0_bfc") if failure == "full" else log
    (folder / "out_of_memory.log").write_text(log)
    findings = findings_in(folder)
    assert findings["memory-growth"]["severity"] == "warning" and "growth" not in findings["out-of-memory"]["advice"]
