import inspect
import re
from pathlib import Path

import pytest
import typer.main

import tfinspect
from tfinspect.analysis.profiles import chrome_export
from tfinspect.capture.upload import staging
from tfinspect.cli.main import app
from tfinspect.formats.checkpoints import failed_restore
from tfinspect.formats.io import disk_cache
from tfinspect.formats.journal import writer as journal_writer
from tfinspect.formats.numerics import recording_writer
from tfinspect.queries.findings.rules import RULES

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/**/*.md"))]
MANUAL = "\n".join(page.read_text() for page in PAGES)


def names_in(command):
    yield from (parameter.opts[0] for parameter in command.params if parameter.opts[0].startswith("--"))
    for name, inner in getattr(command, "commands", {}).items():
        yield f"`{name}" if command.name != "ckpt" else f"`ckpt {name}"
        yield from names_in(inner)


def test_every_command_and_option_is_in_the_manual():
    names = set(names_in(typer.main.get_command(app)))
    assert {"--logdir", "`ckpt ls"} <= names
    assert [name for name in names if not re.search(rf"{re.escape(name)}\b", MANUAL)] == []


def test_every_route_is_in_the_manual(demo_server):
    routes = [path.removeprefix("/api/v1/") for path in demo_server.api("openapi.json")["paths"]]
    assert routes and [route for route in routes if f"`{route}`" not in MANUAL] == []


def test_every_python_name_is_in_the_reference_with_its_arguments():
    reference = (ROOT / "docs/commands.md").read_text()
    for name in tfinspect.__all__:
        row = re.search(rf"^\| `{name}(?:\((.*?)\))?` \|", reference, re.M)
        assert row, name
        if row[1]:
            real = inspect.signature(getattr(tfinspect, name))
            bare = [parameter.replace(annotation=parameter.empty) for parameter in real.parameters.values()]
            assert f"({row[1]})".replace('"', "'") == str(inspect.Signature(bare))


def test_the_manual_has_a_row_for_every_finding_and_for_no_other():
    rows = re.findall(r"^\| (`[a-z`, -]+`) \|", (ROOT / "docs/findings.md").read_text(), re.M)
    assert set(re.findall(r"[a-z-]+", " ".join(rows))) == {name for rule in RULES for name in rule.ids}


def test_every_environment_variable_is_in_the_manual():
    source = "\n".join(path.read_text() for path in ROOT.glob("app/**/*.py"))
    names = set(re.findall(r"TFINSPECT_[A-Z_]+", source))
    assert "TFINSPECT_TOKEN" in names
    assert [name for name in names if f"`{name}`" not in MANUAL] == []


@pytest.mark.parametrize(
    ("file", "version"),
    [
        (".journal", journal_writer.VERSION),
        (".numerics", recording_writer.VERSION),
        (".restore", failed_restore.VERSION),
        ("exported trace", chrome_export.FORMAT_VERSION),
        (".tfinspect-upload", staging.PLAN_VERSION),
        ("cache on disk", int(disk_cache._MAGIC.split()[-1])),
    ],
)
def test_the_manual_gives_the_current_version_of_each_of_our_formats(file, version):
    rows = re.findall(r"^\| ([^|]+) \| (\d+) \|", (ROOT / "docs/formats.md").read_text(), re.M)
    assert [int(number) for title, number in rows if file in title] == [version]


def test_the_readme_leads_to_every_page():
    readme, *pages = PAGES
    assert pages and [page for page in pages if f"({page.relative_to(ROOT)})" not in readme.read_text()] == []


def anchors(page):
    titles = re.findall(r"^#+ (.*)", page.read_text(), re.M) if page.suffix == ".md" else []
    return {"", *(re.sub(r"[^\w -]", "", title).lower().replace(" ", "-") for title in titles)}


def test_every_link_in_the_manual_leads_somewhere():
    links = [
        (page.parent / file if file else page, anchor)
        for page in PAGES
        for file, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)", page.read_text())
    ]
    assert (
        links and [(file, anchor) for file, anchor in links if not file.exists() or anchor not in anchors(file)] == []
    )
