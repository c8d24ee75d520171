"""Launch to all of 4 million scalars served, beside TensorBoard with its Rust loader and no TensorFlow."""

import re
import subprocess
import time
from collections.abc import Callable
from pathlib import Path

import httpx
import numpy as np
import psutil

from benchmarks.harness import Measure, compare, made_once, peak_mib, peer_environment, stop, tfinspect, until

RUNS, TAGS, STEPS = 4, 10, 100_000
HTTP = httpx.Client(trust_env=False)


def write_runs(folder: Path) -> None:
    import tensorflow as tf

    def write(values: np.ndarray) -> None:
        def one_step(step: tf.Tensor) -> list[tf.Tensor]:
            with step.graph.name_scope(None):
                for tag in range(TAGS):
                    tf.summary.scalar(f"metrics/m{tag}", values[step, tag], step)
            return [step + 1]

        tf.while_loop(lambda step: step < STEPS, one_step, [tf.constant(0, tf.int64)], parallel_iterations=1)

    for run in range(RUNS):
        with tf.summary.create_file_writer(str(folder / f"run{run}"), max_queue=10_000).as_default():
            tf.function(write, autograph=False)(np.random.default_rng(run).random((STEPS, TAGS), "f"))


def served(command: list[str], is_complete: Callable[[str], bool]) -> Measure:
    began = time.perf_counter()
    process = psutil.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True)
    try:
        port = next(found[1] for line in process.stdout if (found := re.search(r"at http://[\w.]+:(\d+)/", line)))
        until(lambda: is_complete(f"http://127.0.0.1:{port}"))
        return Measure(time.perf_counter() - began, peak_mib(process))
    finally:
        stop(process)


def we_have_all(url: str) -> bool:
    runs = HTTP.get(f"{url}/api/v1/runs").json()["runs"]
    return sum(sum(run["scalars"].values()) for run in runs) == RUNS * TAGS * STEPS


def tensorboard_has_all(url: str) -> bool:
    """It keeps a sample of each tag, which always includes the latest point."""

    def last_step(run: int) -> int:
        answer = HTTP.get(f"{url}/data/plugin/scalars/scalars", params={"run": f"run{run}", "tag": "metrics/m9"})
        return answer.json()[-1][1] if answer.status_code == 200 else -1

    return all(last_step(run) == STEPS - 1 for run in range(RUNS))


def main() -> None:
    arguments = ["--logdir", str(made_once("scalars", write_runs)), "--port", "0", "--host", "127.0.0.1"]
    ours = [tfinspect(), "serve", *arguments]
    peer = [str(peer_environment("tensorboard") / "tensorboard"), "--load_fast=true", *arguments]
    compare(__doc__, lambda: served(ours, we_have_all), "TensorBoard", lambda: served(peer, tensorboard_has_all))


if __name__ == "__main__":
    main()
