"""Applies every rule to runs."""

import math
from collections.abc import Iterable
from dataclasses import replace
from typing import Any

from tfinspect.analysis.findings.drift import step_time_drift
from tfinspect.analysis.findings.memory import out_of_memory
from tfinspect.analysis.findings.profile import memory_findings, time_findings
from tfinspect.logdir.choose import usual_profile
from tfinspect.logdir.findings import files, restores, weights
from tfinspect.logdir.findings.subject import Subject
from tfinspect.logdir.out_of_memory import describe_failure
from tfinspect.logdir.run import Run
from tfinspect.logdir.store import Store
from tfinspect.model.finding import Finding
from tfinspect.model.source import Source


def check_runs(
    store: Store, runs: Iterable[Run], profile: Source | None = None, most_bytes: float = math.inf
) -> dict[str, Any]:
    """The findings, the most pressing first, and for each run what there was to judge."""
    findings, checked = [], []
    for run in runs:
        subject = Subject(store, run, profile or usual_profile(run), most_bytes)
        findings += [replace(found, place={"run": run.name, **found.place}) for found in _findings(subject)]
        checked.append({"run": run.name, "checked": _checked(subject), "skipped": list(dict.fromkeys(subject.skipped))})
    return {"findings": [found.as_answer() for found in sorted(findings, key=lambda f: f.rank)], "runs": checked}


def _findings(subject: Subject) -> list[Finding]:
    pace = subject.run.pace()
    found = [
        *_of_profile(subject),
        _of_log(subject),
        step_time_drift(pace) if pace else None,
        files.graph_growth(subject),
        weights.recorded_nan(subject),
        weights.non_finite_loss(subject),
        weights.non_finite_weights(subject),
        weights.frozen_weights(subject),
        restores.checkpoint_mismatch(subject) or restores.changed_model(subject),
        restores.checkpoint_incomplete(subject),
        files.empty_profile(subject),
    ]
    subject.attempt(subject.store.graph, subject.default("graph"))
    found.append(files.damaged_file(subject))  # Last, when every file has been opened.
    # Of two with one id, the earlier says more.
    return list({finding.id: finding for finding in reversed(found) if finding}.values())[::-1]


def _of_profile(subject: Subject) -> list[Finding]:
    store, source = subject.store, subject.profile
    if not source or (profile := subject.attempt(store.profile, source)) is None:
        return []
    if not profile.steps and not any(problem.code for problem in profile.problems):
        subject.skipped.append("The profile has no steps, so its times were not judged.")
    found = store.derived(source, time_findings, bool(source.parts))
    if subject.attempt(store.profile, measured := source.replay or source) is not None:
        found = found + store.derived(measured, memory_findings)
    return [replace(finding, place={"profile": source.name}) for finding in found]


def _of_log(subject: Subject) -> Finding | None:
    source = subject.default("log")
    if not source or not (log := subject.attempt(subject.store.log, source)) or not log.failures:
        return None
    return replace(out_of_memory(describe_failure(subject.store, log, source.path, None)), place={"log": source.name})


def _checked(subject: Subject) -> list[str]:
    run = subject.run
    held = {"scalars": run.scalars, "profile": subject.profile, "log": run.of_kind("log")}
    held |= {
        "graph": run.of_kind("graph"),
        "checkpoint": run.of_kind("checkpoint"),
        "recording": run.of_kind("recording"),
    }
    return [name for name, there in held.items() if there]
