"""Opens the PATH of a command."""

import os

from tfinspect.cli.terminal import warn
from tfinspect.formats.files import open_file
from tfinspect.logdir.choose import choose_source
from tfinspect.logdir.library import Library, State
from tfinspect.logdir.roots import root_for
from tfinspect.logdir.run import Run
from tfinspect.model.problem import InputError
from tfinspect.model.source import Kind, Source


def read_path(path: str, events: bool = True) -> State:
    root = root_for(path)
    library = Library([root])
    library.scan()
    if events:
        library.read_events()
    if not library.state.runs and not os.path.isdir(root.path):
        with open_file(root.path) as file:  # Raises if it is missing or unreadable, which is the better message.
            cause = "it is empty" if not file.size else "it is no file that tfinspect reads, or is cut short"
        raise InputError(path, cause, "Point at an event file, a checkpoint, or the folder that holds them.")
    return library.state


def read_source(path: str, kind: Kind, run_name: str | None, name: str | None) -> tuple[Run, Source]:
    state = read_path(path, events=kind != "checkpoint")
    try:
        run, source = choose_source(state, path, kind, run_name, name)
    except InputError:
        warn([*state.problems, *(problem for run in state.runs.values() for problem in run.problems)][:5])
        raise
    warn(problem for problem in run.problems if problem.severity == "warning")
    return run, source
