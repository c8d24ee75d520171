"""`check` over thousands of runs: in one process, on this machine's cores, and on a Dask cluster of as many workers."""

import json
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from benchmarks.experiments import large_sweep
from benchmarks.harness import tfinspect
from tests.support.dask_cluster import DaskCluster
from tfinspect.logdir.cores import usable_cores

#: The same command, but no number of runs is enough for it to start workers.
IN_ONE_PROCESS = (
    "from tfinspect.queries.findings import batches; batches.LEAST_RUNS_FOR_CORES = float('inf');"
    "from tfinspect.cli.main import main; main()"
)


def main() -> None:
    """Set ROWS for another number of trainings than 5,000."""
    check = ["check", str(large_sweep("plain")), "--json", "--fail-on", "never"]
    alone = timed("in one process", [sys.executable, "-c", IN_ONE_PROCESS, *check])
    assert timed(f"on {usable_cores()} cores", [tfinspect(), *check]) == alone
    with tempfile.TemporaryDirectory() as folder:
        cluster = DaskCluster(Path(folder))
        try:
            cluster.have_workers(usable_cores())
            assert timed("on a cluster", [tfinspect(), *check, "--cluster", cluster.address]) == alone
        finally:
            cluster.stop()


def timed(title: str, command: list[str]) -> bytes:
    began = time.perf_counter()
    answer = subprocess.run(command, stdout=subprocess.PIPE, check=True).stdout
    seconds = time.perf_counter() - began
    print(f"check of {len(json.loads(answer)['runs']):,} runs {title:16} {seconds:6.2f} s", flush=True)
    return answer


if __name__ == "__main__":
    main()
