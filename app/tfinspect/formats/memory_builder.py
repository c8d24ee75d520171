"""Collects allocator events from any trace format, and pairs each allocation with its free."""

from array import array
from collections import defaultdict

import numpy as np

from tfinspect.model.columns import Array, Interner
from tfinspect.model.memory import Allocator, MemoryProfile, Owner


class AllocatorBuilder:
    def __init__(self) -> None:
        self.owner: Interner[Owner] = Interner()
        self._events = array("q")
        self._reports = array("q")
        self._untimed = array("q")

    def add_event(self, time_ns: int, delta_bytes: int, owner: int, block: int) -> None:
        """A free belongs to the allocation with the same `block` that comes just before it."""
        self._events.extend((time_ns, delta_bytes, owner, block))

    def add_columns(self, time_ns: Array, delta_bytes: Array, owner: Array, block: Array, in_use_bytes: Array) -> None:
        """Many events, each with the allocator's report, or a negative number for none."""
        self._events.frombytes(np.column_stack([time_ns, delta_bytes, owner, block])[delta_bytes != 0].tobytes())
        self._reports.frombytes(np.column_stack([time_ns, in_use_bytes])[in_use_bytes >= 0].tobytes())

    def first_ns(self) -> list[int]:
        return [
            int(np.frombuffer(rows, np.int64)[::width].min())
            for rows, width in ((self._events, 4), (self._reports, 2))
            if rows
        ]

    def add_report(self, time_ns: int, in_use_bytes: int) -> None:
        self._reports.extend((time_ns, in_use_bytes))

    def add_untimed(self, time_ns: int, size_bytes: int, owner: int) -> None:
        self._untimed.extend((time_ns, size_bytes, owner))

    def build(self, name: str, origin_ns: int) -> Allocator:
        time_ns, delta_bytes, owner, block = _in_time_order(self._events, 4, origin_ns)
        reported_ns, reported_bytes = _in_time_order(self._reports, 2, origin_ns)
        untimed_ns, untimed_bytes, untimed_owner = _in_time_order(self._untimed, 3, origin_ns)
        freed_at = np.where(delta_bytes > 0, len(block), -1)
        order = np.argsort(block, kind="stable")
        earlier, later = order[:-1], order[1:]
        paired = (block[earlier] == block[later]) & (delta_bytes[earlier] > 0) & (delta_bytes[later] < 0)
        freed_at[earlier[paired]] = later[paired]
        owner[later[paired]] = owner[earlier[paired]]  # A free is recorded under whichever op was running.
        return Allocator(
            name,
            self.owner.values(),
            time_ns,
            delta_bytes,
            owner,
            freed_at,
            reported_ns,
            reported_bytes,
            untimed_ns,
            untimed_bytes,
            untimed_owner,
        )


class MemoryBuilder:
    def __init__(self) -> None:
        self.allocators: defaultdict[str, AllocatorBuilder] = defaultdict(AllocatorBuilder)

    def build(self, origin_ns: int) -> MemoryProfile:
        built = (builder.build(name, origin_ns) for name, builder in self.allocators.items())
        return MemoryProfile(tuple(a for a in built if len(a.time_ns) or len(a.reported_ns) or len(a.untimed_ns)))


def _in_time_order(rows: "array[int]", width: int, origin_ns: int) -> Array:
    table = np.frombuffer(rows, np.int64).reshape(-1, width)
    columns = table[np.argsort(table[:, 0], kind="stable")].T.copy()
    columns[0] = np.maximum(columns[0] - origin_ns, 0)
    return columns
