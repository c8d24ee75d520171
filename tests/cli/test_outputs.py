"""What `trace`, `report` and `ckpt show` may write, and how they write it."""

import gzip
import json
import os
import resource
import shutil
import stat
import subprocess
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from tests.support import xplanes
from tests.support.events import write
from tests.support.profiles import open_profile
from tests.support.programs import COMMAND, run
from tfinspect.analysis.profiles.chrome_export import export_trace
from tfinspect.analysis.profiles.steps import whole
from tfinspect.formats.io.writing import write_whole
from tfinspect.model.problem import InputError
from tfinspect.queries import outputs

KINDS = {"trace": outputs.TRACE, "report": outputs.REPORT, "ckpt": outputs.TENSOR}
VALUES = np.arange(6, dtype="f").reshape(2, 3)


@pytest.fixture
def logs(tf, tmp_path):
    """A run with events, a checkpoint, a profile and the timeline that its recording wrote, among the user's files."""
    folder = tmp_path / "logs"
    with tf.summary.create_file_writer(str(folder)).as_default():
        tf.summary.scalar("loss", 1.0, step=0)
    tf.train.Checkpoint(w=tf.Variable(VALUES)).save(folder / "ckpt")
    (folder / "plugins/profile/first").mkdir(parents=True)
    path = write(folder / "plugins/profile/first/a.xplane.pb", xplanes.space(xplanes.gpu_steps()).SerializeToString())
    profile = open_profile(path)
    write_whole(str(folder / "timeline.ctf.json"), export_trace(profile, whole(profile)))
    np.save(folder / "data.npy", VALUES + 1)
    (folder / "notes.html").write_text("<!doctype html><title>How to use tfinspect</title>")
    (folder / "own.json").write_text('{"displayTimeUnit":"ms","traceEvents":[\n{"ph":"X","name":"a","ts":0,"dur":1}]}')
    return folder


def arguments(command, logs):
    return ["ckpt", "show", logs, "w"] if command == "ckpt" else [command, f"{logs}/plugins/profile/first/a.xplane.pb"]


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def unsigned(trace):
    """The export as version 0.1.0 wrote it."""
    return b"".join(line for line in trace.splitlines(keepends=True) if b"tfinspect_writer" not in line)


@pytest.mark.parametrize("kind", KINDS.values(), ids=KINDS)
def test_no_file_of_a_run_or_of_the_user_may_be_replaced_even_through_a_link(logs, tmp_path, kind):
    for number, path in enumerate(contents(logs)):
        (tmp_path / f"soft{number}").symlink_to(path)
        os.link(path, tmp_path / f"hard{number}")
        for output in (path, tmp_path / f"soft{number}", tmp_path / f"hard{number}"):
            with pytest.raises(InputError, match=r"being read|nothing shows that"):
                outputs.check_output(str(output), kind, str(logs))


@pytest.mark.parametrize("kind", KINDS.values(), ids=KINDS)
def test_no_new_file_may_pass_for_a_part_of_a_run(tmp_path, kind):
    (tmp_path / "plugins/profile/first").mkdir(parents=True)
    (tmp_path / "link").symlink_to("checkpoint")
    (tmp_path / "events.out.tfevents.2.host").touch()
    names = "checkpoint link events.out.tfevents.1.host events.out.tfevents.2.host c.index c.data-00000-of-00001"
    for name in [*names.split(), "saved_model.pb", "m.keras", "a.xplane.pb", "plugins/profile/first/b.trace.json.gz"]:
        with pytest.raises(InputError, match="would be taken for a part of a run"):
            outputs.check_output(str(tmp_path / name), kind, "logs")
    for name in ("out", "checkpoint.npy", "index.html", "plugins/profile/first/out.json"):
        outputs.check_output(str(tmp_path / name), kind, "logs")


@pytest.mark.parametrize("command", KINDS)
def test_a_command_replaces_its_own_output_and_no_other(logs, tmp_path, command):
    before = contents(logs)
    assert "Choose another file" in run(*arguments(command, logs), "-o", logs / "checkpoint", code=2).stderr
    assert contents(logs) == before

    output, link = tmp_path / "out", tmp_path / "link"
    link.symlink_to("out")
    run(*arguments(command, logs), "-o", link)
    size = output.stat().st_size
    output.write_bytes(output.read_bytes() + b"stale")
    output.chmod(0o640)
    run(*arguments(command, logs), "-o", link)
    assert link.is_symlink() and (output.stat().st_size, stat.S_IMODE(output.stat().st_mode)) == (size, 0o640)
    for other in KINDS.keys() - {command}:
        with pytest.raises(InputError, match="nothing shows that"):
            outputs.check_output(str(output), KINDS[other], str(logs))


def test_the_default_output_of_trace_spares_a_recorded_timeline(logs):
    before = contents(logs)
    assert "timeline.ctf.json: it exists" in run("trace", "own.json", cwd=logs, code=2).stderr
    assert contents(logs) == before


def test_an_export_is_not_replaced_while_it_is_the_input(logs, tmp_path):
    run(*arguments("trace", logs), "-o", output := tmp_path / "out.json.gz")
    outputs.check_output(str(output), outputs.TRACE, str(logs))
    assert "it is the file being read" in run("trace", output, "--steps", "6", "-o", output, code=2).stderr


def test_a_trace_of_the_first_release_is_replaced_unless_it_lies_where_a_recording_puts_it(logs, tmp_path):
    old = unsigned((logs / "timeline.ctf.json").read_bytes())
    for path in (tmp_path / "timeline.ctf.json", logs / "out.json"):
        outputs.check_output(str(write(path, old)), outputs.TRACE, str(logs))
    with pytest.raises(InputError, match="nothing shows that"):
        outputs.check_output(str(write(logs / "timeline.ctf.json", old)), outputs.TRACE, str(logs))


def test_a_recording_replaces_only_a_recordings_timeline(logs):
    timeline = logs / "timeline.ctf.json"
    assert outputs.recorded_timeline_path(str(logs)) == str(timeline)
    write(timeline, unsigned(timeline.read_bytes()))
    assert outputs.recorded_timeline_path(str(logs)) == str(timeline)
    shutil.copy(logs / "own.json", timeline)
    assert outputs.recorded_timeline_path(str(logs)) == str(logs / "timeline_2.ctf.json")


def test_an_array_that_numpy_saved_is_left_alone_if_it_has_the_same_values(logs, tmp_path):
    np.save(tmp_path / "w.npy", VALUES)
    before = contents(tmp_path)
    run(*arguments("ckpt", logs), "-o", tmp_path / "w.npy")
    assert "nothing shows that" in run(*arguments("ckpt", logs), "-o", logs / "data.npy", code=2).stderr
    assert contents(tmp_path) == before


def test_the_output_is_refused_before_the_input_is_read(tmp_path):
    for command in ("trace", "report"):
        assert "it is a folder" in run(command, tmp_path / "absent", "-o", tmp_path, code=2).stderr


def test_stdout_gets_the_file_alone_after_what_it_has_already(logs, tmp_path):
    command = [*COMMAND, *arguments("trace", logs), "-o", "/dev/stdout", "--json"]
    piped = subprocess.run(command, capture_output=True, check=True)
    assert json.loads(piped.stdout)["traceEvents"] and json.loads(piped.stderr)["size_bytes"] == len(piped.stdout)
    with write(tmp_path / "all", b"earlier\n").open("ab") as appended:
        subprocess.run(command, stdout=appended, check=True)
    assert (tmp_path / "all").read_bytes() == b"earlier\n" + piped.stdout


def test_a_fifo_and_a_device_are_written_through(tmp_path):
    fifo = tmp_path / "fifo.gz"
    os.mkfifo(fifo)
    controller, terminal = os.openpty()
    for path in (str(fifo), os.ttyname(terminal)):
        outputs.check_output(path, outputs.TRACE, "logs")
    with ThreadPoolExecutor() as pool:
        received = pool.submit(fifo.read_bytes)
        size = write_whole(str(fifo), [b"one", b"two"])
    assert fifo.is_fifo() and gzip.decompress(received.result()) == b"onetwo" and size == len(received.result())
    write_whole(os.ttyname(terminal), [b"three"])
    assert os.read(controller, 100) == b"three"
    os.close(controller)
    os.close(terminal)


def test_a_failed_write_leaves_the_old_file_whole(logs, tmp_path):
    run(*arguments("trace", logs), "-o", output := tmp_path / "out.json")
    before = contents(tmp_path)

    def fill_the_disk():
        resource.setrlimit(resource.RLIMIT_FSIZE, (100, 100))

    environment = os.environ | {"PYTHONDONTWRITEBYTECODE": "1"}
    failed = run(*arguments("trace", logs), "-o", output, code=2, preexec_fn=fill_the_disk, env=environment)
    assert "can't be written (File too large)" in failed.stderr and contents(tmp_path) == before


@pytest.mark.parametrize(("command", "name"), [("trace", "t.json.gz"), ("report", "r.html"), ("ckpt", "w.npy")])
def test_an_output_and_an_input_may_each_be_in_a_bucket(command, name, logs, s3, tmp_path):
    url = s3.copy(logs, "logs")
    run(*arguments(command, url), "-o", f"file://{tmp_path}/{name}")
    for _ in range(2):  # The second replaces the first.
        run(*arguments(command, logs), "-o", f"{s3.url}/out/{name}")
    here, there = (tmp_path / name).read_bytes(), s3.contents()[f"out/{name}"]
    if command == "report":
        assert all(page.rstrip().endswith(b"</html>") for page in (here, there))
    else:
        assert here == there


def test_no_object_of_the_users_is_replaced(logs, bucket):
    url = bucket.copy(logs, "logs")
    causes = {
        f"{url}/notes.html": "nothing shows that",
        f"{url}/timeline.ctf.json": "nothing shows that",
        f"{url}/ckpt-1.index": "part of what is being read",
        f"{url}/new.index": "taken for a part of a run",
        f"{url}/plugins": "a folder",
        f"{url}/new/": "a folder",
        bucket.url: "a folder",
    }
    for output, cause in causes.items():
        with pytest.raises(InputError, match=cause):
            outputs.check_output(output, outputs.TRACE, url)
    with pytest.raises(InputError, match="the file being read"):
        outputs.refuse_to_replace(f"{url}/own.json".replace("gs:", "gcs:"), [f"{url}/own.json"])
    outputs.refuse_to_replace(f"{url}/other.json", [f"{url}/own.json", str(logs / "own.json")])
