"""Searches one file for an out-of-memory failure, a block at a time, and goes on from there when the file grows.

This only finds out whether a file has one, which is quick enough for every text file of a log directory. oom_log.py
then reads the few that do.
"""

import gzip
import os
import zlib

from tfinspect.formats.io import text
from tfinspect.formats.io.files import open_file, read_extent, until_unreplaced
from tfinspect.formats.oom import log_signs
from tfinspect.formats.oom.log_signs import Sighting
from tfinspect.model.problem import InputError
from tfinspect.model.source import Extent

BLOCK_BYTES = 1 << 22
#: This much of a file's end is searched even if the rest is left out.
END_BYTES = 1 << 16
_HEAD_BYTES = 1 << 13
_AHEAD_BYTES = 1 << 20
#: Of a line that has no end yet, this much is searched again with what follows.
_LONGEST_LINE = 1 << 16
#: What a failure has to say ends within this many bytes of its error or of its dump's last line.
_AFTERMATH_BYTES = 1 << 20
#: This much at the file's start and before the cursor must be unchanged for a search to go on.
_CHECKED_BYTES = 256
#: Text takes about this many times its gzipped size.
USUAL_GROWTH = 5
#: bzip2, xz, Zstandard, LZ4 and zip.
_OTHER_PACKINGS = (b"BZh", b"\xfd7zXZ", b"\x28\xb5\x2f\xfd", b"\x04\x22\x4d\x18", b"PK\3\4")


class _Cursor:
    """A place in a file, which can be read on from without the file being kept open."""

    def __init__(self, path: str) -> None:
        self.path = path
        self.offset = 0
        #: What was read beyond the cursor, and where that begins. gzip asks for a few kilobytes at a time.
        self._ahead = b""
        self._ahead_at = 0

    def read(self, size: int) -> bytes:
        start = self.offset - self._ahead_at
        if not 0 <= start <= len(self._ahead) - size:
            self._ahead, self._ahead_at, start = self.read_at(self.offset, max(size, _AHEAD_BYTES)), self.offset, 0
        data = self._ahead[start : start + size]
        self.offset += len(data)
        if start + size >= len(self._ahead):
            self._ahead = b""
        return data

    def read_at(self, offset: int, size: int) -> bytes:
        """Reads without moving. A log in a bucket is replaced whenever it grows."""
        return until_unreplaced(lambda: read_extent(Extent(self.path, offset, size, 0)))


class LogSearch:
    """The search of one file. After each change to the file, call `plan`, and then `search_block` until it is done."""

    def __init__(self, path: str, is_log: bool = False) -> None:
        """`is_log` says that it is one, whatever it looks like."""
        self.path = path
        #: Whether its name or its first lines are those of a log. Other text may be one too.
        self.is_log = is_log or log_signs.is_named_as_log(os.path.basename(path))
        self.sighting = Sighting.NOTHING
        #: Whether a part of it was passed over, and the error that ended the search if there was one.
        self.has_gap = False
        self.error: InputError | None = None
        #: How much of the file must be read to learn all about its failures.
        self.telling_bytes = 0
        self._telling_until = 0
        #: The sighting in the lines that have ended. The last line may yet turn out to be a harmless warning.
        self._settled_sighting = Sighting.NOTHING
        self._cursor = _Cursor(path)
        self._is_text = False
        self._is_gzipped = False
        self._checksum = 0
        self._open_line_bytes = 0
        #: Kept only in the middle of gzip data, with the content of the line that has no end yet.
        self._gzip: gzip.GzipFile | None = None
        self._gzip_line = b""
        self._unpacked_bytes = 0

    @property
    def searched_bytes(self) -> int:
        return self._cursor.offset

    def can_go_on(self) -> bool:
        """Whether the file still begins as it did, and has the same bytes where the search stopped."""
        try:
            return not self.error and self._cursor.offset >= _HEAD_BYTES and self._checksum == self._checksum_now()
        except InputError:
            return False

    def plan(self, allowed_bytes: int) -> int:
        """Decides how much of what is new to search, and returns how much of `allowed_bytes` that uses.

        A log is searched in full and for free. Other text is searched in full if that is allowed, else at its end.
        """
        try:
            size = until_unreplaced(self._look_at_start)
        except InputError as error:
            self.error = error
            return 0
        cost = (size - self._cursor.offset) * (USUAL_GROWTH if self._is_gzipped else 1)
        if self.is_log or not self._is_text or cost <= END_BYTES:
            return 0
        if cost <= allowed_bytes and not (self._is_gzipped and self.has_gap):
            return cost
        self.has_gap = True
        self._settled_sighting = self.sighting
        self._gzip = None
        self._open_line_bytes = 0
        self._cursor.offset = size if self._is_gzipped else size - END_BYTES
        return 0

    def search_block(self) -> bool:
        """Searches the next few megabytes, and returns whether there may be more."""
        if self.error or not self._is_text or (self._is_gzipped and self.has_gap):
            return False
        try:
            has_more = self._search_gzipped() if self._is_gzipped else self._search_plain()
            if self._cursor.offset >= _HEAD_BYTES:
                self._checksum = self._checksum_now()
        except InputError as error:
            self.error = error
            self._gzip = None
            return False
        return has_more

    def _look_at_start(self) -> int:
        """Looks at the file's first bytes if the search is still there, and returns its size."""
        with open_file(self.path) as file:
            if not self._cursor.offset:
                self._look_at(file.read(0, _HEAD_BYTES))
            return file.size

    def _look_at(self, head: bytes) -> None:
        """Tells from a file's first bytes whether it is gzipped, text, and a log."""
        self._is_gzipped = head.startswith(text.GZIP_MAGIC)
        if self.is_log and head.startswith(_OTHER_PACKINGS):
            raise InputError(self.path, "it is packed, and not with gzip", "Unpack it.")
        start = text.decode(text.unpack_head(head, _HEAD_BYTES))
        self._is_text = self.is_log or (log_signs.is_text(start) and not start.startswith("#!"))
        self.is_log = self.is_log or (self._is_text and log_signs.begins_as_log(start))

    def _checksum_now(self) -> int:
        before_cursor = self._cursor.read_at(self._cursor.offset - _CHECKED_BYTES, _CHECKED_BYTES)
        return zlib.crc32(self._cursor.read_at(0, _CHECKED_BYTES) + before_cursor)

    def _search_plain(self) -> bool:
        self._cursor.offset -= self._open_line_bytes
        data = self._cursor.read(BLOCK_BYTES)
        has_more = len(data) == BLOCK_BYTES
        self._open_line_bytes = len(self._search(data, has_more))
        return has_more

    def _search_gzipped(self) -> bool:
        self._gzip = self._gzip or gzip.GzipFile(fileobj=self._cursor, mode="rb")  # type: ignore[call-overload]
        data = bytearray(self._gzip_line)
        has_more = True
        try:
            while len(data) < BLOCK_BYTES:
                piece = self._gzip.read1(END_BYTES)
                data += piece
                self._unpacked_bytes += len(piece)
                text.check_unpacked_size(self.path, self._cursor.offset, self._unpacked_bytes)
                if not piece:
                    has_more = False
                    self._gzip = None
                    break
        except EOFError:  # It is still being written, or its job was killed.
            has_more = False
        except (gzip.BadGzipFile, zlib.error) as error:
            raise text.damaged_gzip(self.path, error) from error
        finally:  # What came before any damage is searched too.
            self._gzip_line = self._search(bytes(data), has_more)
        return has_more

    def _search(self, data: bytes, has_more: bool) -> bytes:
        """Takes in the content up to the cursor, and returns its last line if that has no end yet."""
        open_line = data[-_LONGEST_LINE:].rpartition(b"\n")[2]
        is_too_long = len(open_line) == _LONGEST_LINE
        settled = data if is_too_long else data[: len(data) - len(open_line)]
        self._settled_sighting = self._take_in(settled)
        # Half a harmless warning reads as a failure, so a last line counts only until it is searched again.
        self.sighting = self._settled_sighting if has_more else self._take_in(open_line)
        if self.sighting == Sighting.FAILURE:
            self.telling_bytes = min(self._telling_until, self._cursor.offset)
        return open_line

    def _take_in(self, lines: bytes) -> Sighting:
        """The sighting with these lines after the settled ones. Notes it if they tell more about a failure."""
        lines = lines.replace(b"\0", b"")  # What is left of UTF-16 is its ASCII, which is all that we look for.
        has_failed = self._settled_sighting == Sighting.FAILURE
        sighting = log_signs.sighting_in(lines, self.is_log or has_failed)
        if sighting == Sighting.FAILURE or (has_failed and b"InUse" in lines):
            self._telling_until = self._cursor.offset + _AFTERMATH_BYTES
        return max(self._settled_sighting, sighting)
