"""`tfinspect ckpt`: `ls` and `show` look inside one checkpoint. `diff` and `match` are in ckpt_compare.py."""

from typing import TYPE_CHECKING, Annotated

import typer

from tfinspect.cli import ckpt_compare, options

if TYPE_CHECKING:
    from tfinspect.queries.checkpoints.values import ListedTensor, ValueGrid
    from tfinspect.queries.checkpoints.variables import CheckpointListing, CheckpointTensor

app = typer.Typer(no_args_is_help=True, help="Look inside checkpoints.")
Path = Annotated[str, typer.Argument(metavar="PATH", help="A checkpoint's prefix, folder, or any of its files.")]
Checkpoint = Annotated[str | None, typer.Option("--checkpoint", help="As `ls` names it. Default: the current one.")]
#: The statistics that are printed: each one's field, and its column's title.
_STATISTICS = {"min": ">Min", "max": ">Max", "mean": ">Mean", "std": ">Std", "nan": ">NaN", "inf": ">Inf"}


@app.command()
def ls(
    path: Path,
    run: options.Run = None,
    checkpoint: Checkpoint = None,
    stats: Annotated[bool, typer.Option("--stats", help="Read the values too, and check their checksums.")] = False,
    top: options.Top = 0,
    as_json: options.Json = False,
) -> None:
    """List a checkpoint's variables."""
    from tfinspect.cli.terminal import print_json, warn
    from tfinspect.queries.checkpoints.variables import listing
    from tfinspect.queries.workspace import open_workspace

    answer = listing(open_workspace(path, "checkpoint", warn), run, checkpoint, stats)
    if as_json:
        print_json(answer)
    else:
        _print_totals(answer)
        _print_tensors(answer, stats, top)


def _print_totals(answer: "CheckpointListing") -> None:
    from tfinspect.cli.terminal import heading, say
    from tfinspect.display.units import count, size

    totals = f"{count(len(answer.tensors), 'tensor')}, {count(answer.elements, 'value')}, {size(answer.size_bytes)}"
    heading(answer.run, f"checkpoint {answer.checkpoint}: {totals}")
    state = sum(tensor.elements for tensor in answer.tensors if tensor.optimizer)
    if state:
        say(f"{answer.elements - state:,} of the values are weights, and {state:,} optimizer state.")


def _print_tensors(answer: "CheckpointListing", with_statistics: bool, top: int) -> None:
    """Prints a row for each tensor, the weights first, and then why any values could not be read."""
    from tfinspect.cli.terminal import print_table, say
    from tfinspect.display.units import number, shape, size
    from tfinspect.queries.checkpoints.values import MeasuredTensor

    more_columns = dict(_STATISTICS) if with_statistics else {}
    if any(tensor.key != tensor.name for tensor in answer.tensors):
        more_columns["key"] = "Key"

    def cells(tensor: "ListedTensor") -> list[str]:
        more = [number(getattr(tensor, field)) for field in more_columns]
        return [tensor.name, tensor.dtype, shape(tensor.shape), size(tensor.size_bytes), *more]

    rows = [cells(tensor) for tensor in sorted(answer.tensors, key=lambda tensor: tensor.optimizer)]
    print_table(["Name", "Type", "Shape", ">Size", *more_columns.values()], rows, top)
    errors = [tensor.error for tensor in answer.tensors if isinstance(tensor, MeasuredTensor) and tensor.error]
    for error in dict.fromkeys(errors):
        say(f"No values: {error}")


@app.command()
def show(
    path: Path,
    key: Annotated[str, typer.Argument(metavar="KEY", help="A tensor's key, or its readable name.")],
    index: Annotated[str, typer.Option("--slice", help="An index as in NumPy, such as '0, :10'.")] = "",
    output: Annotated[str | None, typer.Option("--output", "-o", help="Write the values to this .npy file.")] = None,
    run: options.Run = None,
    checkpoint: Checkpoint = None,
    top: options.Top = 30,
    as_json: options.Json = False,
) -> None:
    """Print a tensor's statistics and values."""
    from tfinspect.cli.terminal import print_json, say, warn, write_output
    from tfinspect.queries.checkpoints import variables
    from tfinspect.queries.workspace import open_workspace

    workspace = open_workspace(path, "checkpoint", warn)
    if output:
        exported = variables.export(workspace, run, checkpoint, key, index, output)
        if exported.pieces is not None:
            write_output(output, exported.pieces)
        if as_json:
            print_json(exported.tensor)
        else:
            _print_statistics(exported.tensor)
            say(f"Wrote {output}.")
    elif as_json:
        print_json(variables.show(workspace, run, checkpoint, key, index))
    else:
        preview = variables.preview(workspace, run, checkpoint, key, index, top)
        _print_statistics(preview.tensor)
        _print_grid(preview.grid)


def _print_statistics(tensor: "CheckpointTensor") -> None:
    from tfinspect.cli.terminal import say
    from tfinspect.display.units import number, shape

    say(f"{tensor.name}: {tensor.dtype} {shape(tensor.shape)}, in {tensor.checkpoint}")
    if tensor.nan is not None:
        say(", ".join(f"{field} {number(getattr(tensor, field)) or 'none'}" for field in _STATISTICS))


def _print_grid(grid: "ValueGrid") -> None:
    from tfinspect.cli.terminal import print_table, say
    from tfinspect.display.units import shape

    # A vector is one column without a title, and a scalar also one row without a label.
    titles = [">"] if grid.columns is None else [f">{column}" for column in grid.columns]
    labels = [""] if grid.rows is None else [str(row) for row in grid.rows]
    print_table(["", *titles], [[label, *row] for label, row in zip(labels, grid.values, strict=True)])
    if not grid.complete:
        say(f"This is [{grid.shown}], a corner of {shape(grid.selected_shape)}. -o and --json give all.")


app.command()(ckpt_compare.diff)
app.command()(ckpt_compare.match)
