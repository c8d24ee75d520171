"""The time to open a scope of a large graph."""

import statistics

from playwright.sync_api import Page

from benchmarks import inputs
from benchmarks.harness import chromium
from tests.support.programs import Server

OPEN_AND_TIME = """async (id) => {
  const find = () => document.querySelector(`.graph [data-id="${CSS.escape(id)}"]`);
  const began = performance.now();
  find().dispatchEvent(new MouseEvent("click", { bubbles: true }));
  while (find().ariaExpanded !== "true") await new Promise(requestAnimationFrame);
  await new Promise(requestAnimationFrame);
  return (performance.now() - began) / 1000;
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
    with chromium() as browser:
        for folder in map(inputs.graph, (1, 2)):
            server = Server("--logdir", folder).loaded()
            nodes, times = server.runs()["."]["graphs"][0]["nodes"], opening_scopes(browser.new_page(), server.url)
            spread = f"median {statistics.median(times):.2f} s, worst {max(times):.2f} s of {len(times)}"
            print(f"Opening a scope among {nodes:,} nodes: {spread}")
            server.stop()


if __name__ == "__main__":
    main()
