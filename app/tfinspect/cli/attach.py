"""`tfinspect attach`: records a job that is already running or hangs."""

import os
import shlex
import shutil
import sys
import time
from dataclasses import replace
from typing import TYPE_CHECKING, Annotated

import typer

from tfinspect.cli import options

if TYPE_CHECKING:
    from tfinspect.queries.attached import Attached

_MOST_PLACES_OF_A_ROLE = 8


def attach(
    pid: Annotated[int, typer.Argument(metavar="PID", min=1, help="The id of a Python process.")],
    logdir: Annotated[
        str | None, typer.Option("--logdir", help="The run's folder or URL. Default: a new one in ./tmp/summary.")
    ] = None,
    seconds: Annotated[
        float, options.number("--seconds", least=1, help="How long to record. Ctrl-C ends it early.")
    ] = 30,
    no_source: options.NoSource = False,
    as_json: options.Json = False,
) -> None:
    """Sample a running process from outside, and print where it spends its time or waits."""
    from tfinspect.capture.launch.folder import RunFolder, unique_name
    from tfinspect.capture.options import chosen_place, needs_upload
    from tfinspect.capture.upload.link import NOT_UPLOADED, uploading
    from tfinspect.capture.watcher.attach import record
    from tfinspect.cli.terminal import print_json, warn
    from tfinspect.queries.attached import sum_up_attachment
    from tfinspect.queries.workspace import open_workspace

    name = unique_name(f"attach_{pid}")
    wanted = chosen_place(logdir or os.path.join("tmp", "summary", name))

    def tell_of_start() -> None:
        print(f"Recording process {pid} for {seconds:g} s. Ctrl-C ends that early.", file=sys.stderr)

    def record_in(folder: RunFolder) -> "Attached":
        journal_path = record(pid, folder, seconds, tell_of_start, not no_source)
        return sum_up_attachment(open_workspace(os.path.dirname(journal_path), warn=warn), journal_path)

    if needs_upload(wanted):
        with uploading(wanted, name) as upload:
            answer = record_in(upload.folder)
        if upload.url is None:
            raise typer.Exit(NOT_UPLOADED)  # The uploader has said why, and what to do.
        answer = replace(answer, logdir=upload.url)
    else:
        answer = record_in(RunFolder(os.path.realpath(wanted), name, time.time()))  # noqa: TID251
    if as_json:
        print_json(answer)
    else:
        _print(answer)


def _print(answer: "Attached") -> None:
    from tfinspect.cli.terminal import print_table, say
    from tfinspect.display.units import duration, percent, size
    from tfinspect.queries.findings.text import findings_lines

    heading = f"Process {answer.pid} ({answer.program}), for {duration(answer.seconds * 1e6)}"
    if answer.cpu_cores is not None and answer.memory_bytes is not None:
        heading += f": {answer.cpu_cores:.2f} cores busy, {size(answer.memory_bytes)} of memory"
    say(heading)
    say()
    rows = []
    for role in dict.fromkeys(place.role for place in answer.places):
        for place in [each for each in answer.places if each.role == role][:_MOST_PLACES_OF_A_ROLE]:
            where = f"{place.file}:{place.line}" if place.line else place.file
            share = percent(round(place.share, 2))
            rows.append([role, share, f"{where} in {place.function}", place.inside, place.source])
    print_table(["Thread", ">Time", "Where", "Inside", "Source"], rows)
    say()
    for line in findings_lines(answer.check, min(max(shutil.get_terminal_size((120, 24)).columns, 60), 120)):
        say(line)
    say(f"To see it all: tfinspect serve --logdir {shlex.quote(answer.logdir)}")
