"""What each allocator did during a profile."""

from dataclasses import dataclass
from typing import NamedTuple

from tfinspect.model.columns import Array


class Owner(NamedTuple):
    """The op that made an allocation, and the tensor in it where the profile says."""

    op: str
    dtype: str | None = None
    shape: tuple[int, ...] | None = None


@dataclass(frozen=True)
class Allocator:
    name: str
    owners: tuple[Owner, ...]
    #: Allocations and frees (negative) in time order. Times are on the profile's axis.
    time_ns: Array
    delta_bytes: Array
    owner: Array
    #: For an allocation, the row that frees it, or the number of rows if none does. -1 for a free.
    freed_at: Array
    #: The allocator's own reports of the bytes in use, in time order; they include what predates the profile.
    reported_ns: Array
    reported_bytes: Array
    #: Allocations known only as a total for one call of an op, with no time of release.
    untimed_ns: Array
    untimed_bytes: Array
    untimed_owner: Array


@dataclass(frozen=True)
class MemoryProfile:
    allocators: tuple[Allocator, ...] = ()
