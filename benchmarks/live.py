"""How soon an open page shows an appended point, and what watching 1,000 idle runs costs."""

import statistics
import tempfile
import time
from pathlib import Path

import psutil

from benchmarks import inputs
from benchmarks.harness import chromium, tfinspect, until
from tests.support.events import NAME, append, header, scalars, write
from tests.support.programs import Server

POINTS_DRAWN = "document.querySelector('.chart .plot')?.data?.[0].x.length"
IDLE_SECONDS = 30


def latency(folder: Path) -> None:
    path = write(folder / NAME, header() + scalars(range(100)))
    server = Server("--logdir", folder)
    with chromium() as browser:
        page = browser.new_page()
        page.goto(server.url)
        until(lambda: page.evaluate(POINTS_DRAWN) == 100)
        seconds = []
        for step in range(100, 130):
            time.sleep(0.1 + step % 7 * 0.05)
            append(path, scalars([step]))
            seconds.append(until(lambda step=step: page.evaluate(POINTS_DRAWN) == step + 1))
    server.stop()
    print(f"Append to drawn: median {statistics.median(seconds):.2f} s, worst {max(seconds):.2f} s of {len(seconds)}")


def idle() -> None:
    server = Server("--logdir", inputs.small_runs()).loaded()
    time.sleep(2)
    process = psutil.Process(server.process.pid)
    print(f"Watching 1,000 idle runs: {process.cpu_percent(IDLE_SECONDS):.1f}% of a core")
    server.stop()


if __name__ == "__main__":
    tfinspect()
    with tempfile.TemporaryDirectory() as scratch:
        latency(Path(scratch))
    idle()
