import pytest
from playwright.sync_api import expect

from tests.support.pages import drag, idle, parameter


def box(page, name):
    return page.locator(".graph").get_by_role("button", name=name, exact=True).first


def test_a_tf2_summary_graph_of_three_nodes(tf, tmp_path, serve, page):
    with tf.Graph().as_default() as graph:
        tf.add(tf.constant(1, name="a"), tf.constant(2, name="b"), name="total")
    with tf.summary.create_file_writer(str(tmp_path)).as_default():
        tf.summary.graph(graph)
        tf.summary.flush()
    page.goto(serve("--logdir", tmp_path).url + "graph")
    expect(page.locator(".graph [role=button]")).to_have_count(3)
    expect(page.locator(".graph .link")).to_have_count(2)
    box(page, "total").click()
    expect(page.get_by_role("list", name="Inputs").get_by_role("link")).to_have_text(["a", "b"])


def test_scopes_open_in_place_and_close(demo_server, page):
    page.goto(demo_server.url + "graph?run=session/train")
    before = box(page, "hidden2").bounding_box()
    box(page, "hidden2").click()
    expect(box(page, "hidden2/Relu")).to_be_visible()
    after = box(page, "hidden2").bounding_box()
    assert (after["x"] + after["width"] / 2, after["y"]) == pytest.approx(
        (before["x"] + before["width"] / 2, before["y"]), abs=2
    )
    box(page, "hidden2").press("Enter")
    expect(box(page, "hidden2/Relu")).to_have_count(0)
    page.go_back()
    expect(box(page, "hidden2/Relu")).to_be_visible()


def test_pan_and_zoom_survive_a_reload(demo_server, page):
    page.goto(demo_server.url + "graph?run=session/train")
    first = box(page, "logits").bounding_box()
    drag(page, page.locator(".graph"), (0.02, 0.1), (0.1, 0.15))
    page.mouse.wheel(0, 200)
    page.wait_for_timeout(800)
    moved = box(page, "logits").bounding_box()
    assert moved["width"] < first["width"] and moved["x"] != first["x"]
    page.reload()
    assert box(page, "logits").bounding_box() == pytest.approx(moved, abs=2)


def test_search_details_and_walking_to_a_recipient(demo_server, page):
    page.goto(demo_server.url + "graph?run=session/train")
    expect(box(page, "logits")).to_be_visible()
    page.keyboard.press("/")
    page.keyboard.type("hidden1/matmul")
    idle(page)
    page.keyboard.press("Enter")
    details = page.locator("#details")
    expect(details.locator("h2")).to_have_text("hidden1/matmul")
    expect(details).to_contain_text("transpose_a")
    page.get_by_role("list", name="Recipients").get_by_role("link", name="hidden1/add", exact=True).click()
    expect(page.locator(".graph .selected")).to_have_attribute("data-id", "hidden1/add")
    expect(page.locator(".graph .selected")).to_be_in_viewport()
    page.keyboard.press("Escape")
    expect(details).to_be_hidden()
    assert parameter(page, "node") is None


def test_a_keras_model_shows_its_layers_at_once(demo_server, page):
    page.goto(demo_server.url + "graph?run=keras_fit/train")
    box(page, "cnn/conv2").click()
    expect(page.locator("#details")).to_contain_text("kernel_size[3, 3]")


def test_an_op_that_ran_but_is_not_in_the_graph_is_explained(demo_server, page):
    page.goto(demo_server.url + "graph?run=session/train&node=_SOURCE")
    expect(page.locator("#details")).to_contain_text("not all that ran is in the graph")
