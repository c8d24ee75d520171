"""Gathers the report: every run's findings, and sections for the runs that need attention most."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import TypeVar

from tfinspect.logdir.grouping import group_runs
from tfinspect.model.problem import InputError, NotFoundError
from tfinspect.queries.findings.check import Check, judge, sum_up
from tfinspect.queries.findings.subject import Subject
from tfinspect.queries.findings.verdicts import Verdict, examine
from tfinspect.queries.report.checkpoints import CheckpointSection, RestoreSection, checkpoint_section, restore_section
from tfinspect.queries.report.learning import LearningSection, learning_section
from tfinspect.queries.report.memory import FailureSection, MemorySection, failure_section, memory_section
from tfinspect.queries.report.numerics import NumericsSection, numerics_section, scalar_lines
from tfinspect.queries.report.times import TimeSection, time_section
from tfinspect.queries.scalars import RunLine
from tfinspect.queries.workspace import Workspace

Section = TypeVar("Section")
#: Findings cover every run; only this many get sections of their own.
_MOST_RUNS = 20


@dataclass(frozen=True)
class RunSections:
    """A section is None if the run has nothing for it."""

    name: str
    last_write: float
    time: TimeSection | None
    memory: MemorySection | None
    failure: FailureSection | None
    numerics: NumericsSection | None
    learning: LearningSection | None
    checkpoint: CheckpointSection | None
    restore: RestoreSection | None
    scalars: dict[str, RunLine]


@dataclass(frozen=True)
class Report:
    check: Check
    runs: list[RunSections]
    #: The number of runs that have findings but no sections.
    left_out: int


def report(workspace: Workspace, runs: Sequence[str] | None = None, profile: str | None = None) -> Report:
    return report_of(workspace, judge(workspace, runs, profile))


def runs_matching(workspace: Workspace, name_filter: str) -> list[str]:
    """The runs of the trainings that the dashboard's run list shows under this filter.

    A name passes if it has all the words of one alternative, as in "adam lr | sgd". Upper and lower case are alike.
    """
    alternatives = [words for part in name_filter.lower().split("|") if (words := part.split())] or [[]]

    def passes(name: str) -> bool:
        return any(all(word in name.lower() for word in words) for words in alternatives)

    trainings = [[run.name for run in runs] for runs in group_runs(workspace.state.runs).values()]
    names = [name for training in trainings if any(map(passes, training)) for name in training]
    if not names:
        raise NotFoundError(workspace.where, f"no run's name matches “{name_filter}”", "Use fewer words.")
    return names


def report_of(workspace: Workspace, verdicts: Sequence[Verdict]) -> Report:
    check = sum_up(workspace, verdicts)
    first_finding: dict[str, int] = {}
    for place, finding in enumerate(check.findings):
        first_finding.setdefault(finding.run, place)
    by_need = sorted(verdicts, key=lambda each: (first_finding.get(each.checked.run, math.inf), -each.last_write))
    sections = [_sections(workspace, _subject_of(workspace, verdict)) for verdict in by_need[:_MOST_RUNS]]
    return Report(check, sections, len(verdicts) - len(sections))


def _subject_of(workspace: Workspace, verdict: Verdict) -> Subject:
    """A run that a worker has judged is examined again here, since its sections need what the rules work out."""
    quiet = replace(workspace, warn=lambda _: None)
    return verdict.subject or examine(quiet, [verdict.checked.run], None)[0]


def _sections(workspace: Workspace, subject: Subject) -> RunSections:
    def if_readable(section: Callable[[Workspace, Subject], Section | None]) -> Section | None:
        try:
            return section(workspace, subject)
        except InputError:  # A finding names the file and its fault.
            return None

    return RunSections(
        name=subject.run.name,
        last_write=subject.run.last_write,
        time=if_readable(time_section),
        memory=if_readable(memory_section),
        failure=if_readable(failure_section),
        numerics=if_readable(numerics_section),
        learning=if_readable(learning_section),
        checkpoint=if_readable(checkpoint_section),
        restore=if_readable(restore_section),
        scalars=scalar_lines(subject.run),
    )
