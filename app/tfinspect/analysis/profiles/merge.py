"""Joins single traced steps into one profile.

A Session traces one step at a time, say every hundredth, and each becomes a profile of its own. Here they are laid end
to end. On the real clock they are usually minutes apart, and each would be a sliver of the timeline.
"""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import fields, replace
from typing import Any

import numpy as np

from tfinspect.model.columns import Array, Interner, Key
from tfinspect.model.memory import Allocator, MemoryProfile, Owner
from tfinspect.model.profile import Label, Lane, Profile, Step
from tfinspect.model.stored_columns import plus

#: The gap after a step is this share of its length, and at least this long.
_GAP_SHARE, _LEAST_GAP_NS = 0.04, 1000


def merge_steps(parts: Sequence[Profile]) -> Profile:
    """One profile that has these one after the other, with a small gap between them."""
    offsets_ns = _offsets_ns(parts)
    placed = list(zip(parts, offsets_ns, strict=True))
    lanes = Interner[Lane]()
    labels = Interner[Label]()
    lane = np.concatenate([_renumbered(part.lane, part.lanes, lanes) for part in parts])
    label = np.concatenate([_renumbered(part.label, part.labels, labels) for part in parts])
    steps = [
        Step(step.name, step.start_ns + offset_ns, step.end_ns + offset_ns)
        for part, offset_ns in placed
        for step in part.steps
    ]
    launched, launcher = _merged_links(parts)
    return Profile(
        lanes=lanes.values(),
        labels=labels.values(),
        lane=lane,
        label=label,
        start_ns=np.concatenate([part.start_ns + offset_ns for part, offset_ns in placed]),
        duration_ns=np.concatenate([part.duration_ns for part in parts]),
        end_ns=offsets_ns[-1] + parts[-1].end_ns,
        steps=tuple(steps),
        memory=_merged_memory(placed),
        launched=launched,
        launcher=launcher,
        problems=tuple(dict.fromkeys(problem for part in parts for problem in part.problems)),
        merged=True,
    )


def _offsets_ns(parts: Sequence[Profile]) -> list[int]:
    """When each part begins in the merged profile."""
    offsets_ns = [0]
    for part in parts[:-1]:
        gap_ns = max(int(part.end_ns * _GAP_SHARE), _LEAST_GAP_NS)
        offsets_ns.append(offsets_ns[-1] + part.end_ns + gap_ns)
    return offsets_ns


def _renumbered(positions: Array, values: Sequence[Key], merged: Interner[Key]) -> Array:
    """Adds one part's `values` to the `merged` ones, and turns positions in the former into positions in the latter."""
    return np.array([merged(value) for value in values], np.int32)[positions]


def _merged_links(parts: Sequence[Profile]) -> tuple[Array, Array]:
    """The `launched` and `launcher` columns, in which a part's slices now come after those of the parts before it."""
    launched = []
    launcher = []
    slices_before = 0
    for part in parts:
        launched.append(part.launched + slices_before)
        launcher.append(part.launcher + slices_before)
        slices_before += len(part)
    return np.concatenate(launched), np.concatenate(launcher)


def _merged_memory(placed: list[tuple[Profile, int]]) -> MemoryProfile:
    by_name: defaultdict[str, list[Allocator]] = defaultdict(list)
    for part, offset_ns in placed:
        for allocator in part.memory.allocators:
            by_name[allocator.name].append(shifted(_with_all_freed(allocator, part.end_ns), offset_ns))
    return MemoryProfile(tuple(_joined(steps) for steps in by_name.values()))


def _with_all_freed(allocator: Allocator, end_ns: int) -> Allocator:
    """Adds a free at a step's end for all that it still held, since nothing recorded the frees between traced steps."""
    never_freed = len(allocator.time_ns)  # `freed_at` then points just past the last row.
    held = np.flatnonzero(allocator.freed_at == never_freed)
    freed_at = allocator.freed_at.copy()
    freed_at[held] = len(allocator.time_ns) + np.arange(len(held))
    return replace(
        allocator,
        time_ns=np.concatenate([allocator.time_ns, np.full(len(held), end_ns)]),
        delta_bytes=np.concatenate([allocator.delta_bytes, -allocator.delta_bytes[held]]),
        requested_bytes=np.concatenate([allocator.requested_bytes, np.zeros(len(held), np.int64)]),
        owner=np.concatenate([allocator.owner, allocator.owner[held]]),
        freed_at=np.concatenate([freed_at, np.full(len(held), -1)]),
    )


def shifted(allocator: Allocator, offset_ns: int) -> Allocator:
    """The allocator with all of its events so much later."""
    return replace(
        allocator,
        time_ns=plus(allocator.time_ns, offset_ns),
        reported_ns=plus(allocator.reported_ns, offset_ns),
        untimed_ns=plus(allocator.untimed_ns, offset_ns),
    )


def _joined(parts: list[Allocator]) -> Allocator:
    """One allocator that has the rows of all of these."""
    owners = Interner[Owner]()
    renumbered = []
    rows_before = 0
    for part in parts:
        new_position = np.array([owners(owner) for owner in part.owners], np.int32)
        renumbered.append(
            replace(
                part,
                owner=new_position[part.owner],
                untimed_owner=new_position[part.untimed_owner],
                freed_at=np.where(part.freed_at < 0, -1, part.freed_at + rows_before),
            )
        )
        rows_before += len(part.time_ns)
    columns: dict[str, Any] = {
        field.name: np.concatenate([getattr(part, field.name) for part in renumbered])
        for field in fields(Allocator)
        if isinstance(getattr(parts[0], field.name), np.ndarray)
    }
    return replace(parts[0], owners=owners.values(), **columns)
