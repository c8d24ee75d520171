"""What each allocator did during a profile.

An allocator hands out *blocks*. Its record has a *row* for each allocation and each free, held as columns. A block's
*owner* is the op that allocated it, with the tensor in it.
"""

from collections.abc import Callable
from dataclasses import dataclass, fields, replace
from typing import Any, NamedTuple

from tfinspect.model.columns import Array

#: The owner of what was allocated outside any op.
NO_OP = "(no op)"


class Owner(NamedTuple):
    """The op that made an allocation, and the tensor in it where the profile says."""

    op: str
    dtype: str | None = None
    shape: tuple[int, ...] | None = None
    #: Whether the op asked for it as scratch space. It may still hand it on as an output.
    temporary: bool = False
    #: Whether `op` was worked out rather than recorded.
    inferred: bool = False


class XlaBuffers(NamedTuple):
    """The tensors inside the blocks that XLA allocates for a whole program, as columns, in the order of the blocks."""

    #: The allocator's row that allocated the block which the buffer lies in.
    block_row: Array
    born_ns: Array
    died_ns: Array
    bytes: Array
    owner: Array
    #: Whether it is alive when the program's buffers add up to most.
    at_fullest: Array


@dataclass(frozen=True)
class Allocator:
    """All that a profile recorded of one allocator, such as `GPU_0_bfc`."""

    name: str
    owners: tuple[Owner, ...]
    #: Allocations and frees (negative) in time order. Times are on the profile's axis.
    time_ns: Array
    delta_bytes: Array
    #: For an allocation, what was asked for; the allocator may have handed out a larger chunk.
    requested_bytes: Array
    #: A position in `owners`.
    owner: Array
    #: For an allocation, the row that frees it, or the number of rows if none does. -1 for a free.
    freed_at: Array
    #: The allocator's own reports of the bytes in use, in time order; they include what predates the profile.
    reported_ns: Array
    reported_bytes: Array
    #: With each report, the share of the free bytes that lie outside the largest free chunk, or NaN.
    fragmentation: Array
    #: Allocations known only as a total for one call of an op, with no time of release.
    untimed_ns: Array
    untimed_bytes: Array
    untimed_owner: Array
    #: None if the profile has none, or only a default that says nothing about the machine.
    limit_bytes: int | None = None
    #: In a replayed step, the batch that it was fed.
    fed_bytes: int = 0
    #: In a replayed step, that batch and the variables that were copied for it.
    variable_bytes: int | None = None
    xla_buffers: XlaBuffers | None = None

    @property
    def host(self) -> str:
        """Where a profile has several hosts, the host's name comes first in the allocator's."""
        return self.name.rpartition(" ")[0]

    def with_columns(self, convert: Callable[[Array], Array]) -> "Allocator":
        """The same with each column converted, such as by putting it on a shelf or by reading it from there."""
        names = [field.name for field in fields(self) if field.type is Array]
        columns: dict[str, Any] = {name: convert(getattr(self, name)) for name in names}
        buffers = XlaBuffers(*map(convert, self.xla_buffers)) if self.xla_buffers else None
        return replace(self, xla_buffers=buffers, **columns)


@dataclass(frozen=True)
class MemoryProfile:
    allocators: tuple[Allocator, ...] = ()
