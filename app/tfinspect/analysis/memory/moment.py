"""What was alive at one moment."""

from dataclasses import dataclass

import numpy as np

from tfinspect.analysis.memory.ledger import NEVER, Kind, Ledger
from tfinspect.analysis.names import NO_LAYER
from tfinspect.model.columns import Array, sum_by

EARLIER, XLA_REST = "(allocated before the profile)", "(unused in XLA's block)"


@dataclass(frozen=True)
class Block:
    op: str
    bytes: int
    kind: str
    layer: str = NO_LAYER
    dtype: str | None = None
    shape: tuple[int, ...] | None = None
    #: Less than `bytes` where the allocator handed out a larger chunk than was asked for.
    requested_bytes: int | None = None
    born_ns: int | None = None
    #: None if it outlives the profile.
    died_ns: int | None = None
    #: Whether this is a buffer inside XLA's block, and whether its op was worked out rather than recorded.
    in_xla: bool = False
    inferred: bool = False


@dataclass(frozen=True)
class Moment:
    time_ns: int
    total_bytes: int
    #: None where the profile doesn't tell.
    earlier_bytes: int | None
    #: Largest first, and then what is no single tensor. With the earlier memory they add up to the total.
    blocks: list[Block]
    kinds: dict[str, int]


@dataclass(frozen=True)
class Alive:
    """Columns. An owner of -1 is the rest of one of XLA's blocks."""

    bytes: Array
    requested_bytes: Array
    owner: Array
    kind: Array
    born_ns: Array
    died_ns: Array
    in_xla: Array


def row_at(ledger: Ledger, time_ns: int) -> int:
    """Of several events at one time, the one that leaves most in use: that is the point on the chart."""
    first, stop = (int(np.searchsorted(ledger.allocator.time_ns, time_ns, side)) for side in ("left", "right"))
    return first + int(ledger.total[first:stop].argmax()) if stop > first else stop - 1


def alive(ledger: Ledger, row: int, time_ns: int | None = None) -> Alive:
    """After this row. Without a time, XLA's blocks are split as they are at their fullest."""
    allocator, parts = ledger.allocator, ledger.allocator.parts
    rows = np.flatnonzero(allocator.freed_at[: row + 1] > row)
    of_rows = (allocator.delta_bytes, allocator.requested_bytes, allocator.owner, ledger.kind, allocator.time_ns)
    columns = [column[rows] for column in (*of_rows, ledger.died_ns)] + [np.zeros(len(rows), bool)]
    if parts is None:
        return Alive(*columns)
    in_time = parts.at_fullest if time_ns is None else (parts.born_ns <= time_ns) & (time_ns < parts.died_ns)
    inside = np.flatnonzero(in_time & np.isin(parts.lump, rows))
    sizes, owner, is_lump = parts.bytes[inside], parts.owner[inside], np.isin(rows, parts.lump)
    split = sum_by(np.searchsorted(rows, parts.lump[inside]), sizes, len(rows))
    columns[0], columns[1] = columns[0] - split, columns[1] - split
    columns[2][is_lump], columns[3][is_lump] = -1, Kind.UNUSED
    times = parts.born_ns[inside], parts.died_ns[inside]
    inner = (sizes, sizes, owner, ledger.owner_kind[owner], *times, np.ones(len(inside), bool))
    return Alive(*map(np.concatenate, zip(columns, inner, strict=True)))


def moment(ledger: Ledger, row: int, time_ns: int | None = None, most: int | None = None) -> Moment:
    """Past the `most` largest blocks, each kind has one row for the rest."""
    found = alive(ledger, row, time_ns)
    is_inferred = np.array([*(owner.inferred for owner in ledger.allocator.owners), False])
    listed = np.flatnonzero(found.bytes > 0)
    if most is not None and len(listed) > most:
        listed = listed[np.argpartition(-found.bytes[listed], most)[:most]]
    kind, owner = found.kind[listed], found.owner[listed]
    listed = listed[np.lexsort((kind, is_inferred[owner], -found.bytes[listed], kind == Kind.UNUSED))]
    blocks = [
        _block(ledger, *values) for values in zip(*(c[listed].tolist() for c in vars(found).values()), strict=True)
    ]
    kinds = sum_by(found.kind, found.bytes, len(Kind))
    rest = kinds - sum_by(found.kind[listed], found.bytes[listed], len(Kind))
    blocks += [Block(f"(smaller blocks: {k.name.lower()})", int(rest[k]), k.name.lower()) for k in Kind if rest[k]]
    before_any = int(ledger.total[0] - ledger.allocator.delta_bytes[0]) if len(ledger.total) else 0
    kinds[Kind.EARLIER] = earlier = int(ledger.earlier[row]) if row >= 0 else max(before_any, 0)
    if time_ns is None:  # XLA's block is at its fullest once the last of these buffers is made.
        time_ns = int(found.born_ns[found.in_xla].max(initial=ledger.allocator.time_ns[row]))
    return Moment(
        time_ns,
        int(kinds.sum()),
        earlier if earlier or ledger.knows_earlier else None,
        blocks,
        {kind.name.lower(): int(kinds[kind]) for kind in Kind if kinds[kind]},
    )


def _block(
    ledger: Ledger, size: int, requested: int, owner: int, kind: int, born_ns: int, died_ns: int, in_xla: bool
) -> Block:
    life = born_ns, None if died_ns == NEVER else died_ns
    if owner < 0:
        return Block(XLA_REST, size, Kind(kind).name.lower(), NO_LAYER, None, None, requested, *life)
    op, dtype, shape, _, inferred = ledger.allocator.owners[owner]
    layer = ledger.places[owner].layer
    return Block(op, size, Kind(kind).name.lower(), layer, dtype, shape, requested, *life, in_xla, inferred)
