"""The rule about a process that was killed, crashed or vanished."""

import time
from typing import NamedTuple

from tfinspect.analysis.stops.endings import CRASH_SIGNALS, is_nearly_full, is_unwanted_death
from tfinspect.display.units import percent, size
from tfinspect.model.finding import Evidence, Finding, Severity
from tfinspect.model.journal import End, Journal, Usage
from tfinspect.queries.findings.subject import Subject

#: It is a symptom, so it ranks after a leak, a failed allocation or a stall.
_SHARE = 0.9
#: While memory is nearly full the watcher writes every 10 s, so a journal that is silent for this long has stopped.
_SILENT_SECONDS = 60.0

_USE_LESS = (
    "Raise the limit, or use less: a smaller shuffle or prefetch buffer, cache() to a file, fewer workers, or a "
    "smaller batch."
)
_FIND_SENDER = "See who sent it in the scheduler's or container's log, as with `sacct` or `kubectl describe pod`."
_CRASH_ADVICE = (
    "Native code failed. Read the last lines of its stderr, and run it again with PYTHONFAULTHANDLER=1 to get every "
    "thread's stack. Check that TensorFlow, CUDA and any custom ops are built for each other."
)
_ADVICE_BY_SIGNAL = {
    "SIGTERM": f"That is usually a time limit, a preemption or `kill`. {_FIND_SENDER} Save checkpoints to go on from.",
    "SIGHUP": "Its terminal or connection was probably closed. Start it under nohup or tmux.",
    "SIGXCPU": "It used up its CPU time. Raise `ulimit -t`, or the scheduler's limit.",
    "SIGBUS": f"A mapped file shrank, or /dev/shm is full (see Docker's --shm-size). If neither: {_CRASH_ADVICE}",
}


class _Verdict(NamedTuple):
    severity: Severity
    title: str
    #: What happened; and what may have caused it, if the former doesn't say.
    event: str
    causes: str
    advice: str


def killed(subject: Subject) -> Finding | None:
    journal = subject.journal
    if not journal:
        return None
    end = journal.ends[-1] if journal.ends else None
    usage = journal.usage[-1] if journal.usage else None
    failure = subject.findings.get("out-of-memory")
    has_run_out = failure is not None and failure.severity == "error"
    verdict = _judge(journal, end, usage, has_run_out) if end else _judge_silence(usage)
    if verdict is None:
        return None
    after = f" after step {end.step}" if end and end.step is not None else ""
    message = f"{verdict.event}{after}{_memory(usage)}. {verdict.causes}".rstrip()
    return Finding(
        "killed",
        verdict.severity,
        verdict.title,
        message,
        verdict.advice,
        Evidence("Run", "run", {}),
        _SHARE,
        where=end.where if end else None,
        measurements=_measurements(end, usage),
    )


def _judge(journal: Journal, end: End, usage: Usage | None, has_run_out: bool) -> _Verdict | None:
    """`has_run_out` is whether a log of the run shows a failed allocation."""
    is_full = usage is not None and is_nearly_full(usage)
    if end.by_oom_killer:
        event = "The kernel killed the process for lack of memory (SIGKILL)"
        if end.how == "unknown":
            event = "The process vanished just as the kernel killed one for lack of memory"
        return _Verdict("error", "Killed for lack of memory", event, "", _USE_LESS)
    if end.how == "unknown":
        return _judge_vanishing(journal, end, is_full)
    if not is_unwanted_death(journal.start, end):
        return None
    if end.name in CRASH_SIGNALS:
        return _judge_crash(end.name, is_full, has_run_out)
    event = f"The process was ended by {end.name}"
    if end.name != "SIGKILL":
        advice = _ADVICE_BY_SIGNAL.get(end.name, _FIND_SENDER)
        return _Verdict("error" if end.in_loop else "warning", "Killed", event, "", advice)
    if is_full:
        causes = "It may have been killed for its memory, or else by a person or a scheduler."
        return _Verdict("error", "Killed", event, causes, f"{_FIND_SENDER} If it was for memory: {_USE_LESS}")
    if end.by_oom_killer is None:
        causes = "A person or a scheduler sent it, or else one large allocation used up the memory."
    else:
        causes = "The kernel counted no kill for lack of memory, so a person or a program sent it."
    return _Verdict("error", "Killed", event, causes, _FIND_SENDER)


def _judge_crash(signal: str, is_full: bool, has_run_out: bool) -> _Verdict:
    event = f"The process crashed with {signal}"
    if has_run_out:
        causes = "The run's log shows a failed allocation, and some kernels crash on one instead of raising an error."
        advice = "Fix the lack of memory first. If it crashes even so, read the last lines of its stderr."
        return _Verdict("error", "Crashed", event, causes, advice)
    causes = "An allocation may have failed, or native code has a fault." if is_full else ""
    return _Verdict("error", "Crashed", event, causes, _ADVICE_BY_SIGNAL.get(signal, _CRASH_ADVICE))


def _judge_vanishing(journal: Journal, end: End, is_full: bool) -> _Verdict | None:
    """A worker ends with `os._exit` as a rule, which looks the same."""
    is_child = journal.start is not None and journal.start.is_child
    if not is_full and (is_child or not end.in_loop):
        return None
    causes = f"It was killed{', perhaps for its memory' if is_full else ''}, crashed, or called os._exit."
    advice = "Its exit code says which: 137 means SIGKILL, and 134 or 139 a crash."
    return _Verdict("warning", "Ended abruptly", "The process vanished", causes, advice)


def _judge_silence(usage: Usage | None) -> _Verdict | None:
    """When a whole container is killed, the watcher goes with it and can write no end."""
    if usage is None or not is_nearly_full(usage) or time.time() - usage.time < _SILENT_SECONDS:
        return None
    causes = (
        "The whole job may have been killed for lack of memory. But it may also have been stopped for another reason, "
        "or this is a copy of a record that went on."
    )
    advice = f"See how it ended in the scheduler's or container's log. If it was for memory: {_USE_LESS}"
    return _Verdict("warning", "Possibly killed", "The record breaks off", causes, advice)


def _memory(usage: Usage | None) -> str:
    if usage is None:
        return ""
    held = f", when it held {size(usage.memory_bytes)}"
    if usage.children_bytes:
        held += f" and its children {size(usage.children_bytes)}"
    if usage.limit_bytes <= 0:
        return held
    whose = "its cgroup's" if usage.limit_is_cgroup else "the machine's"
    full = percent(1 - usage.free_bytes / usage.limit_bytes)
    return f"{held}, with {whose} {size(usage.limit_bytes)} {full} full"


def _measurements(end: End | None, usage: Usage | None) -> dict[str, float | str]:
    measured: dict[str, float | str] = {}
    if end and end.how == "signal":
        measured["signal"] = end.name
    if end and end.step is not None:
        measured["step"] = end.step
    if end and end.by_oom_killer is not None:
        measured["oom_kills"] = int(end.by_oom_killer)
    if usage:
        names = ("memory_bytes", "children_bytes", "limit_bytes", "free_bytes")
        measured |= {name: getattr(usage, name) for name in names}
    return measured
