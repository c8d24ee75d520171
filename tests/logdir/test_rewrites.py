"""Event files whose middle changes while both of their ends stay the same."""

import os
import random

import pytest
from tensorboard.compat.proto import config_pb2, graph_pb2

from tests.support.events import NAME, append, event, header, open_library, refresh, scalars, write
from tests.support.programs import wait_for
from tfinspect.formats.events.reader import EventReader
from tfinspect.formats.io.files import LocalFile
from tfinspect.logdir import rewrites

#: About 4 KiB of events.
ROUND = scalars(range(1, 101))


class Clock:
    now = 0.0


@pytest.fixture(autouse=True)
def clock(monkeypatch):
    clock = Clock()
    monkeypatch.setattr("tfinspect.logdir.event_file.monotonic", lambda: clock.now)
    return clock


@pytest.fixture(autouse=True)
def _lower_limits(monkeypatch):
    """Makes a file of 2 MiB count as a very large one, whose check takes several turns."""
    monkeypatch.setattr(rewrites, "_CHEAP_BYTES", 1 << 20)
    monkeypatch.setattr(rewrites, "_TURN_BYTES", 1 << 19)


@pytest.fixture
def bytes_read(monkeypatch):
    sizes, read_into = [], LocalFile.read_into
    monkeypatch.setattr(LocalFile, "read_into", lambda file, at, to: sizes.append(len(to)) or read_into(file, at, to))
    return sizes


def content(middle, rounds, more=0):
    half = ROUND * (rounds // 2)
    return header() + half + scalars([500], value=lambda step: middle) + half + scalars(range(600, 600 + more))


def put(path, data, how):
    """Each change gets a later time, which a coarse clock would not give it."""
    before = path.stat()
    if how == "rename":
        write(path.with_name(".copy"), data).replace(path)
    else:
        write(path, data, {"overwrite": "r+b", "truncate": "wb"}[how])
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns + 10**9))


def points(library):
    return refresh(library).runs["."].points("loss")


def middle(library):
    found = points(library)
    return found.value[found.step == 500].item()


@pytest.mark.parametrize("rounds", [2, 150, 600], ids=["small", "medium", "large"])
@pytest.mark.parametrize("more", [0, 3], ids=["same-size", "longer"])
@pytest.mark.parametrize("how", ["rename", "overwrite", "truncate"])
def test_a_changed_middle_is_read(tmp_path, clock, how, more, rounds):
    path = write(tmp_path / NAME, content(1, rounds))
    library = open_library(tmp_path)
    put(path, content(2, rounds, more), how)
    looks_like_growth = how != "rename" and more and rounds > 2
    if looks_like_growth:
        refresh(library)
        clock.now += 5
    assert middle(library) == 2
    assert len(points(library)) == 100 * rounds + 1 + more


def test_a_changed_middle_is_read_in_a_file_that_never_rests(tmp_path, clock):
    path = write(tmp_path / NAME, content(1, 600))
    library = open_library(tmp_path)
    put(path, content(2, 600, more=1), "overwrite")
    for step in range(250):
        clock.now += 1
        append(path, scalars([1000 + step]))
        refresh(library)
    assert middle(library) == 2


def test_a_file_that_is_replaced_while_it_is_first_read_or_checked(tmp_path):
    path = write(tmp_path / NAME, content(1, 600))
    for turns in range(1, 12):
        put(path, content(1, 600), "rename")
        library = open_library(tmp_path)
        if turns < 4:
            library.read_again(str(path))
        put(path, content(1, 600, more=1), "rename")
        library.scan()
        for _ in range(turns % 6):
            library.read_events(0)
        put(path, content(2, 600, more=2), "rename")
        assert middle(library) == 2


def test_a_large_file_that_grows_on_a_network_mount_is_checked_only_when_it_ends(tmp_path, clock, bytes_read):
    path = write(tmp_path / NAME, content(1, 600))
    library = open_library(tmp_path)
    bytes_read.clear()
    for step in range(40):
        append(path, scalars([1000 + step]))
        refresh(library)
        clock.now += 1.5
        os.utime(path, (step, step))
        for _ in range(2):
            refresh(library)
            clock.now += 1
    assert points(library).step[-1] == 1039 and sum(bytes_read) < 10_000
    for _ in range(5):
        clock.now += 1000
        refresh(library)
    assert path.stat().st_size <= sum(bytes_read) < path.stat().st_size + 10_000


def test_a_longer_copy_of_itself_is_not_parsed_again_and_keeps_showing_new_points(tmp_path, monkeypatch):
    path = write(tmp_path / NAME, content(1, 600))
    library, offsets, read = open_library(tmp_path), [], EventReader.read
    size = path.stat().st_size
    monkeypatch.setattr(EventReader, "read", lambda self, file: offsets.append(self.records.offset) or read(self, file))
    for more in range(1, 16):  # It is replaced more often than it can be checked.
        put(path, content(1, 600, more), "rename")
        library.scan()
        library.read_events(0)
    assert library.state.runs["."].points("loss").step[-1] > 605
    assert points(library).step[-1] == 614 and min(offsets) == size


@pytest.mark.parametrize("seed", range(8))
def test_after_any_changes_the_points_are_those_of_a_fresh_reading(tmp_path, clock, seed):
    rng = random.Random(seed)
    data = content(0, rng.choice([2, 150, 300]))
    path = write(tmp_path / NAME, data)
    library = open_library(tmp_path)
    for number in range(12):
        at = rng.randrange(len(data))
        edited = data[:at] + data[at:].replace(scalars([50]), scalars([50], value=lambda step: -1), 1)
        damaged = data[:at] + bytes(20) + data[at + 20 :]
        data = rng.choice([data, edited, edited, damaged]) + scalars(range(number))[: rng.choice([0, 30, 1000])]
        put(path, data, rng.choice(["rename", "overwrite", "truncate"]))
        clock.now += rng.random()
        library.scan()
        library.read_events(rng.choice([0, float("inf")]))
    clock.now += 60
    assert points(library).value.tolist() == points(open_library(tmp_path)).value.tolist()


@pytest.mark.parametrize("how", ["rename", "overwrite"])
def test_a_served_graph_and_profile_follow_the_file(tmp_path, serve, how):
    def with_node(name):
        graph = graph_pb2.GraphDef(node=[{"name": name, "op": "MatMul"}])
        node = {"node_name": name, "all_start_micros": 1, "op_end_rel_micros": 9, "all_end_rel_micros": 9}
        stats = config_pb2.RunMetadata(step_stats={"dev_stats": [{"device": "/device:CPU:0", "node_stats": [node]}]})
        profile = {"tag": "step1", "run_metadata": stats.SerializeToString()}
        return (
            header() + ROUND + event(graph_def=graph.SerializeToString()) + event(tagged_run_metadata=profile) + ROUND
        )

    path = write(tmp_path / NAME, with_node("old_name"))
    server = serve("--logdir", tmp_path).loaded()

    def both_show(name):
        return all(name in server.http.get(f"api/v1/{view}", params={"run": "."}).text for view in ("graph", "ops"))

    assert both_show("old_name")
    put(path, with_node("new_name"), how)
    assert wait_for(lambda: both_show("new_name"))
