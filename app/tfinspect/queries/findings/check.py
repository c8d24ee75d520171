"""Checks runs, here or on workers, and sums up what was found."""

from collections.abc import Container, Sequence
from dataclasses import dataclass

from tfinspect.logdir.choose import runs_named
from tfinspect.logdir.workers import Workers
from tfinspect.model.finding import SEVERITIES
from tfinspect.model.problem import Problem
from tfinspect.queries.findings import batches
from tfinspect.queries.findings.verdicts import CheckedRun, RunFinding, Verdict, chosen_runs, examine, verdict_on
from tfinspect.queries.workspace import Warn, Workspace, open_workspace

__all__ = ["Check", "RunFinding", "check", "judge", "open_and_judge", "runs_to_check", "sum_up"]


@dataclass(frozen=True)
class Check:
    #: The most pressing first.
    findings: list[RunFinding]
    runs: list[CheckedRun]
    #: What could not be looked at in folders that hold no run.
    problems: list[Problem]
    #: What was found, but left out of `findings` at the user's wish.
    ignored: list[RunFinding]


def check(
    workspace: Workspace, runs: Sequence[str] | None = None, profile: str | None = None, ignore: Container[str] = ()
) -> Check:
    """What is wrong with the named runs, or with all. With `profile`, only the run that has it is checked.

    Findings with an id in `ignore` are set apart. They still account for their symptoms, so none comes up instead.
    """
    return sum_up(workspace, judge(workspace, runs, profile), ignore)


def runs_to_check(workspace: Workspace, name: str | None, profile: str | None = None) -> list[str] | None:
    """The runs that a user means by a name. An experiment's means all of its runs, even if its own folder is one."""
    if name is None:
        return None
    return [name] if profile else [run.name for run in runs_named(workspace.state, name, workspace.where)]


def judge(workspace: Workspace, runs: Sequence[str] | None, profile: str | None) -> list[Verdict]:
    """The verdict on each chosen run. Many are left to the workspace's cluster, if it has one."""
    if workspace.cluster and profile is None:
        names = [run.name for run in chosen_runs(workspace, runs)]
        if len(names) >= batches.LEAST_RUNS_FOR_CLUSTER:
            workspace.warn(workspace.state.problems)
            return batches.judge_on_cluster(workspace, names)
    return [verdict_on(subject) for subject in examine(workspace, runs, profile)]


def open_and_judge(
    path: str, run: str | None, profile: str | None, warn: Warn, workers: Workers
) -> tuple[Workspace, list[Verdict]]:
    """Opens a command's PATH, and judges the runs that its options choose. Workers read those that they judge."""
    if run is None and profile is None and (divided := batches.judge_path(path, warn, workers)):
        return divided
    workspace = open_workspace(path, warn=warn, workers=workers)
    workspace.require_runs()
    return workspace, judge(workspace, runs_to_check(workspace, run, profile), profile)


def sum_up(workspace: Workspace, verdicts: Sequence[Verdict], ignore: Container[str] = ()) -> Check:
    found = [finding for verdict in verdicts for finding in verdict.findings]
    found.sort(key=lambda finding: (SEVERITIES.index(finding.severity), -finding.share))
    return Check(
        findings=[finding for finding in found if finding.id not in ignore],
        runs=[verdict.checked for verdict in verdicts],
        problems=[problem for problem in workspace.state.problems if problem.code or problem.severity == "warning"],
        ignored=[finding for finding in found if finding.id in ignore],
    )
