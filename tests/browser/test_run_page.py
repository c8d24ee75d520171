"""The Run page: its charts, ranges, flame graph and details, and that it follows a journal as it grows."""

import time

from playwright.sync_api import expect

from tests.support import journals, xplanes
from tests.support.findings import NASTY
from tests.support.journals import BEGAN, start, usage, write_journal
from tests.support.pages import drag, idle, parameter
from tests.support.programs import wait_for
from tfinspect.model.frames import Frame
from tfinspect.model.journal import End, Samples, SourceLines, Stack, Stall, Steps, ThreadStack
from tfinspect.queries.workspace import open_workspace


def test_a_range_a_frame_a_stall_and_a_trace(tmp_path, serve, page):
    (tmp_path / "model_2").mkdir()
    (tmp_path / "model_2/a.xplane.pb").write_bytes(xplanes.space(xplanes.gpu_steps()).SerializeToString())
    profile = open_workspace(str(tmp_path)).source("profile", None, None)[1].name
    write_journal(tmp_path, journals.eventful(f"model_2/{profile}"))
    page.goto(serve("--logdir", tmp_path).url + "run")
    expect(page.locator(".run-figures")).to_contain_text("killed by SIGKILL1 min 40 s3,000 training steps of 10.0 ms")
    expect(page.get_by_role("group", name="Memory", exact=True)).to_contain_text("limit")
    expect(page.get_by_role("group", name="GPU use")).to_be_visible()
    expect(page.locator(".findings li[data-id=killed]")).to_be_visible()
    expect(page.locator(".findings li").first.locator(".advice")).to_be_visible()
    expect(page.locator(".run-samples")).to_contain_text("30.0 s sampled in the whole run")

    drag(page, page.locator(".track.step-time .plot"), (0.04, 0.5), (0.1, 0.5))
    first, last = map(float, wait_for(lambda: parameter(page, "time")).split(","))
    assert abs(first - 4) < 0.3 and abs(last - 10) < 0.3
    expect(page.locator(".track.epoch a")).to_have_text(["1"])
    expect(page.locator(".tooltip")).to_contain_text("100 steps from")
    page.get_by_label("During").select_option("python")
    expect(page.locator(".flame a")).to_have_text(["train.py:20 <module>", "fit", "train.py:8 on_train_batch_end"])
    page.locator(".flame a.users").last.click()
    page.reload()
    expect(page.locator("#details .source [aria-current]")).to_contain_text("draw(self.model.get_weights())")
    expect(page.locator(".hot-lines [aria-current]")).to_contain_text("100%")

    page.get_by_role("button", name="Whole run").click()
    page.locator(".track.stall a").click()
    expect(page.locator("#details h2")).to_have_text("Stall at step 3,000")
    expect(page.locator("#details .source [aria-current]")).to_contain_text(["model.fit(", "return decode(path)"])
    page.locator(".track.retrace a").click()
    expect(page.locator("#details")).to_contain_text("[32, 7]")
    page.locator(".findings li[data-id=killed] a").click()
    expect(page.locator("#details h2")).to_have_text("Killed by SIGKILL")

    page.locator(".track.trace a").click()
    expect(page.locator("nav [aria-current]")).to_have_text("Timeline")
    assert (parameter(page, "run"), parameter(page, "profile")) == ("model_2", profile)
    page.get_by_role("link", name="Overview").click()
    page.locator("#run-list a").first.click()
    expect(page.locator("li[data-id=killed] .source [aria-current]")).to_contain_text("model.fit(")
    page.locator("li[data-id=killed] .evidence").click()
    expect(page.locator("#details h2")).to_have_text("Killed by SIGKILL")


def test_it_follows_a_growing_journal_and_offers_the_others(tmp_path, serve, page):
    odd = Frame(f"/{NASTY}", 1, NASTY)
    sampled = Samples(BEGAN, BEGAN + 1, ((0, "other", "between", 1),))
    attached = [
        start("attach"),
        Stack(0, (odd,)),
        SourceLines(odd.file, {1: NASTY}),
        sampled,
        End(BEGAN + 1, "unwatched"),
    ]
    write_journal(tmp_path, attached, "attached.journal")
    now = time.time()
    write_journal(tmp_path, [start(time=now - 9), usage(now - 8)], "live.journal")
    page.goto(serve("--logdir", tmp_path).url + "run?journal=live.journal")
    expect(page.locator(".run-figures")).to_contain_text("running1.00 sNo step was recorded")

    steps = Steps(now - 8, now - 7, "train", 1, 10, {"step": 1}, 0.9, knows_input=False)
    write_journal(tmp_path, [steps], "live.journal")
    expect(page.locator(".track.step-time")).to_contain_text("the wait can't be timed")
    expect(page.locator(".off-scale")).to_have_text("▲900 ms")
    write_journal(tmp_path, [Stall(now - 7, now, 11, "step", 0, (ThreadStack(NASTY, "loop", (odd,)),))], "live.journal")
    page.locator(".run-figures").get_by_role("link", name="stalled").click()
    expect(page.locator("#details h3")).to_contain_text("<img src=x")

    page.get_by_label("Journal").select_option("attached.journal")
    expect(page.locator(".run-figures")).to_contain_text("unwatched1.00 sSteps can't be seen from outside")
    page.locator(".flame a").click()
    expect(page.locator("#details .source pre")).to_contain_text("<img src=x")
    idle(page)
    assert page.locator("img").count() == 0
