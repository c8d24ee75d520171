"""Which files of a run are found to tell of running out of memory, and what finding that out costs."""

import bz2
import gzip
import json
import os
import random

import pytest

from tests.support.events import NAME, append, header, open_library, refresh, scalars, write
from tests.support.programs import run
from tfinspect.formats.io.files import LocalFile
from tfinspect.formats.oom import log_search
from tfinspect.logdir import reading
from tfinspect.logdir.library import Library
from tfinspect.logdir.roots import parse_roots
from tfinspect.logdir.store import Store
from tfinspect.queries.runs import runs
from tfinspect.queries.workspace import Workspace

MIB = 1 << 20
WORDING = "OOM when allocating tensor with shape[64,512] and type float on /device:GPU:0 by allocator GPU_0_bfc"
ERROR = f"tensorflow.python.framework.errors_impl.ResourceExhaustedError: {WORDING}\n\t [[{{{{node a/b}}}}]]\n"
FILLER = "".join(f"finished number {number}\n" for number in range(100_000))


def logs_of(state):
    return [source.name for found in state.runs.values() for source in found.of_kind("log")]


def unchecked(state):
    problems = [*state.problems, *(problem for found in state.runs.values() for problem in found.problems)]
    return [problem for problem in problems if problem.code == "unchecked"]


def failure_of(state):
    log = Store().log(state.runs["."].of_kind("log")[0])
    return log.failures[log.fatal]


def records(key, text, **others):
    return "".join(json.dumps({**others, key: line}) + "\n" for line in text.splitlines()).encode()


@pytest.fixture
def bytes_read(monkeypatch):
    """The size of each read of a user's file."""
    sizes, read = [], LocalFile.read

    def counted(file, offset, length):
        data = read(file, offset, length)
        sizes.append(len(data))
        return data

    monkeypatch.setattr(LocalFile, "read", counted)
    return sizes


LOGS = {
    "train.log": str.encode,
    "train.log.2024-07-12": str.encode,
    "any.name": str.encode,
    "train.log.gz": lambda text: gzip.compress(text.encode()),
    "killed.gz": lambda text: gzip.compress(text.encode())[:-100],
    "damaged.gz": lambda text: gzip.compress(text.encode())[:-8] + bytes(8),
    "powershell.txt": lambda text: text.replace("\n", "\r\n").encode("utf-16"),
    "mac.txt": lambda text: text.replace("\n", "\r").encode(),
    "compose.txt": lambda text: "".join(f"trainer-1  | {line}\n" for line in text.splitlines()).encode(),
    "train.jsonl": lambda text: records("message", text),
    "levels.jsonl": lambda text: records("said", text, level="INFO"),
    "timed.jsonl": lambda text: records("text", text, time=1.5),
}


@pytest.mark.parametrize("name", LOGS)
def test_a_failure_is_found_in_the_middle_of_a_log_of_any_name(tmp_path, name):
    write(tmp_path / name, LOGS[name](FILLER + ERROR + FILLER))
    state = open_library(tmp_path).state
    assert logs_of(state) == [name] and not unchecked(state)
    failure = failure_of(state)
    assert (failure.line, failure.shape, failure.op) == (100_001, (64, 512), "a/b")


def test_check_reports_a_failure_that_much_output_follows(tmp_path):
    write(tmp_path / "train.log", (ERROR + FILLER).encode())
    assert "[out-of-memory]" in run("check", tmp_path, code=1).stdout


@pytest.mark.parametrize("pack", [bytes, gzip.compress])
def test_a_line_is_judged_whole_wherever_a_block_ends(tmp_path, monkeypatch, pack):
    monkeypatch.setattr(log_search, "BLOCK_BYTES", 1 << 17)
    harmless = "Allocator (G) ran out of memory trying to allocate 2GiB with freed_by_count=0.\n"
    for shift in range(0, 130, 10):
        before = FILLER[: (1 << 17) - shift - 1] + "\n"
        write(tmp_path / f"{shift}/failed.log", pack((before + ERROR).encode()))
        write(tmp_path / f"{shift}/warned.log", pack((before + harmless).encode()))
    assert logs_of(open_library(tmp_path).state) == ["failed.log"] * 13


MENTIONS = {
    "retry": 'if "OOM when allocating tensor with shape" in error or "Dst tensor is not initialized" in error:\n',
    "notes.txt": "We ran out of memory trying to allocate too much.\n",
    "README.md": f"```\n{ERROR}```\n",
    "allocator_test.cc": f'EXPECT_EQ(message, "{WORDING}");\n',
    "launch": f"#!/bin/sh\ncat <<END\n{ERROR}END\n",
}
QUOTES = {
    "questions.jsonl": json.dumps({"title": f"ResourceExhaustedError: {WORDING}", "body": f"Why?\n{ERROR}"}),
    "chat.jsonl": json.dumps({"message": f"I keep getting {WORDING}, any idea?"}),
    "corpus.txt": f"1\tmy model says {WORDING} all the time\n",
    "matcher.scala": f'val example = "{WORDING}"\n// {WORDING}\n',
}


def test_code_and_data_that_mention_the_words_are_no_failure(tmp_path):
    for name, text in (MENTIONS | QUOTES).items():
        write(tmp_path / name, text.encode())
    write(tmp_path / "shard-00001", random.Random(0).randbytes(9000) + ERROR.encode())
    state = open_library(tmp_path).state
    assert not state.runs and {problem.file for problem in unchecked(state)} == set(QUOTES)


def test_a_large_data_set_is_passed_over_and_that_is_said(tmp_path, monkeypatch, bytes_read):
    monkeypatch.setattr(reading, "OTHER_TEXT_BYTES", 3 * MIB)
    write(tmp_path / NAME, header() + scalars(range(3)))
    for number in range(6):
        write(tmp_path / f"shard{number}.txt", FILLER.encode())
    write(tmp_path / "shard6.gz", gzip.compress(FILLER.encode() * 4, 1))
    write(tmp_path / "ends badly.txt", (FILLER * 2 + ERROR).encode())
    write(tmp_path / "progress.txt", ("Epoch 1/9\n" + ERROR + FILLER * 2).encode())
    state = open_library(tmp_path).state
    assert sorted(logs_of(state)) == ["ends badly.txt", "progress.txt"]
    (problem,) = unchecked(state)
    assert problem.file == "shard1.txt" and "5 others beside it were not searched" in problem.message
    assert sum(bytes_read) < 4 * len(FILLER)  # One shard and the log, of more than ten times this length.


def test_a_log_that_cannot_be_unpacked_is_said_to_be_unchecked(tmp_path):
    write(tmp_path / "train.log.bz2", bz2.compress(ERROR.encode()))
    write(tmp_path / "train.log.gz", gzip.compress(b"Epoch 1/2\n")[:-8] + bytes(8))
    first, second = unchecked(open_library(tmp_path).state)
    assert "not with gzip" in first.message and "damaged" in second.message


@pytest.mark.parametrize("opener", [open, gzip.open])
def test_a_growing_log_is_not_read_from_its_start_again(tmp_path, bytes_read, opener):
    with opener(tmp_path / "train.log", "wb") as log:

        def grow(text):
            log.write(text.encode())
            log.flush()
            bytes_read.clear()
            return refresh(library)

        library = open_library(tmp_path)
        grow(FILLER)
        assert not logs_of(grow(ERROR[:70])) and sum(bytes_read) < 100_000
        assert logs_of(grow(ERROR[70:])) == ["train.log"] and sum(bytes_read) < 100_000
        settled = grow(FILLER).runs["."]
        if opener is open:
            assert grow("one more line\n").runs["."].sources == settled.sources
        later = grow(FILLER + ERROR.replace("64,", "32,"))
        assert failure_of(later).shape == (32, 512)


@pytest.mark.parametrize("by_rename", [False, True])
def test_a_log_that_is_written_afresh_is_searched_afresh(tmp_path, by_rename):
    def put(text):
        path = write(tmp_path / ("new" if by_rename else "train.log"), text.encode())
        os.replace(path, tmp_path / "train.log")
        return logs_of(refresh(library))

    library = open_library(tmp_path)
    assert put(FILLER) == []
    assert put(ERROR + FILLER) == ["train.log"]
    assert put(FILLER * 2) == []
    append(tmp_path / "train.log", ERROR.encode())
    assert logs_of(refresh(library)) == ["train.log"]
    os.remove(tmp_path / "train.log")
    assert not refresh(library).runs


def test_a_run_is_loading_until_its_logs_are_searched(tmp_path):
    write(tmp_path / NAME, header() + scalars(range(3)))
    write(tmp_path / "train.log", (FILLER * 5 + ERROR).encode())
    library = Library(parse_roots([str(tmp_path)]))
    library.scan()
    assert library.read_events(0) and library.state.runs["."].loading and library.state.runs["."].scalars
    assert library.state.unread_bytes and not logs_of(library.state)
    assert not library.read_events()
    assert logs_of(library.state) == ["train.log"] and not runs(Workspace(library.state, Store(), "")).loading
