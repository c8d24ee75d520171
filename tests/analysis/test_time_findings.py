"""Each rule about time, on a recorded run with that fault and on its healthy twin. GPU profiles are constructed."""

from types import SimpleNamespace

import numpy as np
import pytest

from tests.support.findings import findings_in, severities
from tests.support.xplanes import event, gpu_steps, lagging_gpu, space
from tfinspect.analysis.profiles.step_bounds import ordinary
from tfinspect.analysis.scalars.pace import pace
from tfinspect.model.scalars import Scalars
from tfinspect.queries.findings.drift import step_time_drift

HEALTHY = "fit fit_again fit_wider fit_deeper fit_compiled fit_from_step_0 loop marked_by_hand session"


@pytest.mark.parametrize("case", HEALTHY.split())
def test_a_healthy_run_has_no_finding_even_with_its_warm_up_traced(recorded, case):
    assert findings_in(recorded / case) == {}


@pytest.mark.parametrize(
    ("case", "expected", "words"),
    [
        ("slow_map", {"input-bound": "warning"}, "stage is map(), in Python code"),
        ("slow_parallel_map", {"input-bound": "warning"}, "stage is map(), in Python code"),
        ("slow_generator", {"input-bound": "warning"}, "stage is from_generator()"),
        ("retracing", {"retracing": "warning", "memory-growth": "info"}, "step was traced anew in 4 of 4 steps"),
        ("function_made_anew", {"retracing": "warning"}, "<lambda> was traced"),
        ("eager", {"eager-execution": "warning"}, "38 ops a step"),
        ("fit_eagerly", {"eager-execution": "warning"}, "175 ops a step"),
        ("tiny_ops", {"many-tiny-ops": "warning"}, "most of them in pooling"),
        ("dominated", {"dominant-op": "info"}, "neighbours/TopKV2"),
        ("pausing", {"python-overhead": "warning"}, "outside TensorFlow"),
        ("growing_graph", {"graph-growth": "warning", "step-time-drift": "warning"}, "from 61 to 660 nodes"),
    ],
)
def test_a_fault_gets_its_own_finding_and_no_other(recorded, case, expected, words):
    found = findings_in(recorded / case)
    assert [(name, finding["severity"]) for name, finding in found.items()] == list(expected.items())
    assert words in next(iter(found.values()))["message"]


def on_gpu(folder, host=(), stream=(), steps=4):
    """Steps of 10 ms. Kernels are (op, start, length) and copies (direction, start, length), in µs within the step."""
    lines = {"python": [], "tf_Compute/1": []}, {"Stream #14(Compute)": []}
    for step in range(steps):
        at = step * 10_000
        lines[0]["python"].append(event("train", at, 10_000, step_num=step))
        lines[0]["tf_Compute/1"] += [event(name, at + start, length) for name, start, length in host]
        for name, start, length in stream:
            stats = {"memcpy_details": "size:1"} if "Memcpy" in name else {"kernel_details": "regs:1", "tf_op": name}
            lines[1]["Stream #14(Compute)"].append(event(name, at + start, length, **stats))
    return written(folder, {"/host:CPU": lines[0], "/device:GPU:0": lines[1]})


def written(folder, planes):
    folder.mkdir(exist_ok=True)
    (folder / "host.xplane.pb").write_bytes(space(planes).SerializeToString())
    return folder


CONV, SORT, WAIT = "net/conv/Conv2D:Conv2D", "net/nms/Unique:Unique", "IteratorGetNext:IteratorGetNext"


@pytest.mark.parametrize(
    ("host", "stream", "name", "share"),
    [
        ([], [(CONV, 0, 3000)], "device-idle", 0.7),
        ([(WAIT, 0, 6000)], [(CONV, 6000, 3900)], "input-bound", 0.6),
        ([], [("MemcpyH2D", 0, 3000), (CONV, 3000, 6900)], "host-device-copies", 0.3),
        ([], [(CONV, 0, 7000), ("MemcpyD2H", 6000, 3000)], "host-device-copies", 0.2),
        ([(SORT, 4000, 5000)], [(CONV, 0, 4000)], "op-on-cpu", 0.5),
        ([], [(f"net/cell/mul_{n % 20}:Mul", n * 8, 3) for n in range(1200)], "many-tiny-ops", 0.9595),
    ],
)
def test_what_holds_a_gpu_up_is_named_with_its_share(tmp_path, host, stream, name, share):
    found = findings_in(on_gpu(tmp_path, host, stream))
    assert {key: finding["share"] for key, finding in found.items()} == {name: pytest.approx(share)}
    assert found[name]["severity"] == "warning" and f"{share:.0%} of each step of 10.0 ms" in found[name]["message"]


@pytest.mark.parametrize(
    ("host", "stream"),
    [
        ([], [(CONV, 0, 8000)]),
        ([(WAIT, 0, 9000)], [(CONV, 0, 9500)]),
        ([], [(CONV, 0, 9500), ("MemcpyH2D", 0, 6000)]),
        ([], [("MemcpyD2D", 0, 3000), (CONV, 3000, 6900)]),
        ([(SORT, 0, 5000)], [(CONV, 0, 9500)]),
        ([(CONV, 0, 3000)], [(CONV, 3000, 6900)]),
        ([("AllReduce:CollectiveReduceV2", 7000, 3000)], [(CONV, 0, 7000)]),
        ([], [(CONV, 0, 7000), *((f"net/cell/mul_{n % 5}:Mul", 7000 + n * 2, 1) for n in range(1200))]),
    ],
    ids=["busy", "hidden-wait", "hidden-copy", "within-gpu", "hidden-op", "slow-launch", "collective", "cheap"],
)
def test_what_costs_a_gpu_little_or_nothing_is_no_finding(tmp_path, host, stream):
    assert findings_in(on_gpu(tmp_path, host, stream)) == {}


@pytest.mark.parametrize("is_compiled", [False, True])
@pytest.mark.parametrize(("name", "kernels"), [("device-idle", 3), ("many-tiny-ops", 1200)])
def test_a_step_that_xla_compiled_is_not_told_to_use_it(tmp_path, name, kernels, is_compiled):
    stats = {"kernel_details": "regs:1", "tf_op": CONV} | ({"hlo_op": "fusion.1"} if is_compiled else {})
    steps = [event("train", step * 10_000, 10_000, step_num=step) for step in range(4)]
    stream = [event("kernel", step * 10_000 + n * 8, 3, **stats) for step in range(4) for n in range(kernels)]
    found = findings_in(written(tmp_path, {"/host:CPU": {"python": steps}, "/device:GPU:0": {"Stream #1": stream}}))
    assert ("jit_compile" in found[name]["advice"]) != is_compiled
    assert found[name]["best_step_us"] == pytest.approx(10_000 * (1 - found[name]["share"]))


def test_a_host_that_runs_ahead_of_its_gpu_is_healthy(tmp_path):
    assert findings_in(written(tmp_path / "lagging", lagging_gpu())) == {}
    assert findings_in(written(tmp_path / "plain", gpu_steps())) == {}


def test_a_single_step_is_only_a_note(tmp_path):
    assert severities(on_gpu(tmp_path, stream=[(CONV, 0, 3000)], steps=1)) == {"device-idle": "info"}


def test_a_profile_that_is_cut_short_is_damaged_and_not_idle(tmp_path):
    path = on_gpu(tmp_path, stream=[(CONV, 0, 3000)], steps=40) / "host.xplane.pb"
    path.write_bytes(path.read_bytes()[:-700])
    assert severities(tmp_path) == {"damaged-file": "warning"}


def test_a_gpu_without_kernels_is_a_fault_of_the_profiler(tmp_path):
    planes = gpu_steps()
    assert severities(written(tmp_path, {"/host:CPU": planes["/host:CPU"]})) == {"missing-kernels": "warning"}


@pytest.mark.parametrize(
    ("durations", "kept"),
    [([900, 40, 10, 11, 10, 9], [2, 3, 4, 5]), ([10, 10, 80, 10], [0, 1, 3]), ([10, 12], [0, 1]), ([7], [0]), ([], [])],
)
def test_the_warm_up_and_one_long_step_are_not_ordinary(durations, kept):
    assert ordinary(np.array(durations)).tolist() == kept


@pytest.mark.parametrize(
    ("seconds", "drifts"),
    [
        (np.linspace(0.01, 0.02, 300), True),
        (np.linspace(0.01, 0.011, 300), False),
        (np.repeat([0.01, 0.02], 150), False),
        (np.tile([0.01] * 29 + [5], 10), False),
        (np.linspace(0.02, 0.01, 300), False),
    ],
    ids=["steady", "slight", "one-jump", "evaluations", "faster"],
)
def test_only_a_steady_slowdown_is_a_drift(seconds, drifts):
    points = Scalars(np.arange(300), np.cumsum(seconds), np.zeros(300))
    run = SimpleNamespace(pace=lambda: pace("loss", points))
    assert bool(step_time_drift(SimpleNamespace(run=run, journal=None))) == drifts
