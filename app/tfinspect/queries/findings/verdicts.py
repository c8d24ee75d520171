"""Applies every rule to a run, and says what was found and what was and was not looked at."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from tfinspect.display.source import NumberedLines, lines_around
from tfinspect.logdir.choose import runs_named, usual_profile
from tfinspect.logdir.grouping import script_run
from tfinspect.logdir.run import Run
from tfinspect.model.finding import SEVERITIES, Finding, Severity
from tfinspect.model.frames import is_users_file
from tfinspect.queries.findings.gains import gain_in_words, weighed
from tfinspect.queries.findings.rules import RULES
from tfinspect.queries.findings.subject import Subject
from tfinspect.queries.trainings import journal_of
from tfinspect.queries.workspace import Workspace


@dataclass(frozen=True)
class RunFinding:
    """Something that is wrong with a run."""

    id: str
    severity: Severity
    title: str
    message: str
    advice: str
    share: float
    run: str
    #: The page with the evidence, relative to the dashboard's root.
    link: str
    link_title: str
    #: For `non-finite-weights`, the last good checkpoint if there is one.
    last_good: str | None
    #: For `straggler`, the host and the device that the others wait for, as far as they are known.
    host: str | None
    device: str | None
    #: The line of the user's own code that is to blame or to be changed, if one is known.
    file: str | None
    line: int | None
    #: That line and those around it as they were recorded, each with its number.
    source: NumberedLines
    #: The numbers and names that the message is made from.
    measurements: dict[str, float | str]
    #: For a finding about speed: a step's time now, its time at best once this is fixed, and a sentence that says so.
    step_us: float | None
    best_step_us: float | None
    gain: str | None


@dataclass(frozen=True)
class CheckedRun:
    run: str
    #: The kinds of data that the run had to be judged by.
    checked: list[str]
    #: What could not be judged, a sentence each.
    skipped: list[str]


@dataclass(frozen=True)
class Verdict:
    """All that a check says of one run."""

    findings: list[RunFinding]
    checked: CheckedRun
    last_write: float
    #: What the rules have worked out on the way. It is None if a worker applied them.
    subject: Subject | None


def examine(workspace: Workspace, runs: Sequence[str] | None, profile: str | None) -> list[Subject]:
    """The chosen runs, each with its findings."""
    subjects = _choose(workspace, runs, profile)
    for subject in subjects:
        _apply_rules(subject)
        _note_unread(subject)
    return subjects


def verdict_on(subject: Subject) -> Verdict:
    """Sums up a run that was examined."""
    checked = CheckedRun(subject.run.name, _kinds_held(subject), list(dict.fromkeys(subject.skipped)))
    findings = [_in_run(finding, subject) for finding in subject.findings.values()]
    return Verdict(findings, checked, subject.run.last_write, subject)


def chosen_runs(workspace: Workspace, names: Sequence[str] | None) -> list[Run]:
    """The named runs, or all. The name of an experiment that is no run itself means all of its runs."""
    state = workspace.state
    runs: list[Run] = []
    for name in names or state.runs:
        runs += [state.runs[name]] if name in state.runs else runs_named(state, name, workspace.where)
    return list(dict.fromkeys(runs))


def _choose(workspace: Workspace, names: Sequence[str] | None, profile: str | None) -> list[Subject]:
    state = workspace.state
    workspace.warn(state.problems)
    if profile is not None:
        run, source = workspace.source("profile", names[-1] if names else None, profile)
        return [Subject(workspace.store, run, source, is_profile_named=True, all_runs=state.runs)]
    return [
        Subject(workspace.store, run, usual_profile(run), parent=script_run(state.runs, run.name), all_runs=state.runs)
        for run in chosen_runs(workspace, names)
    ]


def _apply_rules(subject: Subject) -> None:
    kept = subject.findings
    for rule in RULES:
        finding = rule.find(subject)
        if finding is None:
            continue
        assert finding.id in rule.ids
        explained_share = sum(kept[cause].share for cause in rule.explained_by if cause in kept)
        explained_share += sum(subject.causes_elsewhere.get(cause, 0) for cause in rule.explained_by)
        if rule.explained_by and finding.share <= 2 * explained_share:
            continue
        finding = weighed(finding, subject)
        earlier = kept.get(finding.id)
        if earlier is None or SEVERITIES.index(finding.severity) < SEVERITIES.index(earlier.severity):
            kept[finding.id] = finding


def _note_unread(subject: Subject) -> None:
    """Lists what the run holds that no rule has seen, so that “Nothing wrong found” doesn't cover it."""
    if subject.run.loading:
        subject.skipped.append("Its event files or logs are still being read, so not all of them were checked.")
    for problem in subject.run.problems:
        if problem.code == "unchecked" or (not problem.code and problem.severity == "warning"):
            subject.skipped.append(f"{problem.file}: {problem.message}")


def _kinds_held(subject: Subject) -> list[str]:
    run = subject.run
    held = {
        "scalars": run.scalars,
        "loss curve": subject.course.state != "unknown",
        "first batches": subject.training.batches,
        "layers' gradients": subject.training.samples,
        "profile": subject.profile,
        "log": run.of_kind("log"),
        "graph": run.of_kind("graph"),
        "checkpoint": run.of_kind("checkpoint"),
        "recording": run.of_kind("recording"),
        "journal": run.of_kind("journal"),
        "restore": run.of_kind("restore"),
    }
    return [kind for kind, contents in held.items() if contents]


def _in_run(finding: Finding, subject: Subject) -> RunFinding:
    run = subject.run.name
    where = finding.where if finding.where and is_users_file(finding.where.file) else None
    return RunFinding(
        id=finding.id,
        severity=finding.severity,
        title=finding.title,
        message=finding.message,
        advice=finding.advice,
        share=finding.share,
        run=run,
        link=finding.evidence.link(run=run, profile=finding.profile),
        link_title=finding.evidence.title,
        last_good=finding.last_good,
        host=finding.host,
        device=finding.device,
        file=where.file if where else None,
        line=where.line if where else None,
        source=lines_around(_recorded_lines(finding, where.file, subject), where.line) if where else [],
        measurements=dict(finding.measurements),
        step_us=finding.gain.step_us if finding.gain else None,
        best_step_us=finding.gain.best_step_us if finding.gain else None,
        gain=gain_in_words(finding.gain) if finding.gain else None,
    )


def _recorded_lines(finding: Finding, file: str, subject: Subject) -> Mapping[int, str]:
    """What was recorded of a file. It is never read from the disk, since a log could name any file at all."""
    if finding.recorded_lines is not None:
        return finding.recorded_lines
    journal, _ = journal_of(subject.store, subject.all_runs, subject.run)
    if journal:
        return journal.sources.get(file, {})
    return subject.lines.files.get(file, {}) if subject.lines else {}
