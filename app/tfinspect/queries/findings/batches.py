"""Has workers read and judge many runs, a batch each.

A rule may look at any other run. Each worker therefore has the listing of all, and reads whichever a rule asks for.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import groupby

from tfinspect.formats.io.urls import is_url
from tfinspect.logdir.cluster.same_files import Difference, Sight, differences_from, require_same
from tfinspect.logdir.cores import usable_cores
from tfinspect.logdir.grouping import likely_experiment
from tfinspect.logdir.library import State
from tfinspect.logdir.listing import Listed, Listing, RunsOnDemand, list_runs
from tfinspect.logdir.roots import root_for
from tfinspect.logdir.store import Store
from tfinspect.logdir.workers import Workers
from tfinspect.model.problem import Problem
from tfinspect.queries.findings.verdicts import Verdict, examine, verdict_on
from tfinspect.queries.workspace import Warn, Workspace

#: With fewer runs than these, judging them here is as quick.
LEAST_RUNS_FOR_CLUSTER = 50
LEAST_RUNS_FOR_CORES = 1000
#: The profiles that all cores of this machine might read at the same time must not be larger than this.
_MOST_PROFILE_BYTES = 256 << 20


@dataclass
class _Judged:
    """What workers have found."""

    verdicts: dict[str, Verdict] = field(default_factory=dict)
    #: The problems of each folder that is no run.
    problems: dict[str, tuple[Problem, ...]] = field(default_factory=dict)
    #: The files that look otherwise to a cluster's worker than in the listing.
    differences: list[Difference] = field(default_factory=list)


def judge_path(path: str, warn: Warn, workers: Workers) -> tuple[Workspace, list[Verdict]] | None:
    """Has workers judge all runs below a path, or returns None if that would not pay.

    The workspace that comes with the verdicts reads a run only when it is asked for.
    """
    root = root_for(path)
    may_divide = workers.is_remote or (usable_cores() > 1 and not is_url(root.path))
    listed = list_runs([root]) if may_divide else {}
    if not _is_worth_dividing(listed, workers):
        return None
    listing = Listing(listed)
    judged = _judge_in_batches(workers, listing, list(listing.names))
    problems = tuple(problem for name in listed for problem in judged.problems.get(name, ()))
    state = State(RunsOnDemand(listing), problems, scanned=True)
    workspace = Workspace(state, Store(workers), path, warn)
    workspace.require_runs()
    warn(problems)
    return workspace, [judged.verdicts[name] for name in listing.names if name in judged.verdicts]


def judge_on_cluster(workspace: Workspace, names: Sequence[str]) -> list[Verdict]:
    """Has the workspace's cluster judge these runs as they are now. One that has just been deleted is left out."""
    assert workspace.cluster
    listing = Listing(list_runs(workspace.roots))
    judged = _judge_in_batches(workspace.cluster, listing, [name for name in names if name in listing.names])
    return [judged.verdicts[name] for name in names if name in judged.verdicts]


def _is_worth_dividing(listed: Mapping[str, Listed], workers: Workers) -> bool:
    if workers.is_remote:
        return len(listed) >= LEAST_RUNS_FOR_CLUSTER
    if len(listed) < LEAST_RUNS_FOR_CORES:
        return False
    return max(each.profile_bytes() for each in listed.values()) * usable_cores() <= _MOST_PROFILE_BYTES


def _judge_in_batches(workers: Workers, listing: Listing, names: list[str]) -> _Judged:
    packed = listing.pack()
    jobs = [(_describe(listing, batch), (packed, batch, workers.is_remote)) for batch in listing.batches(names)]
    judged = _Judged()
    for part in workers.map(_judge_batch, jobs):
        require_same(part.differences)
        judged.verdicts |= part.verdicts
        judged.problems |= part.problems
    return judged


def _describe(listing: Listing, batch: list[str]) -> str:
    """What an error calls a batch."""
    return f"{listing.entry(batch[0]).root.path} (the runs from {batch[0]} to {batch[-1]})"


def _judge_batch(packed_listing: bytes, names: list[str], is_remote: bool) -> _Judged:
    """Runs on a worker."""
    judged = _Judged()

    def compare_files(entries: list[Listed]) -> None:
        stamps = [item for entry in entries for item in entry.files().items()]
        judged.differences += differences_from({path: Sight(stamp.size, stamp.mtime_ns) for path, stamp in stamps})

    runs = RunsOnDemand(Listing.unpack(packed_listing), compare_files if is_remote else None)
    runs.read(names)
    # Each experiment has a store of its own, so that a worker holds the loaded files of only one.
    for _, members in groupby(names, likely_experiment):
        workspace = Workspace(State(runs), Store(), where="")
        for name in members:
            if name in runs:
                (subject,) = examine(workspace, [name], None)
                judged.verdicts[name] = replace(verdict_on(subject), subject=None)
            else:
                judged.problems[name] = runs.problems_in(name)
    return judged
