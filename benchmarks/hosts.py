"""Captures of many hosts with 100 MB each: the time, and the peak of the memory of all processes together.

    python -m benchmarks.hosts [--hosts 64] [--kinds cpu gpu allocations] [--jobs ops check report pages]

A capture is hard links to one file. That file is a usual input with the events of each line repeated later in time.
"""

import argparse
import os
import shutil
import subprocess
import tempfile
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import psutil

from benchmarks import inputs
from benchmarks.harness import CACHE, SCRATCH, tfinspect
from benchmarks.serving import HTTP, OURS

HOST_BYTES = 100 * 10**6
KINDS = {"cpu": inputs.cpu_profile, "gpu": inputs.gpu_profile, "allocations": inputs.allocations}
PIXELS = 1400


@inputs.made_once
def one_host(folder: Path, kind: str) -> None:
    """The input of this kind, played again or cut short so that it has `HOST_BYTES`."""
    from tensorflow.tsl.profiler.protobuf import xplane_pb2

    data = next(KINDS[kind]().rglob("*.xplane.pb")).read_bytes()
    space = xplane_pb2.XSpace.FromString(data)
    lines = [(plane, line) for plane in space.planes for line in plane.lines if line.events]
    length_ps = max(line.events[-1].offset_ps + line.events[-1].duration_ps for _, line in lines) + 10**9
    for plane, line in lines:
        counters = {key for key, stat in plane.stat_metadata.items() if stat.name in ("step_num", "correlation_id")}
        count = len(line.events)
        wanted = round(count * HOST_BYTES / len(data))
        del line.events[wanted:]
        for number in range(count, wanted):
            line.events.append(line.events[number - count])
            event = line.events[-1]
            event.offset_ps += length_ps
            for stat in event.stats:
                if stat.metadata_id in counters:
                    stat.int64_value += 10**6
    (folder / "host.xplane.pb").write_bytes(space.SerializeToString())


@contextmanager
def capture(kind: str, hosts: int) -> Iterator[Path]:
    KINDS[kind]()
    with tempfile.TemporaryDirectory(dir=SCRATCH) as logdir:
        (folder := Path(logdir, "plugins/profile/capture")).mkdir(parents=True)
        for host in range(hosts):
            os.link(one_host(kind) / "host.xplane.pb", folder / f"worker{host}.xplane.pb")
        yield Path(logdir)


@contextmanager
def watched(title: str, process: psutil.Process) -> Iterator[None]:
    """Prints the time of the block, and the most that a process and its children had resident at any 20 ms."""
    peak_bytes, done = 0, threading.Event()

    def watch() -> None:
        nonlocal peak_bytes
        while not done.wait(0.02):
            with suppress(psutil.Error):
                family = [process, *process.children(recursive=True)]
                peak_bytes = max(peak_bytes, sum(member.memory_info().rss for member in family))

    began = time.perf_counter()
    (watcher := threading.Thread(target=watch)).start()
    try:
        yield
    finally:
        done.set()
        watcher.join()
    print(f"  {title:14} {time.perf_counter() - began:7.1f} s {peak_bytes / 2**20:6.0f} MiB", flush=True)


def command(name: str, logdir: Path, *options: str) -> None:
    process = psutil.Popen([tfinspect(), name, str(logdir), *options], stdout=subprocess.DEVNULL)
    with watched(name, process):
        assert process.wait() in (0, 1), f"{name} failed"  # `check` ends with 1 if it finds something.


def pages(logdir: Path) -> None:
    """What the pages ask for when they open, of one server. The first waits for the capture to be read."""
    with OURS.launched(logdir) as (url, process):

        def ask(route: str, **parameters: object) -> dict:
            return HTTP.get(f"{url}/api/v1/{route}", params=parameters, timeout=3600).raise_for_status().json()

        while not ask("runs")["runs"]:
            time.sleep(0.1)
        with watched("Ops page", process):
            outline = ask("profile")
            ask("ops")
            ask("ops/scopes")
        with watched("… by type", process):
            ask("ops", by="type")
        with watched("Timeline page", process):
            ask("timeline")
        with watched("… a viewport", process):
            ask("timeline/slices", start_ns=0, pixel_ns=outline["end_ns"] // PIXELS + 1, pixels=PIXELS, rows="0-49")
        with watched("Memory page", process):
            for allocator in outline["allocators"][:1]:
                ask("memory", brief=True)
                ask("memory/stack", allocator=allocator, start_ns=0, end_ns=outline["end_ns"])


JOBS: dict[str, Callable[[Path], None]] = {
    "ops": lambda logdir: command("ops", logdir, "--json"),
    "check": lambda logdir: command("check", logdir),
    "report": lambda logdir: command("report", logdir, "-o", str(logdir / "report.html")),
    "pages": pages,
}


def main() -> None:
    parser = argparse.ArgumentParser()
    parser.add_argument("--hosts", type=int, default=64)
    parser.add_argument("--kinds", nargs="+", choices=KINDS, default=list(KINDS))
    parser.add_argument("--jobs", nargs="+", choices=JOBS, default=list(JOBS))
    chosen = parser.parse_args()
    for kind in chosen.kinds:
        with capture(kind, chosen.hosts) as logdir:
            print(f"{chosen.hosts} hosts of {HOST_BYTES // 10**6} MB: {kind}", flush=True)
            for job in chosen.jobs:
                shutil.rmtree(CACHE, ignore_errors=True)
                JOBS[job](logdir)


if __name__ == "__main__":
    main()
