"""Trains at the batch that `tfinspect memory` says fits: `python -m checks.batch [MIB[,MIB...]] [MODEL...]`.

Each model is profiled at a batch of 32 with memory to spare, and then trained at the estimate under each limit. For the
first limit the true largest batch is found too, by halving the range between the estimate and its ceiling.
"""

import json
import multiprocessing
import os
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor

from tests.support import batch_runs
from tests.support.programs import run_process

MODELS = (*batch_runs.MODELS, "cnn+arrays", "cnn+xla", "attention+xla")
LIMITS_MIB = "128,200,256"
PROFILED_BATCH, SPARE_MIB = 32, 1 << 16
#: The search for the true largest batch ends when it is known to this share.
PRECISION = 0.04

# Each training needs a process of its own. These are forked from one that has already imported TensorFlow.
_processes = multiprocessing.get_context("forkserver")


def _train_quietly(*arguments: object) -> None:
    quiet = os.open(os.devnull, os.O_WRONLY)
    os.dup2(quiet, sys.stdout.fileno())
    os.dup2(quiet, sys.stderr.fileno())
    batch_runs.train(*arguments)


def trains(model: str, batch: int, limit_mib: int, folder: str | None = None) -> bool:
    process = _processes.Process(target=_train_quietly, args=(model, batch, limit_mib, folder))
    process.start()
    process.join()
    return process.exitcode == 0


def true_largest(model: str, limit_mib: int, fitting: int, failing: int) -> int:
    while failing - fitting > max(fitting * PRECISION, 1):
        middle = (fitting + failing) // 2
        if trains(model, middle, limit_mib):
            fitting = middle
        else:
            failing = middle
    return fitting


def check(model: str, limits_mib: list[int]) -> bool:
    """Prints a line for each limit, and returns whether every estimate fitted."""
    with tempfile.TemporaryDirectory() as folder:
        if not trains(model, PROFILED_BATCH, SPARE_MIB, folder):
            raise RuntimeError(f"{model} could not be profiled")
        # Each command gets a process, since several models are checked at once and would share this one's output.
        printed = [run_process("memory", folder, "--fit", f"{limit}MiB", "--json").stdout for limit in limits_mib]
    all_fit = True
    for limit, answer in zip(limits_mib, printed, strict=True):
        estimate = json.loads(answer)["allocators"][0]["batch"]
        batch, ceiling = estimate["largest_batch"], estimate["ceiling_batch"]
        fits = trains(model, batch, limit)
        line = f"{model} in {limit} MiB: {batch:,} {'fits' if fits else 'FAILS'}; the ceiling is {ceiling:,}"
        if fits and limit == limits_mib[0]:
            largest = true_largest(model, limit, batch, ceiling)
            line += f"; the true largest is {largest:,}, and the estimate {1 - batch / largest:.0%} below it"
        print(line, flush=True)
        all_fit &= fits
    return all_fit


def main(limits: str = LIMITS_MIB, *models: str) -> None:
    _processes.set_forkserver_preload(["tensorflow", "keras"])
    limits_mib = [int(limit) for limit in limits.split(",")]
    # A training that fails first waits ten seconds for memory, and another can use the cores meanwhile.
    with ThreadPoolExecutor(2) as threads:
        results = list(threads.map(lambda model: check(model, limits_mib), models or MODELS))
    sys.exit(not all(results))


if __name__ == "__main__":
    main(*sys.argv[1:])
