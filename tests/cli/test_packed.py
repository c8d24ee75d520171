"""Packed logs are not read. Whatever meets them gives a command, and after that command they are."""

import bz2
import gzip
import lzma
import random
import shutil
import subprocess
from pathlib import Path

import pytest

from tests.support.events import NAME, header, scalars, write
from tests.support.programs import run, run_json, run_process
from tests.support.xla_errors import ACTIVATIONS, gpu_error

ARCHIVES = ["zip", "tar", "gztar", "bztar", "xztar"]
EVENTS = header() + scalars(range(3))


def pack(tmp_path, form, files):
    """An archive of these files, alone in a folder whose name a shell would take apart."""
    for name, content in files.items():
        write(tmp_path / "packed" / name, content)
    return shutil.make_archive(str(tmp_path / "it's here" / "old"), form, tmp_path / "packed")


def follow(message):
    command = message.partition("Run: ")[2].splitlines()[0]
    if not shutil.which(program := command.split()[0]):
        pytest.skip(f"{program} is not installed")
    subprocess.run(command, shell=True, check=True, capture_output=True)


@pytest.mark.parametrize("form", ARCHIVES)
def test_an_archive_in_a_log_directory_is_reported_until_it_is_unpacked(tmp_path, form):
    pack(tmp_path, form, {f"a/{NAME}": EVENTS, "a/noise": random.Random(0).randbytes(400_000)})
    folder = tmp_path / "it's here"
    (problem,) = run_json("ls", folder)["problems"]
    assert problem["message"] in run("check", folder, code=2).stderr
    follow(problem["message"])
    listed = run_json("ls", folder)
    assert [(each["name"], each["scalars"], each["problems"]) for each in listed["runs"]] == [
        ("old/a", {"loss": 3}, [])
    ]
    assert listed["problems"] == []


@pytest.mark.parametrize("form", ["zip", "gztar"])
def test_every_command_says_how_to_unpack_an_archive(tmp_path, form):
    archive = pack(tmp_path, form, {f"a/{NAME}": EVENTS})
    commands = ["ls", "check", "experiments", "ops", "input", "memory", "nan", "graph", "ckpt ls", "scalars --tag loss"]
    said = {run(*command.split(), archive, code=2).stderr for command in commands}
    said.add(run("report", archive, "-o", tmp_path / "report.html", code=2).stderr)
    said.add(run("trace", archive, "-o", tmp_path / "trace.json", code=2).stderr)
    said.add(run("compare", archive, archive, code=2).stderr)
    said.add(run_process("serve", "--logdir", archive, "--port", 0, code=2).stderr)
    (message,) = said
    assert "it is an archive" in message


def test_the_command_never_unpacks_over_a_folder(tmp_path):
    archive = pack(tmp_path, "gztar", {NAME: EVENTS})
    newer = write(tmp_path / "it's here/old" / NAME, EVENTS + scalars([3]))
    follow(run("ls", archive, code=2).stderr)
    runs = run_json("ls", newer.parent.parent)["runs"]
    assert {each["name"]: each["scalars"]["loss"] for each in runs} == {"old": 4, "old-unpacked": 3}


@pytest.mark.parametrize("form", ARCHIVES)
def test_a_packed_data_set_is_passed_over_unless_it_is_named(tmp_path, form):
    archive = pack(tmp_path, form, {"cats/1.jpg": bytes(999), "load.py": b"x = np.log(x)  # See the tfevents.\n\n"})
    write(tmp_path / "it's here" / NAME, EVENTS)
    (listed,) = run_json("ls", tmp_path / "it's here")["runs"]
    assert listed["problems"] == []
    assert "it is an archive" in run("ls", archive, code=2).stderr
    assert "it is an archive" in run("memory", archive, code=2).stderr


@pytest.mark.parametrize(
    ("name", "compress"),
    [(f"{NAME}.xz", lzma.compress), (f"{NAME}.bz2", bz2.compress)]
    + [(name, gzip.compress) for name in (f"{NAME}.gz", NAME, "e")],
)
def test_a_compressed_event_file_is_not_called_damaged(tmp_path, name, compress):
    path = write(tmp_path / name, compress(EVENTS))
    write(tmp_path / f"{NAME}.other", header() + scalars([0], "rate"))
    checked = run_json("check", tmp_path)
    assert checked["findings"] == [] and "it is compressed" in checked["runs"][0]["skipped"][0].lower()
    (problem,) = run_json("ls", tmp_path)["runs"][0]["problems"]
    assert name in problem["file"] and path.exists()
    follow(problem["message"])
    (listed,) = run_json("ls", tmp_path)["runs"]
    assert (listed["scalars"], listed["problems"]) == ({"loss": 3, "rate": 1}, [])


@pytest.mark.parametrize("name", ["train.keras.log.gz", "tfdbg_run.log.gz"])
def test_a_gzipped_log_is_read_whatever_else_is_in_its_name(tmp_path, name):
    write(tmp_path / name, gzip.compress(gpu_error(ACTIVATIONS).encode()))
    (listed,) = run_json("ls", tmp_path)["runs"]
    assert len(listed["logs"]) == 1 and listed["problems"] == []


def test_the_name_of_an_archive_in_a_bucket_is_taken_for_no_host_or_option(tmp_path, s3):
    s3.put("-at10:00.tar.gz", Path(pack(tmp_path, "gztar", {NAME: EVENTS})).read_bytes())
    assert "tar -xf ./-at10:00.tar.gz -C ./-at10:00" in run("ls", f"{s3.url}/-at10:00.tar.gz", code=2).stderr


@pytest.mark.parametrize("content", [b"", EVENTS], ids=["new", "written"])
def test_an_event_file_from_a_host_that_is_named_like_an_archive_is_read(tmp_path, content):
    path = write(tmp_path / f"{NAME}.example.zip", content)
    assert len(run_json("ls", path)["runs"]) == 1
