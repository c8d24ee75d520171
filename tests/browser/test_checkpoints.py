import numpy as np
import pytest
from playwright.sync_api import expect

from tests.support.drops import drop_file
from tests.support.failed_restores import write_failed_restore
from tests.support.pages import column, idle, parameter


def test_the_tree_the_treemap_and_a_download(tf, mnist, demo_server, page):
    page.goto(demo_server.url + "checkpoints?run=session/train")
    expect(page.locator(".figures").first).to_contain_text("218,058parameters in 6 variables")
    page.locator(".table").get_by_text("hidden2", exact=True).click()
    expect(page.locator(".table").get_by_title("hidden2/biases")).to_have_count(0)
    page.get_by_label("Treemap").locator("[title^='hidden1/weights\\a']").click()
    for picture in ("Histogram", "Heatmap"):
        expect(page.get_by_role("img", name=picture)).to_be_visible()
    with page.expect_download() as download:
        page.get_by_role("link", name=".npy").click()
    np.testing.assert_array_equal(np.load(download.value.path()), tf.train.load_variable(str(mnist), "hidden1/weights"))
    assert download.value.suggested_filename == "hidden1_weights.npy"


@pytest.mark.long
def test_a_filter_a_closed_scope_and_an_index_are_in_the_url(demo_server, page):
    page.goto(demo_server.url + "checkpoints?run=session/train")
    biases = page.locator('.table span[title="hidden2/biases"]')
    page.locator(".table").get_by_text("hidden2", exact=True).click()
    page.reload()
    expect(page.locator(".table").get_by_title("hidden1/biases", exact=True)).to_be_visible()
    expect(biases).to_have_count(0)
    page.go_back()
    page.get_by_label("Filter variables").fill(" hidden2/b ")
    biases.click()
    index = page.get_by_label("Index")
    index.fill(":3")
    index.press("Enter")
    expect(page.locator("#details .values td")).to_have_count(3)
    page.go_back()
    expect(index).to_have_value("")


def test_a_variable_leads_from_the_graph_to_its_values_and_back(demo_server, page):
    page.goto(demo_server.url + "graph?run=session/train&node=logits/weights")
    page.locator("#details").get_by_role("link", name="Checkpoints").click()
    expect(page.locator("#details")).to_contain_text("float32 [64, 10]")
    page.locator("#details").get_by_role("link", name="Graph").click()
    expect(page.locator(".graph .selected")).to_have_attribute("data-id", "logits/weights")


def test_a_run_that_diverged(demo_server, page):
    page.goto(demo_server.url + "checkpoints?run=diverging")
    expect(page.locator(".table .chip.bad").first).to_contain_text("NaN")
    page.get_by_role("link", name="History").click()
    expect(page.locator(".notice.bad:visible")).to_contain_text(
        "The first with NaN or Inf is ckpt-300. The last good one is ckpt-200."
    )
    page.get_by_role("link", name="Diff").click()
    expect(page.get_by_text("3 moved")).to_be_visible()
    assert "hidden/kernel" in column(page, "name")


def test_the_doctor_and_a_pasted_error(demo_server, page):
    page.goto(demo_server.url + "checkpoints?run=session/train&tab=restore")
    expect(page.locator(".verdict")).to_contain_text("It restores")
    page.get_by_label("Error text").fill("NotFoundError: Key net/logits_1/kernel not found in checkpoint")
    expect(page.locator(".report [role=status] a").first).to_have_text("logits/weights")
    expect(page.get_by_text("That error comes from another model")).to_be_visible()
    expect(page.locator(".verdict")).to_have_count(0)
    page.get_by_label("Restore into").select_option(label="diverging: ckpt-300")
    expect(page.locator(".verdict")).to_contain_text("It does not restore")


def test_an_error_stays_and_says_which_checkpoint_it_was_held_against(demo_server, page):
    page.goto(demo_server.url + "checkpoints?run=session/train&tab=restore")
    reading = page.locator(".report [role=status]")
    expect(page.locator(".verdict")).to_be_visible()
    drop_file(page, "job.err", b"Epoch 1\nNotFoundError: Key logits/weights not found in checkpoint\n")
    expect(reading).to_contain_text("logits/weights is in this checkpoint, so the error comes from another one.")
    expect(reading).to_contain_text("of the run session/train")
    page.get_by_text("variables that restore").click()
    page.get_by_role("link", name="History").click()
    page.get_by_role("link", name="Restore", exact=True).click()
    page.reload()
    expect(page.locator(".report details[open]")).to_contain_text("hidden1/weights")
    expect(page.get_by_role("button", name="job.err ✕")).to_be_visible()

    page.get_by_label("Error text").press_sequentially("hidden2/b")
    reading.get_by_role("link", name="hidden2/biases", exact=True).click()
    expect(page.locator("#details h2")).to_have_text("hidden2/biases")
    expect(page.get_by_label("Error text")).to_have_value("hidden2/b")
    page.go_back()
    page.go_back()
    expect(reading).to_contain_text("the error comes from another one")


def test_the_keyboard_walks_the_tree_and_opens_a_scope(demo_server, page):
    page.goto(demo_server.url + "checkpoints?run=session/train")
    column(page, "label")
    idle(page)
    for name in ("Weights", "hidden1", "biases"):
        page.keyboard.press("ArrowDown")
        expect(page.locator(".tabulator-row.chosen")).to_contain_text(name)
    expect(page.locator("#details h2")).to_have_text("hidden1/biases")
    page.locator(".values").press("ArrowDown")
    page.locator(".values").blur()
    assert parameter(page, "node") == "hidden1/biases"
    page.keyboard.press("ArrowUp")
    for rows in (0, 1):
        page.keyboard.press("Enter")
        expect(page.locator(".table").get_by_title("hidden1/weights", exact=True)).to_have_count(rows)
    expect(page.locator(".tabulator-tableholder")).to_have_css("outline-style", "solid")


def test_a_tab_keeps_the_focus_when_it_is_chosen(demo_server, page):
    page.goto(demo_server.url + "checkpoints?run=diverging")
    history = page.get_by_role("link", name="History")
    history.press("Enter")
    expect(history).to_have_attribute("aria-current", "true")
    expect(history).to_be_focused()


def test_the_doctor_suspects_another_graph_before_the_checkpoints_own(tf, tmp_path, serve, page):
    v1 = tf.compat.v1
    with tf.Graph().as_default(), v1.Session() as session:
        session.run(v1.get_variable("old/weights", [2]).initializer)
        v1.train.Saver().save(session, str(tmp_path / "pretrained/ckpt"))
    with tf.Graph().as_default() as graph:
        v1.get_variable("new/weights", [2])
    tf.io.write_graph(graph, str(tmp_path / "tuned"), "graph.pbtxt")
    page.goto(serve("--logdir", tmp_path).loaded().url + "checkpoints?run=pretrained&tab=restore")
    expect(page.locator(".verdict")).to_contain_text("It does not restore")


def test_the_doctor_does_not_choose_a_model_by_itself_and_reads_keras_errors(tf, tmp_path, serve, page):
    def model(classes):
        return tf.keras.Sequential([tf.keras.Input((4,)), tf.keras.layers.Dense(classes, name="logits")], name="net")

    (tmp_path / "run").mkdir()
    for epoch in (1, 2):
        model(3).save(tmp_path / f"run/epoch_{epoch}.keras")
    with pytest.raises(ValueError, match="path=net/logits/kernel") as error:
        model(5).load_weights(tmp_path / "run/epoch_2.keras")
    page.goto(serve("--logdir", tmp_path).loaded().url + "checkpoints?run=run&tab=restore")
    expect(page.get_by_text("Choose the model that you want to restore into")).to_be_visible()
    expect(page.locator(".verdict")).to_have_count(0)
    page.get_by_label("Restore into").select_option(label="epoch_1.keras")
    expect(page.locator(".verdict")).to_contain_text("It restores")
    page.get_by_label("Error text").fill(str(error.value))
    expect(page.locator(".report [role=status]").first).to_contain_text("is [4, 5] in the model, and was given [4, 3]")
    expect(page.get_by_text("That error comes from another model")).to_be_visible()


@pytest.mark.parametrize("has_checkpoint", [False, True])
def test_a_finding_leads_to_a_restore_that_failed(tf, tmp_path, serve, page, has_checkpoint):
    write_failed_restore(tmp_path / "run")
    if has_checkpoint:
        tf.train.Checkpoint(step=tf.Variable(1)).save(tmp_path / "run/ckpt")
    page.goto(serve("--logdir", tmp_path).loaded().url)
    page.get_by_role("link", name="Restore").click()
    expect(page.locator(".verdict")).to_contain_text("1 of another shape")
    expect(page.locator(".report")).to_contain_text("/data/pretrained/ckpt-9 failed at /home/ada/train.py:12")
    expect(page.locator(".report pre")).to_contain_text("body/kernel")
    expect(page.get_by_role("link", name="Variables")).to_have_count(int(has_checkpoint))
    if has_checkpoint:
        page.get_by_label("Failed restore").select_option("")
        expect(page.get_by_label("Error text")).to_be_visible()
        page.goto(page.url.partition("?")[0])
        page.get_by_role("link", name="⚠ Restore").click()
        expect(page.locator(".verdict")).to_contain_text("1 of another shape")
