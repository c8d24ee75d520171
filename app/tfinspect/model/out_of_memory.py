"""What a log says about an allocation that failed. Whatever it doesn't say is None."""

from collections import Counter
from dataclasses import dataclass, field
from typing import NamedTuple

#: The allocator hands out multiples of this.
GRAIN_BYTES = 256


class Stretch(NamedTuple):
    """A chunk, or several neighbours that are too small to draw."""

    region: int
    bytes: int
    used_bytes: int
    chunks: int


@dataclass
class Failure:
    #: The line of the log where it begins, from 1.
    line: int
    allocator: str | None = None
    op: str | None = None
    dtype: str | None = None
    shape: tuple[int, ...] | None = None
    #: As the allocator rounded it.
    requested_bytes: int | None = None
    limit_bytes: int | None = None
    in_use_bytes: int | None = None
    largest_free_bytes: int | None = None
    #: What the allocator had claimed from the device so far, and what the driver said was left there.
    pool_bytes: int | None = None
    device_free_bytes: int | None = None
    #: Whether it was the driver that refused, when the allocator asked for more.
    by_driver: bool = False
    #: Whether lines of the list of chunks were lost, so that the map and the sizes show only a part.
    lacks_chunks: bool = False
    #: Whether the allocator wrote its state, or there is only the error.
    has_dump: bool = False
    #: Whether XLA asked, for a whole program at once.
    by_xla: bool = False
    #: The number of chunks in use, by size.
    sizes: Counter[int] = field(default_factory=Counter)
    #: In the order of their addresses.
    chunk_map: list[Stretch] = field(default_factory=list)


@dataclass(frozen=True)
class Log:
    failures: tuple[Failure, ...]
    #: The one that the last error is about, else the last.
    fatal: int
    #: Failures in the middle of a long log that were not kept.
    left_out: int
    #: Warnings that an op did without a workspace that it would have liked.
    harmless: int


def rounded(size_bytes: int) -> int:
    return -(-size_bytes // GRAIN_BYTES) * GRAIN_BYTES
