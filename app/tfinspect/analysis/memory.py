"""Each allocator's use over time, its peak, and the ops behind it."""

from dataclasses import dataclass

import numpy as np

from tfinspect.analysis.steps import Window
from tfinspect.analysis.thinning import thin
from tfinspect.model.columns import Array, Interner, sum_by
from tfinspect.model.memory import Allocator
from tfinspect.model.profile import Profile


@dataclass(frozen=True)
class LiveTensor:
    op: str
    bytes: int
    dtype: str | None
    shape: tuple[int, ...] | None


@dataclass(frozen=True)
class OpMemory:
    op: str
    allocated_bytes: int
    allocations: int
    at_peak_bytes: int


@dataclass(frozen=True)
class AllocatorSummary:
    name: str
    #: The most that the allocator reported in use. It can miss a short-lived workspace.
    peak_bytes: int | None
    peak_ns: int | None
    #: The highest running sum of the traced allocations and frees. It misses what was allocated earlier.
    traced_peak_bytes: int | None
    traced_peak_ns: int | None
    allocated_bytes: int
    #: What was alive at the traced peak, largest first.
    at_peak: list[LiveTensor]
    ops: list[OpMemory]


@dataclass(frozen=True)
class Curve:
    time_ns: Array
    bytes: Array
    points: int


def summarise(profile: Profile, window: Window) -> list[AllocatorSummary]:
    """The allocators, the fullest first."""
    summaries = [_summary(allocator, window) for allocator in profile.memory.allocators]
    return sorted(summaries, key=lambda s: (-max(s.peak_bytes or 0, s.traced_peak_bytes or 0), -s.allocated_bytes))


def by_fullness(profile: Profile) -> list[Allocator]:
    """The allocators that have a use over time, the fullest first."""

    def peak(allocator: Allocator) -> int:
        return int(max(allocator.reported_bytes.max(initial=0), np.cumsum(allocator.delta_bytes).max(initial=0)))

    return sorted(filter(peak, profile.memory.allocators), key=peak, reverse=True)


def curves(allocator: Allocator, window: Window, buckets: int) -> dict[str, Curve]:
    traced = _curve(allocator.time_ns, np.cumsum(allocator.delta_bytes), window, buckets)
    return {"traced": traced, "reported": _curve(allocator.reported_ns, allocator.reported_bytes, window, buckets)}


def _rows(time_ns: Array, window: Window) -> slice:
    return slice(*np.searchsorted(time_ns, window.on_host[:2]).tolist())


def _curve(time_ns: Array, level: Array, window: Window, buckets: int) -> Curve:
    rows = _rows(time_ns, window)
    # One point on each side, so that the line reaches the edges of a zoomed chart.
    padded = slice(max(rows.start - 1, 0), rows.stop + 1)
    time_ns, level = time_ns[padded], level[padded]
    kept = thin(time_ns, level, buckets)
    return Curve(time_ns[kept], level[kept], len(time_ns))


def _peak_row(level: Array, rows: slice) -> int | None:
    return rows.start + int(level[rows].argmax()) if rows.stop > rows.start else None


def _summary(allocator: Allocator, window: Window) -> AllocatorSummary:
    rows, level = _rows(allocator.time_ns, window), np.cumsum(allocator.delta_bytes)
    peak = _peak_row(level, rows)
    reported = _peak_row(allocator.reported_bytes, _rows(allocator.reported_ns, window))
    live = np.flatnonzero(allocator.freed_at[: peak + 1] > peak) if peak is not None else np.empty(0, np.int64)
    live = live[np.argsort(-allocator.delta_bytes[live], kind="stable")]
    ops = _by_op(allocator, window, live)
    owners = (allocator.owners[owner] for owner in allocator.owner[live].tolist())
    sizes = allocator.delta_bytes[live].tolist()
    return AllocatorSummary(
        allocator.name,
        None if reported is None else int(allocator.reported_bytes[reported]),
        None if reported is None else int(allocator.reported_ns[reported]),
        None if peak is None else max(int(level[peak]), 0),
        None if peak is None else int(allocator.time_ns[peak]),
        sum(op.allocated_bytes for op in ops),
        [LiveTensor(owner.op, size, owner.dtype, owner.shape) for owner, size in zip(owners, sizes, strict=True)],
        ops,
    )


def _by_op(allocator: Allocator, window: Window, live: Array) -> list[OpMemory]:
    names: Interner[str] = Interner()
    op_of = np.array([names(owner.op) for owner in allocator.owners], np.int64)
    ops = names.values()
    timed, untimed = _rows(allocator.time_ns, window), _rows(allocator.untimed_ns, window)
    sizes = np.concatenate([allocator.delta_bytes[timed], allocator.untimed_bytes[untimed]])
    op = op_of[np.concatenate([allocator.owner[timed], allocator.untimed_owner[untimed]])][sizes > 0]
    allocated, counts = sum_by(op, sizes[sizes > 0], len(ops)), np.bincount(op, minlength=len(ops))
    at_peak = sum_by(op_of[allocator.owner[live]], allocator.delta_bytes[live], len(ops))
    return [
        OpMemory(ops[index], int(allocated[index]), int(counts[index]), int(at_peak[index]))
        for index in np.argsort(-allocated, kind="stable").tolist()
        if allocated[index] or at_peak[index]
    ]
