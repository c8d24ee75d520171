import re
import shutil

import numpy as np
import pytest
from playwright.sync_api import expect

import tfinspect
from tests.support.events import header, scalars, write
from tests.support.faults import line_with
from tests.support.programs import run

ORIGIN = "gradient_tape/net/polar/SqrtGrad"


def rows(page):
    return page.locator(".tabulator-row")


def test_the_verdict_leads_to_the_line_the_inputs_and_the_values(demo, demo_server, page):
    page.goto(demo_server.url + "numerics")
    expect(page.locator("h1.verdict")).to_have_text(re.compile(r"The gradient of Sqrt in net/polar .* at step 42\."))
    line = line_with("tf.sqrt(squares)", demo / "not_a_number/not_a_number.py")
    expect(page.locator(".finding .source [aria-current]")).to_have_text(f"{line}    length = tf.sqrt(squares)")
    expect(page.locator(".tabulator-row.chosen")).to_contain_text(f"{ORIGIN}origin")

    page.keyboard.press("n")
    expect(page.locator("#details h2")).to_have_text(ORIGIN)
    expect(page.locator("#details .values td.bad").first).to_have_text(re.compile("Inf"))
    page.get_by_role("table", name="Inputs").get_by_role("link", name="net/polar/Sqrt").click()
    expect(page.locator("#details h2")).to_have_text("net/polar/Sqrt")
    page.get_by_label("Index").fill("12:16")
    page.keyboard.press("Enter")
    expect(page.locator("#details .values td")).to_have_text(["0.0"] * 4)
    with page.expect_download() as download:
        page.get_by_role("link", name=".npy").click()
    assert np.load(download.value.path()).tolist() == [[0]] * 4
    assert download.value.suggested_filename == "net_polar_Sqrt_at_12-16.npy"
    page.get_by_role("table", name="Recipients").get_by_role("link", name=ORIGIN).click()
    expect(page.locator("#details h2")).to_have_text(ORIGIN)
    page.go_back()
    page.reload()
    expect(page.locator("#details .values td")).to_have_count(4)


def test_the_tensors_are_filtered(demo_server, page):
    page.goto(demo_server.url + "numerics?run=not_a_number")
    page.get_by_label("Type").select_option("Sqrt")
    expect(rows(page)).to_have_count(7)  # The layer's, and two in the update of each weight.
    page.get_by_label("Show").select_option("Inf or NaN")
    expect(rows(page)).to_have_count(1)
    page.get_by_label("Show").select_option("All")
    page.get_by_label("Has a value above").fill("5")
    page.keyboard.press("Enter")
    expect(rows(page)).to_have_text([re.compile("net/polar/Sqrt")])
    page.get_by_label("Filter by name").fill("adam")
    expect(page.get_by_text("No tensor of this step passes the filter.")).to_be_visible()


def test_bounds_and_names_are_read_as_people_type_them(tf, tmp_path, serve, page):
    weight = tf.Variable([1.0, 1.0])
    step = tf.function(lambda: [tf.multiply(weight, size, name=f"times_{size}") for size in (1, 500, 2000)])
    tfinspect.TensorWatch(tmp_path, types="Mul").wrap(step)()
    page.goto(serve("--logdir", tmp_path).loaded().url + "numerics")
    above, warning = page.get_by_label("Has a value above"), page.get_by_text("is not a number")
    for typed, passing in [("1,000", 1), (" 2 ", 2), ("1e4", 0), ("1,5", 3), ("1_000", 1), ("5k", 3)]:
        above.fill(typed)
        above.press("Enter")
        expect(rows(page)).to_have_count(passing)
        expect(warning).to_have_count(int(passing == 3))
    page.go_back()
    expect(above).to_have_value("1_000")
    page.go_back()
    page.get_by_label("Filter by name").fill(" times_500 ")
    expect(rows(page)).to_have_text([re.compile("times_500")])


def test_the_graph_marks_the_path_and_links_back(demo_server, page):
    page.goto(demo_server.url + "numerics?run=not_a_number")
    page.get_by_role("link", name="Show in the graph").click()
    expect(page.locator(".graph .box.marked.selected")).to_contain_text("SqrtGrad")
    expect(page.locator(".graph .box.marked", has_text="polar").first).to_be_attached()
    expect(page.locator(".graph .link.marked").first).to_be_attached()
    page.get_by_role("button", name="NaN path").click()
    expect(page.locator(".graph .box.marked")).to_have_count(0)
    page.locator("#details").get_by_role("link", name="Numerics").click()
    expect(page.locator("#details h2")).to_have_text(ORIGIN)
    expect(page.locator("#details .source [aria-current]")).to_contain_text("tf.sqrt")


def test_the_paths_panel_hides_none_of_it(demo_server, page):
    page.goto(demo_server.url + "graph?run=not_a_number")
    expect(page.locator("#details h2")).to_have_text("NaN path")
    expect(page.locator(".graph .box.marked", has_text="gradient_tape")).to_be_in_viewport(ratio=0.99)


def test_a_dump_is_stepped_through_run_by_run_and_hit_by_hit(debug_dumps, serve, page):
    page.goto(serve("--logdir", debug_dumps / "DebugIdentity").url + "numerics?filter=Log&type=Log")
    step = page.get_by_label("Step", exact=True)
    expect(step).to_have_value("3")
    page.get_by_role("button", name="The previous step").click()
    expect(rows(page)).to_have_text([re.compile("layer/Log.*finite")])
    for turn in "2345":
        page.get_by_role("button", name="Next hit").click()
        expect(page.locator("#details .facts")).to_contain_text(f"Step{int(turn) - 1}")
        expect(step).to_have_value(turn)
    page.get_by_role("button", name="Next hit").click()
    expect(page.get_by_text("There is no later hit.")).to_be_visible()
    page.get_by_role("button", name="Next hit").press("Escape")
    expect(page.locator("#details")).to_be_hidden()
    expect(step).to_have_value("5")
    page.reload()
    expect(step).to_have_value("5")


def test_scalars_alone_give_the_step_and_the_last_good_checkpoint(demo, demo_server, page):
    points = demo_server.api("scalars", run="diverging", tag="loss")["points"]
    step = next(point["step"] for point in points if isinstance(point["value"], str))
    page.goto(demo_server.url + "numerics?run=diverging")
    expect(page.locator("h1.verdict")).to_contain_text(f"at step {step}.")
    expect(page.get_by_text("tfinspect run --nan")).to_be_visible()
    page.get_by_role("link", name="ckpt-200").click()
    expect(page.get_by_label("Checkpoint", exact=True)).to_have_value("ckpt-200")
    printed = run("nan", demo / "diverging", code=1).stdout
    assert f"at step {step}." in printed and "The last good checkpoint: ckpt-200" in printed
    assert "No Inf or NaN" in run("nan", demo / "healthy").stdout


@pytest.mark.parametrize(("beside", "is_used"), [("checkpoints", True), ("other_experiment", False)])
def test_only_a_folder_of_checkpoints_counts_as_the_runs_own(demo, tmp_path, beside, is_used):
    for file in (demo / "diverging").rglob("*"):
        if file.is_file():
            (folder := tmp_path / ("train" if "tfevents" in file.name else beside)).mkdir(exist_ok=True)
            shutil.copy(file, folder)
    assert ("in run checkpoints" in (printed := run("nan", tmp_path, code=1).stdout)) == is_used
    assert ("last good checkpoint" in printed) == is_used


def test_green_is_only_for_what_was_looked_at(serve, page, tmp_path):
    for name, validation_loss in (("healthy", 1.0), ("spoiled", float("nan"))):
        for part, loss in (("train", 1.0), ("validation", validation_loss)):
            points = scalars(range(3), "epoch_loss", lambda _, loss=loss: loss)
            write(tmp_path / name / part / "events.out.tfevents.1", header() + points)
    write(tmp_path / "no_loss" / "events.out.tfevents.1", header() + scalars(range(3), "step_time_ms"))
    server, headline = serve("--logdir", tmp_path).loaded(), page.locator("h1.verdict")
    page.goto(server.url + "numerics?run=healthy/train")
    expect(headline).to_have_class("verdict good")
    page.goto(server.url + "numerics?run=spoiled/train")
    expect(headline).to_have_class("verdict bad")
    expect(headline).to_have_text("epoch_loss of the run spoiled/validation first became NaN at step 0.")
    expect(page.get_by_text("the training loss is finite throughout")).to_be_visible()
    page.goto(server.url + "numerics?run=no_loss")
    expect(page.get_by_text("none of them is named like a loss")).to_be_visible()
    expect(headline).not_to_have_class("verdict good")


def test_a_nan_from_the_data_marks_where_the_batch_comes_in(tf, serve, tmp_path):
    weight = tf.Variable(1.0)
    with pytest.raises(tfinspect.NonFiniteError):
        tfinspect.NanGuard(tmp_path).wrap(tf.function(lambda price: weight * price))(tf.constant(float("nan")))
    assert serve("--logdir", tmp_path).loaded().api("graph/overlay", mark="nan")["bad_path"]["nodes"][0] == "price"
