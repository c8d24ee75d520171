import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from tensorboard.backend.event_processing.event_file_loader import EventFileLoader
from tensorboard.compat.proto import event_pb2, graph_pb2
from tensorboard.util import tensor_util

from tests.support.events import NAME, append, event, header, only_run, open_library, record, refresh, scalars, write
from tfinspect.logdir.library import Library
from tfinspect.logdir.roots import parse_roots
from tfinspect.logdir.store import Store
from tfinspect.logdir.workers import LocalWorkers

SCALARS = {"plugin_data": {"plugin_name": "scalars"}}


def reference(folder):
    """Each scalar tag's points, by TensorBoard's own loader."""
    found, plugins = {}, {}
    for path in sorted(folder.glob("*tfevents*")):
        for item in EventFileLoader(str(path)).Load():
            for value in item.summary.value:
                if value.metadata.plugin_data.plugin_name:
                    plugins.setdefault(value.tag, value.metadata.plugin_data.plugin_name)
                if plugins.get(value.tag) == "scalars":
                    point = (item.step, item.wall_time, float(tensor_util.make_ndarray(value.tensor).item()))
                    found.setdefault(value.tag, []).append(point)
    return found


def assert_same_scalars(folder):
    run, wanted = only_run(folder), reference(folder)
    assert run.scalars == {tag: len(points) for tag, points in wanted.items()}
    for tag, points in wanted.items():
        got = run.points(tag)
        for column, expected in zip((got.step, got.wall_time, got.value), zip(*points, strict=True), strict=True):
            np.testing.assert_array_equal(column, expected)
    assert run.problems == ()
    return run


@pytest.mark.parametrize("name", ["session/train", "session/test", "healthy/train", "healthy/validation", "diverging"])
def test_real_runs_equal_tensorboards_reading(demo, name):
    assert assert_same_scalars(demo / name).scalars


def test_scalars_among_everything_else_that_tf_summary_writes(tf, tmp_path):
    with tf.summary.create_file_writer(str(tmp_path)).as_default():
        for step, number in enumerate([1.5, np.nan, np.inf, -np.inf, 0.0, 1e-30]):
            tf.summary.scalar("损失/a b", number, step, description="long " * 100)
            tf.summary.scalar("x" * 300, step, 2**40 + step)
            tf.summary.histogram("weights", np.arange(100.0), step)
            tf.summary.image("picture", np.random.default_rng(0).random((1, 200, 200, 3)), step)
            tf.summary.text("note", "hello", step)
            tf.summary.write("no plugin", 3.0, step)
        tf.summary.flush()
    run = assert_same_scalars(tmp_path)
    assert run.scalars == {"损失/a b": 6, "x" * 300: 6}
    assert run.plugins == {"histograms": 1, "images": 1, "text": 1, "no plugin": 1}


def test_a_merged_v1_summary_with_a_histogram_in_it(tf, tmp_path):
    v1 = tf.compat.v1
    with tf.Graph().as_default(), v1.Session() as session, v1.summary.FileWriter(str(tmp_path)) as writer:
        x = v1.placeholder(tf.float32, [])
        parts = [v1.summary.scalar("a", x), v1.summary.histogram("h", [x, 1]), v1.summary.scalar("b", -x)]
        merged = v1.summary.merge(parts)
        for step in range(50):
            writer.add_summary(session.run(merged, {x: step}), step)
    assert assert_same_scalars(tmp_path).scalars == {"a": 50, "b": 50}


def tensor(dtype, shape=(), **values):
    return {"tensor": {"dtype": dtype, "tensor_shape": {"dim": [{"size": size} for size in shape]}, **values}}


LAYOUTS = [
    lambda x: {"simple_value": x},
    lambda x: tensor("DT_FLOAT", float_val=[x]),
    lambda x: tensor("DT_FLOAT", tensor_content=np.float32(x).tobytes()),
    lambda x: tensor("DT_FLOAT", [1], float_val=[x]),
    lambda x: tensor("DT_DOUBLE", double_val=[x / 3]),
    lambda x: tensor("DT_DOUBLE", tensor_content=np.float64(x / 3).tobytes()),
    lambda x: tensor("DT_INT64", int64_val=[2**40 + 1]),
    lambda x: tensor("DT_HALF", half_val=[0x3E00]),
    lambda x: {"tensor": {"dtype": "DT_FLOAT", "float_val": [x]}},
]
VALUES = st.tuples(
    st.sampled_from(["a", "ab", "", "é" * 90]), st.sampled_from(LAYOUTS), st.floats(width=32), st.booleans()
)
EVENTS = st.tuples(st.integers(-5, 2**62), st.sampled_from([0.0, 1.7e9]), st.lists(VALUES, max_size=4), st.booleans())


@given(st.lists(EVENTS, max_size=30))
def test_any_layout_reads_as_protobuf_reads_it(tmp_path, items):
    data, declared = header(), set()
    for step, wall_time, values, reordered in items:
        summary = [
            {"tag": tag, **layout(x), **({"metadata": SCALARS} if again or tag not in declared else {})}
            for tag, layout, x, again in values
        ]
        declared.update(tag for tag, *_ in values)
        parts = [event_pb2.Event(wall_time=wall_time, step=step), event_pb2.Event(summary={"value": summary})]
        data += record(b"".join(part.SerializeToString() for part in parts[:: -1 if reordered else 1]))
    write(tmp_path / NAME, data)
    assert_same_scalars(tmp_path)


def test_a_tag_declared_in_an_earlier_file_stays_a_scalar(tmp_path):
    for number, metadata in enumerate([{"metadata": SCALARS}, {}]):
        value = {"tag": "t", **tensor("DT_FLOAT", float_val=[number]), **metadata}
        write(tmp_path / f"{NAME}.{number}", header() + event(wall_time=2e9, step=number, summary={"value": [value]}))
    assert assert_same_scalars(tmp_path).scalars == {"t": 2}


def test_a_zeroed_stretch_is_reported_with_its_file_offset_and_size(tmp_path):
    before, lost, after = header() + scalars(range(10)), scalars(range(10, 20)), scalars(range(20, 30))
    write(tmp_path / NAME, before + bytes(len(lost)) + after)
    run = only_run(tmp_path)
    assert run.points("loss").step.tolist() == [*range(10), *range(20, 30)]
    (problem,) = run.problems
    assert (problem.file, problem.offset, problem.skipped_bytes) == (NAME, len(before), len(lost))
    assert f"{len(lost)} damaged bytes at offset {len(before)}" in problem.message


def test_an_intact_record_that_is_no_event_is_counted(tmp_path):
    write(tmp_path / NAME, header() + record(b"\xff\xff\xff") + event(graph_def=b"\xff") + scalars([1]))
    run = only_run(tmp_path)
    assert run.scalars == {"loss": 1}
    assert run.problems[0].message.startswith("2 intact records")


def test_an_event_file_is_known_by_its_content_and_a_data_set_is_not_one(tmp_path):
    write(tmp_path / "renamed.bin", header() + scalars([1]))
    write(tmp_path / "train-00001", record(b"an example"))
    run = only_run(tmp_path)
    assert (run.scalars, run.problems) == ({"loss": 1}, ())


def test_empty_run_metadata_is_no_profile(tmp_path):
    empty = b"\n\n\n\x08\n\x06/cpu:0"  # What PyTorch writes: a device with no calls.
    write(tmp_path / NAME, header() + event(tagged_run_metadata={"tag": "step1", "run_metadata": empty}))
    assert only_run(tmp_path).sources == ()


def test_each_different_graph_is_listed_once(tf, tmp_path):
    for number, size in enumerate([3, 4, 3]):
        with tf.Graph().as_default() as graph:
            tf.compat.v1.placeholder(tf.float32, [size], "x") + 1
            tf.compat.v1.summary.FileWriter(str(tmp_path), graph, filename_suffix=f".{number}").close()
    graphs = only_run(tmp_path).of_kind("graph")
    assert [(source.name, source.nodes) for source in graphs] == [("graph~2", 3), ("graph", 3)]
    assert Store().graph(graphs[0]).names == ("x", "add/y", "add")


@pytest.mark.parametrize("number", [{"simple_value": 2}, {**tensor("DT_FLOAT", float_val=[2]), "metadata": SCALARS}])
def test_a_tag_shared_with_a_histogram_keeps_its_scalars(tmp_path, number):
    path = write(tmp_path / NAME, header() + event(summary={"value": [{"tag": "w", "histo": {"num": 1}}]}))
    library = open_library(tmp_path)
    append(path, event(summary={"value": [{"tag": "w", **number}]}) * 3)
    run = refresh(library).runs["."]
    assert (run.scalars, run.plugins) == ({"w": 3}, {"histograms": 1})


def test_scalars_outlive_damage_to_the_value_that_declared_them(tmp_path):
    later = event(step=1, summary={"value": [{"tag": "t", **tensor("DT_FLOAT", float_val=[2])}]})
    write(tmp_path / NAME, header() + bytes(60) + later)
    assert only_run(tmp_path).scalars == {"t": 1}


def test_records_behind_a_large_one_that_was_cut_are_read(tmp_path):
    write(tmp_path / NAME, header() + record(b"x" * 1_000_000)[:1000] + scalars(range(100)))
    run = only_run(tmp_path)
    assert (run.scalars, run.problems[0].offset, run.problems[0].skipped_bytes) == ({"loss": 100}, len(header()), 1000)


def test_a_large_graph_is_outlined_in_a_worker(tmp_path):
    node = {"name": "big", "op": "Const", "attr": {"value": {"s": bytes(20 << 20)}}}
    write(tmp_path / NAME, header() + event(graph_def=graph_pb2.GraphDef(node=[node]).SerializeToString()))
    files = []
    library = Library(parse_roots([str(tmp_path)]), lambda *call: files.append(call[0]) or LocalWorkers().run(*call))
    assert (refresh(library).runs["."].sources[0].nodes, files) == (1, [str(tmp_path / NAME)])
