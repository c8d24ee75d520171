"""What a log directory holds: its runs, their contents and their problems."""

from collections.abc import Mapping
from dataclasses import dataclass
from weakref import WeakKeyDictionary

from tfinspect.logdir.choose import default_source, is_tagged
from tfinspect.logdir.grouping import group_runs, is_grouped_alike
from tfinspect.logdir.run import Run
from tfinspect.model.problem import Problem
from tfinspect.model.source import Kind, Source
from tfinspect.queries.workspace import Workspace


@dataclass(frozen=True)
class ListedSource:
    """A graph, a profile, a checkpoint, a log, a recording or a journal."""

    name: str
    format: str
    time: float
    #: Differs whenever its content does.
    version: str
    #: Whether a question that names none of its kind means this one.
    default: bool


@dataclass(frozen=True)
class ListedGraph(ListedSource):
    nodes: int | None


@dataclass(frozen=True)
class ListedProfile(ListedSource):
    #: Whether it is one traced step in an event file, which can be merged with the run's others.
    tagged: bool
    #: Whether a step was run again for its memory.
    replayed: bool


@dataclass(frozen=True)
class ListedRun:
    name: str
    last_write: float
    loading: bool
    #: The number of points of each scalar tag.
    scalars: dict[str, int]
    #: The number of tags of each other TensorBoard plugin.
    plugins: dict[str, int]
    graphs: list[ListedGraph]
    profiles: list[ListedProfile]
    checkpoints: list[ListedSource]
    logs: list[ListedSource]
    recordings: list[ListedSource]
    journals: list[ListedSource]
    #: The restores that failed under `tfinspect run`.
    restores: list[ListedSource]
    problems: tuple[Problem, ...]


@dataclass(frozen=True)
class RunList:
    runs: list[ListedRun]
    #: Problems in folders that hold no run.
    problems: tuple[Problem, ...]
    loading: bool


@dataclass(frozen=True)
class LiveRun(ListedRun):
    #: Differs whenever anything in the run does.
    revision: str


@dataclass(frozen=True)
class RunChanges:
    """What a page needs to bring its list of runs up to date."""

    changed: list[LiveRun]
    #: Every run's name, or None if no run has come or gone.
    names: list[str] | None
    #: The runs of each experiment that is more than one run of its own name, or None if they are as before.
    groups: dict[str, list[str]] | None
    problems: tuple[Problem, ...]
    missing_roots: tuple[str, ...]
    scanned: bool
    total_bytes: int
    unread_bytes: int
    #: What `tfinspect demo` is training just now. Otherwise it is empty.
    activity: str


#: A Run never changes, and thousands may be listed several times a second.
_listed_runs: WeakKeyDictionary[Run, ListedRun] = WeakKeyDictionary()


def runs(workspace: Workspace) -> RunList:
    """Every run, as far as it has been read."""
    state = workspace.state
    is_loading = not state.scanned or state.searching or any(run.loading for run in state.runs.values())
    return RunList([_listed(run) for run in state.runs.values()], state.problems, is_loading)


def changes(earlier: Workspace | None, now: Workspace, activity: str) -> RunChanges:
    """The runs that have changed since `earlier`, or all of them."""
    known, state = earlier.state.runs if earlier else {}, now.state
    changed = [run for name, run in state.runs.items() if known.get(name) is not run]
    has_same_runs = earlier is not None and known.keys() == state.runs.keys()
    has_same_groups = has_same_runs and all(is_grouped_alike(run, known[run.name]) for run in changed)
    return RunChanges(
        changed=[LiveRun(**vars(_listed(run)), revision=run.revision) for run in changed],
        names=None if has_same_runs else list(state.runs),
        groups=None if has_same_groups else _groups(state.runs),
        problems=state.problems,
        missing_roots=state.missing_roots,
        scanned=state.scanned,
        total_bytes=state.total_bytes,
        unread_bytes=state.unread_bytes,
        activity=activity,
    )


def _groups(runs: Mapping[str, Run]) -> dict[str, list[str]]:
    groups = {name: [run.name for run in members] for name, members in group_runs(runs).items()}
    return {name: members for name, members in groups.items() if members != [name]}


def _listed(run: Run) -> ListedRun:
    if run not in _listed_runs:
        _listed_runs[run] = ListedRun(
            name=run.name,
            last_write=run.last_write,
            loading=run.loading,
            scalars=dict(run.scalars),
            plugins=dict(run.plugins),
            graphs=[ListedGraph(**vars(listed), nodes=source.nodes) for source, listed in _sources(run, "graph")],
            profiles=[
                ListedProfile(**vars(listed), tagged=is_tagged(source), replayed=source.replay is not None)
                for source, listed in _sources(run, "profile")
            ],
            checkpoints=[listed for _, listed in _sources(run, "checkpoint")],
            logs=[listed for _, listed in _sources(run, "log")],
            recordings=[listed for _, listed in _sources(run, "recording")],
            journals=[listed for _, listed in _sources(run, "journal")],
            restores=[listed for _, listed in _sources(run, "restore")],
            problems=run.problems,
        )
    return _listed_runs[run]


def _sources(run: Run, kind: Kind) -> list[tuple[Source, ListedSource]]:
    sources = run.of_kind(kind)
    default = default_source(run, kind) if sources else None
    return [
        (source, ListedSource(source.name, source.format, source.time, _version(source), source is default))
        for source in sources
    ]


def _version(source: Source) -> str:
    extents = source.extents + (source.replay.extents if source.replay else ())
    return f"{sum(extent.version for extent in extents) & 0xFFFFFFFFFFFF:x}"
