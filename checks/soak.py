"""A server under load: `python -m checks.soak [MINUTES]`, by default 10.

Eight writers append, begin new files, delete old ones and drop profiles; twenty clients ask; TensorBoard is killed
every half minute; and one more client asks for large profiles. The cache is made small, so that it fills.
"""

import itertools
import multiprocessing
import random
import shutil
import statistics
import sys
import tarfile
import tempfile
import time
from collections import Counter, deque
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import httpx
import orjson
import psutil

from tests.support.events import append, header, scalars
from tests.support.programs import Server, wait_for

WRITERS, CLIENTS, POINTS_A_FILE, KEPT_FILES, CACHE_MIB = 8, 20, 2000, 3, 128
#: What the server may take beside its cache: the interpreter, answers under way, and memory not yet handed back.
ALLOWANCE_MIB = 256
RECORDED = Path(__file__).resolve().parent.parent / "tests/recorded/fit.tar.xz"


def write(folder, until):
    """A point's value is its step. Writes end in the middle of records. Returns the steps that are left."""
    rng, files, step = random.Random(folder.name), deque(), 0
    while time.time() < until:
        if step % POINTS_A_FILE == 0:
            files.append((step, folder / f"events.out.tfevents.{1_700_000_000 + step}.host"))
            append(files[-1][1], header(1.7e9 + step))
            if len(files) > KEPT_FILES:
                files.popleft()[1].unlink()
        data = scalars(range(step, step := step + 20))
        for part in (data[: (cut := rng.randrange(len(data)))], data[cut:]):
            append(files[-1][1], part)
            time.sleep(rng.random() / 10)
    return list(range(files[0][0], step))


class Soak:
    def __init__(self, logs, until):
        self.logs, self.until, self.failures, self.seconds, self.counts = logs, until, [], [], Counter()
        self.server = Server("--logdir", logs, "--cache", f"{CACHE_MIB}MiB").loaded()
        self.process, self.memory_mib, self.slow_seconds = psutil.Process(self.server.process.pid), [], []

    def client(self, number):
        rng, http = random.Random(number), httpx.Client(base_url=self.server.url, trust_env=False, timeout=120)
        paths = ["", "api/v1/runs", "api/v1/ops?run=fit", "api/v1/graph?run=fit", "api/v1/findings?run=fit"]
        while time.time() < self.until:
            points = f"api/v1/scalars?tag=loss&run=writer{rng.randrange(WRITERS)}"
            path = "tensorboard/data/runs" if number < 2 else rng.choice([*paths, points, points, points])
            began = time.monotonic()
            answer = http.get(path)
            self.counts["requests"] += 1
            self.seconds += [time.monotonic() - began] * (number >= 2)
            if answer.status_code != 200:
                self.failures.append(f"{path}: {answer.status_code} {answer.text[:200]}")
            elif path == points:
                self.check_points(orjson.loads(answer.content)["points"])
            time.sleep(rng.random())

    def check_points(self, points):
        first = points[0]["step"]
        self.counts["points"] += len(points)
        if first % POINTS_A_FILE or any((p["step"], p["value"]) != (n, n) for n, p in enumerate(points, first)):
            self.failures.append(f"Points are lost or doubled in {first} to {points[-1]['step']}.")

    def listen(self):
        with httpx.stream("GET", f"{self.server.url}api/v1/live", trust_env=False, timeout=30) as stream:
            for line in itertools.takewhile(lambda _: time.time() < self.until, stream.iter_lines()):
                self.counts["live updates"] += line.startswith("data:")

    def ask_slowly(self):
        events = [{"ph": "X", "ts": n * 10, "dur": 8, "name": f"layer{n % 500}/op:MatMul"} for n in range(300_000)]
        trace = orjson.dumps(events)
        del events
        for number in itertools.takewhile(lambda _: time.time() < self.until, itertools.count()):
            (hidden := self.logs / ".trace").write_bytes(trace)
            (run := self.logs / f"large{number}").mkdir()
            hidden.rename(run / "trace.json")
            wait_for(lambda run=run: run.name in self.server.runs())
            began = time.monotonic()
            for route in ("ops", "timeline"):
                self.server.api(route, run=run.name)
            self.slow_seconds.append(time.monotonic() - began)
            shutil.rmtree(run)
            time.sleep(5)

    def watch(self):
        for second in itertools.takewhile(lambda _: time.time() < self.until, itertools.count(1)):
            time.sleep(1)
            self.memory_mib.append(self.process.memory_info().rss >> 20)
            for child in self.process.children() if second % 30 == 0 else ():
                if child.is_running() and child.status() != "zombie" and "launcher.py" in " ".join(child.cmdline()):
                    child.kill()
                    self.counts["kills"] += 1


def main(minutes="10"):
    with tempfile.TemporaryDirectory() as scratch, multiprocessing.Pool(WRITERS) as writers:
        with tarfile.open(RECORDED) as archive:
            archive.extractall((logs := Path(scratch)) / "fit")
        until, names = time.time() + 60 * float(minutes), [f"writer{number}" for number in range(WRITERS)]
        written = writers.starmap_async(write, [(logs / name, until) for name in names])
        soak = Soak(logs, until)
        try:
            wait_for(lambda: all(soak.server.runs().get(name, {}).get("scalars") for name in names))
            with ThreadPoolExecutor(CLIENTS + 3) as pool:
                jobs = [pool.submit(job) for job in (soak.listen, soak.ask_slowly, soak.watch)]
                jobs += [pool.submit(soak.client, number) for number in range(CLIENTS)]
            soak.failures += [repr(job.exception()) for job in jobs if job.exception()]
            for name, steps in zip(names, written.get(), strict=True):
                soak.counts["written"] += steps[-1] + 1
                wait_for(
                    lambda n=name, s=steps: (
                        [p["step"] for p in soak.server.api("scalars", run=n, tag="loss")["points"]] == s
                    ),
                    10,
                )
        finally:
            soak.server.stop()
    report(soak)


def report(soak):
    cuts, third = statistics.quantiles(soak.seconds, n=100), len(soak.memory_mib) // 3
    print(", ".join(f"{count:,} {what}" for what, count in soak.counts.items()))
    print(f"Answers: median {cuts[49]:.3f} s, 99% within {cuts[98]:.3f} s, slowest {max(soak.seconds):.2f} s")
    print(f"Beside {len(soak.slow_seconds)} requests of {statistics.median(soak.slow_seconds):.1f} s")
    print("Most memory in each third, in MiB:", *(max(soak.memory_mib[n * third :][:third]) for n in range(3)))
    if max(soak.memory_mib) > CACHE_MIB + ALLOWANCE_MIB:
        soak.failures.append("The server took too much memory.")
    if not (soak.counts["kills"] and soak.counts["live updates"]):
        soak.failures.append("TensorBoard was never killed, or no live update came.")
    if cuts[98] > statistics.median(soak.slow_seconds) / 2:
        soak.failures.append("Quick requests waited for slow ones.")
    print(f"{len(soak.failures)} failures", *soak.failures[:20], sep="\n")
    sys.exit(bool(soak.failures))


if __name__ == "__main__":
    main(*sys.argv[1:])
