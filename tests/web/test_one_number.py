"""A layer's time is the same in Ops, Graph, Timeline, Source, the CSV, findings and the report."""

import shutil
from pathlib import Path

import pytest

from tests.support import xplanes
from tests.support.events import write
from tests.support.layer_times import Comparison
from tests.support.profiles import open_profile, rows
from tests.support.programs import Server, run, run_json
from tests.support.variants import long_but
from tfinspect.analysis.profiles.steps import step_window
from tfinspect.queries.profiles.selection import layer_time
from tfinspect.queries.workspace import open_workspace

RECORDED = Path(__file__).parents[1] / "recorded"
ARCHIVES = {
    "-".join(path.relative_to(RECORDED).parts).removesuffix(".tar.xz"): path
    for path in sorted(RECORDED.rglob("*.tar.xz"))
}
EVERYWHERE = {"CSV", "steps", "panel", "Graph", "Graph's gradient", "Timeline", "Source", "report"}
#: Where these must have had a number to compare, so that none passes for showing nothing.
PLACES = {
    "by_line-run": EVERYWHERE | {"Source's line"},
    "leading_convolution": EVERYWHERE | {"finding", "finding's layer"},
    "dominated": {"finding", "finding's op"},
    "pausing": {"finding"},
    "slow_map": EVERYWHERE | {"finding"},
    "fit_compiled": EVERYWHERE,
}


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    folder = tmp_path_factory.mktemp("one_number")
    for name, archive in ARCHIVES.items():
        shutil.unpack_archive(archive, folder / name)
    server = Server("--logdir", folder).loaded()
    yield server
    server.stop()


@pytest.mark.parametrize("name", long_but(list(ARCHIVES), *PLACES))
def test_every_route_has_the_same_time_for_a_layer(server, name):
    comparison = Comparison(server)
    own = [found for found in server.runs().values() if found["name"].partition("/")[0] == name]
    for profiled in (found for found in own if found["profiles"]):
        comparison.of_run(profiled)
    assert own and comparison.faults == []
    assert comparison.counts.keys() >= PLACES.get(name, set())


def capture(folder, starts_us, worker, **more_threads):
    """A profile on a CPU, with a step of 1 ms at each of these times."""
    python = [xplanes.event("train", at, 1000, step_num=number) for number, at in enumerate(starts_us)]
    planes = {"/host:CPU": {"python": python, "worker": worker, **more_threads}}
    write(folder / "a.xplane.pb", xplanes.space(planes).SerializeToString())
    return folder


def test_a_step_has_what_always_follows_it_but_not_a_validation_or_what_came_before(tmp_path):
    starts_us = [5000, 6500, 8000, 30_000, 31_500]
    worker = [xplanes.event("fc/Relu:Relu", at, 600) for at in (100, *starts_us, 15_000, 16_000, 40_000)]
    worker += [xplanes.event("critic/Relu:Relu", at + 1100, 200) for at in starts_us]
    profile = open_profile(capture(tmp_path, starts_us, worker))
    for steps, count in [("", 9), ("2", 1), ("1:4", 3), ("ordinary", 4)]:
        layers = rows(profile, "layer", step_window(profile, steps))
        assert (layers["fc"]["per_step_us"], layers["critic"]["per_step_us"]) == (600, 200)
        assert layers["fc"]["total_us"] == 600 * count
    ordinary = run_json("ops", tmp_path, "--steps", "ordinary")["steps"]
    assert [(step["name"], step["duration_us"]) for step in ordinary] == [(name, 1500) for name in "0134"]


def test_a_layer_has_both_passes_of_the_layers_inside_it(tmp_path):
    times_us = {
        "net/attention/Softmax": 1,
        "net/attention/query/Relu": 2,
        "gradient_tape/net/attention/mul": 4,
        "gradient_tape/net/attention/query/ReluGrad": 8,
        "net/attention_1/Softmax": 16,
    }
    worker = [xplanes.event(f"{op}:Op", 20 * at, us) for at, (op, us) in enumerate(times_us.items())]
    workspace = open_workspace(str(capture(tmp_path, [0], worker)))
    for node in ("net/attention", "gradient_tape/net/attention", "net/attention/Softmax"):
        layer = layer_time(workspace, node).layer
        assert (layer.name, layer.sublayers) == ("net/attention", 1)
        assert (layer.forward_us, layer.backward_us, layer.own_us, layer.share) == (3, 12, 5, 15 / 31)
    assert layer_time(workspace, "net/absent").layer is None


def test_an_op_of_the_input_pipeline_is_apart_from_the_steps_op_of_that_name(tmp_path):
    in_input = [xplanes.event("fc/Cast:Cast", 100, 700), xplanes.event("Pad:Pad", 900, 10)]
    capture(tmp_path, [0], [xplanes.event("fc/Cast:Cast", 100, 30)], tf_data_private_threadpool=in_input)
    ops = {op["name"]: (op["layer"], op["total_us"]) for op in run_json("ops", tmp_path)["ops"]}
    assert ops == {"fc/Cast (input)": ("(input)", 700), "fc/Cast": ("fc", 30), "Pad": ("(input)", 10)}


def test_blanks_around_a_filter_do_not_count(server, tmp_path):
    asked = {"run": "fit", "filter": " matmul "}
    names = [op["name"] for op in server.api("ops", **asked)["ops"]]
    assert names and names == [op["name"] for op in server.api("ops", run="fit", filter="matmul")["ops"]]
    assert len(server.http.get("api/v1/ops/csv", params=asked).text.splitlines()) == len(names) + 1
    capture(tmp_path, [0], [xplanes.event("fc/Einsum:Einsum", 100, 30)])
    assert "fc/Einsum" in run("ops", tmp_path, "--filter", " einsum ").stdout
