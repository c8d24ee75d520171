"""A capture that is read host by host and reduced in shards answers as one that is read and reduced in one piece."""

import gzip
import json
import random
import shutil

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.support.clusters import ALL_REDUCE, INPUT, MATMUL, TO_DEVICE, capture, gpu_host, instruction, timed, tpu_host
from tests.support.events import write
from tests.support.profiles import messages, open_profile
from tests.support.xplanes import gpu_steps
from tfinspect.analysis.profiles import across_shards
from tfinspect.analysis.profiles import timeline as layout
from tfinspect.display.output import to_json
from tfinspect.formats.profiles import hosts
from tfinspect.logdir import captures, store
from tfinspect.model import stored_columns
from tfinspect.model.problem import InputError
from tfinspect.model.stored_columns import Shelf, join, plus
from tfinspect.queries.memory.overview import memory_overview
from tfinspect.queries.memory.profile_memory import BatchQuestion
from tfinspect.queries.profiles import timeline
from tfinspect.queries.profiles.opening import TimeChoice
from tfinspect.queries.profiles.ops import RowChoice, time_table
from tfinspect.queries.profiles.outline import profile_outline
from tfinspect.queries.profiles.trace import trace_pieces
from tfinspect.queries.report.contents import report
from tfinspect.queries.workspace import open_workspace

CAPTURE = "plugins/profile/capture"


def straggler(folder):
    """Host 2 computes longest, and its clock is far off. A host without kernels only copies."""

    def work(host, gpu, step):
        compute_ms = (70 if host == 2 else 30) + random.Random(f"{host} {gpu} {step}").uniform(0, 6)
        return [
            (INPUT, 0, 2),
            (TO_DEVICE, 2, 3),
            (MATMUL, 5, compute_ms),
            (ALL_REDUCE, 5 + compute_ms, 90 - compute_ms),
        ]

    planes = [gpu_host(lambda *where, host=host: work(host, *where), gpus=2) for host in range(3)]
    only_copies = gpu_host(lambda gpu, step: [(TO_DEVICE, 10, 20)])
    return capture(folder, [*planes, only_copies, only_copies], [0, 45, 7000, 0, 3])


def eleven_hosts(folder):
    """They have allocations, and their names sort differently as text and as numbers."""
    return capture(folder, [gpu_steps()] * 11, [number % 3 for number in range(11)])


def without_links(folder):
    """No kernel says what launched it, and the first host has kernels that name no op."""
    nameless = gpu_steps()
    for *_, stats in nameless["/device:GPU:0"]["Stream #14(Compute)"]:
        stats.pop("tf_op", None)
    planes = [nameless, gpu_steps(), gpu_steps()]
    for events in (events for host in planes for lines in host.values() for events in lines.values()):
        for *_, stats in events:
            stats.pop("correlation_id", None)
    return capture(folder, planes)


def nameless_kernels(folder):
    planes = gpu_host(lambda gpu, step: [((MATMUL[0], ""), 1, 50), (("relu", ""), 60, 5)], steps=range(3))
    planes["/host:CPU"]["python"] += [timed("net/a/MatMul:MatMul", step * 100 + 0.2, 1) for step in range(3)]
    return capture(folder, [planes, planes, {"/host:CPU": {}}], [1, 0, 0])


def tpu_pod(folder):
    def ops(core, at):
        body = [instruction("fusion.1", "loop fusion", at + 5, 20 + core, op="net/dense/dot")]
        return [instruction("while.1", "while", at, 60), *body, instruction("all-reduce.1", "all-reduce", at + 60, 30)]

    return capture(folder, [tpu_host(ops, cores=2)] * 3, [0, 2, 1])


def tiny_ops(folder):
    """Hosts without accelerators, whose ops overlap each other's only in part."""

    def host(number):
        steps = [timed("train", step * 2, 2, step_num=step) for step in range(4)]
        starts_ms = [step * 2 + (op * 6 + number) / 1000 for step in range(4) for op in range(300)]
        ops = [timed(f"net/l{op % 5}/Add:AddV2", at, (2 + op % 2) / 1000) for op, at in enumerate(starts_ms)]
        return {"/host:CPU": {"python": steps, "tf_Compute/1": ops}}

    return capture(folder, [host(number) for number in range(3)])


def chrome_traces(folder, process="/host:CPU"):
    for host in range(3):
        events = [{"ph": "M", "name": "process_name", "pid": 1, "args": {"name": process}}]
        for step in range(4):
            where = {"ph": "X", "pid": 1, "tid": 1, "ts": 1000 * step + 7 * (3 - host)}
            events.append({**where, "name": "train", "dur": 900, "args": {"step_num": step}})
            events.append({**where, "name": f"net/l{host}/MatMul:MatMul", "dur": 100 + step + 10 * host})
        write(folder / CAPTURE / f"worker{host}.trace.json.gz", gzip.compress(json.dumps(events).encode()))
    return folder


def answers(logdir):
    """What the commands and the pages say of a capture, as JSON."""
    workspace = open_workspace(str(logdir))
    outline = profile_outline(workspace)
    a_range = TimeChoice(start_ns=outline.end_ns // 7, end_ns=outline.end_ns // 2)
    tables = [time_table(workspace, rows=RowChoice(by)) for by in ("op", "type", "scope", "layer", "kernel")]
    tables += [time_table(workspace, time=time) for time in (a_range, TimeChoice(outline.steps[-1].name))]
    found = {"outline": outline, "tables": tables, "report": report(workspace)}
    if outline.allocators:
        found["memory"] = memory_overview(workspace, batch=BatchQuestion())
    for everything in (False, True):
        chosen, search = timeline.TimelineChoice(everything=everything), timeline.Search(text="m")
        screen = timeline.Screen(range(200), a_range.start_ns, outline.end_ns // 40, 30)
        shown = timeline.slices_on_screen(workspace, chosen, screen, search)
        some = [int(row.slice[0]) for row in shown.rows][::3]
        found[f"timeline {everything}"] = [
            timeline.tracks(workspace, chosen),
            [(row.row, row.slice, row.count, row.start_ns, row.duration_ns) for row in shown.rows + shown.marked],
            [shown.labels[label] for row in shown.rows for label in row.label.tolist()],
            [timeline.one_slice(workspace, chosen, index, search, a_range) for index in (None, *some)],
            [timeline.next_match(workspace, chosen, search, index, 0, way) for index in some for way in (True, False)],
        ]
    return json.loads(to_json(found), parse_float=lambda text: float(f"{float(text):.11g}"))


def in_one_piece(logdir, monkeypatch, ask=answers):
    """Has all the files read into one builder."""
    with monkeypatch.context() as patch:
        patch.setattr(captures, "join_hosts", lambda hosts: None)
        return ask(logdir)


def make_everything_large(monkeypatch, shard_slices=1, rows=16):
    monkeypatch.setattr(hosts, "SHARD_SLICES", shard_slices)
    monkeypatch.setattr(across_shards, "BATCH_ROWS", 4 * rows)
    monkeypatch.setattr(layout, "STRETCH_SLICES", 4 * rows)
    monkeypatch.setattr(stored_columns, "BLOCK_ROWS", rows)
    monkeypatch.setattr(stored_columns, "_STRETCH_ROWS", 3 * rows)
    monkeypatch.setattr(stored_columns, "_IN_MEMORY_BYTES", 100)


@pytest.mark.parametrize(
    "written", [straggler, eleven_hosts, without_links, nameless_kernels, tpu_pod, tiny_ops, chrome_traces]
)
def test_shards_give_the_same_answers_and_no_column_of_all_slices_is_ever_read(tmp_path, monkeypatch, written):
    logdir = written(tmp_path)
    expected = in_one_piece(logdir, monkeypatch)
    assert not open_profile(logdir).shards and answers(logdir) == expected
    slices = len(open_profile(logdir))
    make_everything_large(monkeypatch, 70 if written is eleven_hosts else 1, 128 if written is tiny_ops else 16)
    assert len(open_profile(logdir).shards) > 1
    read_whole, copy = [], stored_columns.StoredColumn.copy
    monkeypatch.setattr(stored_columns.StoredColumn, "copy", lambda own: read_whole.append(len(own)) or copy(own))
    assert answers(logdir) == expected
    assert slices not in read_whole


@pytest.mark.parametrize("name", ["xla", pytest.param("plain", marks=pytest.mark.long)])
def test_so_do_copies_of_a_real_profile_with_allocations(tmp_path, monkeypatch, memory_runs, name):
    (real,) = (memory_runs / "profiles" / name).rglob("*.xplane.pb")
    (tmp_path / CAPTURE).mkdir(parents=True)
    for host in "ab":
        shutil.copy(real, tmp_path / CAPTURE / f"{host}.xplane.pb")
    expected = in_one_piece(tmp_path, monkeypatch)
    make_everything_large(monkeypatch, rows=256)
    assert expected["memory"]["allocators"] and answers(tmp_path) == expected


def test_an_exported_trace_is_the_same_too(tmp_path, monkeypatch):
    def exported(logdir):
        return b"".join(trace_pieces(open_workspace(str(logdir))))

    expected = in_one_piece(eleven_hosts(tmp_path), monkeypatch, exported)
    make_everything_large(monkeypatch)
    assert exported(tmp_path) == expected


def test_workers_read_the_hosts_and_a_damaged_one_is_named(tmp_path, monkeypatch):
    logdir = straggler(tmp_path)
    damaged = logdir / CAPTURE / "worker1.xplane.pb"
    damaged.write_bytes(damaged.read_bytes()[:-300])
    expected = in_one_piece(logdir, monkeypatch)
    monkeypatch.setattr(store, "_PARALLEL_XPLANE_BYTES", 0)
    monkeypatch.setattr(captures, "load", None)  # Only a worker can read now.
    assert answers(logdir) == expected
    assert str(damaged) in [problem["file"] for problem in expected["outline"]["problems"]]


def test_a_host_that_is_gone_is_a_problem_beside_the_others(tmp_path):
    workspace = open_workspace(str(eleven_hosts(tmp_path)))
    (tmp_path / CAPTURE / "worker0.xplane.pb").unlink()
    profile = workspace.store.profile(workspace.source("profile", None, None)[1])
    assert "It does not exist" in messages(profile) and len({lane.host for lane in profile.lanes}) == 10


def test_traces_that_mean_something_only_together_are_read_together(tmp_path, monkeypatch):
    """Alone, the last would pass for an unknown program's, in which everything counts as an op."""
    logdir = chrome_traces(tmp_path)
    write(logdir / CAPTURE / "worker3.trace.json", b'[{"ph": "X", "name": "sleep", "ts": 1, "dur": 5}]')
    assert "sleep" not in [label.op for label in open_profile(logdir).labels]
    assert answers(logdir) == in_one_piece(logdir, monkeypatch)


def test_a_temporary_folder_that_cannot_be_written_is_explained(tmp_path, monkeypatch):
    make_everything_large(monkeypatch)
    monkeypatch.setenv("TMPDIR", str(tmp_path / "missing"))
    with pytest.raises(InputError, match=r"missing: a large profile needs a temporary file.*TMPDIR"):
        open_profile(eleven_hosts(tmp_path))


@given(st.lists(st.lists(st.integers(-(2**63), 2**63 - 4) | st.integers(0, 300), max_size=9), min_size=1), st.data())
def test_a_stored_column_equals_its_array(pieces, data):
    shelf, arrays = Shelf(), [np.array(piece, np.int64) for piece in pieces]
    stored, plain = plus(join([shelf.put(each) for each in arrays]), 3), np.concatenate(arrays) + 3
    stretch = data.draw(st.slices(len(plain)))
    rows = data.draw(st.lists(st.integers(-len(plain), len(plain) - 1))) if len(plain) else []
    assert np.array_equal(stored, plain) and np.array_equal(stored[stretch], plain[stretch])
    assert np.array_equal(stored[np.array(rows, int)], plain[rows]) and [stored[row] for row in rows] == [*plain[rows]]
