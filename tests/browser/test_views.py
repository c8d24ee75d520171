"""The v1 run fills every view, and an op's name leads from each to the others."""

import shutil

from playwright.sync_api import expect

from tests.support.events import write
from tests.support.pages import column, idle, parameter
from tests.support.programs import wait_for


def test_ops_sorts_and_picks_a_step(demo_server, page):
    page.goto(demo_server.url + "ops?run=session/train")
    assert column(page, "name")[0] == demo_server.api("ops", run="session/train", profile="*")["ops"][0]["name"]
    assert column(page, "calls")[0] == "5"
    expect(page.locator('.tabulator-col[tabulator-field="step_share"]')).to_have_text("Of step")
    page.get_by_label("Step", exact=True).select_option("step299")
    wait_for(lambda: column(page, "calls")[0] == "1")
    page.get_by_placeholder("Filter", exact=True).fill("ResourceApplyAdam")
    page.locator('.tabulator-col[tabulator-field="name"]').click()
    page.reload()
    names = column(page, "name")
    assert parameter(page, "sort") == "name" and "hidden1/biases" in names[0]
    assert all("ResourceApplyAdam" in name for name in names)


def test_an_op_leads_through_every_view(demo_server, page):
    op = "train/gradients/hidden1/matmul_grad/MatMul_1"
    page.goto(demo_server.url + "ops?run=session/train")
    page.locator(".tabulator-row").filter(has=page.get_by_title(op, exact=True)).click()
    for view, text in (("Timeline", "Duration"), ("Memory", "Allocated"), ("Graph", "transpose_a"), ("Ops", "Calls")):
        page.locator("#details").get_by_role("link", name=view, exact=True).click()
        expect(page.locator("nav [aria-current]")).to_have_text(view)
        expect(page.locator("#details")).to_contain_text(text)
        expect(page.locator("#details h2")).to_have_text(op)


def test_a_checkpoints_values_are_tensorflows(tf, mnist, demo_server, page):
    page.goto(demo_server.url + "checkpoints?run=session/train")
    page.get_by_label("Checkpoint", exact=True).select_option("model.ckpt-249")
    idle(page)
    page.locator(".table").get_by_title("hidden1/weights", exact=True).click()
    expect(page.locator("#details")).to_contain_text("float32 [784, 256]")
    page.get_by_label("Index").fill("700, -2:")
    page.keyboard.press("Enter")
    wanted = tf.train.load_variable(str(mnist / "model.ckpt-249"), "hidden1/weights")[700, -2:]
    expect(page.locator(".values td")).to_have_text(list(map(str, wanted)))


def test_a_checkpoint_that_fails_to_load_does_not_show_anothers_values(mnist, tmp_path, serve, page, tolerated):
    tolerated.append("status of 422")
    for path in mnist.glob("model.ckpt-*"):
        shutil.copy(path, tmp_path)
    write(tmp_path / "model.ckpt-249.index", b"oops", "r+b")
    page.goto(serve("--logdir", tmp_path).url + "checkpoints?checkpoint=model.ckpt-499&node=logits/biases")
    expect(page.locator(".values")).to_be_visible()
    page.get_by_label("Checkpoint", exact=True).select_option("model.ckpt-249")
    expect(page.locator("#error")).to_contain_text("model.ckpt-249.index: the block at offset 0 fails its checksum")
    expect(page.locator(".values")).to_be_hidden()
    expect(page.locator(".tabulator-row").first).to_be_hidden()
