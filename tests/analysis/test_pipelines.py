"""The slow stage of recorded pipelines, the advice on it, and `tfinspect input`."""

import json
import shutil
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.support.findings import findings_in
from tests.support.journals import start, write_journal
from tests.support.programs import run
from tests.support.xplanes import event, space
from tfinspect.analysis.journal.loop_time import LoopTime
from tfinspect.analysis.pipelines.buffers import filling_shuffle, stage_too_slow_to_hide
from tfinspect.analysis.pipelines.python_line import busy_python_line
from tfinspect.analysis.pipelines.stages import OpTime
from tfinspect.analysis.pipelines.timing import timed_pipeline, untimed_pipeline
from tfinspect.analysis.pipelines.waits import InputWait
from tfinspect.analysis.profiles.activity import may_buffer_input
from tfinspect.analysis.profiles.intervals import Cover
from tfinspect.model.frames import Frame
from tfinspect.model.journal import Journal, Pipeline, Samples, Steps
from tfinspect.model.lines import OpGroup, StepLines
from tfinspect.model.pipeline import AUTOTUNE, ENDLESS, Dataset, FunctionOp, StageFunction, usual_call
from tfinspect.queries.pipelines.advice import Machine, advice_on_stage
from tfinspect.queries.pipelines.answer import input_pipeline
from tfinspect.queries.pipelines.diagnosis import of_slow_stage
from tfinspect.queries.profiles.opening import open_profile
from tfinspect.queries.profiles.ops import RowChoice, time_table
from tfinspect.queries.workspace import open_workspace


@pytest.mark.parametrize(
    ("case", "title", "line", "advised", "not_advised"),
    [
        ("among_maps", "map(smooth)", "data.map(smooth)", "and move shuffle() behind", "num_parallel_calls"),
        ("random_map", "map(jitter)", "map(jitter)", "num_parallel_calls=tf.data.AUTOTUNE", "cache"),
        ("autotuned", "map(jitter)", "tf.image.resize", "cheaper", "num_parallel_calls"),
        ("behind_cache", "map(smooth)", "map(smooth", "in front of the cache", "cache()"),
        ("fused_maps", "map(smooth)", "map(smooth", "`.cache()`", "num_parallel_calls"),
        ("two_pythons", "map(lambda)", "time.sleep", "num_parallel_calls", "prefetch"),
        ("generator", "from_generator(examples)", "time.sleep", "yield only names or indices", "workers"),
        ("filtered", "filter(lambda)", ".filter(", "`.cache()` after filter", "num_parallel_calls"),
        ("interleaved", "map(parse)", ".interleave(", "Give interleave(lambda)", "Give map"),
        ("zipped", "map(smooth)", "slow = ", "`.cache()` after map(smooth)", "prefetch"),
        ("py_dataset", "Batches.__getitem__", "time.sleep", "`workers=4`", "cache"),
        ("workers", "Batches.__getitem__", "time.sleep", "use_multiprocessing=True", "workers="),
        ("keras_generator", "Keras's from_generator(batches)", "time.sleep", "PyDataset", "map("),
        ("filling", "shuffle(400)", ".shuffle(400)", "Move the shuffle in front of map", "cache"),
    ],
)
def test_the_slow_stage_is_named_with_its_line_and_a_change(recorded, case, title, line, advised, not_advised):
    folder = recorded / "pipelines" / case
    (slow,) = [stage for stage in input_pipeline(open_workspace(str(folder))).stages if stage.is_bottleneck]
    finding = findings_in(folder)["input-bound"]
    assert slow.title == title and title in finding["message"] and f"stage={slow.id}" in finding["link"]
    assert line in dict(finding["source"])[finding["line"]]
    assert advised in finding["advice"] and not_advised not in finding["advice"]
    assert finding["best_step_us"] == pytest.approx(finding["step_us"] * (1 - finding["share"]))


def test_a_pipeline_that_keeps_up_has_no_bottleneck(recorded):
    pipeline = input_pipeline(open_workspace(str(recorded / "pipelines" / "healthy")))
    assert [stage.name for stage in pipeline.stages] == ["from_tensor_slices", "map", "batch", "prefetch"]
    assert pipeline.cause is None and not any(stage.is_bottleneck for stage in pipeline.stages)
    assert "input-bound" not in findings_in(recorded / "pipelines" / "healthy")


def test_a_buffer_that_fills_is_told_with_its_memory(recorded):
    finding = findings_in(recorded / "pipelines" / "filling")["input-bound"]
    assert finding["measurements"]["buffer_bytes"] == 400 * 8 * 8 * 3 * 4 and "(300 KiB)" in finding["message"]


def test_the_command_prints_branches_and_the_bottleneck(recorded):
    folder = recorded / "pipelines" / "interleaved"
    (row,) = [line for line in run("input", folder).stdout.splitlines() if "BOTTLENECK" in line]
    assert row.startswith("  map(parse)") and "pipelines.py:" in row
    stages = json.loads(run("input", folder, "--json").stdout)["stages"]
    assert [(each["name"], each["function"], each["feeds"]) for each in stages[:4]] == [
        ("list_files", None, 3),
        ("TFRecordDataset", None, 2),
        ("map", "parse", 3),
        ("interleave", "lambda", 4),
    ]


def test_either_a_profile_or_a_journal_will_do(recorded, tmp_path):
    shutil.copytree(recorded / "pipelines" / "py_dataset", tmp_path / "a", ignore=shutil.ignore_patterns("*.journal"))
    shutil.copytree(recorded / "pipelines" / "py_dataset", tmp_path / "b", ignore=shutil.ignore_patterns("plugins"))
    seen, written = (input_pipeline(open_workspace(str(tmp_path)), name).stages[0] for name in "ab")
    assert (seen.title, seen.is_bottleneck, seen.file) == ("from_generator()", True, None)
    assert (written.title, written.is_bottleneck, written.self_us) == ("Batches.__getitem__", True, None)
    (tmp_path / "empty").mkdir()
    assert "no profile and no journal" in run("input", tmp_path / "empty", code=2).stderr


def test_memory_that_grows_is_put_down_to_a_buffer_only_if_there_is_one(recorded):
    def may_buffer(folder):
        return may_buffer_input(open_profile(open_workspace(str(recorded / folder)), None, None).profile)

    assert may_buffer("pipelines/behind_cache") and not may_buffer("pipelines/healthy") and not may_buffer("loop")
    assert "cache" not in findings_in(recorded / "retracing")["memory-growth"]["advice"]


def chain(*datasets):
    """A pipeline of these, from its source on. Each is on the line of its number."""
    end = None
    for line, dataset in enumerate(datasets, 1):
        end = replace(dataset, inputs=(end,) if end else (), where=Frame("/train.py", line, "<module>"))
    return end


def made(kind, **facts):
    return Dataset(kind, usual_call(kind), **{"maker": "user", **facts})


def mapping(name, op="Mul", is_random=False, **facts):
    function = StageFunction(name, Frame("/train.py", 99, name), (FunctionOp(op, op, None),), is_random)
    return made("Map", function=function, **facts)


def profile_of(folder, threads):
    """Four steps of 10 ms that wait for 8. `threads` has each step's events, as (name, start, length) in µs."""
    threads = {"python": [("IteratorGetNext:IteratorGetNext", 0, 8000)], **threads}
    lines = {
        thread: [event(name, step * 10_000 + start, length) for step in range(4) for name, start, length in events]
        for thread, events in threads.items()
    }
    lines["python"] += [event("train", step * 10_000, 10_000, step_num=step) for step in range(4)]
    (folder / "host.xplane.pb").write_bytes(space({"/host:CPU": lines}).SerializeToString())
    return open_profile(open_workspace(str(folder)), None, None).profile


@pytest.mark.parametrize(("second_op", "words"), [("Exp", "map(f) at train.py:2, mostly"), ("Mul", "or map(g)")])
def test_fused_maps_are_told_apart_only_by_their_ops(tmp_path, second_op, words):
    threads = {
        "tf_data_iterator": [("Iterator::Root::ParallelMapV2", 0, 8000)],
        "tf_data_pool": [("Mul:Mul", 0, 7000), (f"{second_op}:{second_op}", 7000, 900)],
    }
    end = chain(made("Range"), mapping("f"), mapping("g", second_op))
    pipeline = timed_pipeline(profile_of(tmp_path, threads), [[end]])
    assert words in of_slow_stage(pipeline, pipeline.bottleneck, Machine(), None).cause


@pytest.mark.parametrize(
    ("seen_seconds", "is_named"),
    [([0.5] * 10, True), ([0.5] + [0] * 9, True), ([0.02] + [0] * 9, False), ([0.02] * 10, False)],
)
def test_short_python_calls_get_their_line_though_only_some_entries_see_them(tmp_path, seen_seconds, is_named):
    threads = {"tf_data_iterator": [("Iterator::Root::Map", 0, 8000), ("PyFunc:PyFunc", 100, 7800)]}
    pipeline = timed_pipeline(profile_of(tmp_path, threads), [[chain(made("Range"), mapping("f", "PyFunc"))]])
    in_f = Frame("/train.py", 100, "f")
    journal = Journal(stacks={0: (Frame("/train.py", 9, "<module>"),), 1: (in_f,)})
    for second, seconds in enumerate(seen_seconds):
        in_python = [(1, "input", "input", seconds)] if seconds else []
        journal.samples.append(Samples(second, second + 1, ((0, "loop", "input", 0.8), *in_python)))
    time = LoopTime([Steps(0, 10, "train", 0, 1000, {"input": 8, "step": 2}, longest_seconds=0.01)])
    line = busy_python_line(journal, time, pipeline, pipeline.bottleneck)
    assert (line and line.where) == (in_f if is_named else None)


def test_the_pipelines_ops_have_their_own_lines_whatever_the_step_calls_its_own(tmp_path):
    def at(line):
        return Frame("/train.py", line, "f")

    threads = {
        "tf_data_iterator": [("Iterator::Root::ParallelMapV2", 0, 8000)],
        "tf_data_pool": [("MatMul:_MklMatMul", 0, 7000), ("net/zoom/Exp:Exp", 7000, 500), ("Abs:Abs", 7500, 20)],
        "tf_Compute": [("MatMul:_MklMatMul", 8000, 100), ("net/Mul:Mul", 8100, 1)],
    }
    ops = FunctionOp("MatMul", "MatMul", at(11)), FunctionOp("net/zoom/Exp", "Exp", at(12))
    end = chain(made("Range"), made("Map", function=StageFunction("f", at(10), ops)))
    step = StepLines(0, "", (OpGroup(at(21), "forward", ("MatMul",)), OpGroup(at(22), "forward", ("net/Mul",))))
    profile_of(tmp_path, threads)
    write_journal(tmp_path, [start(), Pipeline(0, end), step])
    workspace = open_workspace(str(tmp_path))
    rows = time_table(workspace, None, None, rows=RowChoice("line")).lines
    assert {row.line: (row.forward_us / 4, row.other_us / 4) for row in rows if row.line} == {
        11: (0, 7000),
        12: (0, 500),
        2: (0, 20),
        21: (100, 0),
        22: (1, 0),
    }
    assert input_pipeline(workspace).cause.endswith("mostly in MatMul at train.py:11.")


@pytest.mark.parametrize(
    ("ops", "words"),
    [
        ([("random_zoom/Warp", 4), ("random_flip/Warp", 4), ("Mul", 2)], "in Warp of random_zoom and random_flip at"),
        ([("Exp", 4), ("Mul", 3), ("Add", 3)], "in the ops at train.py:7"),
    ],
)
def test_an_op_is_named_only_if_it_has_the_time_and_what_is_random_is_not_to_be_made_once(ops, words):
    pipeline = untimed_pipeline(chain(made("Range"), mapping("f", is_random=True)))
    slow = pipeline.stages[1]
    slow.ops = [OpTime(name, name.split("/")[-1], Frame("/train.py", 7, "f"), us) for name, us in ops]
    diagnosis = of_slow_stage(pipeline, slow, Machine(), None)
    assert words in diagnosis.cause and "beforehand" not in diagnosis.advice.text


@pytest.mark.parametrize(("read_us", "run_us", "slow"), [(6000, 8000, "map"), (8000, 7900, "TFRecordDataset")])
def test_of_two_that_work_side_by_side_the_one_without_a_pause_is_slow(tmp_path, read_us, run_us, slow):
    threads = {
        "tf_data_iterator": [("Iterator::Root::ParallelMapV2", 0, 8000)],
        "tf_data_reader": [("Iterator::Root::ParallelMapV2::TFRecord", 0, read_us)],
        "tf_data_pool": [("Mul:Mul", 0, run_us)],
    }
    assert timed_pipeline(profile_of(tmp_path, threads), []).bottleneck.name == slow


def test_the_generator_that_serves_replicas_is_not_the_script_s(tmp_path):
    threads = {"tf_data_iterator": [("Iterator::Prefetch", 0, 8000), ("Iterator::Prefetch::Generator", 0, 7900)]}
    assert timed_pipeline(profile_of(tmp_path, threads), []).bottleneck is None


def test_a_record_of_another_pipeline_is_not_used(tmp_path):
    titles = ("Iterator::Root::Map", "Iterator::Root::Map::Shuffle", "Iterator::Root::Map::Shuffle::Range")
    profile = profile_of(tmp_path, {"tf_data_iterator": [(title, 0, 8000 >> 3 * n) for n, title in enumerate(titles)]})
    pipeline = timed_pipeline(profile, [[chain(made("TensorSlice"), mapping("f"))]])
    assert not pipeline.is_recorded and pipeline.bottleneck.function is None


@pytest.mark.parametrize(
    ("before", "slow", "after", "advised"),
    [
        ([], mapping("f"), [], "Add `.cache()`"),
        ([], mapping("f", elements=10**6, element_bytes=10**6), [], "`.cache(FILE)`"),
        ([made("Repeat")], mapping("f", elements=ENDLESS), [], "move repeat() behind"),
        ([], mapping("f", elements=ENDLESS), [], None),
        ([], mapping("f", is_random=True), [], None),
        ([mapping("g", is_random=True)], mapping("f"), [], None),
        ([made("Cache"), made("Batch")], mapping("f"), [], None),
        ([], mapping("f"), [made("Cache")], None),
        ([], mapping("f"), [made("Take")], None),
    ],
)
def test_a_cache_is_advised_only_where_it_is_right(before, slow, after, advised):
    pipeline = untimed_pipeline(chain(made("Range"), *before, slow, *after))
    text = advice_on_stage(pipeline, pipeline.stages[len(before) + 1], Machine(), None).text
    assert advised in text if advised else "cache" not in text


@pytest.mark.parametrize(("given", "advised"), [(None, "Give"), (2, "Raise"), (8, None), (AUTOTUNE, None)])
def test_more_parallel_calls_are_advised_only_while_there_are_cores(given, advised):
    pipeline = untimed_pipeline(chain(made("Range"), mapping("f", parallelism=given)))
    text = advice_on_stage(pipeline, pipeline.stages[1], Machine(cores=8), None).text
    assert text.startswith(advised) if advised else "num_parallel_calls" not in text


@pytest.mark.parametrize(
    ("stages", "advised"),
    [
        ([mapping("f"), made("Batch", batch_size=8)], "Move batch(8) at train.py:3 in front of map(f)"),
        ([made("Shuffle"), made("Batch", batch_size=8)], "Batch only their indices"),
    ],
)
def test_quick_elements_are_to_be_handled_in_batches(stages, advised):
    pipeline = untimed_pipeline(chain(made("TensorSlice"), *stages))
    slow = pipeline.stages[1]
    slow.elements, slow.busy_us = 1000, 50_000
    text = advice_on_stage(pipeline, slow, Machine(), None).text
    assert advised in text and "cache" not in text


def test_a_map_of_keras_is_never_to_be_changed():
    pipeline = untimed_pipeline(chain(made("Range"), made("Map", maker="keras", made_in="fit")))
    diagnosis = of_slow_stage(pipeline, pipeline.stages[1], Machine(), None)
    assert "Keras's map() inside fit()" in diagnosis.cause and "map(" not in diagnosis.advice.text


@pytest.mark.parametrize(
    ("buffer", "read_us", "is_confirmed"),
    [(5000, 1000, True), (5000, 50, False), (5000, None, False), (5000, 1, None), (64, 1e5, None)],
)
def test_a_stall_is_a_buffer_s_only_if_filling_it_can_take_that_long(buffer, read_us, is_confirmed):
    pipeline = untimed_pipeline(chain(made("Range"), made("Shuffle", buffer=buffer), made("Batch", batch_size=32)))
    if read_us:
        pipeline.stages[0].elements, pipeline.stages[0].self_us = 1, read_us
    filling = filling_shuffle(pipeline, stall_seconds=5)
    assert (filling and filling.is_confirmed) == is_confirmed


INTERVALS = st.lists(st.tuples(st.integers(0, 30), st.integers(1, 9)), max_size=6)


@given(INTERVALS, INTERVALS)
def test_covers_intersect_and_subtract_as_sets_do(first, second):
    def covered(intervals):
        starts, lengths = np.array(intervals, np.int64).reshape(-1, 2).T
        return Cover.of(starts, starts + lengths)

    def moments(cover):
        return set(np.flatnonzero(cover.holds(np.arange(40))).tolist())

    a, b = covered(first), covered(second)
    assert moments(a & b) == moments(a) & moments(b) and moments(a - b) == moments(a) - moments(b)


@pytest.mark.parametrize(
    ("examples", "step_seconds", "slow"),
    [(1000, 1, "map"), (1000, 10, None), (100, 1, None)],
    ids=["all are needed", "the steps hide it", "most are never used"],
)
def test_a_smaller_buffer_is_no_help_if_the_steps_would_wait_instead(examples, step_seconds, slow):
    stages = made("Range"), made("Map", function=StageFunction("load", None)), made("Shuffle", buffer=1000)
    filling = filling_shuffle(untimed_pipeline(chain(*stages)), stall_seconds=5)
    epoch = Steps(0, 15, "train", 0, 10, {"input": 5, "step": step_seconds}, longest_seconds=5, examples=examples)
    stage = stage_too_slow_to_hide(filling, InputWait(LoopTime([epoch]), [epoch], True, False))
    assert (stage and stage.name) == slow
