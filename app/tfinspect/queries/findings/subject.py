"""The run that is being checked: what a rule is given, and where the check collects its results."""

import os
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import TypeVar

from tfinspect.analysis.journal.loop_time import LoopTime, loop_time
from tfinspect.analysis.learning.course import Course, course_of
from tfinspect.analysis.learning.training import Training
from tfinspect.analysis.memory.summary import AllocatorSummary, summarise
from tfinspect.analysis.profiles.steady_steps import SteadySteps
from tfinspect.analysis.profiles.steps import whole
from tfinspect.logdir.checkpoint_order import families
from tfinspect.logdir.choose import default_source
from tfinspect.logdir.run import Run
from tfinspect.logdir.store import Store
from tfinspect.model.finding import Finding
from tfinspect.model.journal import Journal
from tfinspect.model.problem import InputError, Problem, StaleError, UnreachableError
from tfinspect.model.source import Kind, Source
from tfinspect.queries.profiles.lines import ProfileLines
from tfinspect.queries.trainings import leading_run, training_of

T = TypeVar("T")


@dataclass
class Subject:
    store: Store
    run: Run
    #: The profile that the run is judged by.
    profile: Source | None
    #: Whether the user has named that profile, and wants only its steps judged.
    is_profile_named: bool = False
    #: The run around it, if it is a further model of a script. That run has the journal of their process.
    parent: Run | None = None
    #: The runs among which the other workers of its cluster may be.
    all_runs: Mapping[str, Run] = field(default_factory=dict)
    #: The share of each finding in another run that has symptoms in this one, by id.
    causes_elsewhere: dict[str, float] = field(default_factory=dict)
    #: What the rules have found so far, by id.
    findings: dict[str, Finding] = field(default_factory=dict)
    #: What was wrong with the files that the rules have opened.
    problems: list[Problem] = field(default_factory=list)
    #: What could not be judged, a sentence each.
    skipped: list[str] = field(default_factory=list)

    def attempt(self, read: Callable[[Source], T], source: Source | None) -> T | None:
        """Reads a source, or notes why it can't be read. One bad file must not hide what the others say."""
        if source is None:
            return None
        try:
            model = read(source)
        except StaleError as error:
            self.skipped.append(f"{self.short(error.file)} changed while it was read, so it was not checked.")
            return None
        except UnreachableError as error:
            self.skipped.append(f"{self.short(error.file)} was not checked, since {error.cause}.")
            return None
        except InputError as error:
            self.problems.append(error.as_problem())
            return None
        self.problems += getattr(model, "problems", ())
        return model

    def default(self, kind: Kind) -> Source | None:
        """The run's current checkpoint, its newest graph and so on."""
        return default_source(self.run, kind) if self.run.of_kind(kind) else None

    @cached_property
    def journal(self) -> Journal | None:
        """The journal of the last process that was recorded in the run."""
        return self.attempt(self.store.journal, self.default("journal"))

    @cached_property
    def loop_time(self) -> LoopTime | None:
        """The steps of the whole run, if the journal has enough of them to judge it by."""
        source = self.default("journal")
        if source is None or self.journal is None or self.is_profile_named:
            return None
        return self.store.derived(source, loop_time)

    @cached_property
    def training(self) -> Training:
        """How its model learned. It is empty if another run stands for it, as `train` does for `validation`."""
        if leading_run(self.all_runs, self.run).name != self.run.name:
            return Training()
        return training_of(self.store, self.all_runs, self.run)

    @cached_property
    def course(self) -> Course:
        """What its loss did."""
        return course_of(self.training)

    @property
    def is_judged_by_parent(self) -> bool:
        return self.parent is not None and bool(self.parent.of_kind("journal")) and not self.run.of_kind("journal")

    @cached_property
    def timed_profile(self) -> Source | None:
        """The profile, if its times can be judged. With events missing, whatever is left would look idle."""
        profile = self.attempt(self.store.profile, self.profile)
        if profile is None or any(problem.code for problem in profile.problems):
            return None
        if not profile.steps:
            self.skipped.append("The profile has no steps, so its times were not judged.")
        return self.profile if profile.steps and not profile.replayed else None

    @cached_property
    def steps(self) -> SteadySteps:
        assert self.timed_profile
        return SteadySteps(self.store.profile(self.timed_profile))

    @cached_property
    def lines(self) -> ProfileLines | None:
        """The user's lines behind the profile."""
        return ProfileLines(self.store, self.all_runs, self.run, self.profile) if self.profile else None

    @cached_property
    def memory_profile(self) -> Source | None:
        """The profile that has the allocations, which on a CPU may be a replayed step."""
        if self.profile is None:
            return None
        source = self.profile.replay or self.profile
        profile = self.attempt(self.store.profile, source)
        if profile is None:
            return None
        if not profile.memory.allocators:
            self.skipped.append("The profile has no allocations, so its memory was not judged.")
        self.skipped += [problem.message for problem in profile.problems if problem.topic == "gpu-memory"]
        return source

    @cached_property
    def allocators(self) -> list[AllocatorSummary]:
        assert self.memory_profile
        profile = self.store.profile(self.memory_profile)
        return summarise(profile, whole(profile), most=1)

    @cached_property
    def earlier_checkpoints(self) -> list[Source]:
        """The checkpoints before the current one that are named like it, oldest first."""
        current = self.default("checkpoint")
        for family in families(self.run):
            if current in family:
                return family[: family.index(current)]
        return []

    def short(self, path: str) -> str:
        """A file's path below the run's folder, or else its name."""
        if path.startswith(self.run.path + os.sep):
            return os.path.relpath(path, self.run.path)
        return os.path.basename(path)
