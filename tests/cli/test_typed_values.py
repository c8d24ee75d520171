"""Numbers and sizes as people type them, in the commands and the routes; and the options that the manual shows."""

import re

import pytest
import typer.main

from tests.support.events import header, scalars, write
from tests.support.programs import run, run_json
from tests.test_docs import MANUAL, ROOT
from tfinspect.cli.main import app
from tfinspect.display.units import parse_number, parse_size, size

GIB = 1 << 30
REFERENCE = (ROOT / "docs/commands.md").read_text()


def commands_of(group, prefix=""):
    for name, command in group.commands.items():
        if hasattr(command, "commands"):
            yield from commands_of(command, f"{name} ")
        else:
            yield prefix + name, command


COMMANDS = dict(commands_of(typer.main.get_command(app)))
OPTIONS = {name: {option for each in command.params for option in each.opts} for name, command in COMMANDS.items()}


def test_numbers():
    written = {" 1,000 ": 1000, "1_000.5": 1000.5, "-1E-4": -1e-4, ".5": 0.5, "+12,345,678": 12_345_678}
    assert {text: parse_number(text) for text in written} == written
    for text in ("", "abc", "1,5", "0,500", "1,0000", "nan", "inf", "1e999", "5k"):
        with pytest.raises(ValueError, match="is not a number"):
            parse_number(text)


def test_sizes():
    written = {" 16 GB ": 16 * GIB, "1.5g": 1.5 * GIB, "1,024 MiB": GIB, "24B": 24, "0": 0, "8e9": 8e9, str(GIB): GIB}
    assert {text: parse_size(text) for text in written} == written
    for text, cause in {"24": "has no unit", "24576": "has no unit", "1,5 GB": "no size", "-1GB": "no size"}.items():
        with pytest.raises(ValueError, match=cause):
            parse_size(text)


def test_a_half_is_rounded_up_as_on_the_pages():
    written = [size(kibibytes * 1024) for kibibytes in (198.5, 12.25, 1.125, -198.5, 2)]
    assert written == ["199 KiB", "12.3 KiB", "1.13 KiB", "-199 KiB", "2.00 KiB"]


def test_a_size_without_a_unit_is_never_a_few_bytes(memory_runs, tmp_path):
    (allocator,) = run_json("memory", memory_runs / "profiles/tidy", "--fit", "24")["allocators"]
    assert allocator["batch"]["memory_bytes"] == 24 * GIB
    assert "Write 512GiB or 512MiB" in run("serve", "--logdir", tmp_path, "--cache", "512", code=2).stderr


def test_every_option_for_a_number_reads_it_alike():
    numeric = [
        option
        for command in COMMANDS.values()
        for option in command.params
        if option.opts[0].startswith("--")
        and (type(option.default) in (int, float) or re.search("int|float", option.type.name))
    ]
    assert {"--top", "--depth", "--seconds", "--poll"} <= {option.opts[0] for option in numeric}
    for option in numeric:
        assert option.type.convert(" 1,000 ", option, None) == 1000
        for text in ("abc", "nan", "inf", "1,5", "-1", "1e300"):
            with pytest.raises(typer.BadParameter, match=r"is not a number|give a number from"):
                option.type.convert(text, option, None)


def test_top_limits_every_table(mnist, recorded, tmp_path):
    write(tmp_path / "events.out.tfevents.1", header() + scalars(range(5), "loss"))
    for command in (
        ["ckpt", "ls", mnist],
        ["graph", mnist],
        ["scalars", tmp_path, "--tag", "loss"],
        ["input", recorded / "slow_map"],
    ):
        cut, whole = run(*command, "--top", "1").stdout, run(*command).stdout
        left_out = int(re.search(r"… and (\d+) more; --top 0 prints all", cut)[1])
        assert len(whole.splitlines()) == len(cut.splitlines()) - 1 + left_out
    for top, rows in (("2", 2), ("0", 64)):
        printed = run("ckpt", "show", mnist, "logits/weights", "--top", top).stdout
        assert len(re.findall(r"^\d+ ", printed, re.M)) == rows
    assert "is not a whole number" in run("ckpt", "ls", mnist, "--top", "2.5", code=2).stderr


def test_every_option_that_the_manual_shows_with_a_command_is_accepted():
    names = "|".join(COMMANDS)
    uses = re.findall(rf"(?:tfinspect |`)({names}) ([^`|\n]*)", MANUAL)
    shown = set()
    for name, arguments in uses:
        if name == "run":  # What follows the script is the script's.
            arguments = re.split(r"\.py\b|-m ", arguments)[0]
        shown |= {(name, option) for option in re.findall(r"(?<!\S)--?[a-z][\w-]*", re.split("[&;#]", arguments)[0])}
    for name, row in re.findall(rf"^\| `({names})\b(.*)", REFERENCE, re.M):
        shown |= {(name, option) for option in re.findall(r"`(--[a-z][\w-]*)", row)}
    assert {("scalars", "--tag"), ("ckpt show", "--slice")} <= shown
    assert [(name, option) for name, option in shown if option not in {*OPTIONS[name], "--help"}] == []


def test_every_option_that_the_reference_shows_alone_belongs_to_a_command():
    shown = set(re.findall(r"`(--[a-z][\w-]*)", REFERENCE))
    assert "--top" in shown and shown - {"--version", "--help"} <= set().union(*OPTIONS.values())


def test_no_route_answers_a_bad_value_in_pydantics_words(tmp_path, serve):
    write(tmp_path / "events.out.tfevents.1", header() + scalars(range(5), "loss"))
    server = serve("--logdir", tmp_path).loaded()
    errors = set()
    for path, methods in server.api("openapi.json")["paths"].items():
        for method, operation in methods.items():
            if "parameters" not in operation and method == "get":
                continue
            names = [each["name"] for each in operation.get("parameters", [])]
            for value in (None, "abc", "-1", "1.5", "nan", "9" * 30):
                given = dict.fromkeys(names, value) if value else {}
                body = {"json": {"text": [value], "runs": value, "width": value}} if method == "post" else {}
                response = server.http.request(method, path.removeprefix("/"), params=given, **body)
                assert response.status_code in (200, 404, 422), (path, value)
                if response.status_code == 422:
                    errors.add(response.json()["error"])
    said = "\n".join(errors)
    assert not re.search(r"(Input|String|List) should|Field required|unable to parse", said)
    for sentence in ("batch_size: “abc” is not a whole number.", "batch_size: “-1” is too small. Give 1 or more."):
        assert sentence in said
