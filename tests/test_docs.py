import re
from pathlib import Path

import typer.main

from tfinspect.cli.main import app

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *ROOT.glob("docs/*.md")]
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


def test_every_link_in_the_manual_leads_somewhere():
    links = [page.parent / link for page in PAGES for link in re.findall(r"\]\((?!http)([^)#]+)", page.read_text())]
    assert links and [link for link in links if not link.exists()] == []
