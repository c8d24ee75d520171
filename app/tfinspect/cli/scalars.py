"""`tfinspect scalars`: every point of one scalar tag."""

from typing import Annotated

import typer

from tfinspect.cli import options


def scalars(
    path: options.Path,
    tag: Annotated[str, typer.Option("--tag", help="A scalar tag, as `ls` names it.")],
    run: options.Run = None,
    top: options.Top = 0,
    as_csv: options.Csv = False,
    as_json: options.Json = False,
) -> None:
    """Print every point of one scalar tag, repeated steps too."""
    from tfinspect.cli.terminal import date, heading, print_data, print_json, print_table, warn
    from tfinspect.display.output import to_csv
    from tfinspect.display.units import count
    from tfinspect.queries.scalars import points
    from tfinspect.queries.workspace import open_workspace

    options.one_format(as_json, as_csv)
    answer = points(open_workspace(path, warn=warn), tag, run)
    if as_json:
        print_json(answer)
    elif as_csv:
        rows = ((point.step, point.wall_time, point.value) for point in answer.points)
        print_data(to_csv(("step", "wall_time", "value"), rows))
    else:
        heading(answer.run, f"tag {tag}: {count(len(answer.points), 'point')}")
        table = [(point.step, date(float(point.wall_time)), _shortest(float(point.value))) for point in answer.points]
        print_table((">Step", "Written", ">Value"), table, top)


def _shortest(value: float) -> str:
    """A value in few digits. Most are logged as float32, whose 0.1 would otherwise print as 0.10000000149011612."""
    import numpy as np

    with np.errstate(over="ignore"):
        narrow = np.float32(value)
    return str(narrow) if float(narrow) == value else str(value)
