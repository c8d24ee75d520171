"""The `tfinspect` entry point: lists the commands, and turns unusable input into one line and exit code 2."""

import atexit
import gc
import io
import sys
from typing import Annotated

import typer

from tfinspect import __version__
from tfinspect.cli import (
    attach,
    check,
    ckpt,
    compare,
    demo,
    experiments,
    graph,
    learning,
    ls,
    memory,
    nan,
    ops,
    report,
    run,
    scalars,
    serve,
    trace,
    upload,
)
from tfinspect.cli.input import input_pipeline
from tfinspect.model.problem import InputError

#: With Python's default, garbage collections take a tenth of the imports' time, and a fifth of a large graph's loading.
_OBJECTS_BETWEEN_COLLECTIONS = 100_000

app = typer.Typer(no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False, rich_markup_mode=None)
for command in (
    serve.serve,
    demo.demo,
    attach.attach,
    upload.upload,
    check.check,
    experiments.experiments,
    compare.compare,
    report.report,
    ls.ls,
    scalars.scalars,
    graph.graph,
    ops.ops,
    trace.trace,
    memory.memory,
    nan.nan,
    learning.learning,
):
    app.command()(command)
app.command("input")(input_pipeline)
app.command(context_settings=run.CONTEXT)(run.run)
app.add_typer(ckpt.app, name="ckpt")


def _print_version(wanted: bool) -> None:
    if wanted:
        print(f"tfinspect {__version__}")
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, is_eager=True, help="Print the version.")
    ] = False,
) -> None:
    """Find out why a TensorFlow run is slow, out of memory, NaN, won't restore, or doesn't learn."""


def _omits_serve(arguments: list[str]) -> bool:
    """Whether tfinspect was started as TensorBoard is: with `--logdir`, and with no command in front."""
    has_logdir = any(word.startswith("--logdir") for word in arguments)
    return has_logdir and arguments[0].startswith("--")


def main() -> None:
    gc.set_threshold(_OBJECTS_BETWEEN_COLLECTIONS)
    atexit.register(gc.freeze)  # The last collections would go through every module that was imported.
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="backslashreplace")  # A name that the terminal can't show must not end the run.
    arguments = sys.argv[1:]
    if _omits_serve(arguments):
        arguments.insert(0, "serve")
    try:
        app(arguments, prog_name="tfinspect", windows_expand_args=False)
    except InputError as error:
        from tfinspect.display.output import printable

        print(f"tfinspect: {printable(str(error))}", file=sys.stderr)
        sys.exit(2)
