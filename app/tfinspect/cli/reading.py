"""Opens the PATH of a command."""

import os
from dataclasses import replace

from tfinspect.cli.terminal import warn
from tfinspect.formats.files import open_file
from tfinspect.formats.signatures import identify
from tfinspect.logdir.choose import choose_source
from tfinspect.logdir.library import Library, State
from tfinspect.logdir.roots import root_for
from tfinspect.logdir.run import Run
from tfinspect.logdir.store import Store
from tfinspect.model.problem import InputError
from tfinspect.model.profile import Profile
from tfinspect.model.source import Kind, Source


def read_path(path: str, kind: Kind | None = None) -> State:
    root = root_for(path, kind=kind)
    library = Library([root])
    library.scan()
    if kind != "checkpoint":
        library.read_events()
    if (
        not os.path.isdir(root.path)
        and not any(run.sources for run in library.state.runs.values())
        and not identify(root.path)
    ):
        with open_file(root.path) as file:
            cause = "it is empty" if not file.size else "it is no file that tfinspect reads, or is cut short"
        raise InputError(
            path, cause, "Point at an event file, a graph, a profile, a checkpoint, or the folder that holds them."
        )
    return library.state


def read_source(path: str, kind: Kind, run_name: str | None, name: str | None) -> tuple[Run, Source]:
    state = read_path(path, kind)
    try:
        run, source = choose_source(state, path, kind, run_name, name)
    except InputError:
        warn([*state.problems, *(problem for run in state.runs.values() for problem in run.problems)][:5])
        raise
    warn(problem for problem in run.problems if problem.severity == "warning")
    return run, source


def read_profile(
    path: str, run_name: str | None, name: str | None, must_not_be: str = "", for_memory: bool = False
) -> tuple[dict[str, str], Profile]:
    """The profile, and the names of its run and itself. `must_not_be` is a file that is about to be written."""
    run, source = read_source(path, "profile", run_name, name)
    if os.path.exists(must_not_be) and any(os.path.samefile(must_not_be, extent.path) for extent in source.extents):
        raise InputError(must_not_be, "it is the profile being read", "Choose another file with -o.")
    profile = Store().profile(source.replay if for_memory and source.replay else source)
    warn(replace(problem, file=os.path.basename(problem.file)) for problem in profile.problems)
    return {"run": run.name, "profile": source.name}, profile
