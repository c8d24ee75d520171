from typing import Annotated, Any

import typer

from tfinspect.cli import options

app = typer.Typer(no_args_is_help=True, help="Look inside checkpoints.")


@app.command()
def ls(
    path: Annotated[str, typer.Argument(metavar="PATH", help="A checkpoint's prefix, folder, or any of its files.")],
    run: options.Run = None,
    checkpoint: Annotated[
        str | None, typer.Option("--checkpoint", help="A checkpoint, as `ls` names it. Default: the current one.")
    ] = None,
    stats: Annotated[bool, typer.Option("--stats", help="Read the values too, and check their checksums.")] = False,
    as_json: options.Json = False,
) -> None:
    """List a checkpoint's variables."""
    from tfinspect.analysis import units
    from tfinspect.cli.reading import read_source
    from tfinspect.cli.terminal import print_json, print_table, say, warn
    from tfinspect.logdir.checkpoints import describe_checkpoint
    from tfinspect.logdir.store import Store

    chosen, source = read_source(path, "checkpoint", run, checkpoint)
    model = Store().checkpoint(source)
    warn(model.problems)
    answer = describe_checkpoint(model, stats)
    if as_json:
        print_json({"run": chosen.name, "checkpoint": source.name} | answer)
        return
    tensors = answer["tensors"]
    totals = (
        units.count(len(tensors), "tensor"),
        units.count(answer["elements"], "value"),
        units.size(answer["size_bytes"]),
    )
    say(f"Run {chosen.name}, checkpoint {source.name}: {', '.join(totals)}")
    numbers = ("min", "max", "mean", "std", "nan", "inf") if stats else ()
    keys = ["key"] if any(tensor["key"] != tensor["name"] for tensor in tensors) else []
    rows = [
        [tensor["name"], tensor["dtype"], units.shape(tensor["shape"]), units.size(tensor["size_bytes"])]
        + [_cell(tensor[column]) for column in (*numbers, *keys)]
        for tensor in tensors
    ]
    titles = [f">{'NaN' if name == 'nan' else name.title()}" for name in numbers] + ["Key"] * len(keys)
    print_table(["Name", "Type", "Shape", ">Size", *titles], rows)
    errors = list(dict.fromkeys(tensor["error"] for tensor in tensors if "error" in tensor))
    for error in errors:
        say(f"No values: {error}")


def _cell(value: Any) -> str:
    return "" if value is None else f"{value:.4g}" if isinstance(value, float) else str(value)
