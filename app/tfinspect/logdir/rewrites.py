"""Finds out whether the bytes that were read from a growing file are still the ones in it.

Only reading them again can prove that, since a file that is rewritten in place, and longer, gets the same stamp as
one that was appended to. `Checksum` and `Check` do the proving, which is much quicker than parsing, and `Schedule`
decides when it is worth its cost.
"""

import numpy as np

from tfinspect.formats.io.crc import crc32c
from tfinspect.formats.io.files import File
from tfinspect.formats.io.folders import Stamp
from tfinspect.model.columns import Array

_PIECE_BYTES = 1 << 20
#: How much a check reads before other files get their turn.
_TURN_BYTES = 16 << 20
#: A file up to this size is checked whenever it changes.
_SMALL_BYTES = 256 << 10
#: A file up to this size is checked whenever it changes without growing.
_CHEAP_BYTES = 64 << 20
#: A file that has grown must rest for this long before it is checked, and for longer if it is large.
_LEAST_REST_SECONDS = 2
_BYTES_PER_REST_SECOND = 8 << 20
#: A file that never rests is checked after this many times the rest that its size calls for.
_MOST_RESTS = 100


class Checksum:
    """The CRC of a file from its start, as far as it has been read."""

    def __init__(self) -> None:
        self.size = 0
        self.crc = 0

    def add(self, offset: int, data: Array) -> None:
        """Take in the part of `data`, which was read at `offset`, that continues what is covered so far."""
        if offset <= self.size < offset + len(data):
            self._extend(data[self.size - offset :])

    def _extend(self, data: Array) -> None:
        self.crc = crc32c(data, self.crc)
        self.size += len(data)


class ChecksummedFile(File):
    """An open file that adds each block to a checksum as it is read, so that it covers the very bytes parsed."""

    def __init__(self, file: File, checksum: Checksum) -> None:
        super().__init__(file.path, file.size)
        self._file = file
        self._checksum = checksum

    def read(self, offset: int, length: int) -> bytes:
        return self._file.read(offset, length)

    def read_into(self, offset: int, target: Array | bytearray) -> int:
        count = self._file.read_into(offset, target)
        self._checksum.add(offset, np.asarray(target)[:count])
        return count


class Check:
    """Reads a file again, a turn at a time, as far as a checksum reaches."""

    def __init__(self, expected: Checksum) -> None:
        self._expected = expected
        self._found = Checksum()

    def take_turn(self, file: File) -> bool | None:
        """Return whether the file still has the same bytes, or None while there is more to read."""
        end = min(self._found.size + _TURN_BYTES, self._expected.size)
        buffer = np.empty(min(_PIECE_BYTES, end), np.uint8)
        while (offset := self._found.size) < end:
            count = file.read_into(offset, buffer[: end - offset])
            if not count:
                return False
            self._found.add(offset, buffer[:count])
        if end < self._expected.size:
            return None
        return self._found.crc == self._expected.crc


class Schedule:
    """Decides when a file that has changed is checked: at once, unless it is large and may only have grown.

    Such a file is checked when it has come to rest, which is after twice the longest pause that its writer has made.
    Times are seconds on a monotonic clock.
    """

    def __init__(self) -> None:
        self._is_urgent = False
        self._unchecked_since: float | None = None
        self._last_change: float | None = None
        self._longest_pause = 0.0

    def note_change(self, old: Stamp, new: Stamp, is_damaged: bool, now: float) -> None:
        if new.is_surely_another_file(old) or new.size < old.size or old.size <= _SMALL_BYTES:
            self._is_urgent = True
        elif new.size == old.size:
            # A network mount reports the time of a write later than its size, so this may belong to the last growth.
            follows_growth = self._unchecked_since is not None
            self._is_urgent |= new.size <= _CHEAP_BYTES or is_damaged or not follows_growth
        if self._last_change is not None:
            self._longest_pause = max(self._longest_pause, now - self._last_change)
        self._last_change = now
        if self._unchecked_since is None:
            self._unchecked_since = now

    def is_due(self, size_bytes: int, now: float) -> bool:
        if self._unchecked_since is None or self._last_change is None:
            return False
        rest_seconds = max(_LEAST_REST_SECONDS, size_bytes / _BYTES_PER_REST_SECOND)
        is_at_rest = now - self._last_change > max(rest_seconds, 2 * self._longest_pause)
        is_overdue = now - self._unchecked_since > _MOST_RESTS * rest_seconds
        return self._is_urgent or is_at_rest or is_overdue

    def note_check(self) -> None:
        """The file is being read from its start, which settles every change so far."""
        self._is_urgent = False
        self._unchecked_since = None
