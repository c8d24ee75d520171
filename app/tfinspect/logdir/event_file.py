"""Follows one event file: reads only what is new, and starts again if the file became another one."""

import threading
import time

from tfinspect.formats.events import EventReader, Offload
from tfinspect.formats.files import File, open_file
from tfinspect.logdir.tree import Stamp
from tfinspect.model.problem import InputError, Problem
from tfinspect.model.scalars import Scalars, join_scalars
from tfinspect.model.source import Source

_FINGERPRINT_BYTES = 128
_WATCHED_GAPS, _WATCHED_GAP_BYTES = 8, 1 << 14
_CHEAP_BYTES = 64 << 20
_LARGE_CHUNK_POINTS = 1 << 12


class Series:
    """One tag's points in one file. The loader appends while requests read."""

    def __init__(self) -> None:
        self.count = 0
        self._chunks: list[Scalars] = []
        self._lock = threading.Lock()

    def append(self, chunk: Scalars) -> None:
        with self._lock:
            # Merging like a binary counter keeps a slow trickle of points from becoming a list of tiny arrays.
            while self._chunks and len(self._chunks[-1]) <= min(len(chunk), _LARGE_CHUNK_POINTS):
                earlier = self._chunks.pop()
                self.count -= len(earlier)
                chunk = join_scalars([earlier, chunk])
            self._chunks.append(chunk)
            self.count += len(chunk)

    def points(self) -> Scalars:
        with self._lock:
            self._chunks = [join_scalars(self._chunks)]
            return self._chunks[0]


class EventFile:
    def __init__(self, path: str, stamp: Stamp, offload: Offload | None) -> None:
        self.path = path
        self._offload = offload
        self.last_read = 0.0
        self.stamp = stamp
        self._error: Problem | None = None
        self.reset()

    def reset(self) -> None:
        self.pending = True
        self.reader = EventReader(self.path, self._offload)
        self.series: dict[str, Series] = {}
        self.sources: list[Source] = []
        self._fingerprint = b""
        self._seen_size = 0

    @property
    def unread_bytes(self) -> int:
        return max(self.stamp.size - self.reader.records.offset, 0) if self.pending else 0

    def note(self, stamp: Stamp) -> None:
        """Take in the file's current stamp."""
        if stamp == self.stamp:
            self.pending |= self._error is not None  # A mount that failed may be back.
            return
        # The fingerprint doesn't see the middle. Look there again if it can have changed and that is cheap or likely
        # to help; a network mount also moves the time of a large file that only grows.
        rewritten = stamp.size == self.stamp.size and stamp.mtime_ns != self.stamp.mtime_ns
        copied = stamp.inode != self.stamp.inode
        if (rewritten and stamp.size <= _CHEAP_BYTES) or (self.reader.damaged and (rewritten or copied)):
            self.reset()
        self.stamp, self.pending = stamp, True

    def read_block(self) -> None:
        self._error, self.last_read = None, time.monotonic()
        try:
            with open_file(self.path) as file:
                if self._take_fingerprint(file) != self._fingerprint:
                    self.reset()
                if self.reader.records.can_advance(file.size):
                    batch = self.reader.read(file)
                    self.sources += batch.sources
                    for tag, points in batch.scalars.items():
                        self.series.setdefault(tag, Series()).append(points)
                self.reader.records.abandon_cut_record(file)
                self._fingerprint, self._seen_size = self._take_fingerprint(file), file.size
                self.pending = self.reader.records.can_advance(file.size)
        except InputError as error:
            self._error, self.pending = error.as_problem(), False

    def problems(self) -> list[Problem]:
        return self.reader.problems(self._seen_size) + ([self._error] if self._error else [])

    def _take_fingerprint(self, file: File) -> bytes:
        """Both ends of what was read, the header of a record still awaited, and holes that may yet be filled."""
        records = self.reader.records
        size = min(records.offset, _FINGERPRINT_BYTES)
        stretches = [(0, size), (records.offset - size, size + records.awaited_header_bytes)]
        stretches += [(start, min(end - start, _WATCHED_GAP_BYTES)) for start, end in records.gaps[-_WATCHED_GAPS:]]
        return b"".join(file.read(*stretch) for stretch in stretches)
