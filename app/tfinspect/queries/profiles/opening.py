"""Turns the names in a question into a loaded profile, and a choice of steps or times into a window of it."""

import os
from collections.abc import Callable, Hashable, Iterable
from dataclasses import dataclass, replace
from typing import TypeVar

from tfinspect.analysis.profiles.steps import Window, step_window
from tfinspect.logdir.run import Run
from tfinspect.logdir.store import Store
from tfinspect.model.problem import Problem
from tfinspect.model.profile import Profile
from tfinspect.model.source import Source
from tfinspect.queries.workspace import Workspace

T = TypeVar("T")


@dataclass(frozen=True)
class TimeChoice:
    """The part of a profile that a question is about: a range of time if both its ends are given, or else `steps`."""

    #: One step by name, or `FIRST:END`. Without it, all of the profile.
    steps: str | None = None
    start_ns: int | None = None
    end_ns: int | None = None

    def window(self, profile: Profile) -> Window:
        if self.start_ns is None or self.end_ns is None:
            return step_window(profile, self.steps)
        return Window(self.start_ns, max(self.end_ns, self.start_ns), clips=True)


ALL_THE_TIME = TimeChoice()


@dataclass(frozen=True)
class OpenProfile:
    """A loaded profile, and where it came from."""

    store: Store
    run_name: str
    source: Source
    profile: Profile
    #: Everything else that its run holds.
    run: Run

    def derived(self, derive: Callable[..., T], *arguments: Hashable) -> T:
        """`derive(profile, *arguments)`, which is kept for the next question."""
        return self.store.derived(self.source, derive, *arguments)


def open_profile(workspace: Workspace, run: str | None, name: str | None, memory: bool = False) -> OpenProfile:
    """Loads a profile, and warns of its problems. A name that is left out means the newest.

    With `memory`, a capture that has a replayed step means that step, since that is where its allocations are.
    """
    chosen_run, source = workspace.source("profile", run, name)
    if memory and source.replay:
        source = source.replay
    profile = workspace.store.profile(source)
    warn_of(workspace, profile.problems)
    return OpenProfile(workspace.store, chosen_run.name, source, profile, chosen_run)


def warn_of(workspace: Workspace, problems: Iterable[Problem]) -> None:
    """Tells the user of a profile's problems."""
    workspace.warn(replace(problem, file=os.path.basename(problem.file)) for problem in problems)
