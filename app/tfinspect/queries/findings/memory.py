"""The rules about an allocator in a profile: memory that grows, and memory that is nearly used up."""

from dataclasses import replace

from tfinspect.analysis.memory.growth import LeakingOp, main_leaking_op
from tfinspect.analysis.memory.summary import AllocatorSummary
from tfinspect.analysis.names import INPUT, within_function
from tfinspect.display.units import count, percent, size
from tfinspect.model.finding import Evidence, Finding, Severity
from tfinspect.model.memory import NO_OP
from tfinspect.queries.findings.adapters import on_allocators
from tfinspect.queries.findings.subject import Subject
from tfinspect.queries.findings.wording import file_and_line

#: A leak is ranked by the share of the memory that it would take in this many steps.
_HORIZON_STEPS = 1000
#: Without a limit, the memory is taken to be the peak, and at least this much.
_LEAST_MEMORY_BYTES = 1 << 30
#: A leak below this share is no warning.
_LEAST_WARNING_SHARE = 0.05
_NEAR_LIMIT_SHARE = 0.9
#: In the names of the constants that the graph optimizer makes by folding.
_FOLDED_CONSTANT = "__cf__"


def memory_growth(subject: Subject) -> Finding | None:
    """The worst growth of any allocator, at the line that makes the tensors which are kept.

    Where retracing was found and is its cause, it is only `info` below that.
    """
    finding = on_allocators(_growth_of)(subject)
    if finding is None:
        return None
    op = finding.measurements.get("op")
    if op and subject.lines and (line := subject.lines.ops.line_of_allocation(str(op))):
        advice = f"{finding.advice} They are made at {file_and_line(line.where)}, so follow where its results go."
        finding = replace(finding, where=line.where, advice=advice)
    if "retracing" not in subject.findings:
        return finding
    growths = [allocator.growth for allocator in subject.allocators if allocator.growth.leaks]
    if all(_is_constant(main_leaking_op(growth.ops, growth.bytes_per_step)) for growth in growths):
        return replace(finding, severity="info")
    return finding


def _is_constant(main: LeakingOp | None) -> bool:
    """Whether what is kept is a graph's constants, of which each new trace has its own."""
    return main is not None and _FOLDED_CONSTANT in main.op


def _growth_of(allocator: AllocatorSummary) -> Finding | None:
    growth = allocator.growth
    if not growth.leaks:
        return None
    peak = allocator.peak_bytes or allocator.traced_peak_bytes or 0
    main = main_leaking_op(growth.ops, growth.bytes_per_step)
    message = f"Memory grows by {size(growth.bytes_per_step)} a step over {count(len(growth.steps), 'step')}"
    measurements: dict[str, float | str] = {"step_bytes": growth.bytes_per_step, "allocator": allocator.name}
    if main and main.op != NO_OP:
        measurements["op"] = main.op
        message += f", mostly in tensors from {within_function(main.op)}"
    if allocator.limit_bytes:
        steps_left = max(allocator.limit_bytes - peak, 0) // growth.bytes_per_step
        message += f", and at that rate runs out in {count(steps_left, 'more step')}"
    may_be_buffer = not growth.ops or growth.ops[0].layer == INPUT or growth.ops[0].op == NO_OP
    memory_bytes = allocator.limit_bytes or max(peak, _LEAST_MEMORY_BYTES)
    share = min(growth.bytes_per_step * _HORIZON_STEPS / memory_bytes, 1)
    severity: Severity = "info" if may_be_buffer or share < _LEAST_WARNING_SHARE else "warning"
    advice = _advice_on_growth(main, may_be_buffer and growth.has_input_buffer)
    evidence = Evidence("Growth", "memory", {"tab": "outlook", "allocator": allocator.name})
    title = "Memory grows"
    return Finding("memory-growth", severity, title, f"{message}.", advice, evidence, share, measurements=measurements)


def _advice_on_growth(main: LeakingOp | None, may_be_buffer: bool) -> str:
    if _is_constant(main):
        advice = "These are constants of a graph. Each new trace of a function keeps its own, so stop the retracing."
    else:
        advice = (
            "Something keeps these tensors, such as a list of results. Keep only the numbers that you need, or NumPy "
            "arrays if the machine has room for them all."
        )
    if may_be_buffer:
        return f"A dataset's cache() or shuffle buffer grows like this until it is full. If not that: {advice}"
    return advice


def near_memory_limit(allocator: AllocatorSummary) -> Finding | None:
    peak = allocator.peak_bytes
    limit = allocator.limit_bytes
    if not peak or not limit or peak < _NEAR_LIMIT_SHARE * limit:
        return None
    message = f"At its peak {allocator.name} has {size(peak)} of its {size(limit)} in use ({percent(peak / limit)})."
    advice = f"A longer input or a little fragmentation will end the run. {_advice_on_peak(allocator)}"
    evidence = Evidence("Alive at the peak", "memory", {"tab": "alive", "allocator": allocator.name})
    return Finding("near-memory-limit", "warning", "Near the memory limit", message, advice, evidence, peak / limit)


def _advice_on_peak(allocator: AllocatorSummary) -> str:
    lasting_bytes = allocator.kinds.get("earlier", 0) + allocator.kinds.get("weights", 0)
    if lasting_bytes > sum(allocator.kinds.values()) / 2:
        return (
            "Most of it outlasts a step, as weights, the optimizer's state and a data set do, so a smaller batch helps "
            "little. Use a smaller model or an optimizer with less state, and keep the data elsewhere."
        )
    return "Use a smaller batch or mixed precision, or shrink what is largest at the peak."
