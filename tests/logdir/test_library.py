import json
import os
import shutil
import subprocess
import sys
import threading

import pytest

from tests.support.events import NAME, append, header, open_library, refresh, scalars, write
from tests.support.programs import COMMAND
from tfinspect.formats.io import folders
from tfinspect.formats.io.files import LocalFile
from tfinspect.formats.io.folders import Stamp
from tfinspect.logdir.event_file import EventFile
from tfinspect.logdir.library import Library
from tfinspect.logdir.roots import parse_roots
from tfinspect.model.problem import InputError


def steps(library, run="."):
    return refresh(library).runs[run].points("loss").step.tolist()


def make_run(folder, points=range(3), **options):
    return write(folder / NAME, header(options.get("wall_time", 1.7e9)) + scalars(points, **options))


def test_nested_runs_are_named_by_their_path(tmp_path):
    for name in (".", "a b/实验", "run10", "run9", "run9/eval"):
        make_run(tmp_path / name)
    write(tmp_path / "notes" / "todo.txt", b"no run here")
    assert set(runs := list(open_library(tmp_path).state.runs)) == {".", "a b/实验", "run9", "run9/eval", "run10"}
    assert runs.index("run9") < runs.index("run10")


def test_symlinks_are_followed_but_not_in_circles(tmp_path):
    logs = tmp_path / "logs"
    for folder in (logs / "real", tmp_path / "elsewhere", tmp_path / "beside"):
        make_run(folder)
    links = {
        "latest": "real",
        "linked": "../elsewhere",
        "real/up": "..",
        "out": "..",
        "self": "self",
        "gone": "nothing",
    }
    for name, target in links.items():
        (logs / name).symlink_to(target)
    state = open_library(logs).state
    assert list(state.runs) == ["linked", "real"]
    assert sorted(problem.file for problem in state.problems) == ["gone", "self"]


def test_a_fifo_and_a_name_that_is_not_utf8_are_listed_and_block_nothing(tmp_path):
    make_run(tmp_path)
    os.mkfifo(tmp_path / f"{NAME}.pipe")
    write(tmp_path / os.fsdecode(b"events.out.tfevents.\xff"), header())
    run = open_library(tmp_path).state.runs["."]
    assert run.scalars == {"loss": 3}
    assert sorted(problem.file for problem in run.problems) == [f"{NAME}.pipe", "events.out.tfevents.\\xff"]


def test_several_writers_all_stay_followed(tmp_path):
    first, second = make_run(tmp_path, [0]), write(tmp_path / f"{NAME}.2", header(1.8e9))
    library = open_library(tmp_path)
    append(second, scalars([10], wall_time=1.8e9))
    assert steps(library) == [0, 10]
    append(first, scalars([1]))
    assert steps(library) == [0, 1, 10]


def test_a_cut_record_is_a_note_until_the_rest_arrives(tmp_path):
    path, data = make_run(tmp_path, [0]), scalars([1])
    library = open_library(tmp_path)
    for byte in data[:-1]:
        append(path, bytes([byte]))
        assert steps(library) == [0]
        assert [problem.severity for problem in library.state.runs["."].problems] == ["note"]
    append(path, data[-1:])
    assert steps(library) == [0, 1]
    assert library.state.runs["."].problems == ()


def test_only_new_bytes_are_read(tmp_path, monkeypatch):
    path = make_run(tmp_path, range(20_000))
    library, sizes = open_library(tmp_path), []
    read, read_into = LocalFile.read, LocalFile.read_into
    monkeypatch.setattr(LocalFile, "read", lambda file, at, size: sizes.append(size) or read(file, at, size))
    monkeypatch.setattr(LocalFile, "read_into", lambda file, at, to: sizes.append(len(to)) or read_into(file, at, to))
    refresh(library)
    assert sizes == []
    append(path, scalars([20_000]))
    assert len(steps(library)) == 20_001
    assert 0 < sum(sizes) < 1000


@pytest.mark.parametrize(
    "points", [range(100, 102), range(100, 110), range(100, 120)], ids=["shorter", "same", "longer"]
)
@pytest.mark.parametrize("by_rename", [False, True])
def test_a_replaced_file_is_read_afresh(tmp_path, points, by_rename):
    path = make_run(tmp_path, range(1, 11))
    library = open_library(tmp_path)
    make_run(tmp_path / ".new" if by_rename else tmp_path, points).replace(path)
    assert steps(library) == list(points)


def test_a_shortened_file_loses_just_its_end(tmp_path):
    path = make_run(tmp_path, range(10))
    library = open_library(tmp_path)
    os.truncate(path, len(header() + scalars(range(4))))
    assert steps(library) == [0, 1, 2, 3]


def test_a_mended_copy_replaces_a_damaged_one(tmp_path):
    good = header() + scalars(range(100))
    path = write(tmp_path / NAME, good[:1000] + bytes(500) + good[1500:])
    library = open_library(tmp_path)
    assert len(steps(library)) < 100
    write(tmp_path / ".copy", good).replace(path)
    assert steps(library) == list(range(100))
    assert library.state.runs["."].problems == ()


def test_runs_come_and_go_with_their_folder(tmp_path):
    library = open_library(tmp_path / "logs")
    assert library.state.missing_roots == (str(tmp_path / "logs"),)
    for name in "ab":
        make_run(tmp_path / "logs" / name)
    assert list(refresh(library).runs) == ["a", "b"]
    (tmp_path / "logs" / "a" / NAME).unlink()
    assert list(refresh(library).runs) == ["b"]
    shutil.rmtree(tmp_path / "logs")
    assert not refresh(library).runs


def test_a_small_run_is_complete_before_a_large_one(tmp_path):
    write(tmp_path / "a_large" / NAME, header() + scalars(range(1000)) * 300)
    make_run(tmp_path / "small")
    library = Library(parse_roots([str(tmp_path)]))
    library.scan()
    while library.read_events(0) and library.state.runs["small"].loading:
        pass
    assert library.state.runs["a_large"].loading and library.state.runs["small"].scalars == {"loss": 3}
    assert 0 < library.state.unread_bytes < library.state.total_bytes


def test_a_file_is_read_alone(tmp_path):
    write(tmp_path / f"{NAME}.2", header() + scalars([7]))
    assert steps(open_library(make_run(tmp_path, [1]))) == [1]


def test_several_roots_get_names_that_differ(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name in ("a/logs", "b/logs/eval", "lr=0.1", "c"):
        make_run(tmp_path / name)
    assert set(open_library("a/logs", "b/logs", "lr=0.1", "best=c").state.runs) == {
        "a/logs",
        "b/logs/eval",
        "lr=0.1",
        "best",
    }
    with pytest.raises(InputError, match="clashes"):
        parse_roots(["x=a", "x=b"])


def test_a_link_to_an_event_file_beside_it_doubles_nothing(tmp_path):
    (tmp_path / "latest").symlink_to(make_run(tmp_path).name)
    assert steps(open_library(tmp_path)) == [0, 1, 2]


def test_a_hole_that_is_filled_while_the_file_grows_is_read(tmp_path):
    good = header() + scalars(range(100))
    path = write(tmp_path / NAME, good[:1000] + bytes(500) + good[1500:])
    library = open_library(tmp_path)
    write(path, good + scalars([100]), "r+b")
    assert steps(library) == list(range(101))


def test_busy_small_runs_do_not_starve_a_large_one(tmp_path):
    make_run(tmp_path / "large", range(1000))
    small = make_run(tmp_path / "small")
    library = Library(parse_roots([str(tmp_path)]))
    for step in range(3):
        append(small, scalars([step]))
        library.scan()
        library.read_events(0)
    assert library.state.runs["large"].scalars == {"loss": 1000}


def test_an_unreadable_file_and_folder_are_listed_and_block_nothing(tmp_path):
    for name in ("closed", "open", "locked"):
        write(tmp_path / name / NAME, header() + scalars([1]))
    (tmp_path / "closed").chmod(0)
    (tmp_path / "locked" / NAME).chmod(0)
    as_user = ["setpriv", "--bounding-set=-dac_override,-dac_read_search"] * (os.geteuid() == 0)
    listed = json.loads(subprocess.check_output([*as_user, *COMMAND, "ls", tmp_path, "--json"]))
    (tmp_path / "closed").chmod(0o700)
    assert [run["name"] for run in listed["runs"]] == ["locked", "open"]
    problems = listed["problems"] + listed["runs"][0]["problems"]
    assert {p["file"] for p in problems if "read access" in p["message"]} == {"closed", f"locked/{NAME}"}


def two_large_runs(folder):
    for name, first in (("a", 0), ("b", 1000)):
        write(folder / name / NAME, header() + scalars(range(first, first + 1000)) * 200)
    library = Library(parse_roots([str(folder)]))
    library.scan()
    return library


def test_large_files_are_read_side_by_side_and_whole(tmp_path, monkeypatch):
    library, read_block, together = two_large_runs(tmp_path), EventFile.read_block, threading.Barrier(2, timeout=60)

    def meet_then_read(file):
        if not file.last_read:
            together.wait()
        read_block(file)

    monkeypatch.setattr("tfinspect.logdir.reading._MOST_THREADS", 2)
    monkeypatch.setattr(EventFile, "read_block", meet_then_read)
    assert not library.read_events()
    assert steps(library, "a") == [*range(1000)] * 200 and steps(library, "b") == [*range(1000, 2000)] * 200


def test_a_failure_in_a_reading_thread_is_raised_and_loses_nothing(tmp_path, monkeypatch):
    library, read_block, failed = two_large_runs(tmp_path), EventFile.read_block, threading.Event()

    def fail_in_a_helper(file):
        if threading.current_thread().name.startswith("tfinspect-reader"):
            failed.set()
            raise MemoryError
        assert failed.wait(60)
        read_block(file)

    monkeypatch.setattr("tfinspect.logdir.reading._MOST_THREADS", 2)
    monkeypatch.setattr(EventFile, "read_block", fail_in_a_helper)
    with pytest.raises(MemoryError):
        library.read_events()
    monkeypatch.setattr(EventFile, "read_block", read_block)
    assert len(steps(library, "a")) == len(steps(library, "b")) == 200_000


def test_a_read_that_hangs_does_not_keep_the_process_from_ending(tmp_path):
    two_large_runs(tmp_path)
    program = """import sys, threading
from tfinspect.logdir import library, reading, roots
hanging = threading.Barrier(3)
reading._MOST_THREADS, reading.EventFile.read_block = 2, lambda file: (hanging.wait(), threading.Event().wait())
logs = library.Library(roots.parse_roots(sys.argv[1:]))
logs.scan()
threading.Thread(target=logs.read_events, daemon=True).start()
hanging.wait()"""
    assert subprocess.run([sys.executable, "-c", program, tmp_path], timeout=60).returncode == 0


def test_storage_without_file_ids_still_shows_a_replaced_file(tmp_path, monkeypatch):
    monkeypatch.setattr(folders, "_stamp", lambda status: Stamp(status.st_size, status.st_mtime_ns, 0, 0))
    path = write(tmp_path / NAME, header() + scalars(range(100)))
    library = open_library(tmp_path)
    other = write(tmp_path / ".new", header() + scalars(range(100), value=lambda step: -1.0 if step == 50 else step))
    os.utime(other, (1, 1))
    other.replace(path)
    assert refresh(library).runs["."].points("loss").value[50] == -1
