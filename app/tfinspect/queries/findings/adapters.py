"""Lets a rule be written for just a profile's steps, or for just one allocator, rather than for a whole run."""

from collections.abc import Callable
from dataclasses import replace

from tfinspect.analysis.memory.summary import AllocatorSummary
from tfinspect.analysis.profiles.steady_steps import SteadySteps
from tfinspect.analysis.profiles.steps import ORDINARY
from tfinspect.model.finding import Finding, Gain
from tfinspect.model.source import Source
from tfinspect.queries.findings.subject import Subject

Find = Callable[[Subject], Finding | None]
#: The pages of evidence that would show all of a profile's steps unless they are told which.
_VIEWS_OF_STEPS = ("ops", "timeline")


def on_steps(rule: Callable[[SteadySteps], Finding | None]) -> Find:
    """Applies a rule to the steady steps of the run's profile, if it has any."""

    def find(subject: Subject) -> Finding | None:
        source = subject.timed_profile
        if source is None:
            return None
        found = subject.store.remember(source, rule, lambda _: rule(subject.steps) if subject.steps else None)
        return found and of_judged_steps(found, source, subject)

    return find


def of_judged_steps(finding: Finding, profile: Source, subject: Subject) -> Finding:
    """Completes a finding about a profile's steady steps, so that its link opens on those very steps."""
    evidence = finding.evidence
    if evidence.view in _VIEWS_OF_STEPS:
        evidence = evidence._replace(parameters={**evidence.parameters, "steps": ORDINARY})
    return replace(finding, evidence=evidence, profile=profile.name, gain=of_untraced_steps(finding.gain, subject))


def of_untraced_steps(gain: Gain | None, subject: Subject) -> Gain | None:
    """The same share of the whole run's steps, if there is a journal. Traced steps are slower than the others."""
    if gain is None or subject.loop_time is None:
        return gain
    return replace(Gain.of_share(subject.loop_time.step_seconds * 1e6, gain.share), noun="untraced step")


def on_allocators(rule: Callable[[AllocatorSummary], Finding | None]) -> Find:
    """Applies a rule to each allocator of the run's profile, and keeps the worst finding."""

    def find(subject: Subject) -> Finding | None:
        source = subject.memory_profile
        if source is None:
            return None
        findings = subject.store.remember(source, rule, lambda _: list(map(rule, subject.allocators)))
        worst = min(filter(None, findings), key=lambda finding: finding.rank, default=None)
        return worst and replace(worst, profile=source.name)

    return find
