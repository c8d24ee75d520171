"""Finds the tensors inside the one block that XLA allocates for a whole program, and when each is alive.

The allocator sees only the block. The compiler's plan for it, an *arena*, lists the buffers in the order of their
instructions. A block is matched to an arena by its size, and a buffer gets its times from when its instruction ran.
"""

from dataclasses import replace

import numpy as np

from tfinspect.analysis.profiles.hlo import attribute
from tfinspect.analysis.profiles.shards import map_shards
from tfinspect.model.columns import Array, Interner
from tfinspect.model.hlo import Arena
from tfinspect.model.memory import Allocator, MemoryProfile, Owner, XlaBuffers
from tfinspect.model.profile import Profile
from tfinspect.model.stored_columns import Keep, keeper

#: The runtime may add this much to an arena for alignment.
_SLACK_BYTES = 256
#: A smaller block is too easily another program's.
_SMALLEST_BLOCK_BYTES = 4096
#: A buffer below this share of its block is not listed.
_SMALLEST_SHARE = 1e-4


def with_xla_buffers(profile: Profile) -> Profile:
    """The profile with each allocator's `xla_buffers` filled in. Its arenas are then no longer needed."""
    if not profile.arenas:
        return profile
    keep = keeper(on_shelf=bool(profile.shards))

    def of_shard(shard: Profile) -> dict[str, Allocator]:
        hosts = {shard.lanes[lane].host for lane in np.flatnonzero(np.bincount(shard.lane)).tolist()}
        return {each.name: _with_buffers(shard, each, keep) for each in profile.memory.allocators if each.host in hosts}

    done = {name: each for found in map_shards(profile, of_shard) for name, each in found.items()}
    # A host without any slice is in no shard, and any will do for it.
    allocators = tuple(
        done.get(each.name) or _with_buffers(profile.shard_with(0), each, keep) for each in profile.memory.allocators
    )
    return replace(profile, memory=MemoryProfile(allocators), arenas={})


def _with_buffers(profile: Profile, stored: Allocator, keep: Keep) -> Allocator:
    allocator = stored.with_columns(np.asarray)
    owners = Interner[Owner]()
    for owner in allocator.owners:
        owners(owner)
    is_plain_bytes = np.array([owner.dtype in (None, "uint8") for owner in allocator.owners], bool)
    is_unmatched = is_plain_bytes[allocator.owner] & (allocator.requested_bytes >= _SMALLEST_BLOCK_BYTES)
    blocks: list[XlaBuffers] = []
    for module, arenas in profile.arenas.items():
        for arena in arenas:
            extra_bytes = allocator.requested_bytes - arena.bytes
            rows = np.flatnonzero(is_unmatched & (extra_bytes >= 0) & (extra_bytes <= _SLACK_BYTES))
            if len(rows):
                is_unmatched[rows] = False
                plan = _Plan(profile, allocator.host, module, arena, owners)
                blocks += [plan.buffers(row, *_lifetime(profile, allocator, row)) for row in rows.tolist()]
    blocks = sorted((block for block in blocks if len(block.bytes)), key=lambda block: block.block_row[0])
    if not blocks:
        return stored
    columns = (keep(np.concatenate(pieces)) for pieces in zip(*blocks, strict=True))
    return replace(stored, owners=owners.values(), xla_buffers=XlaBuffers(*columns))


def _lifetime(profile: Profile, allocator: Allocator, row: int) -> tuple[int, int]:
    """From just after a block was allocated until it was freed."""
    first_ns = int(allocator.time_ns[row]) + 1
    freeing_row = allocator.freed_at[row]
    last_ns = int(allocator.time_ns[freeing_row]) if freeing_row < len(allocator.time_ns) else profile.end_ns + 1
    return first_ns, max(last_ns, first_ns)


class _Plan:
    """One arena's buffers as columns, and the times at which their instructions ran."""

    def __init__(self, profile: Profile, host: str, module: str, arena: Arena, owners: Interner[Owner]) -> None:
        """Adds the buffers' owners to `owners`."""
        self._sizes = np.array([buffer.bytes for buffer in arena.buffers])
        #: For each buffer, the first one that is made after it has died.
        self._outlived_by = np.array([buffer.outlived_by for buffer in arena.buffers])
        self._at_fullest = _alive_at_fullest(self._sizes, self._outlived_by)
        self._is_listed = self._sizes >= arena.bytes * _SMALLEST_SHARE
        self._owner = np.array([owners(owner) for owner in _buffer_owners(profile, module, arena)])
        instructions = Interner[str]()
        self._instruction = np.array([instructions(buffer.instruction) for buffer in arena.buffers])
        self._instruction_count = len(instructions.values())
        self._run_ns, self._run_instruction = _instruction_runs(profile, host, module, instructions.values())

    def buffers(self, block_row: int, first_ns: int, last_ns: int) -> XlaBuffers:
        """The buffers of one block, which is alive between these times."""
        count = len(self._sizes)
        began_ns = self._first_runs(first_ns, last_ns)
        is_timed = began_ns < last_ns
        if self._sizes[is_timed].sum() > self._sizes.sum() / 2:
            # Instructions overlap and overtake each other, but the layout only holds in the compiler's order.
            born_ns = np.maximum.accumulate(np.where(is_timed, began_ns, first_ns))
            died_ns = np.append(born_ns, last_ns)[self._outlived_by]
            is_kept = self._is_listed
        else:  # A device runs the program after the host has given the block back.
            born_ns = np.full(count, first_ns)
            died_ns = np.full(count, last_ns)
            is_kept = self._is_listed & self._at_fullest
        columns = (np.full(count, block_row), born_ns, died_ns, self._sizes, self._owner, self._at_fullest)
        return XlaBuffers(*(column[is_kept] for column in columns))

    def _first_runs(self, first_ns: int, last_ns: int) -> Array:
        """For each buffer, when its instruction first began between these times, or `last_ns` if it didn't."""
        runs = slice(*np.searchsorted(self._run_ns, [first_ns, last_ns]))
        began_ns = np.full(self._instruction_count, last_ns)
        np.minimum.at(began_ns, self._run_instruction[runs], self._run_ns[runs])
        return began_ns[self._instruction]


def _alive_at_fullest(sizes: Array, outlived_by: Array) -> Array:
    """For each buffer, whether it is alive when they add up to most."""
    freed_bytes = np.bincount(outlived_by, sizes, len(sizes) + 1)[:-1]
    fullest = int(np.argmax(np.cumsum(sizes) - np.cumsum(freed_bytes)))
    return (np.arange(len(sizes)) <= fullest) & (outlived_by > fullest)


def _buffer_owners(profile: Profile, module: str, arena: Arena) -> list[Owner]:
    """The TensorFlow op behind each buffer, or else its instruction."""
    origins = attribute(profile.modules[module])
    owners = []
    for buffer in arena.buffers:
        op, _, inferred = origins.get(buffer.instruction, (buffer.instruction, "", False))
        owners.append(Owner(op, buffer.dtype, buffer.shape, inferred=inferred))
    return owners


def _instruction_runs(profile: Profile, host: str, module: str, instructions: tuple[str, ...]) -> tuple[Array, Array]:
    """A host's runs of these instructions in time order: when each began, and its instruction's place among them."""
    positions = {name: position for position, name in enumerate(instructions)}
    module_names = (module, module.rpartition("(")[0])  # With and without its id, as in `train_step(7)`.
    instruction_of_label = np.array(
        [positions.get(label.instruction, -1) if label.module in module_names else -1 for label in profile.labels],
        np.int64,
    )
    slices = np.flatnonzero(instruction_of_label[profile.label] >= 0)
    slices = slices[np.array([lane.host == host for lane in profile.lanes], bool)[profile.lane[slices]]]
    slices = slices[np.argsort(profile.start_ns[slices], kind="stable")]
    return profile.start_ns[slices], instruction_of_label[profile.label[slices]]
