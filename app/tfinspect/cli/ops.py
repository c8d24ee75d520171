"""`tfinspect ops`: where a profile's time went."""

from enum import Enum
from typing import Annotated

import typer

from tfinspect.cli import options


class By(str, Enum):
    """The groupings, as the kind of choice that Typer understands."""

    op = "op"
    type = "type"
    scope = "scope"
    layer = "layer"
    kernel = "kernel"
    line = "line"


def ops(
    path: options.Path,
    run: options.Run = None,
    profile: options.Profile = None,
    by: Annotated[By, typer.Option("--by", help="What a row is.")] = By.op,
    steps: options.Steps = None,
    text: Annotated[
        str, typer.Option("--filter", help="Only rows with this text in their name, type, layer or code.")
    ] = "",
    sort: Annotated[
        str | None, typer.Option("--sort", help="A field of the JSON, such as calls. Numbers descend.")
    ] = None,
    top: options.Top = 30,
    cluster: options.Cluster = None,
    as_csv: options.Csv = False,
    as_json: options.Json = False,
) -> None:
    """Print where a profile's time went."""
    from tfinspect.cli.ops_text import print_time_table
    from tfinspect.cli.terminal import print_data, print_json, warn
    from tfinspect.queries.profiles.opening import TimeChoice
    from tfinspect.queries.profiles.ops import RowChoice, kept_time_table, time_table_csv
    from tfinspect.queries.workspace import open_workspace, workers_at

    options.one_format(as_json, as_csv)
    time = TimeChoice(steps)
    rows = RowChoice(by.value, text, sort)
    with workers_at(cluster) as workers:
        workspace = open_workspace(path, "profile", warn, workers)
        if as_csv:
            print_data(time_table_csv(workspace, run, profile, time, rows))
        elif as_json:
            print_json(kept_time_table(workspace, run, profile, time, rows))
        else:
            print_time_table(kept_time_table(workspace, run, profile, time, rows), top)
