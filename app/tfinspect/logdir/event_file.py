"""Follows one event file: reads only what is new, and starts again if the file became another one."""

import threading
from contextlib import suppress
from itertools import accumulate, pairwise
from time import monotonic

import numpy as np

from tfinspect.formats import packed
from tfinspect.formats.events.reader import EventBatch, EventReader, Offload
from tfinspect.formats.events.small_files import read_together
from tfinspect.formats.io.files import File, open_file
from tfinspect.formats.io.folders import Stamp
from tfinspect.formats.probe import Probe
from tfinspect.formats.protobuf.buffer import PADDING, Buffer
from tfinspect.logdir.rewrites import Check, Checksum, ChecksummedFile, Schedule
from tfinspect.model.columns import Array
from tfinspect.model.problem import InputError, Problem
from tfinspect.model.scalars import Scalars, join_scalars
from tfinspect.model.source import Source

_FINGERPRINT_BYTES = 128
#: The fingerprint covers the start of this many damaged stretches, which a copy in progress may yet fill.
_WATCHED_GAPS = 8
_WATCHED_GAP_BYTES = 1 << 14
_LARGE_CHUNK_POINTS = 1 << 12
_SMALL_BYTES = 256 << 10


class Series:
    """One tag's points in one file. The loader appends while requests read."""

    def __init__(self, first: Scalars) -> None:
        self.count = len(first)
        self._chunks = [first]
        self._lock = threading.Lock()

    def append(self, chunk: Scalars) -> None:
        with self._lock:
            # A small chunk is joined to the next one that is at least as large. So points that arrive one by one
            # are copied only a few times, and don't stay a long list of tiny arrays.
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
    """What has been read of one event file. While it is `pending`, `read_block` has more to do."""

    def __init__(self, path: str, stamp: Stamp, offload: Offload | None) -> None:
        self.path = path
        self._offload = offload
        self.last_read = 0.0
        self.stamp = stamp
        self._error: Problem | None = None
        self._schedule = Schedule()
        self.reset()

    def reset(self) -> None:
        """Forgets everything, so that the file is read from its start."""
        self.pending = True
        self.reader = EventReader(self.path, self._offload)
        self.series: dict[str, Series] = {}
        self.sources: list[Source] = []
        self._fingerprint = b""
        self._seen_size = 0
        self._checksum = Checksum()
        self._check: Check | None = None
        self._is_behind = True
        self._is_new = True
        self._schedule.note_check()

    @property
    def unread_bytes(self) -> int:
        return max(self.stamp.size - self.reader.records.offset, 0) if self.pending else 0

    @property
    def is_small_and_new(self) -> bool:
        """Whether it is best read together with others."""
        return self._is_new and 0 < self.stamp.size <= _SMALL_BYTES

    def note(self, stamp: Stamp) -> None:
        """Take in the file's current stamp."""
        if stamp != self.stamp:
            self._schedule.note_change(self.stamp, stamp, self.reader.damaged, monotonic())
            self.stamp, self.pending = stamp, True
        elif self._error is not None or self._is_check_due():  # A mount that failed may be back.
            self.pending = True

    def read_block(self) -> None:
        """Do the next short piece of work: check what was read before, or read on."""
        self._error, self._is_new, self.last_read = None, False, monotonic()
        try:
            with open_file(self.path) as file:
                if self._take_fingerprint(file) != self._fingerprint:
                    self.reset()
                self._continue_check(file)
                if self._check is None:
                    self._read_on(file)
                self.pending = self._check is not None or self._is_behind or self._is_check_due()
        except InputError as error:
            self._error, self.pending = error.as_problem(), False

    def take_whole(self, content: Array, batch: EventBatch | None) -> None:
        """Takes in what `read_small_files` has made of it. Without a batch, it is still to be read alone."""
        if batch is None:
            self.reset()
        else:
            self._keep(batch)
            self._checksum.add(0, content)
            self._fingerprint = b"".join(content[start:end].tobytes() for start, end in self._fingerprint_ranges())
            self._seen_size, self._is_behind, self.pending = len(content), False, False
        self._error, self._is_new, self.last_read = None, False, monotonic()

    def _is_check_due(self) -> bool:
        return self._schedule.is_due(self.stamp.size, monotonic())

    def _continue_check(self, file: File) -> None:
        """Start again if the bytes that were read are no longer those in the file.

        A check is finished, and the new bytes are read, before the next one begins. Otherwise a file that is
        replaced more often than it can be checked would never show anything new.
        """
        if self._check is None and not self._is_behind and self._is_check_due():
            self._check = Check(self._checksum)
            self._schedule.note_check()
        if self._check is None:
            return
        is_unchanged = self._check.take_turn(file)
        if is_unchanged:
            self._check = None
        elif is_unchanged is not None:
            self.reset()

    def _is_packed(self, file: File) -> bool:
        """Whether it was gzipped under its own name. Raises with the remedy, unless that has been followed."""
        if self.reader.records.offset or not packed.is_gzipped_event_file(probe := Probe(file)):
            return False
        packed.refuse_packed_logs(probe)
        self._is_behind = self.pending = False
        return True

    def _read_on(self, file: File) -> None:
        if self._is_packed(file):
            return
        if self.reader.records.can_advance(file.size):
            self._keep(self.reader.read(ChecksummedFile(file, self._checksum)))
        self._note_place(file)

    def _keep(self, batch: EventBatch) -> None:
        self.sources += batch.sources
        for tag, points in batch.scalars.items():
            if tag in self.series:
                self.series[tag].append(points)
            else:
                self.series[tag] = Series(points)

    def _note_place(self, file: File) -> None:
        """Notes where reading has stopped, and how to tell later that the file is still the same up to there."""
        self.reader.records.abandon_cut_record(file)
        self._fingerprint, self._seen_size = self._take_fingerprint(file), file.size
        self._is_behind = self.reader.records.can_advance(file.size)

    def problems(self) -> list[Problem]:
        return self.reader.problems(self._seen_size) + ([self._error] if self._error else [])

    def _take_fingerprint(self, file: File) -> bytes:
        return b"".join(file.read(start, end - start) for start, end in self._fingerprint_ranges())

    def _fingerprint_ranges(self) -> list[tuple[int, int]]:
        """Both ends of what was read, the header of a record still awaited, and holes that may yet be filled.

        These few bytes show most changes at once, without waiting for a check of the whole file.
        """
        records = self.reader.records
        size = min(records.offset, _FINGERPRINT_BYTES)
        holes = [(start, min(end, start + _WATCHED_GAP_BYTES)) for start, end in records.gaps[-_WATCHED_GAPS:]]
        return [(0, size), (records.offset - size, records.offset + records.awaited_header_bytes), *holes]


def read_small_files(files: list[EventFile]) -> None:
    """Reads files that are small and new in one go. One that gives any trouble stays pending, to be read alone."""
    sizes = [file.stamp.size for file in files]
    padded = np.zeros(sum(sizes) + PADDING, np.uint8)
    contents = [padded[start:end] for start, end in pairwise([0, *accumulate(sizes)])]
    for file, content in zip(files, contents, strict=True):
        with suppress(InputError), open_file(file.path) as opened:
            if opened.size == len(content):  # Otherwise it stays zeros, which are no records.
                opened.read_into(0, content)
    batches = read_together([file.reader for file in files], Buffer(padded, sum(sizes)), sizes)
    for file, content, batch in zip(files, contents, batches, strict=True):
        file.take_whole(content, batch)
