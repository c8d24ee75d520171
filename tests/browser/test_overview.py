import math
import shutil

import pytest
from playwright.sync_api import expect

from tests.support.events import NAME, append, header, scalars, write
from tests.support.pages import drag, idle, parameter
from tests.support.programs import wait_for


def plot(page, expression):
    return page.evaluate(f"(plot => plot?.data && {expression})(document.querySelector('.chart .plot'))")


def line(page):
    return plot(page, "plot.data.find(trace => trace.meta?.run)") or {"x": [], "y": []}


def test_the_chart_grows_without_a_reload_and_keeps_its_zoom_and_selection(tmp_path, serve, page):
    path = write(tmp_path / "a" / NAME, header() + scalars(range(100)))
    page.goto(serve("--logdir", tmp_path, "--poll", 3600).url + "?run=a")
    wait_for(lambda: len(line(page)["x"]) == 100)
    page.evaluate("window.notReloaded = true")
    append(path, scalars(range(100, 200)))
    wait_for(lambda: len(line(page)["x"]) == 200)

    drag(page, page.locator(".nsewdrag").first, (0.25, 0.5), (0.5, 0.5))
    wait_for(lambda: parameter(page, "x.loss") and len(line(page)["x"]) < 100)
    zoom = plot(page, "plot.layout.xaxis.range")
    append(path, scalars(range(200, 300)))
    expect(page.locator("#details")).to_contain_text("300 points")
    idle(page)
    assert plot(page, "plot.layout.xaxis.range") == pytest.approx(zoom)
    page.get_by_role("button", name="Reset zoom").click()
    wait_for(lambda: len(line(page)["x"]) == 300)
    assert page.evaluate("window.notReloaded")


def test_a_thinned_chart_shows_its_spike_and_marks_and_zooms_to_every_point(tmp_path, serve, page):
    odd = {12_345: 99.0, 20_000: math.nan, 20_001: math.inf}
    points = scalars(range(40_000), value=lambda step: odd.get(step, 1 + step % 7))
    write(tmp_path / NAME, header() + points + scalars([30_000, 30_001], wall_time=1.8e9))
    url = serve("--logdir", tmp_path).loaded().url
    page.goto(url)
    expect(page.locator(".chart footer")).to_contain_text("of 40,002 points drawn")
    assert 99 in line(page)["y"] and len(line(page)["x"]) < 2000
    marks = plot(page, "Object.fromEntries(plot.data.filter(t => t.meta?.mark).map(t => [t.meta.mark, t.x]))")
    assert marks == {"nan": [20_000], "positive_inf": [20_001], "restarts": [30_000]}
    page.goto(url + "?x.loss=12300,12400")
    wait_for(lambda: line(page)["x"] == list(range(12_299, 12_402)))


def test_runs_are_overlaid_smoothed_and_put_on_a_log_scale(demo_server, page):
    page.goto(demo_server.url + "?tag=accuracy&runs=session")

    def drawn():
        return plot(page, "plot.data.filter(trace => trace.meta?.run).map(trace => trace.meta.run)")

    wait_for(lambda: drawn() == ["session/train", "session/test"])
    page.locator("#run-filter").fill("session/train")
    wait_for(lambda: drawn() == ["session/train"])
    raw = line(page)["y"]
    page.get_by_role("slider", name="Smoothing").fill("0.5")
    wait_for(lambda: line(page)["y"] != raw)
    assert line(page)["y"][1] == pytest.approx((raw[0] + 2 * raw[1]) / 3)
    page.get_by_label("Log scale").check()
    page.reload()
    wait_for(lambda: plot(page, "plot.layout.yaxis.type") == "log")


def test_a_log_directory_that_does_not_exist_yet_fills_in(tmp_path, serve, page):
    page.goto(serve("--logdir", tmp_path / "later").url)
    expect(page.locator("#view")).to_contain_text("does not exist yet")
    write(tmp_path / "later" / "a" / NAME, header() + scalars([1]) + bytes(100) + scalars([2]))
    page.get_by_role("link", name="1 problem").click()
    expect(page.locator("#details")).to_contain_text("Skipped 100 damaged bytes at offset")


def test_names_show_as_typed_and_link_correctly(tmp_path, serve, page):
    run, tag = "<img src=x onerror=alert(1)> 100% #1 实验&", "<b>%{x}</b> constructor"
    write(tmp_path / run / NAME, header() + scalars(range(5), tag))
    page.goto(serve("--logdir", tmp_path).url)
    page.locator("#run-list a").click()
    expect(page.locator("#details h2")).to_have_text(run)
    expect(page.locator(".chart h2")).to_have_text(tag)

    def hovered():  # A redraw clears the label.
        page.mouse.move(0, 0)
        page.locator(".nsewdrag").first.hover()
        idle(page)
        return run in page.locator(".hoverlayer").text_content()

    wait_for(hovered)
    assert parameter(page, "run") == run


def test_a_sparse_line_is_drawn_over_a_dense_one(tmp_path, serve, page):
    write(tmp_path / "a" / NAME, header() + scalars(range(0, 500, 50)))
    write(tmp_path / "b" / NAME, header() + scalars(range(500)))
    page.goto(serve("--logdir", tmp_path).loaded().url)
    assert wait_for(lambda: plot(page, "plot.data.flatMap(trace => trace.meta?.run ?? [])")) == ["b", "a"]


def test_a_run_keeps_its_colour_when_another_comes_and_after_a_reload(tmp_path, serve, page):
    def colours(runs):
        boxes = page.locator("#run-list input:checked")
        expect(boxes).to_have_count(runs)
        return boxes.evaluate_all("boxes => boxes.map(box => box.style.accentColor)")

    write(tmp_path / "b" / NAME, header() + scalars([1]))
    page.goto(serve("--logdir", tmp_path).url)
    [first] = colours(1)
    write(tmp_path / "a" / NAME, header() + scalars([1]))
    both = colours(2)
    assert both[0] != both[1] == first
    page.reload()
    assert colours(2) == both


def test_an_archive_of_logs_comes_with_the_command_that_unpacks_it(page, serve, tmp_path):
    write(tmp_path / "packed" / NAME, header() + scalars(range(3)))
    archive = shutil.make_archive(str(tmp_path / "logs/old"), "zip", tmp_path / "packed")
    page.goto(serve("--logdir", tmp_path / "logs").url)
    expect(page.locator("#view .notice")).to_contain_text(f"unzip {archive} -d")
    write(tmp_path / "logs/new" / NAME, header() + scalars(range(3)))
    expect(page.locator(".trainings .notice")).to_contain_text(f"unzip {archive} -d")
