"""Our server and TensorBoard's, each from its launch until it has something to show."""

import re
import subprocess
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import httpx
import psutil
from playwright.sync_api import Browser

from benchmarks.harness import Measure, peak_mib, peer_environment, stop, tfinspect, until
from benchmarks.inputs import TAGS

HTTP = httpx.Client(trust_env=False, timeout=300)
_LAST_TAG = f"metrics/m{TAGS - 1}"


@dataclass(frozen=True)
class Dashboard:
    command: Callable[[], list[str]]
    #: (URL, runs, steps): whether it answers with the last point.
    has_scalars: Callable[[str, int, int], bool]
    #: The path that tells that the server answers.
    health: str
    #: (URL): whether a page that is opened now will show the graph without being reloaded. TensorBoard's asks for
    #: the list of graphs only once, so it is opened at the first moment that the list has one.
    can_open_graph: Callable[[str], object]
    graph_page: str
    #: JavaScript that is true once a chart's line, or a graph's box, is in the page.
    chart: str
    box: str

    @contextmanager
    def launched(self, folder: Path | str) -> Iterator[tuple[str, psutil.Popen]]:
        command = [*self.command(), "--logdir", str(folder), "--port", "0", "--host", "127.0.0.1"]
        process = psutil.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True)
        try:
            port = next(found[1] for line in process.stdout if (found := re.search(r"at http://[\w.]+:(\d+)/", line)))
            yield f"http://127.0.0.1:{port}", process
        finally:
            stop(process)

    def _from_launch(self, folder: Path | str, wait: Callable[[str], object]) -> Measure:
        self.command()  # The first call prepares the environment.
        began = time.perf_counter()
        with self.launched(folder) as (url, process):
            wait(url)
            return Measure(time.perf_counter() - began, peak_mib(process))

    def first_page(self, folder: Path) -> Measure:
        return self._from_launch(folder, lambda url: HTTP.get(url).raise_for_status())

    def all_scalars(self, folder: Path | str, runs: int, steps: int) -> Measure:
        return self._from_launch(folder, lambda url: until(lambda: self.has_scalars(url, runs, steps), 600))

    def first_chart(self, browser: Browser, folder: Path) -> Measure:
        with _settled_page(browser) as page:
            return self._from_launch(
                folder, lambda url: (page.goto(url, wait_until="commit"), page.wait_for_function(self.chart))
            )

    def first_picture(self, browser: Browser, folder: Path) -> Measure:
        """From opening the page, with an empty cache, as soon as a server that was just launched answers at all."""
        with _settled_page(browser) as page, self.launched(folder) as (url, process):
            HTTP.get(f"{url}/{self.health}").raise_for_status()
            began = time.perf_counter()
            until(lambda: self.can_open_graph(url))
            page.goto(f"{url}/{self.graph_page}", wait_until="commit")
            page.wait_for_function(self.box, timeout=300_000)
            return Measure(time.perf_counter() - began, peak_mib(process))


def _settled_page(browser: Browser):
    page = browser.new_page()
    time.sleep(1)  # A new page is still starting its processes.
    return page


def _we_have_scalars(url: str, runs: int, steps: int) -> bool:
    listed = HTTP.get(f"{url}/api/v1/runs").json()["runs"]
    if sum(sum(run["scalars"].values()) for run in listed) < runs * TAGS * steps:
        return False
    asked = {"tag": _LAST_TAG, "runs": [run["name"] for run in listed[-4:]]}
    return bool(HTTP.post(f"{url}/api/v1/scalars/chart", json=asked).json()["lines"])


def _tensorboard_has_scalars(url: str, runs: int, steps: int) -> bool:
    """It keeps a sample of each tag, which always includes the latest point."""

    def last_step(run: str) -> int:
        answer = HTTP.get(f"{url}/data/plugin/scalars/scalars", params={"run": run, "tag": _LAST_TAG})
        return answer.json()[-1][1] if answer.status_code == 200 else -1

    listed = [run for run, tags in HTTP.get(f"{url}/data/plugin/scalars/tags").json().items() if _LAST_TAG in tags]
    return len(listed) == runs and all(last_step(run) == steps - 1 for run in listed[-4:])


OURS = Dashboard(
    lambda: [tfinspect(), "serve"],
    _we_have_scalars,
    "healthz",
    lambda url: True,
    "graph",
    chart="() => document.querySelector('.chart .js-line')",
    box="() => document.querySelector('.graph .box')",
)
TENSORBOARD = Dashboard(
    lambda: [str(peer_environment("tensorboard") / "tensorboard"), "--load_fast=true"],
    _tensorboard_has_scalars,
    "data/environment",
    lambda url: HTTP.get(f"{url}/data/plugin/graphs/info").json(),
    "#graphs",
    chart="() => document.querySelector('scalar-card line-chart :is(canvas, svg path)')",
    box="""() => ["tf-graph-dashboard", "tf-graph-board", "tf-graph", "tf-graph-scene"]
      .reduce((root, name) => root?.querySelector(name)?.shadowRoot, document)?.querySelector("g.node")""",
)
