"""A large graph's first picture, beside TensorBoard's in the same browser; and the time to open a scope."""

import re
import statistics
import subprocess
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

import httpx
import psutil
from playwright.sync_api import Browser, Page, sync_playwright

from benchmarks.harness import Measure, compare, made_once, peak_mib, peer_environment, stop, tfinspect, until
from tests.support.chromium import FLAGS, find_chromium
from tests.support.programs import Server

HTTP = httpx.Client(trust_env=False)
OPEN_AND_TIME = """async (id) => {
  const find = () => document.querySelector(`.graph [data-id="${CSS.escape(id)}"]`);
  const began = performance.now();
  find().dispatchEvent(new MouseEvent("click", { bubbles: true }));
  while (find().ariaExpanded !== "true") await new Promise(requestAnimationFrame);
  await new Promise(requestAnimationFrame);
  return (performance.now() - began) / 1000;
}"""


def write_graph(folder: Path, layers: int) -> None:
    """A residual network with its gradients, Adam and a Saver: 91 nodes a layer."""
    import tensorflow.compat.v1 as tf

    with tf.Graph().as_default() as graph:
        x = tf.placeholder(tf.float32, [None, 8], name="x")
        for layer in range(layers):
            with tf.variable_scope(f"block{layer // 20}"), tf.variable_scope(f"layer{layer}"):
                weights, bias = tf.get_variable("w", [8, 8]), tf.get_variable("b", [8])
                x += tf.nn.relu(x @ weights + bias)
        tf.train.AdamOptimizer().minimize(tf.reduce_mean(x))
        tf.train.Saver()
        tf.summary.FileWriter(str(folder), graph).close()


def first_picture(
    browser: Browser, command: list[str], path: str, box: str, is_ready: Callable[[str], object]
) -> Measure:
    """From opening the page, with an empty cache, on a fresh server that has listed the graph but never served it."""
    process = psutil.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True)
    try:
        port = next(found[1] for line in process.stdout if (found := re.search(r"at http://[\w.]+:(\d+)/", line)))
        until(lambda: is_ready(f"http://127.0.0.1:{port}"))
        with browser.new_page() as page:
            time.sleep(1)  # A new page is still starting its processes.
            began = time.perf_counter()
            page.goto(f"http://127.0.0.1:{port}/{path}", wait_until="commit")
            page.wait_for_function(box, timeout=120_000)
            return Measure(time.perf_counter() - began, peak_mib(process))
    finally:
        stop(process)


#: TensorBoard's picture lies inside shadow roots.
THEIR_BOX = """() => {
  const path = ["tf-graph-dashboard", "tf-graph-board", "tf-graph", "tf-graph-scene"];
  return path.reduce((root, name) => root?.querySelector(name)?.shadowRoot, document)?.querySelector("g.node");
}"""


def opening_scopes(page: Page, url: str) -> list[float]:
    """Each box of the top level, and then the first three in each of those."""
    page.goto(url + "graph?open=")
    page.wait_for_selector(".graph .box")
    closed = """(id) => [...(id ? document.querySelector(`[data-id="${id}"]`).parentNode : document)
      .querySelectorAll("[aria-expanded=false]")].map((box) => box.dataset.id)"""
    times = []
    for outer in page.evaluate(closed, None):
        times.append(page.evaluate(OPEN_AND_TIME, outer))
        times += [page.evaluate(OPEN_AND_TIME, inner) for inner in page.evaluate(closed, outer)[:3]]
    return times


def main() -> None:
    folders = [made_once(f"graph-{layers}", partial(write_graph, layers=layers)) for layers in (600, 1100)]
    arguments = ["--logdir", str(folders[0]), "--port", "0", "--host", "127.0.0.1"]
    ours = [tfinspect(), "serve", *arguments], "graph", "() => document.querySelector('.graph .box')"
    peer = [str(peer_environment("tensorboard") / "tensorboard"), *arguments], "#graphs", THEIR_BOX
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=find_chromium(playwright), args=FLAGS)
        compare(
            "The first picture",
            lambda: first_picture(browser, *ours, lambda url: '"nodes"' in HTTP.get(f"{url}/api/v1/runs").text),
            "TensorBoard",
            lambda: first_picture(browser, *peer, lambda url: HTTP.get(f"{url}/data/plugin/graphs/info").json()),
        )
        for folder in folders:
            server = Server("--logdir", folder).loaded()
            nodes, times = server.runs()["."]["graphs"][0]["nodes"], opening_scopes(browser.new_page(), server.url)
            spread = f"median {statistics.median(times):.2f} s, worst {max(times):.2f} s of {len(times)}"
            print(f"Opening a scope among {nodes:,} nodes: {spread}")
            server.stop()


if __name__ == "__main__":
    main()
