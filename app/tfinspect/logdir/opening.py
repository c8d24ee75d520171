"""Reads a path once, for a command or a function that has nothing to watch."""

from tfinspect.formats.io.files import open_file
from tfinspect.formats.io.folders import is_folder
from tfinspect.formats.registry import identify
from tfinspect.logdir.choose import choose_source
from tfinspect.logdir.library import Library, State
from tfinspect.logdir.roots import root_for
from tfinspect.logdir.run import Run
from tfinspect.model.problem import InputError
from tfinspect.model.source import Kind, Source


def read_path(path: str, kind: Kind | None = None) -> State:
    """The runs below a folder, or the one run that a file makes.

    With a `kind`, what can't matter to it is left unread: logs, and for a checkpoint also event files.
    """
    root = root_for(path, kind=kind)
    library = Library([root])
    library.scan()
    if library.unreachable:
        raise library.unreachable[root]
    if kind != "checkpoint":
        library.read_events(search_logs=kind in (None, "log"))
    has_sources = any(run.sources for run in library.state.runs.values())
    if has_sources or is_folder(root.path) or identify(root.path):
        return library.state
    with open_file(root.path) as file:
        cause = "it is no file that tfinspect reads, or is cut short" if file.size else "it is empty"
    remedy = "Point at an event file, a graph, a profile, a checkpoint, or the folder that holds them."
    raise InputError(path, cause, remedy)


def open_source(path: str, kind: Kind) -> tuple[Run, Source]:
    """The newest graph, checkpoint or the like at a path, and its run."""
    return choose_source(read_path(path, kind), path, kind, None, None)
