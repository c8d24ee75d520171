"""Follows one event file: reads only what is new, and starts again if the file became another one."""

import threading

from tfinspect.formats.events import EventReader
from tfinspect.formats.files import File, open_file
from tfinspect.logdir.tree import Stamp
from tfinspect.model.problem import InputError, Problem
from tfinspect.model.scalars import Scalars, join_scalars
from tfinspect.model.source import Source

_FINGERPRINT_BYTES = 128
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
    def __init__(self, path: str, stamp: Stamp) -> None:
        self.path = path
        self.stamp = stamp
        self.pending = True
        self._error: Problem | None = None
        self._reset()

    def _reset(self) -> None:
        self.reader = EventReader(self.path)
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
        # A fresh copy of a damaged file may have mended the middle, where the fingerprint doesn't look.
        if self.reader.damaged and (stamp.inode != self.stamp.inode or stamp.size == self._seen_size):
            self._reset()
        self.stamp, self.pending = stamp, True

    def read_block(self) -> None:
        self._error = None
        try:
            with open_file(self.path) as file:
                if self._take_fingerprint(file) != self._fingerprint:
                    self._reset()
                if self.reader.records.can_advance(file.size):
                    batch = self.reader.read(file)
                    self.sources += batch.sources
                    for tag, points in batch.scalars.items():
                        self.series.setdefault(tag, Series()).append(points)
                self._fingerprint, self._seen_size = self._take_fingerprint(file), file.size
                self.pending = self.reader.records.can_advance(file.size)
        except InputError as error:
            self._error, self.pending = error.as_problem(), False

    def problems(self) -> list[Problem]:
        return self.reader.problems(self._seen_size) + ([self._error] if self._error else [])

    def _take_fingerprint(self, file: File) -> bytes:
        """Both ends of what was read, which hold time stamps and CRCs, and the header of a record still awaited."""
        offset = self.reader.records.offset
        size = min(offset, _FINGERPRINT_BYTES)
        return file.read(0, size) + file.read(offset - size, size + self.reader.records.awaited_header_bytes)
