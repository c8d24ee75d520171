"""Reads an object in a bucket as if it were a file, with few requests and never from two of its versions at once.

A small read fetches a little more than it needs, and more each time. A large one is split into ranges that are fetched
together. An object can be replaced at any moment, so when the file is closed we ask whether it is still the version
that was opened. Only then does what was fetched go into the cache on disk.
"""

from collections import deque
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from tfinspect.formats.io import remote
from tfinspect.formats.io.disk_cache import disk_cache
from tfinspect.formats.io.files import File, not_a_file, unreadable
from tfinspect.formats.io.remote import Version
from tfinspect.model.columns import Array
from tfinspect.model.problem import ReplacedError

Range = tuple[int, int]
_FIRST_FETCH_BYTES = 16 << 10
#: How far fetches may grow while a reader jumps around, and while it goes straight on.
_MOST_SCATTERED_BYTES, _MOST_SEQUENTIAL_BYTES = 512 << 10, 16 << 20
_REQUEST_BYTES = 4 << 20
#: How much is fetched at once, and how much is held in memory for later reads.
_BATCH_BYTES = _HELD_BYTES = 32 << 20


class RemoteFile(File):
    def __init__(self, url: str, version: Version) -> None:
        super().__init__(url, version.size)
        self.version = version
        #: Where each piece in memory begins, and its bytes. The latest comes last.
        self._held: deque[tuple[int, memoryview]] = deque()
        #: What was fetched since the version was last confirmed, and whether there was any request at all.
        self._unconfirmed: dict[Range, bytes] = {}
        self._has_asked = False
        self._fetch_bytes = _FIRST_FETCH_BYTES
        self._fetched_until = 0
        self._expected_end = 0

    def read(self, offset: int, length: int) -> bytes:
        return b"".join(self._pieces(offset, length))

    def read_into(self, offset: int, target: Array | bytearray) -> int:
        view = memoryview(target) if isinstance(target, bytearray) else target.data
        done = 0
        for piece in self._pieces(offset, len(view)):
            view[done : done + len(piece)] = piece
            done += len(piece)
        return done

    def expect(self, start: int, end: int) -> None:
        self._fetched_until, self._expected_end, self._fetch_bytes = start, end, _MOST_SEQUENTIAL_BYTES

    def prefetch(self, ranges: Sequence[Range]) -> None:
        """Gets exactly these ranges into memory, from the cache on disk or else from the storage."""
        wanted = [part for start, end in _merged(ranges) for part in _requests(start, min(end, self.size))]
        pieces = {part: self._from_disk(part) for part in wanted}
        if missing := [part for part, piece in pieces.items() if piece is None]:
            pieces |= self._from_storage(missing)
        held_bytes = sum(len(piece) for _, piece in self._held) + sum(end - start for start, end in wanted)
        while self._held and held_bytes > _HELD_BYTES:
            held_bytes -= len(self._held.popleft()[1])
        self._held += [(start, piece) for (start, _), piece in pieces.items() if piece is not None]
        if sum(map(len, self._unconfirmed.values())) >= _BATCH_BYTES:
            self.confirm()

    def confirm(self) -> None:
        """Raises unless all that was fetched so far is of the version that was opened."""
        if not self._has_asked:
            return
        fetched, self._unconfirmed, self._has_asked = self._unconfirmed, {}, False
        now = remote.look_up(self.path)
        if now is None or not now.is_same_as(self.version):
            raise ReplacedError(self.path, "it was replaced while it was being read", "Try once more in a moment.")
        if self.version.tag:
            for part, data in fetched.items():
                disk_cache().put(self._key(part), [data])

    def _pieces(self, offset: int, length: int) -> Iterator[memoryview]:
        """The bytes from `offset` on, as far as the file reaches, in the pieces in which they are held."""
        end = min(offset + length, self.size)
        while 0 <= offset < end:
            holder = next(((at, piece) for at, piece in reversed(self._held) if at <= offset < at + len(piece)), None)
            if holder is None:
                self._fetch_from(offset, end)
                continue
            start, piece = holder
            yield piece[offset - start : end - start]
            offset = start + len(piece)

    def _fetch_from(self, offset: int, needed_end: int) -> None:
        is_sequential = 0 <= offset - self._fetched_until <= self._fetch_bytes
        self._fetch_bytes = min(self._fetch_bytes, _MOST_SEQUENTIAL_BYTES if is_sequential else _MOST_SCATTERED_BYTES)
        ahead_end = offset + self._fetch_bytes
        if needed_end <= self._expected_end:
            ahead_end = min(ahead_end, self._expected_end)
        self._fetched_until = min(max(needed_end, ahead_end), offset + _BATCH_BYTES)
        self._fetch_bytes = 2 * (self._fetched_until - offset)
        self.prefetch([(offset, self._fetched_until)])

    def _from_disk(self, part: Range) -> memoryview | None:
        """Without a tag, nothing would prove that the object is still the same, so it is never kept."""
        content = disk_cache().get(self._key(part)) if self.version.tag else None
        return None if content is None else content.data

    def _from_storage(self, parts: list[Range]) -> dict[Range, memoryview]:
        self._has_asked = True
        pieces = {}
        for (start, end), data in zip(parts, remote.fetch(self.path, parts), strict=True):
            if len(data) == self.size:  # A plain web server sends all of it, whatever is asked for.
                data = data[start:end]
            if len(data) != end - start:
                raise remote.wrong_range(self.path)
            self._unconfirmed[start, end] = data
            pieces[start, end] = memoryview(data)
        return pieces

    def _key(self, part: Range) -> object:
        return "fetched", self.path, self.size, self.version.tag, part


def _merged(ranges: Sequence[Range]) -> list[Range]:
    """The ranges in order, with those that touch as one."""
    merged: list[Range] = []
    for start, end in sorted(ranges):
        if merged and start <= merged[-1][1]:
            merged[-1] = (merged[-1][0], max(merged[-1][1], end))
        else:
            merged.append((start, end))
    return merged


def _requests(start: int, end: int) -> list[Range]:
    return [(at, min(at + _REQUEST_BYTES, end)) for at in range(start, end, _REQUEST_BYTES)]


@contextmanager
def open_remote(url: str) -> Iterator[RemoteFile]:
    """Opens the version of an object that was last seen. Raises ReplacedError if that was gone before the end."""
    try:
        version = remote.last_seen(url)
        if version is None:
            raise not_a_file(url)
        file = RemoteFile(url, version)
        try:
            yield file
        except Exception:
            file.confirm()  # What looks like damage may be the bytes of two versions.
            raise
        file.confirm()
    except OSError as error:
        raise unreadable(url, error) from error
