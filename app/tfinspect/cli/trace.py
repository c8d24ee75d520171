from typing import Annotated

import typer

from tfinspect.cli import options


def trace(
    path: options.Path,
    output: Annotated[
        str, typer.Option("--output", "-o", help="The file to write; gzipped if it ends in .gz.")
    ] = "timeline.ctf.json",
    run: options.Run = None,
    profile: options.Profile = None,
    steps: options.Steps = None,
    everything: Annotated[
        bool, typer.Option("--everything", help="Keep repeated lanes and thread pool noise.")
    ] = False,
    as_json: options.Json = False,
) -> None:
    """Write a profile as a Chrome trace, for Perfetto or chrome://tracing."""
    import gzip
    import os

    from tfinspect.analysis.chrome_export import export_trace
    from tfinspect.analysis.steps import step_window
    from tfinspect.analysis.units import size
    from tfinspect.cli.reading import read_profile
    from tfinspect.cli.terminal import print_json, say
    from tfinspect.model.problem import InputError

    names, model = read_profile(path, run, profile, must_not_be=output)
    window = step_window(model, steps)
    # Written beside its place and then moved, so that a full disk leaves neither half a trace nor a lost old one.
    folder, name = os.path.split(os.path.abspath(output))
    partial = os.path.join(folder, f".{name}.{os.getpid()}")
    try:
        with gzip.open(partial, "wb", 3) if output.endswith(".gz") else open(partial, "wb") as file:
            file.writelines(export_trace(model, window, everything))
        os.replace(partial, output)
    except OSError as error:
        raise InputError(output, f"it can't be written ({error.strerror})", "Choose another file with -o.") from error
    finally:
        if os.path.exists(partial):
            os.remove(partial)
    if as_json:
        print_json(names | {"output": output, "size_bytes": os.path.getsize(output)})
    else:
        say(f"Wrote profile {names['profile']} of run {names['run']} to {output} ({size(os.path.getsize(output))}).")
