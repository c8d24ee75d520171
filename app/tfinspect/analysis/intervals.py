"""Elapsed time: how long at least one of some slices was running."""

from dataclasses import dataclass

import numpy as np

from tfinspect.model.columns import Array, stable_order, sum_by


@dataclass(frozen=True)
class Cover:
    """A union of intervals, as disjoint ones in order."""

    start_ns: Array
    end_ns: Array

    @classmethod
    def of(cls, start_ns: Array, end_ns: Array) -> "Cover":
        # Starts and ends can be sorted apart: a gap is where the nth end comes before the next start.
        starts, ends = np.sort(start_ns), np.sort(end_ns)
        gaps = np.flatnonzero(starts[1:] > ends[:-1])
        return cls(np.concatenate([starts[:1], starts[gaps + 1]]), np.concatenate([ends[gaps], ends[-1:]]))

    def __or__(self, other: "Cover") -> "Cover":
        return Cover.of(np.concatenate([self.start_ns, other.start_ns]), np.concatenate([self.end_ns, other.end_ns]))

    def within(self, start_ns: Array, end_ns: Array) -> Array:
        """How much of each of these intervals is covered."""
        return self.before(end_ns) - self.before(start_ns)

    def before(self, time_ns: Array) -> Array:
        """How much is covered up to each of these times."""
        done = np.concatenate([[0], np.cumsum(self.end_ns - self.start_ns)])
        finished = np.searchsorted(self.end_ns, time_ns, "right")
        running_since = np.append(self.start_ns, np.iinfo(np.int64).max)[finished]
        return done[finished] + (time_ns - np.minimum(running_since, time_ns))


def elapsed_by(group: Array, start_ns: Array, end_ns: Array, groups: int) -> Array:
    """For each group, the length of the union of its intervals."""
    if not len(group):
        return np.zeros(groups, np.int64)
    span = int(end_ns.max()) + 1
    if span * groups < 1 << 62:  # Each group gets a stretch of the axis to itself, so one sort serves all.
        cover = Cover.of(group * span + start_ns, group * span + end_ns)
        return sum_by(cover.start_ns // span, cover.end_ns - cover.start_ns, groups)
    members = np.split(stable_order(group), np.cumsum(np.bincount(group, minlength=groups))[:-1])
    covers = (Cover.of(start_ns[rows], end_ns[rows]) for rows in members)
    return np.array([(cover.end_ns - cover.start_ns).sum() for cover in covers])
