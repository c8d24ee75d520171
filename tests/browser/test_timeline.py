import pytest
from playwright.sync_api import expect

from tests.support import events, profiles
from tests.support.clusters import capture, data_parallel, gpu_host
from tests.support.pages import column, drag, idle, parameter
from tests.support.programs import wait_for
from tests.support.walks import Walk


@pytest.fixture
def timeline(tmp_path, serve, page):
    profiles.write_run(tmp_path, step1=profiles.gpu_step())
    page.goto(serve("--logdir", tmp_path).url + "timeline")
    expect(page.get_by_label("Repeats and noise")).to_be_visible()
    idle(page)
    return page.locator(".timeline canvas")


def find(page, canvas, title, share, upwards=False):
    """Hover along a column of the canvas until the tooltip names a slice."""
    box = canvas.bounding_box()
    for y in sorted(range(10, int(box["height"]), 8), reverse=upwards):
        page.mouse.move(box["x"] + share * box["width"], box["y"] + y)
        if page.locator(".tooltip:visible b").all_inner_texts() == [title]:
            return
    pytest.fail(f"{title} is not drawn there")


def shown_range(page):
    text = parameter(page, "t")
    return text and [int(time) for time in text.split(",")]


def test_hover_and_click_give_a_slices_details(timeline, page):
    find(page, timeline, "fc/MatMul", 0.8)
    page.mouse.down()
    page.mouse.up()
    expect(page.locator("#details")).to_contain_text("500 µs")
    expect(page.locator("#details")).to_contain_text("stream:13")
    assert parameter(page, "node") == "fc/MatMul"


def test_wheel_drag_and_keys_move_it(timeline, page):
    timeline.hover()
    page.mouse.wheel(0, -400)
    start, end = wait_for(lambda: shown_range(page))
    assert end - start < 800_000
    drag(page, timeline, (0.7, 0.8), (0.6, 0.8))
    wait_for(lambda: shown_range(page)[0] > start)
    page.keyboard.press("w")
    wait_for(lambda: shown_range(page)[1] - shown_range(page)[0] < 0.8 * (end - start))
    page.keyboard.press("0")
    wait_for(lambda: shown_range(page) is None)


def test_a_new_step_arrives_without_moving_the_view(timeline, page, tmp_path):
    timeline.hover()
    page.mouse.wheel(0, -400)
    zoom = wait_for(lambda: shown_range(page))
    tagged = {"tag": "step2", "run_metadata": profiles.gpu_step().SerializeToString()}
    events.append(tmp_path / events.NAME, events.event(wall_time=1.8e9, tagged_run_metadata=tagged))
    expect(page.get_by_label("Step", exact=True)).to_contain_text("step2")
    idle(page)
    assert shown_range(page) == zoom
    find(page, timeline, "conv/Conv2D", 0.5)


def test_search_steps_through_the_matches_in_time_order_and_wraps(timeline, page):
    page.keyboard.press("/")
    page.keyboard.type("conv2d")
    expect(page.locator(".matches")).to_have_text("3 found")
    for key, place, duration in (("Enter", 1, "10.0 µs"), ("Enter", 2, "600 µs"), ("Shift+Enter", 1, "10.0 µs")):
        page.keyboard.press(key)
        expect(page.locator(".matches")).to_have_text(f"{place} of 3")
        expect(page.locator("#details")).to_contain_text(duration)
    page.get_by_label("Previous match").click()
    expect(page.locator(".matches")).to_have_text("3 of 3")
    expect(page.locator("#details")).to_contain_text("300 µs")


def test_a_dragged_range_gives_its_ops_and_leads_to_their_table(timeline, page):
    drag(page, timeline, (0.76, 0.01), (0.86, 0.01))
    start, end = map(int, wait_for(lambda: parameter(page, "range")).split(","))
    assert 920_000 < start < end < 1_420_000
    expect(page.locator("#details")).to_contain_text("fc/MatMul")
    page.get_by_role("link", name="All 1 op in Ops").click()
    assert column(page, "name") == ["fc/MatMul"]
    expect(page.locator('.tabulator-col[tabulator-field="step_share"]')).to_have_text("Of time")
    assert column(page, "device_us") == [f"{(end - start) / 1000:.0f} µs"]


def test_a_kernel_and_its_launch_lead_to_each_other(timeline, page):
    find(page, timeline, "fc/MatMul", 0.8)
    page.mouse.down()
    page.mouse.up()
    for heading, duration in (("Launched by", "5.00 µs"), ("Launches", "500 µs")):
        page.locator(f'#details h3:text-is("{heading}") + table a').click()
        expect(page.locator("#details dd").first).to_have_text(duration)


def test_repeated_lanes_show_only_behind_the_switch(timeline, page):
    def lanes():
        box, seen = timeline.bounding_box(), set()
        for y in range(40, int(box["height"]), 10):
            page.mouse.move(box["x"] + 30, box["y"] + y)
            seen.update(page.locator(".tooltip:visible").all_inner_texts())
        return seen

    assert "stream:13" in (before := lanes()) and "stream:all" not in before
    page.get_by_label("Repeats and noise").check()
    idle(page)
    assert "stream:all" in lanes()


def test_the_download_is_the_profile(timeline, page, tmp_path):
    with page.expect_download() as download:
        page.get_by_role("link", name="Download", exact=True).click()
    assert download.value.suggested_filename == "timeline.ctf.json"
    assert profiles.totals(profiles.open_profile(download.value.path()))[:2] == (1400, 70)


def test_a_replayed_steps_memory_is_not_drawn_on_the_captures_clock(demo_server, recorded, serve, page):
    asked = []
    page.on("request", lambda request: "memory/curves" in request.url and asked.append(request.url))
    replayed = serve("--logdir", recorded / "fit").loaded()
    assert replayed.api("memory")["replayed"]
    for address, has_track in (
        (replayed.url + "timeline", False),
        (demo_server.url + "timeline?run=session/train", True),
    ):
        page.goto(address)
        expect(page.locator(".timeline canvas")).to_be_visible()
        idle(page)
        assert bool(asked) == has_track


@pytest.fixture
def hosts(tmp_path, serve):
    """The timeline of three hosts. A kernel takes 50 ms, and 1 ms more in each step, but doesn't run in step 2."""
    host = gpu_host(lambda gpu, step: [] if step == 2 else data_parallel(50 + step), gpus=4)
    capture(tmp_path, [host] * 3)
    return serve("--logdir", tmp_path).url + "timeline?lanes=all"


def search(page, text):
    page.get_by_placeholder("Find a slice").fill(text)
    page.keyboard.press("Enter")


def test_the_panel_follows_a_change_of_step(hosts, page):
    walk, details = Walk(page, hosts), page.locator("#details")
    steps = page.get_by_label("Step", exact=True)
    walk.do("search", lambda: search(page, "net/dense/MatMul"))
    expect(details.locator("dd").first).to_have_text("50.0 ms")
    walk.do("pick a step", lambda: steps.select_option("5"))
    expect(details.locator("dd").first).to_have_text("55.0 ms")
    walk.do("pick a step without it", lambda: steps.select_option("2"))
    expect(details).to_contain_text("No call of it begins in the chosen steps")
    assert shown_range(page) is None
    walk.do("follow the link", details.get_by_role("link", name="Show its longest call").click)
    expect(details.locator("dd").first).to_have_text("57.0 ms")
    walk.retrace()


def test_a_reload_back_and_a_link_keep_the_scroll_and_the_kernel(hosts, page):
    walk, scroller = Walk(page, hosts), page.locator(".timeline")
    walk.do("scroll to the last host", lambda: scroller.evaluate("each => each.scrollBy(0, 5000)"))
    bottom = scroller.evaluate("each => each.scrollTop")
    find(page, scroller, "net/dense/MatMul", 0.8, upwards=True)
    walk.do("click", lambda: (page.mouse.down(), page.mouse.up()))
    expect(page.locator("#details")).to_contain_text("worker2 · GPU:3")
    assert parameter(page, "profile")  # In a newer profile, the slice's index would be another's.
    address = page.url
    walk.do("pick a host", lambda: page.get_by_label("Lanes").select_option("worker0"))
    walk.back()
    walk.do("scroll away from the selection", lambda: scroller.evaluate("each => each.scrollTo(0, 0)"))
    page.goto(address)
    idle(page)
    assert scroller.evaluate("each => each.scrollTop") == bottom > 0


def test_an_op_found_by_search_is_carried_to_other_tabs_whatever_spaces_were_typed(timeline, page):
    search(page, " fc/matmul ")
    expect(page.locator(".matches")).to_have_text("1 of 3")
    page.reload()
    expect(page.locator(".matches")).to_have_text("1 of 3")
    page.get_by_role("navigation", name="Views").get_by_role("link", name="Ops").click()
    expect(page.locator("nav [aria-current]")).to_have_text("Ops")
    expect(page.locator("#details h2")).to_have_text("fc/MatMul")
