"""`tfinspect memory`: what fills memory, or why a job ran out of it."""

import sys
from typing import Annotated

import typer

from tfinspect.cli import options

#: The text lists at least this many blocks one by one before it sums the rest, so that no sum tops its table.
_LISTED_BLOCKS = 1000


def memory(
    path: Annotated[
        str, typer.Argument(metavar="PATH", help="A log directory, a run, a profile, or a job's log; - reads stdin.")
    ],
    run: options.Run = None,
    profile: options.Profile = None,
    steps: options.Steps = None,
    fit: Annotated[
        str | None, typer.Option("--fit", help="Estimate a batch that fits in this memory, such as 16GiB.")
    ] = None,
    batch_size: Annotated[
        int | None, options.whole_number("--batch-size", least=1, help="The profile's batch, if its shapes mislead.")
    ] = None,
    top: options.Top = 10,
    as_json: options.Json = False,
) -> None:
    """Print what fills memory, or why a job ran out of it."""
    from tfinspect.cli.memory_text import print_overview
    from tfinspect.cli.terminal import print_json, warn
    from tfinspect.queries.memory import overview
    from tfinspect.queries.memory.profile_memory import BatchQuestion
    from tfinspect.queries.profiles.opening import TimeChoice
    from tfinspect.queries.workspace import open_workspace

    _check_size(fit)
    if path == "-":
        answer = overview.overview_of_log_stream(sys.stdin.buffer)
    elif overview.is_log_file(path):
        answer = overview.overview_of_log_file(path)
    else:
        workspace = open_workspace(path, warn=warn)
        batch = BatchQuestion(fit, batch_size)
        most_blocks = None if as_json or not top else max(top, _LISTED_BLOCKS)
        answer = overview.memory_overview(workspace, run, profile, TimeChoice(steps), batch, most_blocks)
    if as_json:
        print_json(answer)
    else:
        print_overview(answer, top, wants_batch=bool(fit))


def _check_size(fit: str | None) -> None:
    """Refuses a `--fit` that is no size, before anything is read."""
    from tfinspect.queries.memory.profile_memory import parse_memory

    if not fit:
        return
    try:
        parse_memory(fit)
    except ValueError as error:
        raise typer.BadParameter(str(error), param_hint="--fit") from error
