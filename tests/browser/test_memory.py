import gzip
import io
import shutil
import zipfile

import pytest
from playwright.sync_api import expect

from tests.support import profiles
from tests.support.drops import drop_file
from tests.support.pages import column, idle, parameter
from tests.support.programs import Server, wait_for
from tests.support.xla_errors import ACTIVATIONS, gpu_error, tpu_error
from tfinspect.display.units import size


@pytest.fixture(scope="module")
def server(memory_runs):
    """Serves the real profiles with allocations."""
    started = Server("--logdir", memory_runs / "profiles").loaded()
    yield started
    started.stop()


def test_both_peaks_and_the_ops(tmp_path, serve, page):
    profiles.write_run(tmp_path, step1=profiles.gpu_step())
    page.goto(serve("--logdir", tmp_path).url + "memory")
    whole = page.locator(".keys.moment b").inner_text().removesuffix(" at the peak")
    peaks = ["13.8 KiBtraced peak, measured", f"{whole}with what was there before", "9.29 KiBallocator's peak"]
    expect(page.locator(".figures div")).to_have_text(peaks)
    expect(page.locator(".memory-plot")).to_contain_text("peak")
    assert column(page, "op") == ["conv/Conv2D", "(allocated before the profile)", "conv/Conv2D"]
    page.get_by_role("link", name="By op").click()
    assert column(page, "allocated") == ["13.8 KiB", "512 B"]


def test_a_click_shows_another_moment(server, page):
    page.goto(server.url + "memory?run=plain")
    # Its gradient is as large, and either may have been given the larger chunk.
    largest = list(zip(column(page, "layer"), column(page, "tensor"), strict=True))[:2]
    assert ("net/huge", "float32 [24, 30, 30, 512]") in largest
    expect(page.locator(".keys.layers")).to_contain_text("huge")
    idle(page)
    page.locator(".memory-plot .nsewdrag").first.click(position={"x": 1, "y": 40}, force=True)
    wait_for(lambda: parameter(page, "at") and column(page, "layer")[0] != largest[0][0])
    page.get_by_role("link", name="Back to the peak").click()
    page.locator(".treemap a", has_text="net/huge").first.click()
    expect(page.locator("#details")).to_contain_text("Alive at the traced peak")


def test_a_leak_and_a_batch(server, page):
    page.goto(server.url + "memory?run=leak")
    page.locator(".figures a.warning").click()
    expect(page.locator(".verdict.bad")).to_contain_text("features/MatMul")
    page.get_by_label("Memory", exact=True).fill("1 GiB")
    expect(page.get_by_role("status").filter(has_text="Estimate")).to_contain_text("fits in 1.00 GiB, but only")


def test_sizes_and_batches_are_read_as_people_type_them(server, page, tolerated):
    tolerated.append("422")
    page.goto(server.url + "memory?run=tidy&tab=outlook")
    answer = page.locator(".card [role=status]")
    for field, typed, expected in [
        ("Memory", "24", "fits in 24.0 GiB"),
        ("Memory", "abc", "“abc” is no size"),
        ("Memory", "24576", "“24576” has no unit"),
        ("Memory", "0", "Nothing fits in “0”"),
        ("Memory", " 1,536 MB ", "fits in 1.50 GiB"),
        ("This profile's batch", "abc", "“abc” is no batch size"),
        ("This profile's batch", "2.5", "“2.5” is no batch size"),
        ("This profile's batch", " 1,000 ", "1,000"),
    ]:
        page.get_by_label(field, exact=True).fill(typed)
        expect(answer).to_contain_text(expected)
    expect(answer).to_contain_text("Estimate")


#: The colour of each layer's name: in the chart's bands, in the legend, on the treemap's tiles and in the table.
COLOURS = """() => {
  const fill = (element) => getComputedStyle(element).backgroundColor;
  const all = (selector, pair) => [...document.querySelectorAll(selector)].map(pair);
  const probe = document.body.appendChild(document.createElement("i"));
  const resolved = (colour) => ((probe.style.background = colour), fill(probe));
  const bands = document.querySelector(".memory-plot").data.filter((trace) => trace.fillcolor);
  return {
    chart: bands.map((trace) => [trace.name, resolved(trace.fillcolor)]),
    legend: all(".keys.layers .with-swatch", (key) => [key.title, fill(key.firstChild)]),
    tiles: all(".treemap a[href]:has(b)", (tile) => [tile.firstChild.textContent, fill(tile)]),
    table: all(".table .swatch", (swatch) => [swatch.closest("[title]").title, fill(swatch)]),
  };
}"""


def test_a_colour_means_one_layer_everywhere_and_at_any_zoom(server, page):
    page.goto(server.url + "memory?run=plain")
    column(page, "layer")
    idle(page)
    shown = page.evaluate(COLOURS)
    colours = dict(shown["chart"])
    assert len(set(colours.values())) == len(colours) > 3 and dict(shown["legend"]) == colours
    for place in ("tiles", "table"):
        named = [(layer, colour) for layer, colour in shown[place] if layer.startswith("net/")]
        assert named and all(colour == colours.get(layer, colours["(other layers)"]) for layer, colour in named)
    peak_ns = server.api("memory", run="plain")["allocators"][0]["traced_peak_ns"]
    page.goto(f"{server.url}memory?run=plain&t={peak_ns - 1},{peak_ns + 1}")
    column(page, "layer")
    idle(page)
    zoomed = dict(page.evaluate(COLOURS)["chart"])
    assert zoomed and zoomed.items() <= colours.items()


def test_alive_has_totals_by_layer(server, page):
    blocks = server.api("memory", run="plain")["allocators"][0]["at_peak"]
    totals = {block["layer"]: 0 for block in blocks}
    for block in blocks:
        totals[block["layer"]] += block["bytes"]
    page.goto(server.url + "memory?run=plain")
    expect(page.locator('.keys.layers [title="net/huge"] b')).to_have_text(size(totals["net/huge"]))
    page.get_by_role("link", name="Layers").click()
    column(page, "ofAll")
    shown = dict(zip(column(page, "layer"), column(page, "bytes"), strict=True))
    shown.pop("(allocated before the profile)")
    assert shown == {layer: size(total) for layer, total in totals.items()}
    page.get_by_label("Filter", exact=True).fill("  HUGE ")
    expect(page.locator(".tabulator-row")).to_have_count(1)
    page.locator(".tabulator-row").click()
    page.reload()
    expect(page.locator("#details h2")).to_have_text("net/huge")
    expect(page.locator(".tabulator-row.chosen")).to_contain_text(size(totals["net/huge"]))


@pytest.mark.long
def test_the_chosen_one_of_an_ops_blocks_outlasts_a_reload(tmp_path, serve, page):
    profiles.write_run(tmp_path, step1=profiles.gpu_step())
    page.goto(serve("--logdir", tmp_path).url + "memory")
    last = page.locator(".tabulator-row").nth(2)
    last.click()
    page.reload()
    expect(last).to_contain_class("chosen")


def test_xlas_buffers_and_a_tpus_padding(tmp_path, serve, page):
    page.goto(serve("--logdir", tmp_path).url + "memory")
    page.get_by_label("Log text").fill(gpu_error(ACTIVATIONS).replace("net/first", "<b>net</b>"))
    rows = page.locator(".buffers tr")
    expect(rows.nth(2).locator("td")).to_have_text(
        ["4.00 GiB", "float32 [2048, 524288]", "net.py:12", "net/head/Einsum"]
    )
    expect(rows.nth(4)).to_contain_text("<b>net</b>/Relu")
    page.get_by_label("Log text").fill(tpu_error())
    expect(rows.nth(1).locator("td").nth(1)).to_have_text("18.0 GiB")


def test_a_log_in_a_run_and_a_pasted_one(memory_runs, tmp_path, serve, page, tolerated):
    page.goto(serve("--logdir", memory_runs / "full").url)
    page.locator("#run-list a").first.click()
    page.get_by_role("link", name="ran out of memory").click()
    expect(page.locator(".verdict")).to_contain_text("Memory was full")
    expect(page.locator(".sizes")).to_contain_text("Candidates: net/table")
    page.goto(serve("--logdir", tmp_path).url + "memory")
    page.get_by_label("Log text").fill((memory_runs / "fragmented/job.err").read_text())
    expect(page.locator(".verdict")).to_contain_text("Memory was fragmented")
    assert page.locator('.chunk-map [title="4.00 MiB in use"]').count() == 28
    tolerated.append("422")
    page.get_by_label("Log text").fill("<b>Killed</b>")
    expect(page.locator(".verdict")).to_contain_text("no allocation that failed")


@pytest.fixture
def unrelated_run(memory_runs, tmp_path, serve):
    """A server whose one run has a profile, and the checkpoint of the job `full`, but not that job's log."""
    profiles.write_run(tmp_path / "logs/other", step1=profiles.gpu_step())
    for file in (memory_runs / "full").glob("ckpt*"):
        shutil.copy(file, tmp_path / "logs/other")
    return serve("--logdir", tmp_path / "logs").loaded()


def test_a_pasted_log_stays_and_gets_candidates_only_from_a_run_that_the_user_names(memory_runs, unrelated_run, page):
    verdict, box, log = page.locator(".verdict"), page.get_by_label("Log text"), memory_runs / "full/job.err"
    page.goto(unrelated_run.url + "memory?tab=oom")
    box.fill(log.read_text())
    expect(page.locator(".sizes")).to_contain_text("8.00 MiB")
    expect(page.get_by_text("Candidates")).to_have_count(0)
    page.get_by_label("This log is from the run “other”").check()
    expect(page.locator(".sizes")).to_contain_text("Candidates: net/table")

    page.get_by_role("link", name="By op").click()
    page.get_by_role("link", name="Out of memory").click()
    expect(verdict).to_contain_text("Memory was full")
    page.reload()
    page.locator(".sizes").get_by_role("link", name="net/table").click()
    expect(page.locator("#details h2")).to_have_text("net/table")
    page.locator("nav").get_by_role("link", name="Memory").click()
    page.get_by_role("link", name="Out of memory").click()
    expect(box).to_have_value(log.read_text())

    page.get_by_label("This log is from the run “other”").check()
    box.fill((memory_runs / "fragmented/job.err").read_text())
    expect(verdict).to_contain_text("Memory was fragmented")
    expect(page.get_by_label("This log is from the run “other”")).not_to_be_checked()
    page.go_back()
    expect(verdict).to_contain_text("Memory was full")

    other_tab = page.context.new_page()
    other_tab.goto(page.url)
    expect(other_tab.get_by_role("alert").filter(has_text="Give it again")).to_be_visible()
    expect(other_tab.locator(".verdict")).to_have_count(0)

    shown_id = parameter(page, "pasted_log")
    assert shown_id in page.evaluate("sessionStorage.getItem('tfinspect-given-texts')")
    page.get_by_role("button", name="Clear", exact=True).click()
    assert shown_id not in page.evaluate("sessionStorage.getItem('tfinspect-given-texts')")


def test_a_failure_that_a_leak_led_to_is_shown_below_that_leak(demo_server, page):
    page.goto(demo_server.url + "memory?run=memory_hog&tab=oom")
    leak = page.locator("section", has_text="Stop this growth first")
    expect(leak).to_contain_text("memory_hog.py")
    page.get_by_label("Log text").fill(gpu_error(ACTIVATIONS))
    expect(leak).to_be_hidden()


@pytest.mark.long
def test_a_log_is_picked_or_dropped(memory_runs, server, page):
    full, fragmented = ((memory_runs / name / "job.err").read_text() for name in ("full", "fragmented"))
    verdict = page.locator(".verdict")
    page.goto(server.url + "memory?tab=oom")
    with page.expect_file_chooser() as chooser:
        page.get_by_role("button", name="Choose a file").click()
    chooser.value.set_files(memory_runs / "full/job.err")
    expect(verdict).to_contain_text("Memory was full")
    drop_file(page, "slurm.out.gz", gzip.compress(fragmented.encode()))
    expect(verdict).to_contain_text("Memory was fragmented")
    drop_file(page, "powershell.txt", full.encode("utf-16"))
    expect(verdict).to_contain_text("Memory was full")
    page.reload()
    expect(verdict).to_contain_text("Memory was full")
    page.get_by_role("button", name="powershell.txt ✕").click()
    expect(verdict).to_have_count(0)


@pytest.mark.long
def test_a_file_that_is_no_log_says_why(memory_runs, server, page, tolerated):
    full = (memory_runs / "full/job.err").read_text()
    page.goto(server.url + "memory?tab=oom")
    expect(page.get_by_label("Log text")).to_be_visible()
    with zipfile.ZipFile(archive := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as writer:
        writer.writestr("job.err", full)
    tolerated.append("422")
    for name, content, expected in [
        ("logs.zip", archive.getvalue(), "logs.zip is not text"),
        ("job.out", b"", "job.out is empty"),
        ("cut.gz", gzip.compress(full.encode())[:200], "cut.gz can't be read"),
        ("long.gz", gzip.compress(b"." * (33 << 20)), "long.gz is too long for this page. “tfinspect memory FILE”"),
        ("<b>fine.log", b"Epoch 1/1", "<b>fine.log: it tells of no allocation that failed"),
    ]:
        drop_file(page, name, content)
        expect(page.locator(".report")).to_contain_text(expected)
