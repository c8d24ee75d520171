"""The findings `stalled` and `killed`, on journals that are made up."""

import time
from dataclasses import replace

import pytest

from tests.support.journals import BEGAN, EXECUTE, FIT, GIB, KERAS_FIT, LOADER, SCRIPT, start, usage, write_journal
from tests.support.xla_errors import ACTIVATIONS, gpu_error
from tfinspect.analysis.stops.waits import wait_of
from tfinspect.model.frames import Frame
from tfinspect.model.journal import End, Loop, Stall, ThreadStack
from tfinspect.queries.findings.check import check
from tfinspect.queries.workspace import open_workspace


def library(name, function):
    return Frame(f"/usr/lib/python3.11/{name}", 0, function)


WAIT = library("threading.py", "wait")
LOOP = ThreadStack("MainThread", "loop", (FIT, KERAS_FIT, EXECUTE))
STARVED = ThreadStack("Dummy-1", "input", (LOADER, library("queue.py", "get"), WAIT))
AHEAD = ThreadStack("Dummy-1", "input", (LOADER, library("queue.py", "put"), WAIT))
STALL = Stall(BEGAN + 100, BEGAN + 160, 30, "step", 0.0, (LOOP, STARVED))
RESUMED = replace(STALL, has_resumed=True)
KILL = End(BEGAN + 160, "signal", name="SIGKILL", by_oom_killer=False, in_loop=True, step=29, where=FIT)
EXIT = End(BEGAN + 200, "exit", 0, step=99)
ROOMY, FULL = usage(BEGAN + 159), usage(BEGAN + 159, 15 * GIB, limit_is_cgroup=True)


@pytest.fixture
def findings(tmp_path):
    def of(*entries, first=None):
        write_journal(tmp_path, [first or start(), *entries])
        return check(open_workspace(str(tmp_path))).findings

    return of


@pytest.mark.parametrize(
    ("called", "line", "kind"),
    [
        ([library("multiprocessing/queues.py", "get"), library("multiprocessing/connection.py", "_recv")], "", "queue"),
        ([library("multiprocessing/pool.py", "map"), WAIT], "", "subprocess"),
        ([library("urllib/request.py", "urlopen"), library("socket.py", "readinto")], "", "socket"),
        ([library("site-packages/horovod/tensorflow/__init__.py", "allreduce"), EXECUTE], "", "collective"),
        ([library("bdb.py", "trace_dispatch"), library("cmd.py", "cmdloop")], "", "prompt"),
        ([WAIT], "", "lock"),
        ([], "with self.cache_lock:", "lock"),
        ([], "answer = input('Go on?')", "prompt"),
        ([], "x = preprocess_input(x)", ""),
        ([], "sleep(9)  # in place of input()", "sleep"),
    ],
)
def test_a_stack_says_what_its_thread_waits_for(called, line, kind):
    wait = wait_of(ThreadStack("T", "loop", (FIT, LOADER, *called)), {SCRIPT: {LOADER.line: line}})
    assert (wait.kind, wait.where) == (kind, LOADER)


@pytest.mark.parametrize(
    ("threads", "part", "line", "waits_for"),
    [
        ((LOOP, STARVED), "step", LOADER.line, "queue"),
        ((LOOP, AHEAD), "step", FIT.line, "tensorflow"),
        ((LOOP, replace(STARVED, role="other")), "step", FIT.line, "tensorflow"),
        ((replace(LOOP, frames=(FIT, WAIT)), STARVED), "python", FIT.line, "lock"),
    ],
)
def test_the_line_is_of_the_thread_that_holds_the_loop_up(findings, threads, part, line, waits_for):
    (found,) = findings(replace(STALL, threads=threads, part=part))
    assert (found.id, found.severity, found.line) == ("stalled", "error", line)
    assert (found.measurements["waits_for"], found.measurements["stalled_seconds"]) == (waits_for, 60)
    assert f"train.py:{FIT.line}" in found.message and f"train.py:{LOADER.line}" in found.message


@pytest.mark.parametrize(
    ("entries", "expected"),
    [
        ([ROOMY, EXIT], []),
        ([STALL, KILL], [("stalled", "error"), ("killed", "error")]),
        ([replace(STALL, is_busy=True)], [("stalled", "warning")]),
        ([STALL, RESUMED, EXIT], [("stalled", "warning")]),
        ([STALL, RESUMED, replace(EXIT, time=BEGAN + 9000)], [("stalled", "info")]),
        ([replace(RESUMED, is_busy=True), EXIT], [("stalled", "info")]),
        ([RESUMED, End(BEGAN + 161, "error", name="KeyboardInterrupt", step=29)], [("stalled", "error")]),
        ([RESUMED, End(BEGAN + 161, "error", name="ValueError", step=35)], [("stalled", "warning")]),
        ([replace(RESUMED, part="validation"), EXIT], []),
        ([replace(STALL, part="save"), EXIT], []),
        ([replace(STALL, part="save")], [("stalled", "error")]),
        ([Loop(BEGAN, "predict", FIT), replace(STALL, part="python")], [("stalled", "info")]),
        ([Loop(BEGAN, "predict", FIT), replace(RESUMED, part="python"), EXIT], []),
        ([Loop(BEGAN, "predict", FIT), STALL], [("stalled", "error")]),
        ([replace(STALL, threads=())], [("stalled", "error")]),
    ],
)
def test_a_stall_is_as_grave_as_its_outcome(findings, entries, expected):
    assert [(found.id, found.severity) for found in findings(*entries)] == expected


@pytest.mark.parametrize(
    ("last", "end", "title", "says"),
    [
        (ROOMY, replace(KILL, by_oom_killer=True), "Killed for lack of memory", "The kernel killed"),
        (FULL, KILL, "Killed", "its cgroup's 16.0 GiB 94% full. It may have been killed for its memory, or else"),
        (ROOMY, KILL, "Killed", "counted no kill for lack of memory"),
        (ROOMY, replace(KILL, by_oom_killer=None), "Killed", "a scheduler sent it, or else one large allocation"),
        (ROOMY, replace(KILL, name="SIGTERM"), "Killed", "SIGTERM after step 29, when it held 1.00 GiB"),
        (ROOMY, replace(KILL, name="SIGSEGV"), "Crashed", "SIGSEGV"),
        (ROOMY, replace(KILL, how="unknown", name=""), "Ended abruptly", "killed, crashed, or called os._exit"),
    ],
)
def test_a_death_is_put_down_to_memory_only_with_evidence(findings, last, end, title, says):
    (found,) = findings(last, end)
    assert (found.id, found.title, found.line) == ("killed", title, FIT.line) and says in found.message
    assert found.measurements["memory_bytes"] == last.memory_bytes


@pytest.mark.parametrize("signal", ["SIGSEGV", "SIGABRT"])
def test_a_crash_with_a_failed_allocation_leads_to_that(findings, tmp_path, signal):
    crash = replace(KILL, name=signal)
    (alone,) = findings(ROOMY, crash)
    assert "built for each other" in alone.advice and "allocation" not in alone.message

    (tmp_path / "out_of_memory.log").write_text(gpu_error(ACTIVATIONS))
    cause, symptom = findings(ROOMY, crash)
    assert (cause.id, symptom.id, symptom.line) == ("out-of-memory", "killed", FIT.line)
    assert "a failed allocation" in symptom.message and symptom.advice.startswith("Fix the lack of memory first.")


@pytest.mark.parametrize(
    ("end", "is_child", "is_found"),
    [
        (replace(KILL, name="SIGINT"), False, False),
        (replace(KILL, name="SIGPIPE"), False, False),
        (replace(KILL, name="SIGTERM", in_loop=False), True, False),
        (replace(KILL, name="SIGTERM"), True, True),
        (replace(KILL, name="SIGSEGV", in_loop=False), True, True),
        (replace(KILL, how="unknown", name=""), True, False),
        (End(BEGAN + 160, "unwatched"), False, False),
    ],
)
def test_an_ending_that_was_meant_is_no_finding(findings, end, is_child, is_found):
    assert bool(findings(ROOMY, end, first=replace(start(), is_child=is_child))) == is_found


@pytest.mark.parametrize(("last", "age", "titles"), [(FULL, 600, ["Possibly killed"]), (FULL, 5, []), (ROOMY, 600, [])])
def test_a_journal_that_breaks_off_counts_only_with_memory_nearly_full(findings, last, age, titles):
    assert [found.title for found in findings(replace(last, time=time.time() - age))] == titles
