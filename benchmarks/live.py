"""How soon an open page shows an appended point, and what watching 1,000 idle runs costs."""

import statistics
import tempfile
import time
from pathlib import Path

import psutil
from playwright.sync_api import sync_playwright

from benchmarks.harness import tfinspect, until
from tests.support.chromium import FLAGS, find_chromium
from tests.support.events import NAME, append, header, scalars, write
from tests.support.programs import Server

POINTS_DRAWN = "document.querySelector('.chart .plot')?.data?.[0].x.length"
IDLE_SECONDS = 30


def latency(folder: Path) -> None:
    path = write(folder / NAME, header() + scalars(range(100)))
    server = Server("--logdir", folder)
    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=find_chromium(playwright), args=FLAGS).new_page()
        page.goto(server.url)
        until(lambda: page.evaluate(POINTS_DRAWN) == 100)
        seconds = []
        for step in range(100, 130):
            time.sleep(0.1 + step % 7 * 0.05)
            append(path, scalars([step]))
            seconds.append(until(lambda step=step: page.evaluate(POINTS_DRAWN) == step + 1))
    server.stop()
    print(f"Append to drawn: median {statistics.median(seconds):.2f} s, worst {max(seconds):.2f} s of {len(seconds)}")


def idle(folder: Path) -> None:
    for run in range(1000):
        write(folder / f"run{run}" / NAME, header() + scalars(range(100)))
    server = Server("--logdir", folder).loaded()
    time.sleep(2)
    process = psutil.Process(server.process.pid)
    print(f"Watching 1,000 idle runs: {process.cpu_percent(IDLE_SECONDS):.1f}% of a core")
    server.stop()


if __name__ == "__main__":
    tfinspect()
    for benchmark in (latency, idle):
        with tempfile.TemporaryDirectory() as scratch:
            benchmark(Path(scratch))
