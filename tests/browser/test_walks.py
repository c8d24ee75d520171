"""The URL is the state: after any action on any page, a reload and Back show the same picture."""

import shutil
from pathlib import Path

import pytest

from tests.support.clusters import capture, data_parallel, gpu_host
from tests.support.programs import Server
from tests.support.walks import DifferentPictureError, Walk
from tfinspect.web.pages import VIEWS

RECORDED = Path(__file__).parents[1] / "recorded"
#: The recorded runs to walk over, by their folders. Of an archive with many runs only some are kept.
ARCHIVES = {"lines": "by_line/run", "learning": "learning/run", "sweep": "sweep/recorded", "pipelines": "pipelines"}
ARCHIVES |= {name: name for name in ("fit", "fit_wider", "guarded", "pausing")}
KEPT_FOLDERS = ("plugins", "model_2", "model_3", "base", "lr_30", "among_maps")
#: Where the walks over each page begin. The short walk takes the first.
STARTS = {
    "": ["?runs=sweep", "?runs=fit | session"],
    "run": ["?run=pausing", "?run=lines"],
    "ops": ["?run=lines", "?run=cluster", "?run=session"],
    "timeline": ["?run=cluster&lanes=all", "?run=lines", "?run=session"],
    "source": ["?run=lines"],
    "input": ["?run=pipelines/among_maps"],
    "memory": ["?run=session", "?run=fit"],
    "numerics": ["?run=guarded"],
    "checkpoints": ["?run=session"],
    "learning": ["?run=learning"],
    "graph": ["?run=session", "?run=lines"],
    "compare": ["?base=fit&run=fit_wider"],
}
SHORT_STEPS, LONG_STEPS = 1, 15
LONG_SEEDS = (1, 2)


def write_runs(folder, mnist):
    for name, archive in ARCHIVES.items():
        shutil.unpack_archive(RECORDED / f"{archive}.tar.xz", folder / name)
    for inner in list(folder.glob("*/*")):
        if inner.is_dir() and inner.name not in KEPT_FOLDERS:
            shutil.rmtree(inner)
    shutil.copytree(mnist, folder / "session")
    capture(folder / "cluster", [gpu_host(lambda gpu, step: data_parallel(50 + gpu + step), gpus=4) for _ in range(3)])


@pytest.fixture(scope="module")
def address(shared, mnist):
    folder = shared("walks", lambda folder: write_runs(folder, mnist))
    server = Server("--logdir", folder, "--no-tensorboard").loaded()
    yield server.url
    server.stop()


@pytest.fixture
def tolerated():
    """A walk types nonsense, which the server refuses."""
    return ["status of 404", "status of 422"]


def test_a_short_walk_over_every_page(address, page):
    """They share their tabs, since the first load in a tab costs several times as much as a later one."""
    starts = [path + STARTS[path][0] for path in VIEWS]
    walk = Walk(page, address + starts[0])
    for position, start in enumerate(starts):
        if position > 0:
            walk.open(address + start)
        walk.wander(start, SHORT_STEPS)
        walk.retrace()


def long_walks():
    for path, title in VIEWS.items():
        for number, start in enumerate(STARTS[path]):
            for seed in LONG_SEEDS:
                yield pytest.param(path + start, seed, id=f"{title}-{number}-{seed}")


@pytest.mark.long
@pytest.mark.parametrize(("start", "seed"), list(long_walks()))
def test_a_reload_and_back_show_what_was_seen(address, page, start, seed):
    walk = Walk(page, address + start)
    walk.wander(f"{start} {seed}", LONG_STEPS)
    walk.retrace()


#: Each makes the Ops page keep something to itself, out of the URL, and names what must then show another picture.
FAULTS = {
    "text": ("A reload", "document.querySelector('.tabulator-col-title').append('!')"),
    "value": ("A reload", "document.querySelector('#view input[type=search]').value = 'conv'"),
    "selection": ("A reload", "document.querySelector('.tabulator-row').classList.add('chosen')"),
    "scroll": (
        "A reload",
        "const rows = document.querySelector('.tabulator-tableholder');"
        "rows.dataset.scrollInUrl = ''; rows.scrollBy(0, 9)",
    ),
    "back": ("Back", "addEventListener('popstate', () => document.querySelector('#view .toolbar').append('stale'))"),
}


@pytest.mark.long
@pytest.mark.parametrize("fault", FAULTS)
def test_a_walk_fails_on_state_that_is_not_in_the_url(address, page, fault):
    cause, script = FAULTS[fault]
    walk = Walk(page, address + "ops?run=lines&by=op")

    def go_wrong():
        walk.do("go wrong", lambda: page.evaluate(f"() => {{ {script} }}"))
        walk.do("choose a row", page.locator(".tabulator-row").nth(3).click)
        walk.retrace()

    with pytest.raises(DifferentPictureError, match=f"^{cause} shows another picture"):
        go_wrong()


@pytest.mark.long
@pytest.mark.parametrize("start", ["timeline?run=lines", "graph?run=session"])
def test_a_walk_finds_a_zoom_that_a_reload_loses(address, page, start):
    forget_zoom = "history.replaceState(history.state, '', location.href.replace(/&(t|view)=[^&]*/, ''))"
    page.context.add_init_script(forget_zoom)
    walk = Walk(page, address + start)
    with pytest.raises(DifferentPictureError, match=r"^A reload shows another picture"):
        walk.do("zoom in", lambda: page.keyboard.press("w"))


def test_a_tables_scroll_comes_back(address, page):
    walk, rows = Walk(page, address + "ops?run=lines&by=op"), page.locator(".tabulator-tableholder")
    walk.do("scroll", lambda: rows.evaluate("each => each.scrollBy(0, 300)"))
    walk.do("leave", page.get_by_role("navigation", name="Views").get_by_role("link", name="Input").click)
    walk.back()
    assert rows.evaluate("each => each.scrollTop") == 300
