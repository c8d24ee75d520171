"""Arguments that several commands share."""

from typing import Annotated

import typer

Path = Annotated[str, typer.Argument(metavar="PATH", help="A log directory, a run, or a single file.")]
Run = Annotated[str | None, typer.Option("--run", help="A run, as `ls` names it. Default: the newest that fits.")]
Profile = Annotated[
    str | None,
    typer.Option("--profile", help="A profile, as `ls` names it; 'step*' merges traced steps. Default: the newest."),
]
Runs = Annotated[str | None, typer.Option("--run", help="Only this run or experiment. Default: all.")]
UsualProfile = Annotated[
    str | None, typer.Option("--profile", help="A profile, as `ls` names it. Default: each run's newest of training.")
]
Steps = Annotated[
    str | None, typer.Option("--steps", help="One step of the profile, or FIRST:END (without END). Default: all.")
]
NoSource = Annotated[bool, typer.Option("--no-source", help="Keep no text of your files in the logs.")]
NoConfig = Annotated[bool, typer.Option("--no-config", help="Leave the settings in pyproject.toml unread.")]
Cluster = Annotated[
    str | None,
    typer.Option("--cluster", metavar="ADDRESS", help="Load profiles and check many runs on this Dask cluster."),
]
Json = Annotated[bool, typer.Option("--json", help="Print strict JSON, with nothing cut.")]
Csv = Annotated[bool, typer.Option("--csv", help="Print CSV, with nothing cut.")]
Top = Annotated[int, typer.Option("--top", min=0, help="Rows in the readable table; 0 for all.")]


def one_format(as_json: bool, as_csv: bool) -> None:
    """Refuses `--json` together with `--csv`."""
    if as_json and as_csv:
        raise typer.BadParameter("choose one of --json and --csv.")
