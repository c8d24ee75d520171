"""The Overview's table of trainings, and the choice of what is charted."""

import csv
import io
import math

import pytest
from playwright.sync_api import expect

from tests.support.events import NAME, header, scalars, write
from tests.support.pages import column, parameter
from tests.support.programs import Server, wait_for
from tests.support.sweep import write_sweep

#: The text of each cell that is wholly in sight, by its row's name and its field.
IN_SIGHT = """() => {
  const frame = document.querySelector(".trainings .tabulator-tableholder").getBoundingClientRect();
  const isInSight = (cell) => {
    const { right, bottom } = cell.getBoundingClientRect();
    return right <= Math.min(frame.right, innerWidth) && bottom <= Math.min(frame.bottom, innerHeight);
  };
  return Object.fromEntries([...document.querySelectorAll(".trainings .tabulator-row")].map((row) => {
    const cells = [...row.querySelectorAll(".tabulator-cell")].filter(isInSight);
    const texts = cells.map((cell) => [cell.getAttribute("tabulator-field"), cell.textContent]);
    return [row.querySelector("a").title, Object.fromEntries(texts)];
  }));
}"""
LINES = """() => (document.querySelector(".chart .plot")?.data ?? []).filter((trace) => trace.meta?.run)
  .map(({ meta, line }) => ({ ...meta, colour: line.color, isSolid: line.dash === "solid" }))"""


def long_name(number):
    return f"resnet50_imagenet_mixup_seed_{number}_cosine_decay_with_warmup"


@pytest.fixture(scope="module")
def sweep(shared):
    return shared("sweep", write_sweep)


@pytest.fixture(scope="module")
def plain(sweep):
    server = Server("--logdir", sweep / "plain", "--no-tensorboard").loaded()
    yield server
    server.stop()


def names(page):
    return page.locator(".trainings .first-column a")


def lines(page, number):
    """The first chart's lines, once it has so many."""

    def drawn():
        page.evaluate("document.querySelector('.chart')?.scrollIntoView()")  # It loads only while on screen.
        found = page.evaluate(LINES)
        return len(found) == number and found

    return wait_for(drawn)


def read_first_screen(page, server):
    """Checks what every way of recording the sweep must show, and returns the table."""
    page.goto(server.url)
    expect(page.locator(".trainings h2")).to_have_text("8 trainings")
    expect(page.locator(".overview-findings")).to_have_attribute("aria-busy", "false")
    expect(page.locator(".top-value").first).to_be_visible()
    expect(page.locator(".trainings").get_by_text("checking…")).to_have_count(0)
    table = wait_for(lambda: len(rows := page.evaluate(IN_SIGHT)) == 8 and rows)

    losses = {row["name"]: row["metrics"]["val_loss"]["last"] for row in server.api("experiments")["experiments"]}
    finite = {name: loss for name, loss in losses.items() if loss != "NaN"}
    assert list(table) == [*sorted(finite, key=finite.get), "lr_30"]
    assert [name for name, row in table.items() if "★" in row["last:val_loss"]] == [min(finite, key=finite.get)]
    assert table["lr_30"]["last:val_loss"] == "NaN"
    assert [name for name, row in table.items() if "↗" in row["last:val_loss"]] == ["few_rows"]
    assert [name for name, row in table.items() if "↘" in row["last:val_accuracy"]] == ["lr_0.5"]
    assert [table[name]["setting:learning_rate"] for name in ("base", "lr_0.5", "lr_30")] == ["0.01", "0.5", "30"]
    assert [table[name]["setting:batch_size"] for name in ("base", "batch_256")] == ["32", "256"]
    assert [table[name]["setting:optimizer"].lower() for name in ("base", "few_rows")] == ["sgd", "adam"]
    assert "done" in table["base"]["status"]
    return table


def test_the_first_screen_of_a_sweep_without_our_recorder(page, plain):
    table = read_first_screen(page, plain)
    assert "The loss is NaN" in table["lr_30"]["findings"]
    assert "done" not in table["lr_0.03"]["status"] and table["few_rows"]["setting:rows"] == "192"
    drawn = {line["run"]: line for line in lines(page, 16)}
    assert drawn["base/train"]["isSolid"] and not drawn["base/validation"]["isSolid"]
    assert drawn["base/train"]["colour"] == drawn["base/validation"]["colour"]
    assert len({line["colour"] for line in drawn.values()}) == 8


def test_the_first_screen_of_a_recorded_sweep(page, sweep, serve):
    table = read_first_screen(page, serve("--logdir", sweep / "recorded", "--no-tensorboard").loaded())
    assert "The loss explodes" in table["lr_30"]["findings"]  # Only the loss of each step shows the climb.
    assert "killed" in table["lr_0.03"]["status"] and table["few_rows"]["setting:--rows"] == "192"
    assert all(rate[0].isdigit() for rate in column(page, "examples_per_second"))
    of_base = {line["tag"]: line["isSolid"] for line in lines(page, 16) if line["run"] == "base"}
    assert of_base == {"loss": True, "val_loss": False}
    expect(page.locator(".chart footer").first).to_contain_text("lr_30 leaves the chart")
    assert 1.7 < page.evaluate("document.querySelector('.chart .plot').layout.yaxis.range[1]") < 10


def test_the_table_is_sorted_filtered_and_exported_and_leads_to_compare(page, plain):
    page.goto(plain.url)
    page.locator('.tabulator-col[tabulator-field="last:val_accuracy"]').click()
    page.get_by_label("Filter the table").fill("learning_rate > 0.1 | sgd batch_size>=64")
    page.reload()
    expect(names(page)).to_have_text(["batch_64", "batch_256", "lr_0.5", "lr_30"])
    with page.expect_download() as download:
        page.get_by_role("button", name="CSV").click()
    rows = list(csv.DictReader(io.StringIO(download.value.path().read_text())))
    assert [row["config.batch_size"] for row in rows] == ["64", "256", "32", "32"]
    assert rows[-1]["metrics.val_loss.last"] == "NaN"

    for name in ("batch_256", "batch_64"):  # As findings arrive, a box may be made anew between a press and a release.
        page.get_by_label(f"Compare {name}").dispatch_event("click")
    page.get_by_role("link", name="Compare the two").click()
    assert (parameter(page, "base"), parameter(page, "run")) == ("batch_256", "batch_64")
    expect(page.locator(".report.compare")).to_contain_text("batch_size")

    page.get_by_role("link", name="Overview").click()
    expect(page.locator("#details h2")).to_have_text("batch_64")
    expect(page.locator("#run-list .member")).to_have_text(["train", "validation"])


def test_a_name_is_cut_no_more_than_it_must_be(page, serve, tmp_path):
    for name in ("estimator-nested-runs", "estimator-nested-runs/tile", "a", "b"):
        write(tmp_path / name / NAME, header() + scalars(range(3)))
    page.goto(serve("--logdir", tmp_path).url)
    expect(page.locator("#run-list a")).to_have_text(["a", "b", "…nested-runs", "…nested-runs/tile"])


def test_the_best_epoch_counts_from_1_as_in_findings(page, plain):
    rows = {row["name"]: row for row in plain.api("experiments")["experiments"]}
    metric = rows["few_rows"]["metrics"]["val_loss"]
    page.goto(plain.url + "?run=few_rows")
    expect(page.locator("#details")).to_contain_text(f"at epoch {metric['best_step'] + 1}")
    expect(page.locator(".findings")).to_contain_text(f"lowest after epoch {metric['best_step'] + 1},")


def test_a_link_keeps_its_trainings_and_colours_and_a_legend_hides_no_trouble(page, serve, tmp_path):
    write(tmp_path / long_name(0) / NAME, header() + scalars(range(5)))
    server = serve("--logdir", tmp_path, "--no-tensorboard")
    page.goto(server.url)
    expect(page.locator("#view > :first-child")).to_have_attribute("aria-label", "Findings")

    odd = {58: scalars(range(5), value=lambda step: math.nan if step == 4 else 1.0), 59: scalars(range(5))}
    odd[59] += scalars([3, 4], wall_time=1.8e9)
    for number in range(1, 60):
        write(tmp_path / long_name(number) / NAME, header() + odd.get(number, scalars(range(5))))
    expect(page.locator(".scalar-tools")).to_contain_text("10 of 60 trainings")
    expect(page.locator("#run-list a")).to_have_text([f"…seed_{number}_…" for number in range(60)])

    page.get_by_role("button", name="all", exact=True).click()
    assert len({line["colour"] for line in lines(page, 60)}) == 60
    page.goto(page.url + "&x.loss=0,1")
    lines(page, 60)
    trouble = page.locator(".chart .troubled .chip")
    expect(trouble).to_have_text(["✕ 1 NaN, outside this range", "◆ 1 restart, outside this range"])

    page.get_by_role("button", name="none", exact=True).click()
    expect(page.locator(".chart")).to_have_count(0)
    page.locator("#run-filter").fill("seed_7_ | seed_31 | seed_42")
    page.get_by_role("button", name="all", exact=True).click()
    page.locator("#run-filter").fill("")
    chosen = lines(page, 3)
    assert {line["run"] for line in chosen} == {long_name(number) for number in (7, 31, 42)}

    write(tmp_path / "a_newer" / NAME, header(1.9e9) + scalars(range(5), wall_time=1.9e9))
    page.evaluate("localStorage.clear()")  # As in the browser of whoever gets the link.
    page.reload()
    expect(page.locator(".scalar-tools")).to_contain_text("3 of 61 trainings")
    assert lines(page, 3) == chosen

    page.locator("#run-list li").first.hover()
    page.get_by_label("Only a_newer").click()
    assert lines(page, 1)[0]["run"] == "a_newer"
