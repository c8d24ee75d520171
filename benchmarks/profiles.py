"""The op table of 1.6 million events beside XProf's, and the timeline at that size and at 10 million."""

import shutil
import statistics
import tempfile
import time
from functools import partial
from pathlib import Path

import numpy as np
from playwright.sync_api import sync_playwright

from benchmarks.harness import Measure, compare, completed, made_once, peer_environment, tfinspect
from tests.support.chromium import FLAGS, find_chromium
from tests.support.pages import idle
from tests.support.programs import Server

XPROF = """import sys
from xprof.convert.raw_to_tool_data import xspace_to_tool_data
assert xspace_to_tool_data(sys.argv[1:], "framework_op_stats", {"use_saved_result": False})[0]"""
PIXELS = 3 * 1400
WATCH_FRAMES = """() => {
  window.frameTimes = [];
  (function tick(time) { frameTimes.push(time); requestAnimationFrame(tick); })(performance.now());
}"""


def record(folder: Path, steps: int) -> None:
    """100 tiny layers, unoptimised, give about 1,600 events a step."""
    import tensorflow as tf

    tf.config.optimizer.set_experimental_options({"disable_meta_optimizer": True})
    kernels = {f"block{n // 10}/layer{n}": tf.Variable(tf.eye(8)) for n in range(100)}

    @tf.function
    def train(values: tf.Tensor) -> None:
        with tf.GradientTape() as tape:
            for scope, kernel in kernels.items():
                with tf.name_scope(scope):
                    values = tf.tanh(values @ kernel)
        for scope, gradient in tape.gradient(values, kernels).items():
            kernels[scope].assign_sub(gradient * 0.01)

    train(batch := tf.ones((4, 8)))
    with tf.profiler.experimental.Profile(str(folder)):
        for step in range(steps):
            with tf.profiler.experimental.Trace("train", step_num=step, _r=1):
                train(batch)


def op_tables(folder: Path) -> None:
    def xprof() -> Measure:
        with tempfile.TemporaryDirectory() as scratch:  # It leaves caches beside its input.
            copy = shutil.copy(next(folder.rglob("*.xplane.pb")), scratch)
            return completed([str(peer_environment("xprof") / "python"), "-c", XPROF, copy])

    command = [tfinspect(), "ops", str(folder), "--json"]
    compare("The op table", lambda: completed(command), "XProf", xprof)


def viewports(server: Server) -> None:
    """Every lane, noise included, at each power-of-two zoom and five places."""
    began = time.perf_counter()
    tracks = server.api("timeline", everything=True)["tracks"]
    events = sum(track["slices"] for track in tracks)
    print(f"The timeline of {events:,} events: ready in {time.perf_counter() - began:.1f} s")
    end_ns, times = server.api("profile")["end_ns"], []
    for pixel_ns in 2 ** np.arange((end_ns // PIXELS).bit_length() + 3):
        for start_ns in np.linspace(0, max(end_ns - pixel_ns * PIXELS, 0), 5).astype(int):
            asked = {"everything": True, "start_ns": start_ns, "pixel_ns": pixel_ns, "pixels": PIXELS}
            times.append(
                server.http.get("api/v1/timeline/slices", params=asked).raise_for_status().elapsed.total_seconds()
            )
    print(
        f"  a viewport: median {statistics.median(times) * 1e3:.0f} ms, worst {max(times) * 1e3:.0f} ms of {len(times)}"
    )


def panning(server: Server) -> None:
    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=find_chromium(playwright), args=FLAGS).new_page()
        page.goto(server.url + "timeline")
        page.locator(".timeline canvas").hover()
        idle(page)
        page.mouse.wheel(0, -1200)
        idle(page)
        page.evaluate(WATCH_FRAMES)
        for _ in range(200):
            page.mouse.wheel(30, 0)
        gaps = np.diff(page.evaluate("frameTimes"))
    print(f"  a frame while panning: median {np.median(gaps):.0f} ms, p95 {np.percentile(gaps, 95):.0f} ms")


def main() -> None:
    folders = [made_once(f"profile-{steps}", partial(record, steps=steps)) for steps in (1000, 6300)]
    op_tables(folders[0])
    for folder in folders:
        server = Server("--logdir", folder).loaded()
        viewports(server)
        panning(server)
        server.stop()


if __name__ == "__main__":
    main()
