"""`tfinspect run`: checks its arguments, and then becomes the script's process."""

from typing import Annotated

import typer

from tfinspect.cli import options

#: Everything after the script's name is the script's.
CONTEXT = {"allow_interspersed_args": False}


def run(
    script: Annotated[str, typer.Argument(metavar="SCRIPT", help="Any script that trains or runs a TensorFlow model.")],
    arguments: Annotated[list[str] | None, typer.Argument(metavar="[ARGS]...", help="The script's own.")] = None,
    is_module: Annotated[bool, typer.Option("-m", help="SCRIPT is a module, as for python -m.")] = False,
    logdir: Annotated[
        str | None, typer.Option("--logdir", help="The run's folder or URL. Default: a new one in ./tmp/summary.")
    ] = None,
    profile_steps: Annotated[
        str | None, typer.Option("--profile-steps", help="FIRST:END (without END). Default: a few after warm-up.")
    ] = None,
    timeline: Annotated[bool, typer.Option("--timeline", help="Also write timeline.ctf.json.")] = False,
    nan: Annotated[bool, typer.Option("--nan", help="Stop at the first NaN or Inf, and name its op and line.")] = False,
    no_source: options.NoSource = False,
) -> None:
    """Run an unchanged training script, and record it."""
    import os
    import time
    from importlib.util import find_spec

    from tfinspect.capture.launch.command import launch, launch_and_upload
    from tfinspect.capture.launch.folder import RunFolder, unique_name
    from tfinspect.capture.launch.settings import RunOptions
    from tfinspect.capture.options import chosen_place, needs_upload
    from tfinspect.capture.schedule import parse_steps
    from tfinspect.model.problem import InputError

    if not is_module and not os.path.exists(script):
        raise InputError(script, "there is no such script", "Give its path, as you would to python.")
    if not find_spec("tensorflow"):
        remedy = "Install tfinspect into the environment that trains, or here run: pip install tensorflow"
        raise InputError(script, "the Python that tfinspect is installed in has no TensorFlow", remedy)
    try:
        if profile_steps is not None:
            parse_steps(profile_steps)
    except ValueError as error:
        raise typer.BadParameter(str(error), param_hint="--profile-steps") from error
    name = unique_name(f"{script}.py" if is_module else script)
    wanted = chosen_place(logdir or os.path.join("tmp", "summary", name))
    command = ["-m", script] if is_module else [script]
    command += arguments or []
    chosen = RunOptions(profile_steps, timeline, nan, keeps_source=not no_source)
    if needs_upload(wanted):
        launch_and_upload(command, wanted, name, chosen)
    launch(command, RunFolder(wanted, name, time.time()), chosen)
