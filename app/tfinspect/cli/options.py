"""Arguments that several commands share, and the options that take a number."""

from typing import Annotated, Any

import typer

from tfinspect.display.units import parse_number

#: A larger number could overflow 64-bit arithmetic, or a clock.
_LARGEST_NUMBER = 1_000_000_000


def number(*names: str, least: float, help: str) -> Any:
    """An option that takes a number as people write it, such as `0.5` or `1,000`."""
    return typer.Option(*names, parser=lambda text: _read_number(text, least), metavar="NUMBER", help=help)


def whole_number(*names: str, least: int, help: str) -> Any:
    """An option that takes a whole number as people write it."""

    def read(text: str) -> int:
        value = _read_number(text, least)
        if not value.is_integer():
            raise typer.BadParameter(f"“{text}” is not a whole number.")
        return int(value)

    return typer.Option(*names, parser=read, metavar="N", help=help)


def _read_number(text: str | float, least: float) -> float:
    """Reads what was typed, or else the option's default, which is a number already."""
    try:
        value = parse_number(str(text))
    except ValueError:
        raise typer.BadParameter(f"“{text}” is not a number. Write one like 20 or 1,000.") from None
    if not least <= value <= _LARGEST_NUMBER:
        raise typer.BadParameter(f"give a number from {least:g} to {_LARGEST_NUMBER:,}.")
    return value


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
Top = Annotated[int, whole_number("--top", least=0, help="Rows in the readable table; 0 for all.")]


def one_format(as_json: bool, as_csv: bool) -> None:
    """Refuses `--json` together with `--csv`."""
    if as_json and as_csv:
        raise typer.BadParameter("choose one of --json and --csv.")
