"""Elapsed time: how long at least one of some slices was running.

Durations can't just be added up, because slices overlap. Two ops that ran side by side from 0 to 10 and from 5 to 12
have a summed time of 17, but an elapsed time of 12.
"""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from tfinspect.model.columns import Array, groups, stable_order

#: Products below this are safe in 64-bit arithmetic, with room to add to them.
SAFE_INTEGER = 1 << 62


@dataclass(frozen=True)
class Cover:
    """The moments that some intervals cover, kept as intervals that are in order and don't touch."""

    start_ns: Array
    end_ns: Array

    @classmethod
    def empty(cls) -> "Cover":
        return cls(np.empty(0, np.int64), np.empty(0, np.int64))

    @classmethod
    def of(cls, start_ns: Array, end_ns: Array) -> "Cover":
        """Equals going through the intervals by start, and joining each to the one before if they meet.

        It needs no loop, because starts and ends can be sorted apart: there is a gap wherever the nth end comes before
        the start after the nth. The stable sort is the quick one here, since each lane's times are nearly in order.
        """
        starts = np.sort(start_ns, kind="stable")
        ends = np.sort(end_ns, kind="stable")
        gaps = np.flatnonzero(starts[1:] > ends[:-1])
        return cls(np.concatenate([starts[:1], starts[gaps + 1]]), np.concatenate([ends[gaps], ends[-1:]]))

    def __or__(self, other: "Cover") -> "Cover":
        """The moments that either covers."""
        if not len(other.start_ns):
            return self
        return Cover.of(np.concatenate([self.start_ns, other.start_ns]), np.concatenate([self.end_ns, other.end_ns]))

    def __and__(self, other: "Cover") -> "Cover":
        """The moments that both cover."""
        return (self._gaps() | other._gaps())._gaps()

    def __sub__(self, other: "Cover") -> "Cover":
        """The moments that this covers and the other doesn't."""
        return (self._gaps() | other)._gaps()

    def _gaps(self) -> "Cover":
        start_ns, end_ns = np.append(-SAFE_INTEGER, self.end_ns), np.append(self.start_ns, SAFE_INTEGER)
        return Cover(start_ns[start_ns < end_ns], end_ns[start_ns < end_ns])

    @property
    def total_ns(self) -> int:
        return int((self.end_ns - self.start_ns).sum())

    def holds(self, time_ns: Array) -> Array:
        """Whether each of these moments is covered."""
        return self.within(time_ns, time_ns + 1) > 0

    def within(self, start_ns: Array, end_ns: Array) -> Array:
        """How much of each of these intervals is covered."""
        return self.before(end_ns) - self.before(start_ns)

    def before(self, time_ns: Array) -> Array:
        """How much is covered up to each of these times: the intervals that have ended, and a part of the next."""
        running_total_ns, starts_ns = self._lookup
        ended = np.searchsorted(self.end_ns, time_ns, "right")
        return running_total_ns[ended] + (time_ns - np.minimum(starts_ns[ended], time_ns))

    @cached_property
    def _lookup(self) -> tuple[Array, Array]:
        """For each number of intervals that have ended: how much they cover, and when the next starts."""
        never = np.iinfo(np.int64).max
        return np.concatenate([[0], np.cumsum(self.end_ns - self.start_ns)]), np.append(self.start_ns, never)


def united(covers: Iterable[Cover]) -> Cover:
    """The moments that any of these covers. They are joined as they come, so not all are in memory at once."""
    covered = Cover.empty()
    waiting: list[Cover] = []
    for each in covers:
        waiting.append(each)
        # To wait until as much has come as there is keeps the work linear where they don't overlap.
        if sum(len(own.start_ns) for own in waiting) >= len(covered.start_ns):
            covered, waiting = _joined([covered, *waiting]), []
    return _joined([covered, *waiting])


def _joined(covers: list[Cover]) -> Cover:
    covers = [each for each in covers if len(each.start_ns)] or covers[:1]
    if len(covers) == 1:
        return covers[0]
    starts_ns, ends_ns = [each.start_ns for each in covers], [each.end_ns for each in covers]
    return Cover.of(np.concatenate(starts_ns), np.concatenate(ends_ns))


def covers_by(group: Array, start_ns: Array, end_ns: Array) -> tuple[Array, Array, Array]:
    """Equals `Cover.of` each group's intervals in turn. Returns the group, start and end of all the covers' intervals.

    There may be a hundred thousand groups. So each is moved to a stretch of the time axis of its own, where one
    `Cover.of` serves them all, and is then moved back.
    """
    stretch_ns = int(end_ns.max(initial=0)) + 1
    group_count = int(group.max(initial=0)) + 1
    if stretch_ns * group_count >= SAFE_INTEGER:
        return _covers_one_by_one(group, start_ns, end_ns)
    order = stable_order(group)
    shift_ns = group[order] * stretch_ns
    shifted = Cover.of(shift_ns + start_ns[order], shift_ns + end_ns[order])
    group, start_ns = np.divmod(shifted.start_ns, stretch_ns)
    return group, start_ns, start_ns + (shifted.end_ns - shifted.start_ns)


def _covers_one_by_one(group: Array, start_ns: Array, end_ns: Array) -> tuple[Array, Array, Array]:
    covers = {number: Cover.of(start_ns[members], end_ns[members]) for number, members in groups(group)}
    return (
        np.concatenate([np.full(len(covered.start_ns), number) for number, covered in covers.items()]),
        np.concatenate([covered.start_ns for covered in covers.values()]),
        np.concatenate([covered.end_ns for covered in covers.values()]),
    )
