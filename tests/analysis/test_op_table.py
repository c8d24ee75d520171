import time

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.support import xplanes
from tests.support.events import write
from tests.support.models import PROFILED_STEPS
from tests.support.profiles import messages, open_profile, rows
from tfinspect.analysis.intervals import elapsed_by
from tfinspect.analysis.op_table import op_table
from tfinspect.analysis.scope_tree import scope_tree
from tfinspect.analysis.step_times import StepTime, step_times
from tfinspect.analysis.steps import Window, step_window, whole
from tfinspect.analysis.timing import percentiles


@pytest.fixture
def gpu(tmp_path):
    return open_profile(write(tmp_path / "a.xplane.pb", xplanes.space(xplanes.gpu_steps()).SerializeToString()))


def test_each_grouping(gpu):
    def device_us(by):
        return {name: row["device_us"] for name, row in rows(gpu, by).items() if row["device_us"]}

    assert device_us("kernel") == {"gemm": 600, "wgrad": 400, "bias": 200, "MemcpyH2D": 100}
    assert device_us("type") == {"Conv2D": 800, "Conv2DBackpropFilter": 400, "MemcpyH2D": 100}
    assert device_us("scope") == {"net/conv": 800, "gradient_tape/net/conv": 400, "(no scope)": 100}
    layer = rows(gpu, "layer")["net/conv"]
    assert (layer["forward_us"], layer["backward_us"], layer["step_share"]) == (800, 400, 0.6)
    assert rows(gpu)["net/conv/Conv2D"]["device_p50_us"] == 400  # Of a call, which launches two kernels.
    net = scope_tree(op_table(gpu, whole(gpu)), "")["children"][0]
    assert (net["scope"], net["total_us"]) == ("net", 800)


def test_a_step_has_whole_slices_and_a_range_clips_them(gpu):
    assert rows(gpu, window=step_window(gpu, "6"))["net/conv/Conv2D"]["device_us"] == 400
    assert rows(gpu, window=Window(400_000, 500_000, clips=True))["net/conv/Conv2D"]["device_us"] == 100


def test_a_gpu_steps_split(gpu):
    assert step_times(gpu, step_window(gpu, "5")) == [StepTime("5", 1000, 100, 600, 50, 250)]


@pytest.mark.parametrize("options", [{}, {"jit_compile": True}], ids=str)
def test_steps_are_inferred_and_their_parts_add_up(cnn_profile, options):
    profile = open_profile(cnn_profile(**options))
    steps = step_times(profile, whole(profile))
    assert len(steps) == PROFILED_STEPS and "Steps were inferred" in messages(profile)
    for step in steps:
        parts = (step.input_us, step.compute_us, step.copy_us, step.idle_us)
        assert sum(parts) == pytest.approx(step.duration_us) and min(parts) >= 0 and step.compute_us > 0


def test_a_slow_input_pipeline_shows_as_input_wait(tf, tmp_path):
    def slowly():
        while True:
            time.sleep(0.05)
            yield 1.0

    batches = iter(tf.data.Dataset.from_generator(slowly, output_signature=tf.TensorSpec(())))
    step = tf.function(lambda: next(batches) * 2)
    step()
    with tf.profiler.experimental.Profile(str(tmp_path)):
        for number in range(3):
            with tf.profiler.experimental.Trace("train", step_num=number, _r=1):
                step()
    profile = open_profile(tmp_path)
    steps = step_times(profile, whole(profile))
    assert [item.name for item in steps] == ["0", "1", "2"] and profile.problems == ()
    assert all(item.input_us > item.compute_us > 0 for item in steps)


@given(st.lists(st.tuples(st.integers(0, 2), st.integers(0, 40), st.integers(0, 15)), min_size=1))
def test_elapsed_time_and_percentiles_agree_with_their_definitions(slices):
    group, start, duration = np.array(slices).T
    moments = [{t for g, s, d in slices if g == wanted for t in range(s, s + d)} for wanted in range(3)]
    assert elapsed_by(group, start, start + duration, 3).tolist() == list(map(len, moments))
    for wanted in set(group):
        found = percentiles(group, duration, 3, (0.5, 0.95))[:, wanted]
        assert found == pytest.approx(np.percentile(duration[group == wanted], [50, 95]))
