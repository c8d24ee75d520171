"""The rule about a job's logs: an allocation that failed."""

from dataclasses import replace

from tfinspect.model.finding import Evidence, Finding, Severity
from tfinspect.model.frames import Frame
from tfinspect.queries.findings.subject import Subject
from tfinspect.queries.memory.out_of_memory import OutOfMemory, describe_failure

#: A finding has room for this many remedies. The Memory page has them all.
_REMEDIES = 2


def failure_in_log(subject: Subject) -> Finding | None:
    """The failure in the newest log that has one."""
    for source in reversed(subject.run.of_kind("log")):
        log = subject.attempt(subject.store.log, source)
        if log and log.failures:
            failure = describe_failure(log, source.path)
            return _with_whole_run(_finding(failure, source.name), failure, subject)
    return None


def _with_whole_run(finding: Finding, failure: OutOfMemory, subject: Subject) -> Finding:
    """Adds what the log can't know: a leak that led up to the failure, or else the line that raised its error.

    With a leak, whatever asks next fails, so neither that line nor a remedy for that request would help for long.
    """
    if finding.severity != "error":
        return finding
    leak = subject.findings.get("memory-growth")
    if leak and leak.severity == "warning" and _comes_of(leak, failure, subject):
        advice = f"Stop the growth first. {leak.advice} If it still runs out, the Memory page has more to try."
        message = f"{finding.message} Before that, it grew with every traced step."
        figures = {**finding.measurements, "step_bytes": leak.measurements["step_bytes"]}
        return replace(finding, message=message, advice=advice, where=leak.where or finding.where, measurements=figures)
    ends = subject.journal.ends if subject.journal else []
    lines = (end.where for end in ends if end.name == "ResourceExhaustedError")
    return replace(finding, where=finding.where or next(lines, None))


def _comes_of(leak: Finding, failure: OutOfMemory, subject: Subject) -> bool:
    """Whether the allocator that failed is the one that leaks, and has grown by more than was asked for."""
    name = leak.measurements.get("allocator")
    if name != failure.allocator or failure.in_use_bytes is None or failure.requested_bytes is None:
        return False
    peaks = [each.peak_bytes or each.traced_peak_bytes or 0 for each in subject.allocators if each.name == name]
    return bool(peaks) and failure.in_use_bytes - max(peaks) >= failure.requested_bytes


def _finding(failure: OutOfMemory, log_name: str) -> Finding:
    # When only the driver refused, TensorFlow went on with less.
    severity: Severity = "warning" if failure.by_driver else "error"
    title = "The driver refused memory" if failure.by_driver else "Out of memory"
    evidence = Evidence("The failed allocation", "memory", {"log": log_name, "tab": "oom"})
    advice = " ".join(failure.remedies[:_REMEDIES])
    lines = (Frame(buffer.file or "", buffer.line or 0, "") for buffer in failure.buffers if buffer.is_users)
    figures = {
        "requested_bytes": failure.requested_bytes,
        "in_use_bytes": failure.in_use_bytes,
        "limit_bytes": failure.limit_bytes,
    }
    return Finding(
        "out-of-memory",
        severity,
        title,
        failure.message,
        advice,
        evidence,
        where=next(lines, None),
        measurements={name: value for name, value in figures.items() if value is not None},
    )
