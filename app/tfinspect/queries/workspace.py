"""What every query is asked of: the runs as they are now, and the store that loads their files."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from tfinspect.logdir.choose import choose_source
from tfinspect.logdir.library import State
from tfinspect.logdir.opening import read_path
from tfinspect.logdir.roots import Root, root_for
from tfinspect.logdir.run import Run
from tfinspect.logdir.store import Store
from tfinspect.logdir.workers import ClusterError, LocalWorkers, Workers
from tfinspect.model.problem import InputError, Problem
from tfinspect.model.source import Kind, Source

Warn = Callable[[Iterable[Problem]], None]
#: When nothing fits a question, this many of the files' problems are told, since one of them may be the reason.
_TOLD_PROBLEMS = 5


def _ignore(problems: Iterable[Problem]) -> None:
    pass


@dataclass(frozen=True)
class Workspace:
    """A command opens one from its PATH. The server makes one for each request, from the runs that it watches."""

    state: State
    store: Store
    #: What an error calls the log directory.
    where: str
    #: Hears of problems with the files that an answer rests on. A command prints them; a page has its own list.
    warn: Warn = _ignore
    #: The cluster that checks many runs, if the user has named one, and the roots below which it finds them.
    cluster: Workers | None = None
    roots: tuple[Root, ...] = ()

    def source(self, kind: Kind, run_name: str | None, name: str | None) -> tuple[Run, Source]:
        """The graph, profile or the like with this name, and its run. A name that is left out means the newest."""
        try:
            run, source = choose_source(self.state, self.where, kind, run_name, name)
        except InputError:
            self.warn_of_any_problems()
            raise
        self.warn(problem for problem in run.problems if problem.severity == "warning")
        return run, source

    def require_runs(self) -> None:
        """Refuses an empty log directory. A server doesn't ask this, since it waits for runs to appear."""
        if not self.state.runs:
            self.warn_of_any_problems()
            remedy = "Point at a folder with event files, profiles or checkpoints, or record some with `tfinspect run`."
            raise InputError(self.where, "it holds no run", remedy)

    def warn_of_any_problems(self) -> None:
        in_runs = [problem for run in self.state.runs.values() for problem in run.problems]
        self.warn([*self.state.problems, *in_runs][:_TOLD_PROBLEMS])


def open_workspace(
    path: str, kind: Kind | None = None, warn: Warn = _ignore, workers: Workers | None = None
) -> Workspace:
    """Reads a log directory, a run or a file once.

    Give a `kind` only if nothing else is asked for: it leaves other kinds of files unread, such as logs. It also says
    what is wanted of a file that could be two things. Without `workers`, it has those of this machine.
    """
    workers = workers or LocalWorkers()
    state, store = read_path(path, kind), Store(workers)
    if workers.is_remote:
        return Workspace(state, store, path, warn, workers, (root_for(path, kind=kind),))
    return Workspace(state, store, path, warn)


def connect_to_cluster(address: str) -> Workers:
    """The workers of the Dask cluster at this address."""
    from tfinspect.logdir.cluster.dask_workers import DaskWorkers

    try:
        return DaskWorkers(address)
    except ClusterError as error:
        raise error.input_error from None


@contextmanager
def workers_at(cluster: str | None) -> Iterator[Workers]:
    """A command's workers: those of the cluster at this address, or without one those of this machine."""
    workers = LocalWorkers() if cluster is None else connect_to_cluster(cluster)
    try:
        yield workers
    except ClusterError as error:
        raise error.input_error from None
    finally:
        workers.close()
