"""Lists the blocks that were alive at one moment. They and the memory from before add up to all that was in use."""

from collections import Counter
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from tfinspect.analysis.memory.history import KIND_NAMES, NEVER, AllocatorHistory, BlockKind, KindName
from tfinspect.analysis.names import NO_LAYER
from tfinspect.model.columns import Array, sum_by
from tfinspect.model.memory import XlaBuffers

EARLIER = "(allocated before the profile)"
XLA_REST = "(unused in XLA's block)"
#: The owner of the room in one of XLA's blocks that no buffer is in.
NO_OWNER = -1


@dataclass(frozen=True)
class LiveBlock:
    """A block that is alive, or a sum of small ones."""

    op: str
    bytes: int
    kind: KindName
    layer: str = NO_LAYER
    dtype: str | None = None
    shape: tuple[int, ...] | None = None
    #: Less than `bytes` where the allocator handed out a larger chunk than was asked for.
    requested_bytes: int | None = None
    born_ns: int | None = None
    #: None if it outlives the profile.
    died_ns: int | None = None
    #: Whether this is a buffer inside XLA's block.
    in_xla: bool = False
    #: Whether its op was worked out rather than recorded.
    inferred: bool = False


@dataclass(frozen=True)
class MemoryMoment:
    """What one allocator held at one time."""

    time_ns: int
    total_bytes: int
    #: What was left from before the profile. None where the profile doesn't tell.
    earlier_bytes: int | None
    #: Largest first, and then what is no single tensor. With the earlier memory they add up to the total.
    blocks: list[LiveBlock]
    #: The bytes of each kind that has any.
    kinds: dict[str, int]


class AliveColumns(NamedTuple):
    """The blocks that are alive, as columns."""

    bytes: Array
    requested_bytes: Array
    owner: Array
    kind: Array
    born_ns: Array
    died_ns: Array
    in_xla: Array


def row_at(history: AllocatorHistory, time_ns: int) -> int:
    """The last row up to a time, or -1. Of several at that time, the one that leaves most in use, as on a chart."""
    first = int(np.searchsorted(history.allocator.time_ns, time_ns, "left"))
    stop = int(np.searchsorted(history.allocator.time_ns, time_ns, "right"))
    return first + int(history.total[first:stop].argmax()) if stop > first else stop - 1


def alive(history: AllocatorHistory, row: int, time_ns: int | None = None) -> AliveColumns:
    """The blocks that are alive after a row. XLA's are split as they are at `time_ns`, or else at their fullest."""
    allocator = history.allocator
    rows = np.flatnonzero(allocator.freed_at[: row + 1] > row)
    blocks = AliveColumns(
        bytes=allocator.delta_bytes[rows],
        requested_bytes=allocator.requested_bytes[rows],
        owner=allocator.owner[rows],
        kind=history.kind[rows],
        born_ns=allocator.time_ns[rows],
        died_ns=history.died_ns[rows],
        in_xla=np.zeros(len(rows), bool),
    )
    if allocator.xla_buffers is None:
        return blocks
    return _split_xla_blocks(history, blocks, rows, allocator.xla_buffers, time_ns)


def _split_xla_blocks(
    history: AllocatorHistory, blocks: AliveColumns, rows: Array, buffers: XlaBuffers, time_ns: int | None
) -> AliveColumns:
    """Adds the buffers that are alive in XLA's blocks, and leaves of each such block only its unused room."""
    is_alive = buffers.at_fullest if time_ns is None else (buffers.born_ns <= time_ns) & (time_ns < buffers.died_ns)
    chosen = np.flatnonzero(is_alive & np.isin(buffers.block_row, rows))
    inner = AliveColumns(
        bytes=buffers.bytes[chosen],
        requested_bytes=buffers.bytes[chosen],
        owner=buffers.owner[chosen],
        kind=history.owner_kind[buffers.owner[chosen]],
        born_ns=buffers.born_ns[chosen],
        died_ns=buffers.died_ns[chosen],
        in_xla=np.ones(len(chosen), bool),
    )
    is_xla_block = np.isin(rows, buffers.block_row)
    used_bytes = sum_by(np.searchsorted(rows, buffers.block_row[chosen]), inner.bytes, len(rows))
    outer = blocks._replace(
        bytes=blocks.bytes - used_bytes,
        requested_bytes=blocks.requested_bytes - used_bytes,
        owner=np.where(is_xla_block, NO_OWNER, blocks.owner),
        kind=np.where(is_xla_block, BlockKind.UNUSED, blocks.kind),
    )
    return AliveColumns(*(np.concatenate(pair) for pair in zip(outer, inner, strict=True)))


def moment(history: AllocatorHistory, row: int, time_ns: int | None = None, most: int | None = None) -> MemoryMoment:
    """What was alive after a row. Past the `most` largest blocks, the rest are summed by layer and kind."""
    found = alive(history, row, time_ns)
    listed = _largest_first(history, found, most)
    columns = (column[listed].tolist() for column in found)
    blocks = [_live_block(history, *values) for values in zip(*columns, strict=True)]
    blocks += _sums_of_unlisted(history, found, listed)
    kind_bytes = sum_by(found.kind, found.bytes, len(BlockKind))
    earlier_bytes = _earlier_bytes(history, row)
    kind_bytes[BlockKind.EARLIER] = earlier_bytes
    if time_ns is None:  # XLA's block is at its fullest once the last of these buffers is made.
        time_ns = int(found.born_ns[found.in_xla].max(initial=history.allocator.time_ns[row]))
    return MemoryMoment(
        time_ns,
        total_bytes=int(kind_bytes.sum()),
        earlier_bytes=earlier_bytes if earlier_bytes or history.knows_earlier else None,
        blocks=blocks,
        kinds={name: size for name, size in zip(KIND_NAMES, kind_bytes.tolist(), strict=True) if size},
    )


def _largest_first(history: AllocatorHistory, found: AliveColumns, most: int | None) -> Array:
    """The positions of the `most` largest blocks. Unused room comes last, and of equals a recorded op comes first."""
    listed = np.flatnonzero(found.bytes > 0)
    if most is not None and len(listed) > most:
        listed = listed[np.argpartition(-found.bytes[listed], most)[:most]]
    # The spare place at the end is the one that NO_OWNER points to.
    is_inferred = np.array([*(owner.inferred for owner in history.allocator.owners), False])[found.owner[listed]]
    kind = found.kind[listed]
    return listed[np.lexsort((kind, is_inferred, -found.bytes[listed], kind == BlockKind.UNUSED))]


def _sums_of_unlisted(history: AllocatorHistory, found: AliveColumns, listed: Array) -> list[LiveBlock]:
    """One entry for each layer and kind that has blocks beyond the listed ones, so that a layer's total is whole."""
    rest = np.setdiff1d(np.flatnonzero(found.bytes), listed)
    owner_and_kind = found.owner[rest].astype(np.int64) * len(BlockKind) + found.kind[rest]
    pairs, pair_of_block = np.unique(owner_and_kind, return_inverse=True)
    sums = Counter[tuple[str, KindName]]()
    for pair, size in zip(pairs.tolist(), sum_by(pair_of_block, found.bytes[rest], len(pairs)).tolist(), strict=True):
        owner, kind = divmod(pair, len(BlockKind))
        sums[NO_LAYER if owner == NO_OWNER else history.places[owner].layer, KIND_NAMES[kind]] += size
    return [LiveBlock(f"(smaller blocks: {kind})", size, kind, layer) for (layer, kind), size in sums.most_common()]


def _earlier_bytes(history: AllocatorHistory, row: int) -> int:
    """What is left from before the profile after a row. Before the first row, that is all that is in use."""
    if row >= 0:
        return int(history.earlier[row])
    if not len(history.total):
        return 0
    return max(int(history.total[0] - history.allocator.delta_bytes[0]), 0)


def _live_block(
    history: AllocatorHistory,
    size: int,
    requested: int,
    owner: int,
    kind: int,
    born_ns: int,
    died_ns: int,
    in_xla: bool,
) -> LiveBlock:
    """Makes a block from one row of AliveColumns."""
    end_ns = None if died_ns == NEVER else died_ns
    if owner == NO_OWNER:
        return LiveBlock(XLA_REST, size, KIND_NAMES[kind], requested_bytes=requested, born_ns=born_ns, died_ns=end_ns)
    op, dtype, shape, _, inferred = history.allocator.owners[owner]
    layer = history.places[owner].layer
    return LiveBlock(op, size, KIND_NAMES[kind], layer, dtype, shape, requested, born_ns, end_ns, in_xla, inferred)
