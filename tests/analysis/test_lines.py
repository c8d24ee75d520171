"""The op table by line, and the finding about a layer that dominates."""

import csv
import io

import pytest
from tensorflow.compiler.xla.service import hlo_pb2

from tests.support.findings import findings_in
from tests.support.journals import start, write_journal
from tests.support.programs import run, run_json
from tests.support.xplanes import event, space
from tfinspect.model.frames import Frame
from tfinspect.model.journal import Loop, Mark, Samples, SourceLines, Stack, Steps
from tfinspect.model.lines import OpGroup, RecordedLayer, StepLines, Weight
from tfinspect.queries.profiles.ops import RowChoice, time_table
from tfinspect.queries.workspace import open_workspace

PHASES = ("forward_us", "backward_us", "update_us", "other_us")


def nanoseconds(rows, *fields):
    return sum(round(getattr(row, field) * 1000) for row in rows for field in fields)


def test_the_lines_of_every_recorded_profile_add_up_to_its_ops(recorded):
    workspace = open_workspace(str(recorded))
    with_lines = 0
    for name, each in workspace.state.runs.items():
        for source in each.of_kind("profile"):
            ops = time_table(workspace, name, source.name).ops
            lines = time_table(workspace, name, source.name, rows=RowChoice("line")).lines
            assert nanoseconds(lines, "total_us") == nanoseconds(lines, *PHASES) == nanoseconds(ops, "total_us"), name
            assert sum(row.calls for row in lines) == sum(row.calls for row in ops), name
            assert all(row.file for row in lines[:-1])
            with_lines += len(lines) > 1
    assert with_lines >= 5


def write_profile(folder, ops, hlo=None):
    """Two steps of 1,000 µs, in each of which the first op takes 1 µs, the second 2, the third 4 and so on."""
    events = [event("train", step * 1000, 1000, step_num=step) for step in range(2)]
    for step in range(2):
        for number, op in enumerate(ops):
            its_stats = {"hlo_op": op, "hlo_module": "jit_f"} if hlo else {}
            events.append(event(op if hlo else f"{op}:Mul", step * 1000 + 2**number, 2**number, **its_stats))
    built = space({"/host:CPU": {"python": events}})
    if hlo:
        plane = built.planes.add(name="/host:metadata")
        plane.stat_metadata[1].id, plane.stat_metadata[1].name = 1, "Hlo Proto"
        plane.event_metadata[1].id, plane.event_metadata[1].name = 1, "jit_f(1)"
        plane.event_metadata[1].stats.add(metadata_id=1, bytes_value=hlo.SerializeToString())
    path = folder / "plugins/profile/traced/host.xplane.pb"
    path.parent.mkdir(parents=True)
    path.write_bytes(built.SerializeToString())


def by_line(folder, *options):
    return {row["name"]: row for row in run_json("ops", folder, "--by", "line", *options)["lines"]}


def at(line):
    return Frame("/home/ada/train.py", line, "step")


def lines_of(groups, time=100, run=""):
    return StepLines(time, run, tuple(OpGroup(at(line), phase, ops) for line, phase, ops in groups))


def test_ops_are_found_under_the_runtimes_names_and_one_with_two_lines_has_none(tmp_path):
    ran = [
        "while/body/_7/while/mul",
        "PartitionedCall/add",
        "add",
        "net/dense/ArithmeticOptimizer/ReplaceMulWithSquare_mul",
        "gradient_tape/net/dense/unknown",
        "net/unknown",
    ]
    write_profile(tmp_path, ran)
    groups = [
        (1, "forward", ("while/body/_0/while/mul",)),
        (2, "forward", ("PartitionedCall/add",)),
        (3, "forward", ("PartitionedCall_1/add", "net/out/mul")),
        (4, "forward", ("net/dense/mul",)),
    ]
    write_journal(tmp_path, [start(), lines_of(groups), SourceLines(at(1).file, {1: "  x = x * 2"})])
    rows = by_line(tmp_path)
    assert {name: [row[phase] for phase in (*PHASES, "inferred_us")] for name, row in rows.items()} == {
        "train.py:4": [16, 32, 0, 0, 48],
        "train.py:2": [4, 0, 0, 0, 0],
        "train.py:1": [2, 0, 0, 0, 0],
        "(no line)": [0, 0, 0, 8 + 64, 0],
    }
    assert [row["source"] for row in rows.values()] == [None, None, "x = x * 2", None]
    assert list(by_line(tmp_path, "--filter", "X * 2")) == ["train.py:1"]
    assert next(iter(by_line(tmp_path, "--sort", "source"))) == "train.py:1"
    assert "train.py:1  x = x * 2" in run("ops", tmp_path, "--by", "line").stdout
    table = list(csv.DictReader(io.StringIO(run("ops", tmp_path, "--by", "line", "--csv").stdout)))
    assert [(row["line"], row["total_us"]) for row in table][::3] == [("4", "48.0"), ("", "72.0")]


def test_a_further_model_has_the_lines_of_its_own_trace_in_its_parents_journal(tmp_path):
    write_profile(tmp_path / "model_2", ["mul"])
    steps = [lines_of([(line, "forward", ("mul",))], time, run) for line, time, run in
             [(1, 100, ""), (2, 200, "model_2"), (3, 300, "model_2"), (4, 400, "model_2")]]  # fmt: skip
    write_journal(tmp_path, [start(), *steps, Mark(300, 301, "trace", 10, name="model_2/traced")])
    assert list(by_line(tmp_path)) == ["train.py:3"]


def test_pythons_measured_time_is_shared_out_by_the_samples_of_the_steps(tmp_path):
    write_profile(tmp_path, ["mul"])
    library = Frame("/site-packages/numpy/sort.py", 0, "sort")
    entries = [
        start(),
        *(Stack(number, (at(9), at(number), library)) for number in (5, 6, 7)),
        Samples(90, 101, ((7, "loop", "python", 9.0),)),
        Loop(100, "train", at(9)),
        Steps(100, 101, "train", 0, 1, {"python": 0.5, "step": 0.5}, 1.0),
        Mark(102, 103, "trace", 10, name="traced"),
        Steps(101, 111, "train", 1, 1000, {"python": 4.0, "step": 6.0}, 0.01),
        Samples(101, 111, ((5, "loop", "python", 1.5), (6, "loop", "python", 0.5), (7, "loop", "step", 8.0))),
    ]
    write_journal(tmp_path, entries)
    assert {name: row["python_us"] for name, row in by_line(tmp_path).items()} == {
        "train.py:5": 2 * 3000,
        "train.py:6": 2 * 1000,
        "(no line)": 0,
    }


def test_xlas_metadata_gives_the_innermost_line_of_the_user_even_where_ops_share_a_name(tmp_path):
    hlo = hlo_pb2.HloProto()
    index = hlo.hlo_module.stack_frame_index
    index.file_names.extend(["/home/ada/net.py", "/env/site-packages/flax/linear.py"])
    index.function_names.extend(["loss", "__call__"])
    for number, (file, line) in enumerate([(1, 10), (1, 20), (2, 999)]):
        index.file_locations.add(file_name_id=file, function_name_id=file, line=line)
        index.stack_frames.add(file_location_id=number + 1, parent_frame_id=number)
    metadata = {
        "copy.0": {},
        "dot.1": {"op_name": "jit(f)/dot_general", "stack_frame_id": 3},
        "dot.2": {"op_name": "jit(f)/dot_general", "source_file": "/home/ada/net.py", "source_line": 30},
        "dot.3": {"op_name": "jit(f)/transpose(jvp(Net))/dot_general", "stack_frame_id": 2},
        "dot.4": {"op_name": "jit(f)/mul", "source_file": "/env/site-packages/optax/adam.py", "source_line": 5},
        "dot.5": {"op_name": "jit(f)/add", "stack_frame_id": 77},
    }
    instructions = hlo.hlo_module.computations.add().instructions
    for number, (name, given) in enumerate(metadata.items()):
        operands = [0] if name == "dot.2" else []
        instructions.add(id=number, name=name, opcode=name[:-2], metadata=given, operand_ids=operands)
    write_profile(tmp_path, metadata, hlo)
    fields = ("function", "forward_us", "backward_us", "other_us", "inferred_us")
    assert {name: [row[field] for field in fields] for name, row in by_line(tmp_path).items()} == {
        "net.py:20": ["loss", 4, 16, 0, 0],
        "net.py:30": ["", 8 + 2, 0, 0, 2],
        "(no line)": [None, 0, 0, 32 + 64, 0],
    }


def test_a_step_that_xla_compiled_has_its_lines(recorded):
    rows = list(by_line(recorded / "large_embedding_compiled").values())
    table, mixing = (
        next(row for row in rows if (row["source"] or "").startswith(word)) for word in ("table", "mixing")
    )
    assert table["update_us"] > 0.8 * sum(row["total_us"] for row in rows)
    assert mixing["forward_us"] and mixing["backward_us"] and mixing["update_us"]


@pytest.mark.parametrize(
    ("case", "cause", "advised", "not_advised"),
    [
        ("large_embedding", "Adam updates all 300,000 rows", ["SGD without momentum", "jit_compile"], ["Adagrad"]),
        ("large_embedding_compiled", "Adam updates all 300,000 rows", ["fewer rows"], ["jit_compile"]),
        ("large_embedding_by_sgd", "Each step copies all 900,000 rows", ["fewer rows"], ["SGD"]),
    ],
)
def test_a_table_that_takes_the_step_is_the_one_finding(recorded, case, cause, advised, not_advised):
    (finding,) = findings_in(recorded / case).values()
    assert (finding["id"], finding["severity"]) == ("dominant-layer", "warning")
    assert "items (Embedding)" in finding["message"] and cause in finding["message"]
    assert "keras.layers.Embedding(" in dict(finding["source"])[finding["line"]]
    assert [words for words in advised + not_advised if words in finding["advice"]] == advised
    assert finding["best_step_us"] < finding["step_us"] / 2


@pytest.mark.parametrize(("rows", "is_found"), [(20_000, True), (2000, False)])
def test_tables_that_take_the_step_together_are_one_finding(tmp_path, rows, is_found):
    names = [f"table_{number}" for number in range(5)]
    ops = [(f"adam/{name}", 1800 - number) for number, name in enumerate(names)] + [("net/dense/mul", 2000)]
    events = [event("train", step * 12_000, 12_000, step_num=step) for step in range(4)]
    for step in range(4):
        events += [event(f"{op}:Mul", step * 12_000 + place * 1900, us) for place, (op, us) in enumerate(ops)]
    (tmp_path / "host.xplane.pb").write_bytes(space({"/host:CPU": {"python": events}}).SerializeToString())
    groups = [
        OpGroup(at(number + 1), "update", (f"adam/{name}",), number, weight=Weight(name, (rows, 32), True))
        for number, name in enumerate(names)
    ]
    groups.append(OpGroup(at(9), "forward", ("net/dense/mul",)))
    layers = tuple(RecordedLayer(name, "Embedding", None) for name in names)
    write_journal(tmp_path, [start(), StepLines(100, "", tuple(groups), layers)])
    finding = findings_in(tmp_path).get("dominant-layer")
    assert bool(finding) == is_found
    if is_found:
        assert "table_2 at train.py:3 and 2 more run for 75%" in finding["message"]
        assert "all 100,000 rows of their tables" in finding["message"] and finding["severity"] == "warning"


def test_a_layer_that_leads_in_a_healthy_model_is_no_warning(recorded):
    assert findings_in(recorded / "usual_embedding") == {}
    (finding,) = findings_in(recorded / "leading_convolution").values()
    assert (finding["id"], finding["severity"], finding["measurements"]["layer"]) == (
        "dominant-layer",
        "info",
        "mixing",
    )


def test_the_report_has_only_the_lines_around_a_finding(recorded, tmp_path):
    run("report", recorded / "large_embedding", "-o", tmp_path / "report.html")
    text = (tmp_path / "report.html").read_text()
    assert "keras.layers.Embedding(rows" in text and "def make_step" not in text
