"""Follows an event file in a bucket, and fetches only what is new.

There, a file that has grown is a new object, and to check it by reading it again would cost as much as the first time.
But a bucket gives each object's checksum. Once the new bytes are in, ours must equal that, or we start again.
"""

import hashlib
from time import monotonic

from tfinspect.formats.events.reader import Offload
from tfinspect.formats.io.files import until_unreplaced
from tfinspect.formats.io.folders import Stamp
from tfinspect.formats.io.remote import Version
from tfinspect.logdir.event_file import EventFile
from tfinspect.logdir.rewrites import Checksum, ChecksummedFile
from tfinspect.model.columns import Array
from tfinspect.model.problem import InputError

#: How much is fetched of one file before the others get their turn.
_TURN_BYTES = 12 << 20


class _BucketChecksum(Checksum):
    """Also keeps the MD5, which is what S3 gives."""

    def __init__(self) -> None:
        super().__init__()
        self._md5 = hashlib.md5(usedforsecurity=False)

    def _extend(self, data: Array) -> None:
        super()._extend(data)
        self._md5.update(data.data)

    def is_that_of(self, version: Version) -> bool | None:
        """Whether it equals the object's own checksum. None if there is none, or if not all was read."""
        if self.size != version.size:
            return None
        if version.crc32c is not None:
            return self.crc == version.crc32c
        return self._md5.hexdigest() == version.md5 if version.md5 else None


class RemoteEventFile(EventFile):
    _checksum: _BucketChecksum

    def __init__(self, path: str, stamp: Stamp, offload: Offload | None) -> None:
        #: Whether the storage's checksums have been seen to be real. Under some encryption, S3's only look so.
        self._has_real_checksums = False
        super().__init__(path, stamp, offload)

    def reset(self) -> None:
        super().reset()
        self._checksum = _BucketChecksum()
        self._version: Version | None = None

    @property
    def is_small_and_new(self) -> bool:
        return False  # Its time goes into waiting, which is done side by side.

    def note(self, stamp: Stamp) -> None:
        self.pending |= stamp != self.stamp or self._error is not None
        self.stamp = stamp

    def read_block(self) -> None:
        self._error, self.last_read = None, monotonic()
        try:
            until_unreplaced(self._take_turn)
        except InputError as error:
            self._error, self.pending = error.as_problem(), False

    def _take_turn(self) -> None:
        from tfinspect.formats.io.remote_file import open_remote

        with open_remote(self.path) as file:
            earlier, records = self._version, self.reader.records
            if earlier and not earlier.is_same_as(file.version) and file.size <= earlier.size:
                self.reset()
                return
            turn_end = min(max(records.offset + _TURN_BYTES, records.needed_end), file.size)
            file.prefetch([*self._fingerprint_ranges(), (records.offset, turn_end)])
            file.confirm()
            if self._take_fingerprint(file) != self._fingerprint:
                self.reset()
                return
            if self._is_packed(file):
                return
            self._version = file.version
            fetched = ChecksummedFile(file, self._checksum)
            fetched.size = turn_end
            while records.can_advance(turn_end):
                self._keep(self.reader.read(fetched))
            self._note_place(file)
            self.pending = self._is_behind
        is_proven = self._checksum.is_that_of(file.version)
        if is_proven is False and self._has_real_checksums:
            self.reset()
        if is_proven is not None:
            self._has_real_checksums = is_proven
