"""Each job beside the tool that people use for it today. Arguments choose the jobs whose titles have those words."""

import shutil
import sys
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path

from playwright.sync_api import Browser

from benchmarks import inputs
from benchmarks.harness import Measure, chromium, compare, completed, peer_environment, tfinspect
from benchmarks.serving import OURS, TENSORBOARD, Dashboard

XPROF = """import sys
from xprof.convert.raw_to_tool_data import xspace_to_tool_data
assert xspace_to_tool_data(sys.argv[1:], "framework_op_stats", {"use_saved_result": False})[0]"""
STATISTICS = """import sys, numpy as np, tensorflow as tf
reader = tf.train.load_checkpoint(sys.argv[1])
for key, dtype in reader.get_variable_to_dtype_map().items():
    if dtype.is_floating:
        values = reader.get_tensor(key)
        print(key, values.min(), values.max(), values.mean(), values.std())
        print(np.isnan(values).sum(), np.isinf(values).sum())"""
CACHED = "Op table, from our cache"
Job = tuple[str, Callable[[], Measure], str, Callable[[], Measure]]


def served(title: str, measure: Callable[[Dashboard], Measure]) -> Job:
    return title, lambda: measure(OURS), "TensorBoard", lambda: measure(TENSORBOARD)


def scalars(title: str, made: Callable[[], Path], runs: int = inputs.RUNS, steps: int = inputs.STEPS) -> Job:
    return served(title, lambda dashboard: dashboard.all_scalars(made(), runs, steps))


def op_table(title: str, made: Callable[[], Path]) -> Job:
    def xprof() -> Measure:
        with tempfile.TemporaryDirectory() as scratch:  # It leaves caches beside its input.
            copy = shutil.copy(next(made().rglob("*.xplane.pb")), scratch)
            return completed([peer_environment("xprof") / "python", "-c", XPROF, copy])

    return title, lambda: completed([tfinspect(), "ops", made(), "--json"]), "XProf", xprof


def checkpoint(title: str, options: list[str], peer_name: str, peer: list[str]) -> Job:
    def on_it(*command: str) -> Callable[[], Measure]:
        return lambda: completed([*command, inputs.checkpoint() / "ckpt"])

    return title, on_it(tfinspect(), "ckpt", "ls", *options), peer_name, on_it(sys.executable, *peer)


def jobs(browser: Browser) -> Iterator[Job]:
    yield served("Launch to first page", lambda dashboard: dashboard.first_page(inputs.small_runs(4)))
    yield served("Launch to first chart", lambda dashboard: dashboard.first_chart(browser, inputs.small_runs(4)))
    yield scalars("Launch to 4M scalars", inputs.tensor_scalars)
    yield scalars("… as simple_value scalars", inputs.simple_values)
    yield scalars("… scalars with validation", inputs.validated_scalars)
    yield scalars("… scalars mixed with others", inputs.mixed_summaries)
    yield scalars("… 1M scalars in 1,000 runs", inputs.small_runs, inputs.SMALL_RUNS, inputs.SMALL_STEPS)
    yield op_table("Op table of 1.6M events", inputs.cpu_profile)
    yield op_table(CACHED, inputs.cpu_profile)
    yield op_table("Op table of 1.6M GPU events", inputs.gpu_profile)
    yield served("First picture of 55,000 nodes", lambda dashboard: dashboard.first_picture(browser, inputs.graph()))
    inspect = ["-m", "tensorflow.python.tools.inspect_checkpoint", "--file_name"]
    yield checkpoint("List a checkpoint", [], "inspect_checkpoint", inspect)
    yield checkpoint("Statistics of a checkpoint", ["--stats"], "load_checkpoint", ["-c", STATISTICS])


if __name__ == "__main__":
    with chromium() as launched:
        for job in jobs(launched):
            if not sys.argv[1:] or any(word in job[0] for word in sys.argv[1:]):
                compare(*job, is_cached=job[0] == CACHED)
