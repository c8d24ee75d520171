"""Chooses the training, its run and its profile for each side of a comparison, and tells whether two sides are one."""

import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Literal

from tfinspect.analysis.journal.status import outcome_of
from tfinspect.formats.io.folders import real_path
from tfinspect.logdir.choose import choose_run, choose_source, usual_profile
from tfinspect.logdir.grouping import group_runs, script_run
from tfinspect.logdir.run import Run
from tfinspect.logdir.store import Store
from tfinspect.model.journal import Journal
from tfinspect.model.problem import InputError, NotFoundError
from tfinspect.model.source import Kind, Source
from tfinspect.queries.experiments.facts import Facts
from tfinspect.queries.experiments.table import facts_of_runs
from tfinspect.queries.findings.subject import Subject
from tfinspect.queries.findings.verdicts import examine
from tfinspect.queries.workspace import Workspace

BadEnding = Literal["failed", "killed"]
#: Where no run is named, the newest that has a profile is taken, or else any other source, or else scalars.
_PREFERENCES: tuple[Callable[[Run], object], ...] = (usual_profile, lambda run: run.sources, lambda run: run.scalars)
#: A training is timed by the first of its runs that has a profile, or else scalars. So `validation` comes last.
_PREFERENCES_IN_TRAINING: tuple[Callable[[Run], object], ...] = (usual_profile, lambda run: run.scalars)


@dataclass(frozen=True)
class WantedSide:
    """What a user named for one side. The two sides may lie in different workspaces."""

    workspace: Workspace
    #: What the answer calls the place where the run lies.
    path: str
    run: str | None = None
    profile: str | None = None


@dataclass(frozen=True)
class Side:
    """The training that was chosen for one side, and the run and the profile that it is timed by."""

    path: str
    workspace: Workspace
    #: The runs that the training wrote, such as `train` and `validation`.
    members: Sequence[Run]
    run: Run
    profile: Source | None
    #: Whether the user asked for this very profile rather than for the run.
    is_profile_named: bool

    @property
    def store(self) -> Store:
        return self.workspace.store

    @cached_property
    def real_files(self) -> frozenset[str]:
        return _real_files([self.run])

    @cached_property
    def facts(self) -> Facts:
        return facts_of_runs(self.workspace, self.members)

    @property
    def bad_ending(self) -> BadEnding | None:
        status = self.facts.ending.at(time.time(), self.facts.restarts).status
        return status if status in ("failed", "killed") else None

    @property
    def is_running(self) -> bool:
        """Whether its process is known to be at work. Event files alone look the same just after its end."""
        is_writing = self.facts.ending.at(time.time(), self.facts.restarts).status == "running"
        return is_writing and self.journal is not None and outcome_of(self.journal, 0).end is None

    def holder(self, kind: Kind) -> Run:
        """The run itself, unless only another of the training's has a source of this kind."""
        return next((run for run in (self.run, *self.members) if run.of_kind(kind)), self.run)

    @cached_property
    def journal(self) -> Journal | None:
        """That of the last process that trained it. One that can't be read is left to the findings."""
        run = self.holder("journal")
        if not run.of_kind("journal"):
            run = script_run(self.workspace.state.runs, self.members[0].name) or run
        journals = []
        for source in reversed(run.of_kind("journal")):
            with suppress(InputError):
                journals.append(self.store.journal(source))
                if any(loop.kind == "train" for loop in journals[-1].loops):
                    return journals[-1]
        return journals[0] if journals else None

    @property
    def is_only_model(self) -> bool:
        """Whether its script trained no other model."""
        runs = self.workspace.state.runs
        is_further_model = script_run(runs, self.run.name) is not None
        return not is_further_model and all(script_run(runs, name) is not self.run for name in runs)

    def examine(self) -> list[Subject]:
        """Each of its runs with its findings."""
        quiet = replace(self.workspace, warn=lambda _: None)
        if self.profile and self.is_profile_named:
            return examine(quiet, [self.run.name], self.profile.name)
        return examine(quiet, [run.name for run in self.members], None)


def choose_sides(first: WantedSide, second: WantedSide) -> tuple[Side, Side]:
    """Where both are parts of one training, as two of its workers are, each stands for just its own run."""
    before, after = _choose_side(first), _choose_side(second)
    if _real_files(before.members) & _real_files(after.members):
        return replace(before, members=[before.run]), replace(after, members=[after.run])
    return before, after


def _choose_side(wanted: WantedSide) -> Side:
    workspace = wanted.workspace
    profile: Source | None = None
    if wanted.profile is None:
        run = _choose_run(workspace, wanted.run)
    else:
        run, profile = choose_source(workspace.state, workspace.where, "profile", wanted.run, wanted.profile)
    name, members = next(group for group in group_runs(workspace.state.runs).items() if run in group[1])
    is_whole_training = wanted.run is None or run.name == name or wanted.run.rstrip("/") == name
    if profile is None and is_whole_training:
        run = next((member for holds in _PREFERENCES_IN_TRAINING for member in members if holds(member)), run)
    workspace.warn(problem for problem in run.problems if problem.severity == "warning")
    return Side(wanted.path, workspace, members, run, profile or usual_profile(run), profile is not None)


def _choose_run(workspace: Workspace, name: str | None) -> Run:
    for holds_enough in _PREFERENCES:
        run = choose_run(workspace.state, name, workspace.where, holds_enough)
        if run:
            return run
    remedy = "Point at a run or a profile. `tfinspect run train.py` records one."
    raise NotFoundError(workspace.where, "it holds nothing to compare", remedy)


def _real_files(runs: Sequence[Run]) -> frozenset[str]:
    return frozenset(real_path(path) for run in runs for path in run.files)


def are_one_run(before: Side, after: Side) -> bool:
    """Whether both sides are one run, or one is a file of the other.

    Their folders don't tell: two files of one folder may be two trainings, and a link such as `latest` may lead to
    the other side.
    """
    return before.real_files <= after.real_files or after.real_files <= before.real_files


def are_identical(before: Side, after: Side) -> bool:
    """Whether the user has named the same thing twice."""
    if before.profile and after.profile:
        return _real_places(before.profile) == _real_places(after.profile)
    return before.profile is None and after.profile is None and before.real_files == after.real_files


def _real_places(source: Source) -> list[tuple[str, int]]:
    """The files that hold a source, and where in them it begins."""
    return [(real_path(extent.path), extent.offset) for extent in source.extents]
