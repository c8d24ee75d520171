"""Reads one layer's time off each page, as a user who follows a finding's link does."""

import re

from playwright.sync_api import expect

from tests.support.pages import column
from tfinspect.display.units import duration


def fact(within, name):
    return within.locator(f'dt:text-is("{name}") + dd')


def test_the_pages_have_a_findings_figures_and_the_same_time_for_its_layer(recorded, serve, page):
    server = serve("--logdir", recorded / "leading_convolution").loaded()
    (finding,) = (finding for finding in server.api("findings")["findings"] if finding["id"] == "dominant-layer")
    share, step = re.search(r"(\d+)% of each step of ([\d.]+ ms)", finding["message"]).groups()
    forward_us, backward_us, update_us = (
        finding["measurements"][f"{of}_us"] for of in ("forward", "backward", "update")
    )
    details, layer = page.locator("#details"), page.locator("#details .layer-time")

    page.goto(server.url + finding["link"])
    expect(page.get_by_label("Step times").locator("h2")).to_have_text(f"Step {step}")
    assert column(page, "per_step_us")[0] == duration(forward_us + backward_us + update_us)
    assert round(float(column(page, "step_share")[0].rstrip("%"))) == int(share)
    page.locator(".tabulator-row").first.click()
    details.get_by_role("link", name="Source", exact=True).click()
    expect(fact(details, "In a step")).to_contain_text(f"{duration(forward_us + backward_us + update_us)} of ops")

    def expect_whole_layer():
        expect(fact(layer, "A step")).to_contain_text(duration(forward_us + backward_us))
        expect(fact(layer, "Forward")).to_have_text(duration(forward_us))
        expect(fact(layer, "Backward")).to_have_text(duration(backward_us))

    page.go_back()
    page.locator(".segments").get_by_role("link", name="Layer").click()
    page.locator(".tabulator-row", has_text="mixing").click()
    expect(page.locator('.chosen [tabulator-field="per_step_us"]')).to_have_text(duration(forward_us + backward_us))
    expect_whole_layer()
    details.get_by_role("link", name="Graph", exact=True).click()
    expect(fact(details, "Time a step")).to_have_text(re.compile(rf"{duration(forward_us)} \(.*\), forward only"))
    expect_whole_layer()
    details.get_by_role("link", name="Timeline", exact=True).click()
    expect(fact(details, "Duration")).to_be_visible()
    expect_whole_layer()

    page.set_content(server.http.get("api/v1/report").text)
    expect(page.get_by_role("row").filter(has_text="/mixing").first).to_contain_text(duration(forward_us + backward_us))
