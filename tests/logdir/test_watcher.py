import os
import shutil
from itertools import count

import pytest

from tests.support.events import NAME, append, header, scalars, write
from tests.support.programs import wait_for
from tfinspect.logdir.library import Library
from tfinspect.logdir.roots import parse_roots
from tfinspect.logdir.watcher import Watcher, poll_wait

NEVER = 3600


@pytest.fixture(params=["events only", "poll only"])
def watch(request):
    watchers = []

    def start(path):
        library = Library(parse_roots([str(path)]))
        by_events = request.param == "events only"
        watchers.append(Watcher(library, NEVER if by_events else 0.1, use_events=by_events))
        watchers[-1].start()
        wait_for(lambda: library.state.scanned)
        return lambda **wanted: wait_for(
            lambda: {name: run.scalars.get("loss") for name, run in library.state.runs.items()} == wanted, 20
        )

    yield start
    for watcher in watchers:
        watcher.stop()


def test_a_log_directory_through_its_life(tmp_path, watch):
    logs = tmp_path / "not" / "yet"
    comes_to = watch(logs)
    for _ in range(2):
        path = write(logs / "a" / NAME, header() + scalars([0]))
        assert comes_to(a=1)
        append(path, scalars([1]))
        assert comes_to(a=2)
        append(path, scalars([2]))
        assert comes_to(a=3)
        (logs / "a").rename(logs / "b")
        assert comes_to(b=3)
        shutil.rmtree(logs)
        assert comes_to()


def test_a_run_folder_that_is_deleted_and_made_again_at_once(tmp_path, watch):
    comes_to = watch(tmp_path)
    for points in range(1, 5):
        shutil.rmtree(tmp_path / "a", ignore_errors=True)
        path = write(tmp_path / "a" / NAME, header(points) + scalars(range(10 * points)))
        assert comes_to(a=10 * points)
        append(path, scalars([99]))
        assert comes_to(a=10 * points + 1)


def test_changes_behind_symlinks(tmp_path, watch):
    paths = [write(tmp_path / name / NAME, header() + scalars([0])) for name in ("x", "y")]
    (tmp_path / "logs" / "file").mkdir(parents=True)
    (tmp_path / "logs" / "folder").symlink_to(tmp_path / "x")
    (tmp_path / "logs" / "file" / NAME).symlink_to(paths[1])
    comes_to = watch(tmp_path / "logs")
    for points in range(2, 5):
        for path in paths:
            append(path, scalars([points]))
        assert comes_to(folder=points, file=points)


def test_a_link_that_is_pointed_elsewhere_and_a_name_that_is_not_utf8(tmp_path, watch):
    paths = [write(tmp_path / name / NAME, header() + scalars(range(n))) for name, n in (("x", 1), ("y", 5))]
    (logs := tmp_path / "logs").mkdir()
    (logs / "latest").symlink_to(tmp_path / "x")
    comes_to = watch(logs)
    assert comes_to(latest=1)
    write(logs / os.fsdecode(b"\xff"), b"")
    (logs / ".new").symlink_to(tmp_path / "y")
    (logs / ".new").replace(logs / "latest")
    for points in range(5, 8):
        assert comes_to(latest=points)
        append(paths[1], scalars([points]))


@pytest.mark.parametrize(("wasted_seconds", "seconds"), [(0, 5), (0.01, 5), (0.05, 10), (2, 15)])
def test_a_costly_poll_that_finds_nothing_stretches_the_wait(wasted_seconds, seconds):
    assert poll_wait(5, wasted_seconds) == pytest.approx(seconds)


def test_a_poll_that_finds_something_keeps_the_wait_short(tmp_path, monkeypatch):
    path, wasted = write(tmp_path / NAME, header()), []

    def append_after_the_third(poll_seconds, wasted_seconds):
        wasted.append(wasted_seconds > 0)
        if len(wasted) == 3:
            append(path, scalars([0]))
        return 0

    monkeypatch.setattr("tfinspect.logdir.watcher.poll_wait", append_after_the_third)
    monkeypatch.setattr("time.thread_time", count().__next__)
    watcher = Watcher(Library(parse_roots([str(tmp_path)])), NEVER, use_events=False)
    watcher.start()
    wait_for(lambda: len(wasted) > 5)
    watcher.stop()
    assert wasted[:6] == [False, False, True, False, False, True]
