"""The timeline of 1.6 million events, and of ten times as many."""

import statistics
import time

import numpy as np

from benchmarks import inputs
from benchmarks.harness import chromium
from tests.support.pages import idle
from tests.support.programs import Server

PIXELS = 3 * 1400
WATCH_FRAMES = """() => {
  window.frameTimes = [];
  (function tick(time) { frameTimes.push(time); requestAnimationFrame(tick); })(performance.now());
}"""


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
    with chromium() as browser:
        page = browser.new_page()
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
    for folder in map(inputs.cpu_profile, (1, 10)):
        server = Server("--logdir", folder).loaded()
        viewports(server)
        panning(server)
        server.stop()


if __name__ == "__main__":
    main()
