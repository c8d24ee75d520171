import re

import numpy as np
import pytest
from playwright.sync_api import expect

import tfinspect
from tests.support.events import NAME, header, only_run, scalars, write
from tests.support.pages import idle, parameter
from tests.support.programs import run
from tests.support.variants import long_but
from tfinspect.web.pages import VIEWS


@pytest.mark.long
def test_every_view_and_tensorboard_work_with_a_token_under_a_prefix(demo, serve, page, tolerated):
    tolerated.append("status of 503")  # The page that stands in while TensorBoard starts.
    server = serve("--logdir", demo, "--token", "s3cret", "--path_prefix", "/a/b")
    page.goto(server.printed_url + "&run=session/train")
    for title in VIEWS.values():
        page.locator("nav").get_by_role("link", name=title).click()
        drawn = page.locator(".main-svg, .graph .link, .tabulator-row, .timeline canvas, .verdict, .listing .line")
        says_why_not = page.get_by_role("heading", name=re.compile("has no (journal|lines)"))
        expect(drawn.or_(page.locator("#view:has(.input-page) .figures b")).or_(says_why_not).first).to_be_attached()
        idle(page)
        expect(page.locator("#error")).to_be_hidden()
    assert parameter(page, "token") is None and page.evaluate("document.cookie") == ""

    page.locator("nav").get_by_role("link", name="Overview").click()
    with page.expect_popup() as popup:
        page.locator('.chart[data-tag="epoch_loss"]').get_by_role("link").click()
    expect(popup.value.locator("scalar-card .tag")).to_have_text(["epoch_loss"], timeout=120_000)


def test_the_folder_around_train_and_test_means_the_run_that_has_what_a_view_needs(demo_server, page):
    assert "session" not in {run["name"] for run in demo_server.api("runs")["runs"]}
    page.goto(demo_server.url + "ops?run=session")
    expect(page.locator(".tabulator-row").first).to_be_visible()
    page.locator("nav").get_by_role("link", name="Graph").click()
    expect(page.locator(".graph .link").first).to_be_attached()
    assert parameter(page, "run") == "session"
    page.goto(demo_server.url + "input?run=nowhere")
    expect(page.get_by_role("heading", name="There is no run “nowhere”")).to_be_visible()


def test_a_view_waits_for_its_style_sheet(demo_server, page):
    held = []
    page.route("**/timeline/style.css", lambda route: held.append(route))
    page.goto(demo_server.url + "ops?run=session/train")
    expect(page.locator(".tabulator-row").first).to_be_visible()
    page.locator("nav").get_by_role("link", name="Timeline").click()
    page.evaluate("import('./static/js/timeline/view.js').then(() => new Promise(requestAnimationFrame))")
    assert page.locator("#view > *").count() == 0
    held[0].continue_()
    expect(page.locator(".timeline")).to_have_css("position", "relative")


def test_the_token_can_be_typed_in(demo, serve, page, tolerated):
    tolerated.append("status of 401")
    page.goto(serve("--logdir", demo, "--token", "s3cret").url + "graph?run=diverging")
    page.get_by_label("Token").fill("s3cret")
    page.keyboard.press("Enter")
    expect(page.locator("#run-list .current")).to_have_text("diverging")


def test_the_theme_switches_and_is_kept(demo_server, page):
    page.goto(demo_server.url)
    page.get_by_label("Switch between light and dark").click()
    page.reload()
    expect(page.locator("body")).to_have_css("background-color", "rgb(20, 22, 26)")


@pytest.mark.parametrize(("width", "height"), [(1280, 720), (900, 600)])
def test_every_tab_stays_in_sight_beside_a_long_status(demo_server, page, width, height):
    page.set_viewport_size({"width": width, "height": height})
    page.goto(demo_server.url + "checkpoints")
    expect(page.locator("#status")).to_have_text("Live")
    overflow = """() => {
      const status = document.querySelector("#status");
      status.textContent = "Reading 1.25 GiB of 10.5 GiB";
      status.dataset.state = "loading";
      return document.querySelector("nav").scrollWidth - document.querySelector("nav").clientWidth;
    }"""
    assert page.evaluate(overflow) == 0


def test_keys(demo_server, page):
    page.goto(demo_server.url)
    expect(page.locator("#status")).to_have_text("Live")
    page.keyboard.press("?")
    expect(page.locator("dialog")).to_contain_text("Search this view")
    page.keyboard.press("Escape")
    page.keyboard.press("3")
    page.locator(".tabulator-tableholder").focus()
    expect(page.locator(".tabulator-row").first).to_be_visible()
    page.keyboard.press("ArrowDown")
    expect(page.locator(".tabulator-row").first).to_contain_class("chosen")
    page.keyboard.press("]")
    expect(page.locator("nav [aria-current]")).to_have_text("Timeline")


STOPPING = ["net::ERR_", "status of 503"]


def test_a_page_catches_up_after_the_server_restarts(tmp_path, serve, page, tolerated):
    tolerated += STOPPING
    write(tmp_path / "a" / NAME, header() + scalars([1]))
    first = serve("--logdir", tmp_path)
    page.goto(first.url)
    expect(page.locator("#run-list li")).to_have_text(["a"])
    first.process.terminate()
    expect(page.locator("#status")).to_have_text("Reconnecting…")
    first.process.wait()
    write(tmp_path / "b" / NAME, header() + scalars([1]))
    serve("--logdir", tmp_path, port=first.port)
    expect(page.locator(".chart footer .with-swatch")).to_have_count(2)


@pytest.mark.parametrize(
    ("view", "library", "drawn"),
    [
        ("", "plotly", ".js-line"),
        pytest.param("graph", "d3-zoom", ".box", marks=pytest.mark.long),
        ("graph", "layout-worker", ".box"),
    ],
)
def test_a_library_that_did_not_arrive_is_asked_for_again(view, library, drawn, mnist, serve, page, tolerated):
    tolerated += STOPPING
    first = serve("--logdir", mnist).loaded()
    page.context.route(f"**/{library}*.js", lambda route: route.abort())
    page.goto(first.url + view)
    expect(page.locator("#error")).to_contain_text(re.compile("does not answer|did not start"))
    first.process.terminate()
    first.process.wait()
    page.context.unroute(f"**/{library}*.js")
    serve("--logdir", mnist, port=first.port)
    expect(page.locator(drawn).first).to_be_attached()
    expect(page.locator("#error")).to_be_hidden()


TRAIN = """
import keras, numpy as np
model = keras.Sequential([keras.layers.Dense(1)])
model.compile("sgd", "mse")
model.fit(np.ones((256, 2)), np.ones(256))
"""
HOLDS = {"": lambda run: run.scalars} | {
    view: lambda run, kind=kind: run.of_kind(kind)
    for view, kind in {"graph": "graph", "ops": "profile", "checkpoints": "checkpoint", "numerics": "recording"}.items()
}


@pytest.mark.parametrize("view", long_but(HOLDS, "", "checkpoints", "numerics"))
def test_the_code_on_an_empty_view_records_what_it_lacks(tf, tmp_path, serve, page, view):
    write(tmp_path / "empty" / NAME, header())
    page.goto(serve("--logdir", tmp_path / "empty").url + view)
    expect(page.locator("#view pre").first).to_be_visible()
    recipes = page.locator("#view pre").all_inner_texts()
    for number, code in enumerate(recipes):
        logdir = tmp_path / str(number) / "logs"
        logdir.mkdir(parents=True)
        names = {"tf": tf, "tfinspect": tfinspect, "logdir": str(logdir), "step": 1}
        if code.startswith("tfinspect run"):
            (logdir.parent / "train.py").write_text(TRAIN)
            if view == "ops":  # Every view shows this same line, and it takes a while.
                run(*code.split()[1:], cwd=logdir.parent)
                assert all(
                    holds(only_run(logdir)) for name, holds in HOLDS.items() if name not in ("checkpoints", "numerics")
                )
            continue
        if "sess" in code:
            with tf.Graph().as_default(), tf.compat.v1.Session() as sess:
                weight = tf.Variable(1.0)
                sess.run(weight.initializer)
                exec(code, names | {"sess": sess})
                update = weight.assign_sub(1)
                for _ in range(100):
                    sess.run(update)
        else:
            model = tf.keras.Sequential([tf.keras.Input((2,)), tf.keras.layers.Dense(1)])
            model.compile("sgd", "mse")
            data = {"x": np.ones((256, 2)), "y": np.ones(256), "dataset": np.ones((16, 4, 2), "f")}
            exec(code, names := names | data | {"model": model, "train_step": tf.function(model)})
            names["train_step"](data["dataset"][0])
        assert HOLDS[view](only_run(logdir)), code


def test_the_overview_is_as_it_was_left(demo_server, page):
    page.goto(demo_server.url + "?log=1&tag=loss")
    page.locator("nav").get_by_role("link", name="Graph").click()
    expect(page.locator(".graph .link").first).to_be_attached()
    page.locator("nav").get_by_role("link", name="Overview").click()
    expect(page).to_have_url(demo_server.url + "?log=1&tag=loss")
