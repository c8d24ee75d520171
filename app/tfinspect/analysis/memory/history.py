"""Works out an allocator's history: whose each block is, what it is for, and the bytes in use after each row.

Every other question about a profile's memory starts from this, so it is worked out once and kept.
"""

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from enum import IntEnum
from typing import Literal, get_args

import numpy as np

from tfinspect.analysis.names import INPUT, NO_LAYER, OPTIMIZER, Phase, Place, Placer, before_rewriting, is_transfer
from tfinspect.analysis.profiles.op_table import op_places, op_types
from tfinspect.analysis.profiles.shards import map_shards
from tfinspect.analysis.profiles.steps import Window
from tfinspect.model.columns import Array, Interner, groups, run_starts
from tfinspect.model.memory import Allocator
from tfinspect.model.profile import Profile, Work

#: The time at which a block is freed that outlives the profile.
NEVER = 1 << 62
_VARIABLE = re.compile(r"Variable(V2)?|VarHandleOp|Assign(VariableOp)?")
#: An op's scratch space is freed as it ends, which may be recorded a little later.
_GRACE_NS = 20_000
#: The length of an op's call where the profile has none of its calls.
_UNTRACED = -1


class BlockKind(IntEnum):
    """What a block is for, as a number for columns. docs/memory.md describes each."""

    EARLIER = 0
    WEIGHTS = 1
    INPUT = 2
    ACTIVATIONS = 3
    GRADIENTS = 4
    WORKSPACE = 5
    OTHER = 6
    UNUSED = 7


KindName = Literal["earlier", "weights", "input", "activations", "gradients", "workspace", "other", "unused"]
#: What answers call each BlockKind.
KIND_NAMES: tuple[KindName, ...] = get_args(KindName)


@dataclass(frozen=True)
class AllocatorHistory:
    """An allocator's record, with the columns that are worked out from it."""

    allocator: Allocator
    #: For each owner: its layer and phase, its op's type, and the BlockKind of what it allocates.
    places: tuple[Place, ...]
    types: tuple[str, ...]
    owner_kind: Array
    #: For each row that allocates: its BlockKind, when it is freed, and whether it outlives the op's call.
    kind: Array
    died_ns: Array
    outlives_call: Array
    #: Each row's change in bytes, or 0 if it frees a block from before the profile.
    seen_delta: Array
    #: After each row: the sum of all rows so far, what is left of the memory from before, and all that is in use.
    traced: Array
    earlier: Array
    total: Array
    #: False where nothing tells what was in use before the profile, so that `earlier` is only a lower bound.
    knows_earlier: bool

    def rows(self, window: Window) -> slice:
        return rows_within(self.allocator.time_ns, window)

    def peak_row(self, window: Window) -> int | None:
        """The row after which the traced blocks add up to most, or None if the window has no row."""
        return highest_row(self.traced, self.rows(window))


def rows_within(time_ns: Array, window: Window) -> slice:
    """The rows of a sorted column of times that lie in a window."""
    return slice(*np.searchsorted(time_ns, window.on_host[:2]).tolist())


def highest_row(level: Array, rows: slice) -> int | None:
    """Which of these rows has the highest level, if there are any."""
    return rows.start + int(level[rows].argmax()) if rows.stop > rows.start else None


def xla_block_rows(allocator: Allocator) -> Array:
    """The rows that allocate or free a block which is split into XLA's buffers. They may repeat."""
    if allocator.xla_buffers is None:
        return np.empty(0, np.int64)
    allocating = allocator.xla_buffers.block_row
    freeing = allocator.freed_at[allocating]
    return np.concatenate([allocating, freeing[freeing < len(allocator.time_ns)]])


def histories(profile: Profile) -> Mapping[str, AllocatorHistory]:
    """The history of each allocator, by its name."""
    if not profile.memory.allocators:
        return {}
    on_demand = _HistoriesOnDemand(profile)
    return on_demand if profile.shards else dict(on_demand)


class _HistoriesOnDemand(Mapping[str, AllocatorHistory]):
    """Keeps only the history that was last asked for, since those of many hosts don't fit into memory together."""

    def __init__(self, profile: Profile) -> None:
        self._profile = profile
        self._allocators = {allocator.name: allocator for allocator in profile.memory.allocators}
        self._types = op_types(profile)
        self._places = _places_of_ops(profile, self._types)
        self._calls_ns = _longest_calls(profile)
        self._last: AllocatorHistory | None = None

    def __getitem__(self, name: str) -> AllocatorHistory:
        history = self._last
        if history is None or history.allocator.name != name:
            allocator = self._allocators[name].with_columns(np.asarray)
            history = self._last = _history(self._profile, allocator, self._types, self._places, self._calls_ns)
        return history

    def __iter__(self) -> Iterator[str]:
        return iter(self._allocators)

    def __len__(self) -> int:
        return len(self._allocators)


def _places_of_ops(profile: Profile, types: dict[str, str]) -> dict[str, Place]:
    """The layer and phase of every op, also of those that are known only from their allocations."""
    places = op_places(profile)
    untraced = {owner.op for allocator in profile.memory.allocators for owner in allocator.owners} - places.keys()
    placer = Placer(types | dict.fromkeys(untraced, ""))
    places |= {op: placer.place(op) for op in untraced}
    # An op that the graph optimizer made belongs where the one that it was made from does.
    originals = {op: before_rewriting(op) for op, place in places.items() if place.layer == NO_LAYER}
    places |= {op: places.get(first) or placer.place(first) for op, first in originals.items() if first != op}
    return places


def _longest_calls(profile: Profile) -> dict[str, int]:
    """The nanoseconds of each op's longest call."""

    def of_labels(shard: Profile) -> Array:
        longest_ns = np.zeros(len(shard.labels), np.int64)
        np.maximum.at(longest_ns, shard.label, shard.duration_ns)
        return longest_ns

    longest_of_label = np.max(list(map_shards(profile, of_labels)), axis=0)
    longest: dict[str, int] = {}
    for label, duration_ns in zip(profile.labels, longest_of_label.tolist(), strict=True):
        if label.work == Work.OP:
            longest[label.op] = max(duration_ns, longest.get(label.op, 0))
    return longest


def _kind_of_op(op: str, op_type: str, place: Place) -> BlockKind:
    if _VARIABLE.fullmatch(op_type):
        return BlockKind.WEIGHTS
    if place.layer == INPUT or is_transfer(op_type) or op == "SameWorkerRecvDone":
        return BlockKind.INPUT
    if place.layer == OPTIMIZER:
        return BlockKind.WORKSPACE
    if place.phase == Phase.FORWARD:
        return BlockKind.ACTIVATIONS
    if place.phase == Phase.BACKWARD:
        return BlockKind.GRADIENTS
    return BlockKind.OTHER


def _history(
    profile: Profile, allocator: Allocator, types: dict[str, str], places: dict[str, Place], calls_ns: dict[str, int]
) -> AllocatorHistory:
    ops = [owner.op for owner in allocator.owners]
    owner_kind = np.array([_kind_of_op(op, types.get(op, ""), places[op]) for op in ops], np.int8)
    died_ns = np.append(allocator.time_ns, NEVER)[allocator.freed_at]
    is_scratch = _is_scratch(allocator, died_ns, calls_ns)
    seen_delta = _seen_delta(allocator)
    traced = np.cumsum(allocator.delta_bytes)
    seen = np.cumsum(seen_delta)
    earlier = np.maximum(_in_use(profile, allocator, traced, seen) - seen, 0)
    return AllocatorHistory(
        allocator,
        places=tuple(places[op] for op in ops),
        types=tuple(types.get(op, "") for op in ops),
        owner_kind=owner_kind,
        kind=np.where(is_scratch, np.int8(BlockKind.WORKSPACE), owner_kind[allocator.owner]),
        died_ns=died_ns,
        outlives_call=~is_scratch,
        seen_delta=seen_delta,
        traced=traced,
        earlier=earlier,
        total=earlier + seen,
        knows_earlier=len(allocator.reported_ns) > 0 or allocator.variable_bytes is not None,
    )


def _seen_delta(allocator: Allocator) -> Array:
    """`delta_bytes`, with 0 for each free whose allocation is not in the profile."""
    # The two spare places take the values of `freed_at` that are no row: the number of rows, and -1.
    is_seen = np.append(allocator.delta_bytes > 0, [False, False])
    is_seen[allocator.freed_at] = True
    return np.where(is_seen[:-2], allocator.delta_bytes, 0)


def _is_scratch(allocator: Allocator, died_ns: Array, calls_ns: dict[str, int]) -> Array:
    """For each row, whether it allocates scratch space: a temporary block that is freed within its op's call.

    Being temporary is not enough, since an op may return such a block as its output.
    """
    call_ns = np.array([calls_ns.get(owner.op, _UNTRACED) for owner in allocator.owners], np.int64)[allocator.owner]
    is_temporary = np.array([owner.temporary for owner in allocator.owners], bool)[allocator.owner]
    is_within_call = died_ns - allocator.time_ns <= call_ns + _GRACE_NS
    is_untraced = call_ns == _UNTRACED
    if (is_temporary & is_untraced).any():  # Such a call is taken to last until another op allocates.
        is_within_call |= is_untraced & _is_freed_before_another_op_allocates(allocator)
    return is_temporary & is_within_call


def _is_freed_before_another_op_allocates(allocator: Allocator) -> Array:
    row_count = len(allocator.time_ns)
    op_numbers = Interner[str]()
    op_of_owner = np.array([op_numbers(owner.op) for owner in allocator.owners])
    allocating = np.flatnonzero(allocator.delta_bytes > 0)
    op_changes = allocating[run_starts(op_of_owner[allocator.owner[allocating]])]
    next_change = np.append(op_changes, row_count)[np.searchsorted(op_changes, allocating, "right")]
    is_freed = np.zeros(row_count, bool)
    is_freed[allocating] = allocator.freed_at[allocating] < next_change
    return is_freed


def _in_use(profile: Profile, allocator: Allocator, traced: Array, seen: Array) -> Array:
    """All the bytes in use after each row, with those from before the profile, as far as the profile tells."""
    if not len(traced) or np.array_equal(allocator.reported_ns, allocator.time_ns):
        return allocator.reported_bytes[: len(traced)]
    if len(allocator.reported_ns):
        return traced + _untraced_bytes(profile, allocator, traced)
    freed_without_being_allocated = int(seen[-1] - traced[-1])
    return traced + max(allocator.variable_bytes or 0, freed_without_being_allocated)


def _untraced_bytes(profile: Profile, allocator: Allocator, traced: Array) -> Array:
    """For each row, by how much the allocator's reports usually exceed the traced sum in that row's step.

    Step stats report only as each op ends, while others allocate, so no single report can be trusted.
    """
    traced_at_reports = np.append(0, traced)[np.searchsorted(allocator.time_ns, allocator.reported_ns, "right")]
    excess = allocator.reported_bytes - traced_at_reports
    starts_ns = np.array([step.start_ns for step in profile.steps[1:]], np.int64)
    excess_of_step = np.full(len(starts_ns) + 1, np.median(excess), np.int64)
    for step, reports in groups(np.searchsorted(starts_ns, allocator.reported_ns, "right")):
        excess_of_step[step] = np.median(excess[reports])
    return excess_of_step[np.searchsorted(starts_ns, allocator.time_ns, "right")]
