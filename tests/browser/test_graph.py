import re
import struct
from itertools import combinations, product
from xml.etree import ElementTree

import pytest
from playwright.sync_api import expect

from tests.support.pages import drag, idle, parameter
from tests.support.profiles import call, run_metadata, write_run
from tests.support.programs import wait_for
from tests.support.walks import Walk, look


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


def test_no_button_covers_a_fitted_picture(demo_server, page):
    page.goto(demo_server.url + "graph?run=session/train&node=hidden1/Relu")
    expect(box(page, "hidden1/Relu")).to_be_visible()
    idle(page)
    (fit := page.get_by_role("button", name="Fit", exact=True)).click()
    lowest = box(page, "cross_entropy").bounding_box()
    assert lowest["y"] + lowest["height"] < fit.bounding_box()["y"]


def test_a_ranking_leaves_the_whole_picture_in_sight(demo_server, page):
    page.goto(demo_server.url + "graph?run=session/train&colour=memory")
    page.get_by_role("button", name="Hungriest").click()
    expect(page.locator("#details h2")).to_have_text("The hungriest nodes")
    expect(box(page, "accuracy")).to_be_in_viewport(ratio=0.99)


def test_pan_and_zoom_survive_a_reload(demo_server, page):
    page.goto(demo_server.url + "graph?run=session/train")
    first = box(page, "logits").bounding_box()

    def scale():
        return float(wait_for(lambda: parameter(page, "view")).split(",")[2])

    fitted = scale()
    drag(page, page.locator(".graph"), (0.02, 0.1), (0.1, 0.15))
    page.mouse.wheel(0, 200)
    wait_for(lambda: scale() < fitted)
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
    page.goto(demo_server.url + "graph?run=healthy/train&graph=keras")
    box(page, "cnn/conv2").click()
    expect(page.locator("#details")).to_contain_text("kernel_size[3, 3]")


def test_an_op_that_ran_but_is_not_in_the_graph_is_explained(demo_server, page):
    page.goto(demo_server.url + "graph?run=session/train&node=_SOURCE")
    expect(page.locator("#details")).to_contain_text("not all that ran is in the graph")


def is_aside(page, name):
    return box(page, name).bounding_box()["x"] > page.locator(".graph .aside line").first.bounding_box()["x"]


def test_the_auxiliary_menu_and_switch(demo_server, page):
    page.goto(address := demo_server.url + "graph?run=session/train")
    box(page, "hidden2").click()
    expect(box(page, "hidden2/Relu")).to_be_visible()
    assert is_aside(page, "train") and not is_aside(page, "evaluation")
    for name, item in (("train", "Add to the main graph"), ("evaluation", "Remove from the main graph")):
        page.keyboard.press("0")
        box(page, name).click(button="right")
        page.get_by_role("menuitem", name=item).click()
        idle(page)
        if name == "train":
            expect(box(page, name)).to_be_in_viewport(ratio=0.9)
    assert is_aside(page, "evaluation") and not is_aside(page, "train")
    expect(box(page, "hidden2/Relu")).to_be_attached()
    page.goto(address)
    idle(page)
    assert is_aside(page, "evaluation") and is_aside(page, "save")
    page.get_by_label("Auxiliary nodes aside").uncheck()
    idle(page)
    assert not is_aside(page, "save")


def test_colouring_by_xla_cluster_needs_no_profile(tf, tmp_path, serve, page):
    with tf.Graph().as_default() as graph:
        tf.exp(tf.abs(tf.constant(1.0, name="a"), name="b"), name="c")
    written = graph.as_graph_def()
    for number, node in enumerate(written.node[1:]):
        node.attr["_XlaCluster"].s = f"cluster_{number}".encode()
    tf.io.write_graph(written, str(tmp_path), "clustered.pbtxt")
    page.goto(serve("--logdir", tmp_path).url + "graph")
    page.get_by_label("Colour").select_option(label="XLA cluster")
    expect(page.locator(".legend")).to_have_text("cluster_0cluster_1")
    assert len({box(page, name).get_attribute("style") for name in "abc"}) == 3


def test_colouring_by_time_memory_and_device_and_the_critical_path(demo_server, page):
    page.goto(demo_server.url + "graph?run=healthy/train&graph=one_step_on_data")
    plain = box(page, "cnn/conv2").get_attribute("style")
    for colour, unit in (("Time", "[mµ]s"), ("Memory", "iB")):
        page.get_by_label("Colour").select_option(label=colour)
        expect(box(page, "cnn/conv2").locator(".badge")).to_have_text(re.compile(unit))
        assert box(page, "cnn/conv2").get_attribute("style") != plain
    page.get_by_label("Colour").select_option(label="Device")
    expect(page.locator(".legend")).to_have_text("CPU:0")
    page.get_by_label("Colour").select_option(label="Time")
    page.get_by_role("button", name="matched no node").click()
    expect(page.locator("#details h2")).to_have_text("Matched no node")
    page.keyboard.press("Escape")
    page.get_by_role("button", name="Critical path").click()
    expect(box(page, "cnn/conv2")).to_have_class(re.compile("marked"))
    expect(page.locator("#details")).to_contain_text("Its slowest nodes, as they run")


def test_a_deep_link_with_a_trace_survives_a_reload_and_leads_to_the_other_views(demo_server, page):
    page.goto(demo_server.url + "graph?run=session/train&node=hidden2/Relu")
    page.get_by_role("link", name="Upstream").click()
    page.reload()
    expect(box(page, "hidden1")).to_have_class(re.compile("marked"))
    expect(box(page, "logits")).to_have_class(re.compile("faded"))
    expect(page.get_by_role("navigation", name="Breadcrumbs").get_by_role("button")).to_have_text(
        ["Top", "hidden2", "Relu"]
    )
    expect(page.locator("#details")).to_contain_text("Time a step")
    for view in ("Ops", "Timeline", "Memory"):
        page.locator("#details").get_by_role("link", name=view, exact=True).click()
        expect(page.locator("#details h2")).to_have_text("hidden2/Relu")
        page.locator("#details").get_by_role("link", name="Graph", exact=True).click()
        expect(page.locator(".graph .selected")).to_have_attribute("data-id", "hidden2/Relu")


def test_a_gradient_leads_to_its_layer_in_keras_own_graph(demo_server, page):
    page.goto(demo_server.url + "graph?run=healthy/train&graph=keras&node=gradient_tape/cnn/conv2/ReluGrad")
    expect(page.locator(".graph .selected")).to_have_attribute("data-id", "cnn/conv2")


def test_the_minimap_moves_the_view(demo_server, page):
    page.goto(demo_server.url + "graph?run=session/train&view=0,0,4")
    before = box(page, "logits").bounding_box()
    page.get_by_label("Minimap").click(position={"x": 75, "y": 100})
    assert box(page, "logits").bounding_box()["y"] < before["y"]


@pytest.mark.parametrize(("colour", "entries"), [("structure", 0), ("time", 1), ("device", 1)])
def test_saving_the_picture_with_its_legend(demo_server, page, colour, entries):
    page.goto(demo_server.url + f"graph?run=session/train&colour={colour}")
    expect(box(page, "logits")).to_be_visible()
    expect(page.locator(".legend .with-swatch")).to_have_count(entries)
    saved = {}
    for kind in ("SVG", "PNG"):
        page.get_by_role("button", name="Save", exact=True).click()
        with page.expect_download() as download:
            page.get_by_role("menuitem", name=f"As {kind}").click()
        saved[kind] = download.value.path().read_bytes()
    picture = ElementTree.fromstring(saved["SVG"])
    assert "+ hidden1" in picture.itertext() and b"var(" not in saved["SVG"]
    legend = [text.text for text in picture.iterfind("*[@aria-label='Legend']//{*}text")]
    assert legend == page.locator(".legend .with-swatch").all_text_contents()
    assert struct.unpack(">2I", saved["PNG"][16:24]) == tuple(
        2 * int(picture.get(side)) for side in ("width", "height")
    )


def test_the_focus_outlasts_a_menu_and_a_redrawn_panel(demo_server, page):
    page.goto(demo_server.url + "graph?run=session/train&node=hidden2/Relu")
    expect(page.locator("#details")).to_contain_text("Time a step")
    save = page.get_by_role("button", name="Save", exact=True)
    save.press("Enter")
    page.keyboard.press("Escape")
    expect(save).to_be_focused()
    upstream = page.get_by_role("link", name="Upstream")
    upstream.press("Enter")
    expect(box(page, "hidden1")).to_have_class(re.compile("marked"))
    expect(upstream).to_be_focused()


@pytest.mark.parametrize(("colour", "word", "view"), [("time", "slowest", "Ops"), ("memory", "hungriest", "Memory")])
def test_the_costliest_node_and_a_scope_agree_with_the_tables(demo_server, page, colour, word, view):
    details, address = page.locator("#details"), demo_server.url + f"graph?run=session/train&colour={colour}"
    page.goto(address)
    page.get_by_role("button", name=word).click()
    costliest = details.locator(".ranking a").first.text_content()
    page.goto(f"{address}&node=train")
    expect(details).to_contain_text(f"Its {word} nodes")
    within = details.locator(".ranking a").first.text_content()
    details.get_by_role("link", name=view, exact=True).click()
    expect(details).to_contain_text(f"Its {word} ops")
    assert details.locator(".ranking a").first.text_content() == within
    nodes = page.locator(".tabulator-row:not(:has(.with-swatch [title^='_']))")  # _SOURCE is no node.
    expect(nodes.first).to_contain_text(costliest)


def test_fused_ops_say_where_their_time_went(tf, tmp_path, serve, page):
    """What TensorFlow fuses depends on the CPU, so the profile is written here, as one with fusion looks."""
    with tf.Graph().as_default() as graph, tf.name_scope("hidden1"):
        tf.nn.relu(tf.add(tf.matmul(tf.ones([2, 2]), tf.ones([2, 2])), 1.0, name="add"))
    (tmp_path / "graph.pb").write_bytes(graph.as_graph_def().SerializeToString())
    fused = call("hidden1/Relu", 0, 50, "hidden1/Relu = _FusedMatMul(hidden1/ones, hidden1/ones_1, hidden1/add/y)")
    write_run(tmp_path, step0=run_metadata({"/job:localhost/replica:0/task:0/device:CPU:0": [fused]}))
    address = serve("--logdir", tmp_path).url + "graph?node=hidden1/"
    page.goto(address + "add")
    expect(page.locator("#details")).to_contain_text("ran fused into a later op")
    page.goto(address + "Relu")
    expect(page.locator("#details")).to_contain_text("It ran as _FusedMatMul")


def find(page, text):
    page.get_by_placeholder("Find a node").fill(text)
    page.keyboard.press("Enter")


def test_back_restores_the_camera_even_of_a_move_that_was_just_made(demo_server, page):
    walk = Walk(page, demo_server.url + "graph?run=session/train")
    first = box(page, "logits").bounding_box()
    select = "box => box.dispatchEvent(new MouseEvent('click', { bubbles: true, shiftKey: true }))"
    pan_and_select = f"box => {{ dispatchEvent(new KeyboardEvent('keydown', {{ key: 'a' }})); ({select})(box) }}"
    box(page, "logits").evaluate(pan_and_select)
    page.keyboard.press("w")
    look(page)
    page.go_back()
    walk.do("stay", lambda: None)
    assert box(page, "logits").bounding_box() == pytest.approx(first | {"x": first["x"] + 80}, abs=1)


def test_a_move_that_back_has_undone_stays_undone(demo_server, page):
    walk = Walk(page, address := demo_server.url + "graph?run=session/train")
    box(page, "evaluation").click(button="right")
    walk.do("move it", page.get_by_role("menuitem", name="Remove from the main graph").click)
    assert is_aside(page, "evaluation")
    walk.back()
    walk.do("stay", lambda: None)
    page.goto(address)
    assert not is_aside(page, "evaluation")


def test_finding_a_node_again_brings_it_back_whatever_spaces_were_typed(demo_server, page):
    walk = Walk(page, demo_server.url + "graph?run=session/train")
    walk.do("find it", lambda: find(page, "hidden1/matmul"))
    walk.do("close its scope", lambda: box(page, "hidden1").press("Enter"))
    walk.do("look elsewhere", lambda: [page.keyboard.press("a") for _ in range(15)])
    expect(box(page, "hidden1")).not_to_be_in_viewport()
    find(page, " hidden1/matmul ")
    expect(box(page, "hidden1/matmul")).to_be_in_viewport(ratio=0.99)


def test_no_shape_is_written_over_another_or_a_box_in_an_attention_block(tf, tmp_path, serve, page):
    attention = tf.keras.layers.MultiHeadAttention(num_heads=8, key_dim=64, dropout=0.1, name="attention")
    attend = tf.function(lambda tokens: attention(tokens, tokens, use_causal_mask=True, training=True))
    graph = attend.get_concrete_function(tf.TensorSpec([32, 128, 512])).graph
    (tmp_path / "graph.pb").write_bytes(graph.as_graph_def(add_shapes=True).SerializeToString())
    page.goto(serve("--logdir", tmp_path).url + "graph?node=attention/query")
    expect(page.locator(".graph .selected")).to_be_visible()
    idle(page)
    rectangles = "all => all.map((each) => each.getBoundingClientRect().toJSON())"
    labels = page.locator(".graph .link text").evaluate_all(rectangles)
    boxes = page.locator(".graph .box > .shape, .graph .stub rect").evaluate_all(rectangles)

    def overlap(a, b):
        sides = ("left", "right"), ("top", "bottom")
        return all(min(a[end], b[end]) - max(a[start], b[start]) > 1 for start, end in sides)

    assert not [pair for pair in [*combinations(labels, 2), *product(labels, boxes)] if overlap(*pair)]
    with_shape = page.locator(".graph .link title", has_text="×").count()
    assert len(labels) >= 0.7 * with_shape > 10  # Most have found room.
