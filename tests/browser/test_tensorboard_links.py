"""Follows each link to the managed TensorBoard, and looks at what that shows."""

import re
import shutil

import pytest
from playwright.sync_api import expect
from tensorboard.compat.proto import event_pb2, graph_pb2

from tests.support.events import NAME, header, record, scalars, write
from tests.support.programs import Server

ODD_NAME = "z (é)/train"
HIDE_XPROF = b"""
import sys
from importlib import metadata

sys.modules.update(xprof=None, tensorboard_plugin_profile=None)
installed = metadata.distributions
metadata.distributions = lambda **options: (each for each in installed(**options) if each.name != "xprof")
"""


def graph_event(node):
    graph = graph_pb2.GraphDef(node=[{"name": node, "op": "Placeholder"}])
    return record(event_pb2.Event(graph_def=graph.SerializeToString()).SerializeToString())


@pytest.fixture(scope="module")
def logs(tmp_path_factory, recorded):
    folder = tmp_path_factory.mktemp("logs")
    write(folder / "a" / NAME, header() + graph_event("node_of_a") + scalars(range(3)) + scalars(range(3), "rate"))
    write(folder / ODD_NAME / NAME, header() + graph_event("node_of_z") + scalars(range(3)))
    write(folder / ODD_NAME / "../validation" / NAME, header() + scalars(range(3), "val_loss"))
    for name in ("fit", "fit_wider"):
        shutil.copytree(recorded / name, folder / name)
    return folder


@pytest.fixture(scope="module")
def server(logs):
    started = Server("--logdir", logs).loaded()
    yield started
    started.stop()


@pytest.fixture
def follow(page, tolerated):
    """Opens a page of ours, clicks a link to TensorBoard, and gives the page that it opens."""
    tolerated.append("status of 503")  # The page that stands in while TensorBoard starts.

    def opened(url, link="#tensorboard[title*='“'], #tensorboard[title*=XProf]"):
        page.goto(url)
        with page.expect_popup() as popup:
            page.locator(link).click()
        return popup.value

    return opened


def runs_in(tensorboard):
    return tensorboard.locator("runs-data-table tb-data-table-content-row")


def test_graph_opens_the_same_run(server, follow):
    tensorboard = follow(f"{server.url}graph?run={ODD_NAME}")
    expect(tensorboard.locator("g.node[data-name=node_of_z]")).to_be_visible(timeout=120_000)
    assert {"a", ODD_NAME} <= set(server.http.get("tensorboard/data/plugin/graphs/info").json())


def test_a_chart_opens_with_its_runs_and_its_validation(server, follow):
    tensorboard = follow(f"{server.url}?chart=z (é)", '.chart[data-tag="loss"] a[href*=runFilter]')
    expect(tensorboard.locator("scalar-card .tag")).to_have_text(["loss", "val_loss"], timeout=120_000)
    expect(runs_in(tensorboard)).to_contain_text([ODD_NAME, "z (é)/validation"])
    expect(runs_in(tensorboard)).to_have_count(2)


@pytest.mark.long
@pytest.mark.parametrize("run", ["fit", "fit_wider"])
def test_a_profile_opens_in_xprof(server, logs, page, follow, tolerated, run):
    # XProf's page asks for Google's charts and fonts, and goes on without them.
    page.context.route(lambda url: not url.startswith(server.url), lambda route: route.abort())
    tolerated += ["gstatic.", "googleapis.com", "google is not defined"]
    (capture,) = (logs / run / "plugins/profile").iterdir()
    xprof = follow(f"{server.url}ops?run={run}").frame_locator("iframe")
    expect(xprof.locator("sidenav mat-select").first).to_have_text(f"{run}/{capture.name}", timeout=120_000)


def test_without_xprof_a_profile_s_pages_lead_to_the_run_s_charts(logs, tmp_path, serve, page, follow):
    site = write(tmp_path / "sitecustomize.py", HIDE_XPROF).parent
    server = serve("--logdir", logs, env={"PYTHONPATH": str(site)}).loaded()
    for view in ("timeline", "memory", "source", "input"):
        page.goto(f"{server.url}{view}?run=fit")
        expect(page.locator("#tensorboard")).to_have_attribute("title", re.compile("charts of “fit”.*install xprof"))
    tensorboard = follow(f"{server.url}ops?run=fit")
    expect(tensorboard.locator("scalar-card").first).to_be_visible(timeout=120_000)
    expect(runs_in(tensorboard)).to_have_text([re.compile(r"fit\s*$")])


@pytest.mark.long
def test_numerics_opens_the_run_s_dump_in_the_debugger(debug_dumps, serve, follow):
    server = serve("--logdir", debug_dumps).loaded()
    tensorboard = follow(f"{server.url}numerics?run=FULL_HEALTH")
    expect(tensorboard.locator("alerts-component")).to_contain_text("NaN/∞", timeout=120_000)

    def start_time(place):
        runs = server.http.get(f"{place}data/plugin/debugger-v2/runs").json()
        return runs["__default_debugger_run__"]["start_time"]

    chosen = start_time(f"tensorboard/experiment/debugger-v2-{b'FULL_HEALTH'.hex()}/")
    assert start_time("tensorboard/") > chosen  # Without a run it has the newest dump.
