import pytest
from playwright.sync_api import expect

from tests.support import profiles, xplanes
from tests.support.events import write
from tests.support.pages import column, drag, idle, parameter
from tests.support.programs import wait_for


@pytest.fixture
def ops(tmp_path, serve, page):
    write(tmp_path / "a.xplane.pb", xplanes.space(xplanes.gpu_steps()).SerializeToString())
    page.goto(serve("--logdir", tmp_path).url + "ops")
    assert column(page, "device_us")[0] == "800 µs"
    idle(page)


def test_a_layer_has_both_passes_and_leads_to_its_ops(ops, page):
    page.locator(".segments").get_by_role("link", name="Layer").click()
    assert (column(page, "forward_us")[0], column(page, "backward_us")[0]) == ("800 µs", "400 µs")
    page.locator(".tabulator-row").first.click()
    page.locator("#details").get_by_role("link", name="Conv2DBackpropFilter").click()
    expect(page.locator(".tabulator-row.chosen")).to_contain_text("Conv2DBackpropFilter")


def test_flops_have_columns_where_they_are_known(tmp_path, serve, page):
    host = [xplanes.event("fc/MatMul:MatMul", 0, 200, shape="(float[100,500];float[500,25])")]
    host += [xplanes.event("fc/Relu:Relu", 200, 100)]
    write(tmp_path / "a.xplane.pb", xplanes.space({"/host:CPU": {"worker": host}}).SerializeToString())
    page.goto(serve("--logdir", tmp_path).url + "ops?by=op")
    assert column(page, "flops_per_second") == ["12.5 G", "\N{EN DASH}"]


def test_the_icicle_narrows_the_table(ops, page):
    page.locator(".icicle").get_by_label("gradient_tape", exact=True).click()
    wait_for(lambda: column(page, "device_us") == ["400 µs"])
    page.get_by_role("link", name="All", exact=True).click()
    wait_for(lambda: len(column(page, "name")) == 3)


def test_the_step_chart_chooses_steps(ops, page):
    expect(page.get_by_label("Step times").locator("header")).to_contain_text("60% compute")
    drag(page, page.locator(".steps-plot .nsewdrag"), (0.6, 0.5), (0.9, 0.5))
    wait_for(lambda: column(page, "device_us")[0] == "400 µs")
    assert parameter(page, "steps") == "6"


def test_the_csv_has_what_the_filter_leaves(ops, page):
    page.get_by_placeholder("Filter", exact=True).fill("backprop")
    wait_for(lambda: len(column(page, "name")) == 1)
    with page.expect_download() as download:
        page.get_by_role("link", name="CSV", exact=True).click()
    header, row = download.value.path().read_text().splitlines()
    assert dict(zip(header.split(","), row.split(","), strict=True))["device_us"] == "400.0"


@pytest.mark.parametrize("name", ["net/fc/MatMul", "net/dense_1/MatMul_grad/MatMul", "net/block_1/" * 20 + "fc/Relu"])
def test_a_name_is_copied_and_read_out_in_one_piece_however_it_is_cut(name, tmp_path, serve, page):
    profiles.write_run(tmp_path, step1=profiles.run_metadata({"/device:CPU:0": [profiles.call(name, 0, 50)]}))
    page.goto(serve("--logdir", tmp_path).url + "ops")
    assert column(page, "name") == [name]
    cell = page.locator('.tabulator-cell[tabulator-field="name"]')
    assert cell.aria_snapshot() == f'- gridcell "{name}"'
    cell.select_text()
    assert page.evaluate("getSelection().toString().trim()") == name


def test_a_kernel_leads_to_its_ops_and_to_its_longest_call(tmp_path, serve, page):
    kernels = [("fc/MatMul", 100, 20), ("head/MatMul", 200, 70), ("fc/MatMul", 300, 30)]
    stream = [xplanes.event("sgemm", at, us, tf_op=f"{op}:MatMul", kernel_details="regs:32") for op, at, us in kernels]
    write(tmp_path / "a.xplane.pb", xplanes.space({"/device:GPU:0": {"Stream #1": stream}}).SerializeToString())
    page.goto(serve("--logdir", tmp_path).url + "ops?by=kernel")
    page.locator(".tabulator-row").first.click()
    details = page.locator("#details")
    expect(details.locator(".ranking tr")).to_have_text(["head/MatMul70.0 µs", "fc/MatMul50.0 µs"])
    details.get_by_role("link", name="Longest call in the Timeline").click()
    expect(details.locator(".facts").first).to_contain_text("Duration70.0 µs")
    page.go_back()
    details.get_by_role("link", name="fc/MatMul").click()
    expect(page.locator(".tabulator-row.chosen")).to_contain_text("fc/MatMul")


def test_names_are_whole_while_there_is_room_and_a_small_window_keeps_the_layers_columns(tmp_path, serve, page):
    names = ["gradient_tape/functional/multi_head_attention_1/einsum_1/Einsum_1", "functional/dense_1/Gelu/Exp"]
    steps = [xplanes.event("train", 100 * step, 100, step_num=step) for step in range(2)]
    host = [xplanes.event(f"{names[call % 2]}:Op", 50 * call, 40 - call) for call in range(4)]
    write(tmp_path / "a.xplane.pb", xplanes.space({"/host:CPU": {"python": steps, "worker": host}}).SerializeToString())
    url = serve("--logdir", tmp_path).url
    page.goto(url + "ops?by=op")
    assert column(page, "name") == names
    idle(page)
    count_cut = "parts => parts.filter(part => part.scrollWidth > part.clientWidth).length"
    assert page.locator(".tabulator-cell .keep-end").evaluate_all(count_cut) == 0

    page.set_viewport_size({"width": 900, "height": 600})
    page.goto(url + "ops?by=layer")
    page.locator(".tabulator-row").first.click()
    expect(page.locator("#details")).to_be_visible()
    for field in ("name", "share", "self_us", "forward_us", "backward_us"):
        expect(page.locator(f'.tabulator-row.chosen [tabulator-field="{field}"]')).to_be_in_viewport(ratio=0.95)
