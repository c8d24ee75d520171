"""Findings on the Overview, the Compare page, and the report."""

import shutil

import pytest
from playwright.sync_api import expect

from tests.support.events import NAME, header, scalars, write
from tests.support.findings import nasty_run
from tests.support.programs import run


@pytest.mark.parametrize(
    ("story", "name", "cause"),
    [
        ("memory_hog", "memory-growth", "features/"),
        ("memory_hog", "out-of-memory", "Memory was full"),
        ("not_a_number", "non-finite-weights", "tf.sqrt(squares)"),
        ("wont_restore", "checkpoint-mismatch", "backbone"),
        ("slow_input", "input-bound", "denoise"),
        ("wont_learn", "learning-rate", "learning_rate=0.2"),
    ],
)
def test_each_of_the_demo_s_causes_is_in_sight_with_its_fix_and_one_click_away(page, demo_server, story, name, cause):
    page.goto(demo_server.url)
    expect(page.locator(".overview-findings")).to_have_attribute("aria-busy", "false")
    expect(page.locator(".trainings .tabulator-row")).to_have_count(8)
    finding = page.locator(f".findings [data-id={name}]", has=page.get_by_role("link", name=story, exact=True))
    expect(finding.locator(".advice")).to_be_in_viewport(ratio=1)
    finding.locator(".evidence").click()
    expect(page.locator(".overview-findings")).to_have_count(0)
    expect(page.locator("#view, #details").get_by_text(cause).first).to_be_in_viewport()


def test_a_finding_appears_while_the_page_is_open(page, serve, recorded, tmp_path):
    shutil.copytree(recorded / "fit", tmp_path / "first")
    page.goto(serve("--logdir", tmp_path).url)
    expect(page.locator(".overview-findings")).to_contain_text("Nothing wrong found in first")
    shutil.copytree(recorded / "retracing", tmp_path / "second")
    expect(page.locator(".findings [data-id=retracing]")).to_contain_text("input_signature")
    page.locator("#run-list").get_by_text("first").click()
    expect(page.locator(".findings li")).to_have_count(0)


def test_every_run_is_checked_and_marked_however_old(page, serve, tmp_path):
    for number in range(60):
        loss = (lambda step: float("nan")) if number == 0 else float
        began = 1.7e9 + 100 * number
        write(tmp_path / f"run{number}" / NAME, header(began) + scalars(range(5), value=loss, wall_time=began))
    page.goto(serve("--logdir", tmp_path).url)
    expect(page.locator(".overview-findings [role=status]")).to_have_text("1 error in 60 trainings")
    marked = page.locator("#run-list li", has=page.get_by_role("img", name="1 error: The loss is NaN or Inf"))
    expect(marked.get_by_role("link")).to_have_text(["run0"])
    page.goto(page.url + "?run=run59")
    expect(marked.get_by_role("link")).to_have_text(["run0"])
    expect(page.locator(".overview-findings")).to_contain_text("Nothing wrong found in run59.")
    page.go_back()
    page.locator("#run-filter").fill("run1")
    expect(page.locator(".overview-findings")).to_contain_text("Nothing wrong found in 11 of 60 trainings.")


def test_a_history_counts_a_final_checkpoint_that_is_named_otherwise(page, serve, tf, tmp_path):
    for name, value in {"epoch_1": 1.0, "epoch_2": 2.0, "final": float("nan")}.items():
        tf.raw_ops.SaveV2(prefix=str(tmp_path / name), tensor_names=["w"], shape_and_slices=[""], tensors=[[value]])
    page.goto(serve("--logdir", tmp_path).url + "checkpoints?tab=history&checkpoint=final")
    expect(page.locator("#view")).to_contain_text("The first with NaN or Inf is final. The last good one is epoch_2.")


def test_every_finding_links_to_a_page_that_shows_something(page, serve, recorded):
    server = serve("--logdir", recorded).loaded()
    for finding in {finding["id"]: finding for finding in server.api("findings")["findings"]}.values():
        page.goto(server.url + finding["link"][2:])
        expect(page.locator("#view :is(canvas, svg, .tabulator-row)").first).to_be_visible()
        expect(page.locator("#error")).to_be_hidden()


def test_compare_names_the_wider_layer_and_leads_to_it(page, serve, recorded):
    page.goto(serve("--logdir", recorded).url + "compare?base=fit&run=fit_wider")
    expect(page.locator(".verdict.bad")).to_contain_text("sequential_1/conv2d_4")
    row = page.locator("tr[data-verdict=slower]", has_text="conv2d_4")
    expect(row).to_contain_text("was conv2d_1")
    page.get_by_role("button", name="Swap the two").click()
    expect(page.locator(".verdict.good")).to_contain_text("Steps are faster")
    page.go_back()
    page.locator(".compare-tabs").get_by_text("Graph").click()
    expect(page.locator(".structure")).to_contain_text("96]")
    page.go_back()
    row.get_by_role("link").click()
    expect(page.locator("#details h2")).to_contain_text("conv2d_4")


def test_compare_begins_with_the_same_model_or_says_what_it_needs(page, demo_server, serve, recorded):
    page.goto(demo_server.url + "compare?run=slow_input")
    expect(page.get_by_label("Before", exact=True)).to_have_value("healthy/train")
    expect(page.locator(".changes").first).to_contain_text("Input wait")
    page.goto(serve("--logdir", recorded / "fit").url + "compare")
    expect(page.locator("#view")).to_contain_text("Nothing to compare with")


def test_a_trainings_evaluation_is_not_chosen_for_the_user(page, serve, tmp_path):
    write(tmp_path / "train" / NAME, header() + scalars(range(3)))
    write(tmp_path / "validation" / NAME, header() + scalars(range(30)))
    page.goto(serve("--logdir", tmp_path).loaded().url + "compare")
    expect(page.locator("#view")).to_contain_text("Nothing to compare with")
    expect(page.get_by_label("After", exact=True)).to_have_value("train")
    page.get_by_label("Before", exact=True).select_option("validation")
    expect(page.locator(".verdict")).to_be_visible()


def test_the_report_opens_offline_with_every_section(page, demo, demo_server, tmp_path):
    run("report", demo, "-o", path := tmp_path / "report.html")
    page.context.set_offline(True)
    page.set_content(path.read_text())
    for text in (
        "cnn/conv2",
        "alive at the peak",
        "tf.sqrt(squares)",
        "Largest variables",
        "A scope was",
        "Memory was full",
    ):
        expect(page.locator("section", has_text=text).first).to_be_visible()
    targets = [link.get_attribute("href") for link in page.locator("a").all()]
    assert len(targets) > 4 and all(page.locator(target).count() == 1 for target in targets)
    page.context.set_offline(False)
    page.goto(demo_server.url + "?run=wont_restore")
    with page.expect_download() as download:
        page.get_by_role("link", name="Download report").click()
    text = download.value.path().read_text()
    assert "pretrained.ckpt" in text and "memory_hog" not in text


def test_the_downloaded_report_has_the_filtered_trainings_and_their_nan(page, demo_server):
    page.goto(demo_server.url)
    page.locator("#run-filter").fill("DIVERG ing | session/test")
    expect(page.locator(".trainings h2")).to_have_text("2 of 8 trainings")
    with page.expect_download() as download:
        page.get_by_role("link", name="Download report").click()
    page.goto("about:blank")
    page.set_content(download.value.path().read_text())
    assert sorted(text.split()[0] for text in page.locator("h2").all_inner_texts()) == [
        "diverging",
        "session/test",
        "session/train",
    ]
    evidence = page.locator("[data-id=non-finite-weights] .evidence").get_attribute("href")
    row = page.locator(f"{evidence} tr", has_text="scores/kernel").first
    expect(row.locator("td")).to_have_text(["scores/kernel", "float32 [64, 10]", "640", "640", "0", "0"])


def test_names_stay_text_on_the_pages_and_in_the_report(page, serve, tf, tmp_path):
    for scale in (1, 2):
        nasty_run(tf, tmp_path / "logs" / f"<i>{scale}", scale)
    server = serve("--logdir", tmp_path / "logs").loaded()
    for path in ("", "compare", "compare?tab=graph", "compare?tab=variables", None):
        page.set_content(server.http.get("api/v1/report").text) if path is None else page.goto(server.url + path)
        expect(page.locator(".findings, .changes").last).to_contain_text("onerror=alert(1)>")
        expect(page.locator("img")).to_have_count(0)
