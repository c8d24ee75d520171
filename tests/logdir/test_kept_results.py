"""Parsed profiles in the cache on disk."""

import json
import os
import shutil
import time

import pytest

from tests.support.clusters import MATMUL, capture, gpu_host
from tests.support.programs import run_json, run_process
from tfinspect.formats import loading
from tfinspect.formats.io.disk_cache import DiskCache
from tfinspect.logdir import captures, kept_results
from tfinspect.logdir.opening import open_source
from tfinspect.logdir.store import Store


def write_capture(folder, kernel_ms=50, hosts=1):
    """Each host's file is large enough to be kept."""
    planes = gpu_host(lambda gpu, step: [(MATMUL, 1, kernel_ms)], steps=range(2), note="x" * kept_results.LEAST_BYTES)
    return capture(folder / "logs", [planes] * hosts)


@pytest.fixture
def entries(tmp_path, monkeypatch):
    """Lists the entries of an empty cache, for which every file counts as settled."""
    monkeypatch.setenv("TFINSPECT_CACHE_DIR", str(tmp_path / "cache"))
    monkeypatch.setattr(kept_results, "SETTLING_NS", 0)
    return lambda: list(tmp_path.glob("cache/*/*"))


@pytest.fixture
def parsed(monkeypatch):
    """The names of the files that this process parses."""
    names, load = [], loading.load

    def counted(source):
        names.append(os.path.basename(source.path))
        return load(source)

    monkeypatch.setattr(loading, "load", counted)
    monkeypatch.setattr(captures, "load", counted)
    return names


def kernel_us(logdir):
    return run_json("ops", logdir)["kernel_us"]


def test_a_second_process_answers_the_same_without_a_parser(tmp_path, entries):
    logdir = write_capture(tmp_path)
    first = run_json("ops", logdir)
    second = run_process("ops", logdir, "--json", env=os.environ | {"PYTHONPROFILEIMPORTTIME": "1"})
    assert "tfinspect.logdir.store" in second.stderr and "profiles.xplane" not in second.stderr
    assert json.loads(second.stdout) == first


def test_a_table_is_kept_for_just_its_own_question(tmp_path, entries, monkeypatch):
    logdir = write_capture(tmp_path)
    questions = [[], ["--by", "kernel"], ["--steps", "1"], ["--filter", "nothing"]]
    answers = [run_json("ops", logdir, *question) for question in questions]
    assert len({json.dumps(answer) for answer in answers}) == len(questions)
    monkeypatch.delattr(Store, "profile")
    assert [run_json("ops", logdir, *question) for question in questions] == answers


def test_a_file_that_is_rewritten_with_the_same_size_and_time_is_parsed_again(tmp_path, entries, parsed):
    logdir = write_capture(tmp_path, kernel_ms=50)
    (path,) = logdir.rglob("*.pb")
    before = path.stat()
    assert kernel_us(logdir) == kernel_us(logdir) == 100_000 and len(parsed) == 1
    time.sleep(0.02)  # The file system's clock ticks.
    write_capture(tmp_path, kernel_ms=60)
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))
    assert path.stat().st_size == before.st_size and kernel_us(logdir) == 120_000


def test_of_several_hosts_only_the_changed_one_is_parsed_again(tmp_path, entries, parsed):
    logdir = write_capture(tmp_path, hosts=3)
    first = run_json("ops", logdir)
    parsed.clear()
    os.utime(next(logdir.rglob("worker1.*")), (1, 1))
    assert run_json("ops", logdir) == first and parsed == ["worker1.xplane.pb"]


def test_a_file_that_has_just_changed_is_not_kept(tmp_path, entries, monkeypatch):
    monkeypatch.setattr(kept_results, "SETTLING_NS", 3600 * 10**9)
    logdir = write_capture(tmp_path)
    os.utime(next(logdir.rglob("*.pb")), (1, 1))
    assert kernel_us(logdir) == 100_000 and not entries()


def test_nor_is_one_that_changes_while_it_is_parsed(tmp_path, entries):
    _, source = open_source(str(write_capture(tmp_path)), "profile")
    kept_results.kept_on_disk(source, "test", lambda: os.utime(source.path, (1, 1)))
    assert not entries()
    kept_results.kept_on_disk(source, "test", lambda: None)
    assert entries()


def test_nor_is_a_small_one(tmp_path, entries):
    assert kernel_us(capture(tmp_path / "logs", [gpu_host(lambda gpu, step: [(MATMUL, 1, 5)])])) and not entries()


def test_problems_name_the_path_that_was_asked_for(tmp_path, entries):
    (path,) = write_capture(tmp_path).rglob("*.pb")
    path.write_bytes(path.read_bytes()[:-20])
    os.link(path, tmp_path / path.name)
    for each in (path, tmp_path / path.name):
        profile = Store().profile(open_source(str(each), "profile")[1])
        assert {problem.file for problem in profile.problems} == {str(each)}


@pytest.mark.parametrize("damage", ["cut", "no pickle", "deleted"])
def test_a_damaged_or_deleted_entry_is_made_again(tmp_path, entries, parsed, monkeypatch, damage):
    logdir = write_capture(tmp_path)
    with monkeypatch.context() as patch:
        if damage == "no pickle":  # Its checksum is right.
            put = DiskCache.put
            patch.setattr(DiskCache, "put", lambda cache, key, pieces: put(cache, key, [pieces[0], bytes(64)]))
        first = run_json("ops", logdir)
    for entry in entries() if damage == "cut" else ():
        entry.write_bytes(entry.read_bytes()[:-1])
    if damage == "deleted":
        shutil.rmtree(tmp_path / "cache")
    assert run_json("ops", logdir) == first and len(parsed) == 2
    assert run_json("ops", logdir) == first and len(parsed) == 2
