import os
import re
import shutil
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from markdown_it import MarkdownIt
from tensorboard.compat.proto import graph_pb2

from tests.support import events
from tests.support.events import NAME, header, scalars, write
from tests.support.findings import NASTY, nasty_run
from tests.support.profiles import call, memory, run_metadata
from tests.support.programs import run, run_json
from tests.support.xplanes import event, space
from tfinspect.analysis.compare.limits import memory_limit
from tfinspect.analysis.compare.pairing import Names, Pairer
from tfinspect.analysis.compare.peak_memory import Peak, peak_change
from tfinspect.display import markdown
from tfinspect.display.output import printable
from tfinspect.model.problem import InputError
from tfinspect.queries.compare.comparison import compare
from tfinspect.queries.compare.limits import Limits
from tfinspect.queries.compare.sides import WantedSide
from tfinspect.queries.workspace import open_workspace

GITHUB = MarkdownIt("commonmark").enable(["table", "strikethrough"])


def mattering(answer, key="layers"):
    return {row["name"]: row["verdict"] for row in answer[key] if row["matters"]}


@pytest.mark.parametrize("order", [1, -1])
def test_two_runs_of_one_script_pass_though_keras_renumbered_them(recorded, order):
    runs = [recorded / "fit", recorded / "fit_again"][::order]
    answer = run_json("compare", *runs, "--max-slowdown", "25%", "--max-memory-growth", "25%")
    assert [limit["passed"] for limit in answer["limits"]] == [True, True]
    assert answer["step"]["change_low"] < 0 < answer["step"]["change_high"] and mattering(answer) == {}
    assert answer["graph"]["rows"] == [] and answer["graph"]["after"] > 100
    names = ["sequential/conv2d_1", "sequential_2/conv2d_7"][::order]
    assert names in [[row["name_before"], row["name"]] for row in answer["layers"]]


def test_a_layer_four_times_as_wide_fails_and_is_named(recorded):
    runs = recorded / "fit", recorded / "fit_wider"
    answer = run_json("compare", *runs, "--max-slowdown", "25%", code=1)
    # The layer after it has four times the input.
    assert mattering(answer) == {"sequential_1/conv2d_4": "slower", "sequential_1/conv2d_5": "slower"}
    assert "sequential_1/conv2d_4" in answer["headline"] and answer["step"]["source"] == "scalars"
    assert answer["graph"]["added"] == answer["graph"]["removed"] == 0
    assert any("24] → [64, 20, 20, 96]" in row["detail"] for row in answer["graph"]["rows"])
    text = run("compare", *runs, "--max-slowdown", "25%", "--max-memory-growth", "1MiB", code=1).stdout
    assert "sequential_1/conv2d_4 (was conv2d_1)" in text and text.count("Failed: ") == 2
    assert "Steps are faster" in run("compare", *runs[::-1], "--max-slowdown", "0", "--max-memory-growth", "0").stdout
    run("compare", *runs)


def test_an_inserted_layer_is_added_and_those_after_it_still_pair(recorded):
    answer = run_json("compare", recorded / "fit", recorded / "fit_deeper")
    pairs = {row["name"][11:]: row["name_before"] for row in answer["layers"] if "conv2d" in row["name"]}
    assert pairs == {"conv2d_1": None} | {
        f"conv2d{b}": f"sequential/conv2d{a}" for a, b in (("", ""), ("_1", "_2"), ("_2", "_3"))
    }
    assert answer["graph"]["removed"] == 0 and answer["graph"]["added"] > 10


def test_slow_input_is_blamed_on_the_wait_and_on_no_layer(recorded):
    answer = run_json("compare", recorded / "fit", recorded / "slow_map")
    assert answer["headline"].endswith("mostly in input wait.") and answer["step"]["source"] == "profile"


def profile_of(folder, durations_ms, call_size=1):
    events, at = [], 0
    for step, length in enumerate(durations_ms):
        events += [event("train", at, length * 1000, step_num=step * call_size)]
        events += [event("net/fc/MatMul:MatMul", at, length * 1000)]
        at += length * 1000
    folder.mkdir()
    (folder / "host.xplane.pb").write_bytes(space({"/host:CPU": {"python": events}}).SerializeToString())
    return folder


@pytest.mark.parametrize(
    ("before", "after", "verdict", "code"),
    [
        ([10, 10, 10, 10], [500, 10, 10, 10, 10, 10], "same", 0),
        ([8, 14, 9, 13, 10], [16, 11, 13, 17, 10], "unknown", 2),
        ([10] * 5, [14] * 5, "slower", 1),
        ([10] * 5, [11] * 5, "slower", 0),
        ([10] * 5, [12] * 5, "slower", 2),
        ([10], [20], "unknown", 2),
        ([20, 20], [10, 10], "unknown", 2),
    ],
    ids=["warm-up", "noise", "over", "within", "near", "one-step", "two-steps"],
)
def test_a_limit_passes_or_fails_only_if_the_steps_show_it(tmp_path, before, after, verdict, code):
    runs = profile_of(tmp_path / "a", before), profile_of(tmp_path / "b", after)
    answer = run_json("compare", *runs, "--max-slowdown", "25%", code=code)
    (limit,) = answer["limits"]
    assert answer["step"]["verdict"] == verdict
    assert (limit["outcome"], limit["passed"]) == (("passed", "failed", "undecided")[code], code == 0)


def logged_runs(folder, before, after):
    """Two runs that logged a scalar at each step, from the steps' seconds."""
    for name, seconds in (("a", before), ("b", after)):
        points = (scalars([step], wall_time=1.7e9 + at - step) for step, at in enumerate(np.cumsum(seconds)))
        write(folder / name / NAME, header() + b"".join(points))
    return folder / "a", folder / "b"


@pytest.mark.parametrize("form", [[], ["--markdown"], ["--json"]], ids=["text", "markdown", "json"])
def test_a_large_slowdown_within_the_noise_is_undecided_with_the_reason(tmp_path, form):
    runs = logged_runs(tmp_path, [0.02] * 100, [0.02] * 70 + [0.11] * 30)
    done = run("compare", *runs, "--max-slowdown", "10%", *form, code=2)
    printed = " ".join(done.stdout.split())
    assert "(2.5×), but the true change may be anything from" in printed
    assert "undecided" in printed.lower() and "Passed" not in printed
    assert "on a quieter machine" in printed and "on a quieter machine" in done.stderr


def test_a_row_that_noise_hides_is_not_called_the_same(tmp_path):
    runs = profile_of(tmp_path / "a", [10] * 6), profile_of(tmp_path / "b", [8, 40, 25, 42, 10, 41, 9, 25])
    assert [(row["verdict"], row["matters"]) for row in run_json("compare", *runs)["layers"]] == [("unknown", False)]
    text = run("compare", *runs).stdout
    assert "unclear" in text and "Record more steps" in " ".join(text.split())


def session_run(folder, op_us=10_000, pause_us=0, blocks=((0, 1, 8), (2, 3, 2)), allocator="GPU_0_bfc"):
    """A Session's graph and five traced steps of one op. Each block is (born, freed, MiB), with times in µs."""
    graph = graph_pb2.GraphDef(node=[{"name": "fc/MatMul", "op": "MatMul"}])
    records = sorted(record for born, freed, mib in blocks for record in ((born, mib << 20), (freed, -mib << 20)))
    data = header() + events.event(graph_def=graph.SerializeToString())
    for step in range(40):
        data += scalars([step], wall_time=1.7e9 + step * (op_us + pause_us) / 1e6 - step)
    for step in range(5):
        op = call("fc/MatMul", 0, op_us, memory=memory(*records, allocator=allocator))
        traced = {"tag": f"step{step}", "run_metadata": run_metadata({"/device:CPU:0": [op]}).SerializeToString()}
        data += events.event(wall_time=1.7e9 + step, step=step, tagged_run_metadata=traced)
    return write(folder / NAME, data).parent


@pytest.mark.parametrize(
    ("after", "code"),
    [
        ({"op_us": 20_000}, 2),
        ({"op_us": 5_000, "pause_us": 5_000}, 2),
        ({"pause_us": 10_000}, 1),
        ({"op_us": 20_000, "blocks": [(0, 1, 16), (2, 3, 4)]}, 1),
    ],
    ids=["slower-machine", "quicker-machine-hides-a-pause", "pause", "larger-batch"],
)
def test_the_same_ops_at_another_speed_are_put_down_to_the_machine(tmp_path, after, code):
    runs = session_run(tmp_path / "a"), session_run(tmp_path / "b", **after)
    answer = run_json("compare", *runs, "--max-slowdown", "10%", code=code)
    assert (answer["step"]["doubt"] == "same-ops") == (code == 2)
    assert answer["step"]["verdict"] == ("unknown" if code == 2 else "slower")


@pytest.mark.parametrize(
    ("blocks", "code"),
    [
        ([(0, 1, 8), (2, 3, 2)], 0),
        ([(0, 3, 8), (1, 2, 2)], 2),
        ([(0, 1, 10), (2, 3, 3)], 1),
        ([(0, 3, 8), (0, 3, 8), (0, 3, 8), (1, 2, 2)], 1),
    ],
    ids=["same", "ops-overlap", "larger-tensors", "many-more-alive"],
)
def test_memory_fails_only_for_growth_that_the_order_of_ops_cannot_explain(tmp_path, blocks, code):
    runs = session_run(tmp_path / "a"), session_run(tmp_path / "b", blocks=blocks)
    for limit in ("10%", "1MiB"):
        run("compare", *runs, "--max-memory-growth", limit, code=code)


def test_larger_tensors_do_not_pass_on_an_earlier_peak_that_was_high_by_chance(tmp_path):
    before = session_run(tmp_path / "a", blocks=[(0, 3, 8), (1, 2, 2)])
    after = session_run(tmp_path / "b", blocks=[(0, 1, 10), (2, 3, 3)])
    assert "allocates more" in run("compare", before, after, "--max-memory-growth", "10%", code=2).stderr


def test_a_failed_limit_outweighs_an_undecided_one(tmp_path):
    runs = session_run(tmp_path / "a"), session_run(tmp_path / "b", pause_us=10_000, blocks=[(0, 3, 8), (1, 2, 2)])
    answer = run_json("compare", *runs, "--max-slowdown", "10%", "--max-memory-growth", "10%", code=1)
    assert [limit["outcome"] for limit in answer["limits"]] == ["failed", "undecided"]


def test_memory_does_not_pass_on_an_allocator_that_is_not_the_fullest():
    host, device = (Peak(None, size, size, frozenset([size]), 0) for size in (1 << 20, 1 << 30))
    found = peak_change({"cpu": host}, {"GPU_0_bfc": device, "cpu": host}, replayed=False, is_damaged=False)
    assert memory_limit(found, 0.1, is_bytes=False).outcome == "undecided"


def test_memory_does_not_pass_on_a_profile_that_is_cut_short(recorded, tmp_path):
    copy = shutil.copytree(recorded / "loop", tmp_path / "cut")
    (profile,) = copy.rglob("*.xplane.pb")
    os.truncate(profile, profile.stat().st_size - 20)
    assert "is damaged" in run("compare", recorded / "loop", copy, "--max-memory-growth", "10%", code=2).stderr


def test_a_call_of_several_steps_is_divided_by_their_number(tmp_path):
    runs = profile_of(tmp_path / "a", [80] * 5, call_size=8), profile_of(tmp_path / "b", [20] * 5)
    answer = run_json("compare", *runs, "--max-slowdown", "25%", code=1)
    assert [row["change"] for row in (answer["step"], *answer["layers"])] == [1, 1]


VARIED = np.random.default_rng(0).uniform(0.04, 0.16, 2000)


@pytest.mark.parametrize(
    ("before", "after", "code"),
    [
        (VARIED, VARIED[::-1] * 1.4, 1),
        (VARIED, VARIED[::-1], 0),
        ([0.02] * 100, [0.02, 0.02, 0.02, 0.02, 0.22] * 20, 1),
        ([0.02] * 100, [0.02] * 50 + [30] + [0.02] * 49, 0),
    ],
    ids=["varied-and-slower", "varied", "regular-stalls", "one-stall"],
)
def test_regular_stalls_count_and_a_single_one_does_not(tmp_path, before, after, code):
    answer = run_json("compare", *logged_runs(tmp_path, before, after), "--max-slowdown", "25%", code=code)
    assert (answer["step"]["verdict"] == "slower") == (code == 1)


def test_a_limit_that_cannot_be_measured_or_read_does_not_pass(tmp_path, demo):
    one = profile_of(tmp_path / "a", [10] * 3)
    assert "needs a profile with allocations" in run("compare", one, one, "--max-memory-growth", "5%", code=2).stderr
    assert "Write it like 10%" in run("compare", one, one, "--max-slowdown", "0.1", code=2).stderr
    assert "no limit can fail" in run("compare", one, one, "--max-slowdown", "5%", code=2).stderr
    other = demo / "wont_restore/pretrained.ckpt"
    assert "needs the times of steps" in run("compare", other, other, "--max-slowdown", "5%", code=2).stderr
    assert "Only the first has a profile" in run("compare", one, other, code=2).stderr


def test_two_event_files_of_one_folder_are_two_trainings(tmp_path):
    runs = logged_runs(tmp_path, [0.02] * 100, [0.06] * 100)
    files = [(folder / NAME).rename(tmp_path / f"{NAME}.{folder.name}") for folder in runs]
    answer = run_json("compare", *files, "--max-slowdown", "10%", code=1)
    assert answer["step"]["change"] == pytest.approx(2, abs=0.01) and "same run" not in str(answer["remarks"])


def test_a_link_to_the_first_run_does_not_pass_for_a_second(tmp_path):
    baseline = profile_of(tmp_path / "baseline", [10] * 5)
    (tmp_path / "latest").symlink_to(baseline)
    assert "no limit can fail" in run("compare", baseline, tmp_path / "latest", "--max-slowdown", "10%", code=2).stderr


def test_the_route_takes_the_limits_of_the_command(tmp_path, serve):
    session_run(tmp_path / "a")
    session_run(tmp_path / "b", pause_us=10_000)
    limits = "--max-slowdown", "10%", "--max-memory-growth", "1MiB"
    printed = run_json("compare", tmp_path, tmp_path, "--run-a", "a", "--run-b", "b", *limits, code=1)
    assert [limit["outcome"] for limit in printed["limits"]] == ["failed", "passed"]
    server = serve("--logdir", tmp_path).loaded()
    assert server.api("compare", base="a", run="b", max_slowdown="10%", max_memory_growth="1MiB") == printed
    schemas = server.api("openapi.json")["components"]["schemas"]
    assert schemas["CheckedLimit"]["properties"].keys() == printed["limits"][0].keys()
    refused = server.http.get("api/v1/compare", params={"base": "a", "run": "b", "max_slowdown": "0.1"})
    assert refused.status_code == 422 and "like 10%" in refused.json()["error"]


def test_no_limit_is_checked_on_a_run_that_is_half_read(tmp_path):
    logged_runs(tmp_path, [0.02] * 100, [0.02] * 100)
    whole = open_workspace(str(tmp_path))
    runs = {name: replace(found, loading=True) for name, found in whole.state.runs.items()}
    half_read = replace(whole, state=replace(whole.state, runs=runs))
    before, limits = WantedSide(whole, "logs", "a"), Limits(slowdown=0.1)
    assert compare(before, WantedSide(whole, "logs", "b"), limits).limits[0].passed
    with pytest.raises(InputError, match="still being read"):
        compare(before, WantedSide(half_read, "logs", "b"), limits)


def test_variables_pair_across_numbering_and_a_renamed_scope(tf, tmp_path):
    def save(name, shapes):
        tensors = [tf.zeros(shape) for shape in shapes.values()]
        tf.raw_ops.SaveV2(
            prefix=str(tmp_path / name / "m"),
            tensor_names=list(shapes),
            shape_and_slices=[""] * len(shapes),
            tensors=tensors,
        )
        return tmp_path / name

    first = save(
        "a", {"old/dense/w": [2, 3], "old/dense_1/w": [3, 4], "old/dense_2/w": [4, 5], "head/w": [5, 2], "gone": [1]}
    )
    second = save("b", {"new/dense_3/w": [2, 3], "new/dense_4/w": [4, 5], "head/w": [5, 9], "head/w/Adam": [5, 9]})
    variables = run_json("compare", first, second)["variables"]
    rows = [(row["name"], row["change"]) for row in variables["rows"]]
    assert rows == [("gone", "removed"), ("old/dense_1/w", "removed"), ("head/w", "changed")]
    assert (variables["parameters_before"], variables["parameters_after"]) == (49, 71)


@pytest.mark.parametrize("saved_as", ["model.keras", "checkpoint"])
def test_parameters_are_counted_as_keras_counts_them(tf, tmp_path, saved_as):
    layers = tf.keras.layers
    counts = []
    for name, width in (("a", 4), ("b", 6)):
        model = tf.keras.Sequential(
            [tf.keras.Input([3]), layers.Dense(width), layers.BatchNormalization(), layers.Dropout(0.1)]
        )
        model.compile("adam", "mse", metrics=["mae"], run_eagerly=True)
        model.train_on_batch(tf.ones([2, 3]), tf.ones([2, width]))
        (tmp_path / name).mkdir()
        if saved_as == "checkpoint":
            tf.train.Checkpoint(model=model, step=tf.Variable(7)).save(tmp_path / name / saved_as)
        else:
            model.save(tmp_path / name / saved_as)
        counts.append(model.count_params())
    variables = run_json("compare", tmp_path / "a", tmp_path / "b")["variables"]
    assert [variables["parameters_before"], variables["parameters_after"]] == counts


NAMES = st.sets(st.lists(st.sampled_from(["a", "a_1", "a_2", "b", "b_7", ""]), min_size=1, max_size=3).map("/".join))


@given(NAMES, NAMES)
def test_pairing_is_one_to_one_and_equal_names_pair_with_themselves(before, after):
    sides = [Names(sorted(names), lambda name: {len(name): 1}) for names in (before, after)]
    pairs = Pairer().pair(*sides)
    assert len(set(pairs.values())) == len(pairs) and set(pairs) <= after and set(pairs.values()) <= before
    assert Pairer().pair(sides[0], sides[0]) == {name: name for name in before}


def shown(text):
    """The tags that Markdown makes, and its text."""
    import html

    page = GITHUB.render(text)
    return set(re.findall(r"<(\w+)", page)), html.unescape(re.sub(r"<[^>]*>", "", page))


@given(st.text("ab1 `|*_[]()<>&!#@\\~:/.\n\x1b", min_size=1).map("x{}x".format))
def test_any_name_stays_text_in_markdown(name):
    tags, text = shown("\n".join(markdown.table(["Name"], [[markdown.code(name)]])))
    assert tags == {"table", "thead", "tbody", "tr", "th", "td", "code"} and printable(name) in text
    tags, text = shown(markdown.sentence(f"It is in {name}."))
    assert tags <= {"p", "code"} and printable(name) in text


def test_names_stay_text_in_every_output(tf, tmp_path):
    runs = nasty_run(tf, tmp_path / "a", 1), nasty_run(tf, tmp_path / "b", 2)
    for done in (run("compare", *runs), run("check", runs[0], code=1)):
        assert "\x1b" not in done.stdout + done.stderr and "@me\\x1b[31m" in done.stdout
    tags, text = shown(run("compare", *runs, "--markdown").stdout)
    assert not tags & {"img", "a"} and {"h3", "table", "details"} <= tags and printable(NASTY) in text
