"""`tfinspect check`: what is wrong with each run."""

import shlex
import shutil
from enum import Enum
from typing import TYPE_CHECKING, Annotated

import typer

from tfinspect.cli import options

if TYPE_CHECKING:
    from tfinspect.queries.findings.check import Check


class FailOn(str, Enum):
    error = "error"
    warning = "warning"
    info = "info"
    never = "never"


def check(
    path: options.Path,
    run: options.Runs = None,
    profile: options.UsualProfile = None,
    fail_on: Annotated[
        FailOn | None,
        typer.Option("--fail-on", help="Exit with 1 on a finding that is at least this grave. Default: warning."),
    ] = None,
    ignore: Annotated[
        list[str] | None,
        typer.Option("--ignore", metavar="ID", help="Leave out the findings with this id. It may be repeated."),
    ] = None,
    no_config: options.NoConfig = False,
    cluster: options.Cluster = None,
    as_json: options.Json = False,
) -> None:
    """Print what is wrong with each run, and what to try. Exits with 1 on a warning or an error."""
    from tfinspect.cli.terminal import print_json, warn
    from tfinspect.model.finding import SEVERITIES
    from tfinspect.queries.findings.check import open_and_judge, sum_up
    from tfinspect.queries.findings.ignoring import ids_to_ignore
    from tfinspect.queries.project import NO_PROJECT, read_project
    from tfinspect.queries.workspace import workers_at

    project = NO_PROJECT if no_config else read_project()
    ignored_ids = ids_to_ignore(ignore or (), project)
    fail_on = fail_on or FailOn(project.fail_on or "warning")
    with workers_at(cluster) as workers:
        workspace, verdicts = open_and_judge(path, run, profile, warn, workers)
    answer = sum_up(workspace, verdicts, ignored_ids)
    if as_json:
        print_json(answer)
    else:
        _print_findings(answer, path)
    failing = () if fail_on == FailOn.never else SEVERITIES[: SEVERITIES.index(fail_on.value) + 1]
    if any(finding.severity in failing for finding in answer.findings):
        raise typer.Exit(1)


def _print_findings(answer: "Check", path: str) -> None:
    from tfinspect.cli.terminal import say
    from tfinspect.queries.findings.text import findings_lines

    width = min(max(shutil.get_terminal_size((120, 24)).columns, 60), 120)
    for line in findings_lines(answer, width):
        say(line)
    if answer.findings:
        say(f"The links are pages of: tfinspect serve --logdir {shlex.quote(path)}")
