"""The two numbers of an op table that can't be added up shard by shard: percentiles, and elapsed time.

Both need all rows of a group at once, but not all groups. So each shard's rows are put on a shelf in the order of their
groups, and are then read back a few groups at a time, from all shards.
"""

from collections.abc import Iterator

import numpy as np

from tfinspect.analysis.profiles.intervals import Cover, covers_by, united
from tfinspect.analysis.profiles.timing import interpolate_percentiles, percentiles
from tfinspect.model.columns import Array, stable_order, sum_by
from tfinspect.model.stored_columns import Shelf

#: Groups are read back in batches of about this many rows.
BATCH_ROWS = 4 << 20
_Columns = tuple[Array, ...]


class _ShelvedGroups:
    """The rows of all shards. Each has a group, which is its first column."""

    def __init__(self, size: int) -> None:
        self._size = size
        self._shelf = Shelf()
        #: For each shard: where the rows of each group begin, and its columns.
        self._shards: list[tuple[Array, _Columns]] = []
        self._counts = np.zeros(size, np.int64)

    def add(self, *columns: Array) -> None:
        counts = np.bincount(columns[0], minlength=self._size)
        self._counts += counts
        order = stable_order(columns[0])
        starts = np.append(0, np.cumsum(counts))
        self._shards.append((starts, tuple(self._shelf.put(column[order]) for column in columns)))

    def batches(self) -> Iterator[range]:
        """Consecutive groups that have few enough rows together. A group that has more comes alone."""
        ends = np.cumsum(self._counts)
        first = 0
        while first < self._size:
            limit = ends[first] - self._counts[first] + BATCH_ROWS
            end = max(int(np.searchsorted(ends, limit, "right")), first + 1)
            yield range(first, end)
            first = end

    def pieces(self, batch: range) -> Iterator[_Columns]:
        """The rows of these groups, from one shard at a time."""
        for starts, columns in self._shards:
            yield tuple(column[starts[batch.start] : starts[batch.stop]] for column in columns)

    def joined(self, batch: range) -> _Columns:
        return tuple(map(np.concatenate, zip(*self.pieces(batch), strict=True)))


class Durations:
    """The durations of the calls of `size` groups. Unless they are `sharded`, they are added in one go."""

    def __init__(self, size: int, sharded: bool) -> None:
        self.calls = np.zeros(size, np.int64)
        self.total_ns = np.zeros(size, np.int64)
        self._longest_ns = 0
        self._shelved = _ShelvedGroups(size) if sharded else None

    def add(self, group: Array, duration_ns: Array) -> None:
        self.calls += np.bincount(group, minlength=len(self.calls))
        self.total_ns += sum_by(group, duration_ns, len(self.calls))
        if self._shelved:
            self._shelved.add(group, duration_ns)
            self._longest_ns = max(self._longest_ns, int(np.abs(duration_ns).max(initial=0)))
        else:
            self._only = group, duration_ns

    def percentiles(self, shares: tuple[float, ...]) -> Array:
        """A row for each share, and a column for each group."""
        if not self._shelved:
            return percentiles(*self._only, len(self.calls), shares)
        table = np.zeros((len(shares), len(self.calls)))
        for batch in self._shelved.batches():
            if len(batch) > 1:
                group, duration_ns = self._shelved.joined(batch)
                found = percentiles(group - batch.start, duration_ns, len(batch), shares)
            else:
                found = interpolate_percentiles(self._sorted(self._shelved, batch), self.calls[batch], shares)
            table[:, batch] = found
        return table

    def _sorted(self, shelved: _ShelvedGroups, batch: range) -> Array:
        """The durations of one group, which may have most of a profile's calls, in as little memory as will do."""
        fits_32_bits = self._longest_ns <= np.iinfo(np.int32).max
        ordered = np.empty(self.calls[batch.start], np.int32 if fits_32_bits else np.int64)
        filled = 0
        for _, duration_ns in shelved.pieces(batch):
            ordered[filled : filled + len(duration_ns)] = duration_ns
            filled += len(duration_ns)
        ordered.sort()
        return ordered


class GroupCovers:
    """When each of `size` groups was running on any host. Unless they are `sharded`, they are added in one go."""

    def __init__(self, size: int, sharded: bool) -> None:
        self._size = size
        self._shelved = _ShelvedGroups(size) if sharded else None

    def add(self, group: Array, start_ns: Array, end_ns: Array) -> None:
        """Adds what `covers_by` gave for one shard."""
        if self._shelved:
            self._shelved.add(group, start_ns, end_ns - start_ns)
        else:
            self._only = group, start_ns, end_ns

    def elapsed_ns(self, steps: Cover) -> tuple[Array, Array]:
        """For each group, how long it was running, and how much of that lies in the steps."""
        elapsed_ns, in_steps_ns = np.zeros((2, self._size), np.int64)
        for group, start_ns, end_ns in self._united(self._shelved) if self._shelved else [self._only]:
            elapsed_ns += sum_by(group, end_ns - start_ns, self._size)
            in_steps_ns += sum_by(group, steps.within(start_ns, end_ns), self._size)
        return elapsed_ns, in_steps_ns

    def _united(self, shelved: _ShelvedGroups) -> Iterator[tuple[Array, Array, Array]]:
        for batch in shelved.batches():
            if len(batch) > 1:
                group, start_ns, length_ns = shelved.joined(batch)
                yield covers_by(group, start_ns, start_ns + length_ns)
            else:
                pieces = shelved.pieces(batch)
                covered = united(Cover(start_ns, start_ns + length_ns) for _, start_ns, length_ns in pieces)
                yield np.full(len(covered.start_ns), batch.start), covered.start_ns, covered.end_ns
