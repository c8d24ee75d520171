import pytest
from playwright.sync_api import expect

from tests.support import events, profiles
from tests.support.pages import drag, idle, parameter
from tests.support.programs import wait_for


@pytest.fixture
def timeline(tmp_path, serve, page):
    profiles.write_run(tmp_path, step1=profiles.gpu_step())
    page.goto(serve("--logdir", tmp_path).url + "timeline")
    expect(page.get_by_label("Repeats and noise")).to_be_visible()
    idle(page)
    return page.locator(".timeline canvas")


def find(page, canvas, title, share):
    """Hover down a column of the canvas until the tooltip names a slice."""
    box = canvas.bounding_box()
    for y in range(10, int(box["height"]), 8):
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
