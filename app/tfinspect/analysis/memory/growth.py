"""Tells whether memory grows from step to step, and which ops keep it.

It goes by each step's *floor*, the least that was in use in it. A healthy step gives back all that it takes, so its
floors are level however high its peaks are. They are judged without *padding*, the bytes that an allocator hands out
beyond what was asked for. That can nearly double a block, and comes and goes by chance as tensors are made anew.
"""

from collections import Counter, defaultdict
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from tfinspect.analysis.memory.history import NEVER, AllocatorHistory
from tfinspect.analysis.names import INPUT, NO_LAYER
from tfinspect.analysis.profiles.activity import may_buffer_input
from tfinspect.display import units
from tfinspect.model.columns import Array
from tfinspect.model.memory import Allocator
from tfinspect.model.profile import Profile

_FEWEST_STEPS = 3
#: Counters, metrics and logs keep a few small blocks a step for a while.
_LEAST_BYTES = 4096
#: A rise counts if it is at least this share of the mean growth a step. One jump amid noise is no leak.
_LEAST_RISE_SHARE = 0.25
_LISTED_OPS = 10


@dataclass(frozen=True)
class LeakingOp:
    """An op whose tensors of one shape are kept from step to step."""

    op: str
    layer: str
    dtype: str | None
    shape: tuple[int, ...] | None
    bytes_per_step: int


@dataclass(frozen=True)
class MemoryGrowth:
    """Whether an allocator's use grows over a profile's steps."""

    #: None where the profile can't tell.
    leaks: bool | None
    message: str
    bytes_per_step: int
    steps: list[str]
    #: The least that was in use in each step: what no step gives back.
    floor_bytes: list[int]
    #: The one that keeps most comes first.
    ops: list[LeakingOp]
    #: Whether a tf.data cache or shuffle is at work, which grows until it is full.
    has_input_buffer: bool = False


class _StepRows(NamedTuple):
    name: str
    first: int
    stop: int


def growth(profile: Profile, history: AllocatorHistory) -> MemoryGrowth:
    steps = _steps_with_rows(profile, history)
    names = [step.name for step in steps]
    floors = _floors(history.total, history.allocator.delta_bytes, steps)
    if len(steps) < _FEWEST_STEPS:
        how = "Record with `tfinspect run`, which measures every step." if profile.replayed else "Profile more of them."
        message = f"Growth shows over {_FEWEST_STEPS} or more steps, and this has {len(steps) or 'none'}. {how}"
        return MemoryGrowth(None, message, 0, names, floors, [])
    padding = _padding_changes(history.allocator)
    unpadded_bytes = history.allocator.delta_bytes - padding
    unpadded = _floors(history.total - np.cumsum(padding), unpadded_bytes, steps)
    per_step = (unpadded[-1] - unpadded[0]) // (len(unpadded) - 1)
    ever_falls_back = np.diff(unpadded).min() < -per_step
    if not _keeps_rising(unpadded, per_step) or per_step < _LEAST_BYTES or ever_falls_back:
        highest = units.size(max(floors))
        message = f"No steady growth: each of {len(steps):,} steps comes back down to {highest} or less."
        return MemoryGrowth(False, message, 0, names, floors, [])
    ops = _leaking_ops(profile, history, unpadded_bytes, np.array([step.first for step in steps]))
    if profile.merged:
        # An op that seems to keep far more than the growth only replaces a tensor, whose free lies between the steps.
        ops = [op for op in ops if op.bytes_per_step <= 2 * per_step]
    message = _describe_leak(history, per_step, len(steps), ops)
    has_buffer = may_buffer_input(profile)
    if has_buffer and (not ops or ops[0].layer in (INPUT, NO_LAYER)):
        message += " A dataset's cache() or shuffle buffer grows like this too, until it is full."
    return MemoryGrowth(True, message, per_step, names, floors, ops, has_buffer)


def main_leaking_op(ops: list[LeakingOp], bytes_per_step: int) -> LeakingOp | None:
    """The op that keeps more than half of the growth, if one does."""
    return ops[0] if ops and 2 * ops[0].bytes_per_step > bytes_per_step else None


def _steps_with_rows(profile: Profile, history: AllocatorHistory) -> list[_StepRows]:
    """The steps in which anything is allocated or freed. Each but the last lasts until the next begins."""
    if not profile.steps:
        return []
    time_ns = history.allocator.time_ns
    firsts = np.searchsorted(time_ns, [step.start_ns - step.lead_ns for step in profile.steps]).tolist()
    stops = [*firsts[1:], int(np.searchsorted(time_ns, profile.steps[-1].end_ns, "right"))]
    steps = zip(profile.steps, firsts, stops, strict=True)
    return [_StepRows(step.name, first, stop) for step, first, stop in steps if stop > first]


def _floors(total: Array, delta_bytes: Array, steps: list[_StepRows]) -> list[int]:
    """What is in use as a step begins counts too: a step that only allocates is lowest there."""
    return [int(min(total[first:stop].min(), total[first] - delta_bytes[first])) for _, first, stop in steps]


def _padding_changes(allocator: Allocator) -> Array:
    """The padding that each row takes or gives back."""
    row_count = len(allocator.delta_bytes)
    padded = np.flatnonzero((allocator.requested_bytes > 0) & (allocator.delta_bytes > allocator.requested_bytes))
    padding = allocator.delta_bytes[padded] - allocator.requested_bytes[padded]
    changes = np.zeros(row_count + 1, np.int64)  # The last is for the blocks that are never freed.
    changes[padded] = padding
    changes[allocator.freed_at[padded]] = -padding
    return changes[:row_count]


def _keeps_rising(floors: list[int], per_step: int) -> bool:
    """Whether the floors rise in most steps or at intervals, up to the end. A buffer that fills rises only at first."""
    never_given_back = np.minimum.accumulate(floors[::-1])[::-1]
    changes = np.diff(never_given_back)
    rises = np.flatnonzero(changes >= max(_LEAST_BYTES, per_step * _LEAST_RISE_SHARE))
    if len(rises) < 2:
        return False
    steps_since_rise = len(changes) - 1 - rises[-1]
    half = len(changes) / 2
    in_most_steps = len(rises) >= half and rises[0] < half and steps_since_rise <= max(len(floors) // 3, 1)
    at_intervals = len(rises) > 2 and steps_since_rise <= np.median(np.diff(rises))
    return bool(in_most_steps or at_intervals)


def _describe_leak(history: AllocatorHistory, per_step: int, step_count: int, ops: list[LeakingOp]) -> str:
    message = f"Memory grows by {units.size(per_step)} a step over these {step_count:,} steps"
    main = main_leaking_op(ops, per_step)
    message += f", most of it allocated by {main.op}." if main else "."
    if limit_bytes := history.allocator.limit_bytes:
        steps_left = max(limit_bytes - int(history.total.max()), 0) // per_step
        message += f" At this rate it runs out in about {units.count(steps_left, 'more step')}."
    return message


def _leaking_ops(
    profile: Profile, history: AllocatorHistory, unpadded_bytes: Array, first_rows: Array
) -> list[LeakingOp]:
    """The ops that leave blocks behind in more than one step. The last step's may simply not be freed yet."""
    allocator = history.allocator
    # Single traced steps that were joined have what they still held freed at their ends.
    is_never_freed = (history.died_ns == NEVER) | np.isin(history.died_ns, [step.end_ns for step in profile.steps])
    is_kept = is_never_freed & (allocator.delta_bytes > 0)
    rows = first_rows[0] + np.flatnonzero(is_kept[first_rows[0] : first_rows[-1]])
    bytes_of_owner = Counter[int]()
    steps_of_op: defaultdict[str, set[int]] = defaultdict(set)
    columns = allocator.owner[rows], unpadded_bytes[rows], np.searchsorted(first_rows, rows, "right")
    for number, size, step in zip(*(column.tolist() for column in columns), strict=True):
        bytes_of_owner[number] += size
        steps_of_op[allocator.owners[number].op].add(step)
    ops = []
    for number, size in bytes_of_owner.most_common():
        owner = allocator.owners[number]
        if len(steps_of_op[owner.op]) > 1:
            per_step = size // (len(first_rows) - 1)
            ops.append(LeakingOp(owner.op, history.places[number].layer, owner.dtype, owner.shape, per_step))
    return ops[:_LISTED_OPS]
