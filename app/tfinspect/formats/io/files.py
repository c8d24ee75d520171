"""Opens a user's file and reads ranges of it. A failure becomes an InputError that names the file.

No file is mapped into memory: one that its writer cuts short would kill the process with SIGBUS.
"""

import os
import stat
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from io import FileIO, RawIOBase
from typing import TYPE_CHECKING, Any, TypeVar

from tfinspect.formats.io.urls import is_url
from tfinspect.model.problem import InputError, ReplacedError
from tfinspect.model.source import Extent

if TYPE_CHECKING:
    from tfinspect.model.columns import Array

T = TypeVar("T")
_MOST_TRIES = 4


class File(ABC):
    """An open file, on a disk or in a bucket. `size` is what it was when it was opened."""

    def __init__(self, path: str, size: int) -> None:
        self.path = path
        self.size = size

    @abstractmethod
    def read(self, offset: int, length: int) -> bytes:
        """Up to `length` bytes. A length that a damaged file claims can't allocate more than the file holds."""

    @abstractmethod
    def read_into(self, offset: int, target: "Array | bytearray") -> int:
        """Fills an array of bytes as far as the file reaches, and returns how far that is."""

    def expect(self, start: int, end: int) -> None:  # noqa: B027
        """Says that just this range will be read next, from its start on. A disk has no use for that."""

    @property
    def stream(self) -> RawIOBase:
        """For a library that wants a file object."""
        return self.window(0, self.size)

    def window(self, start: int, size: int) -> RawIOBase:
        """A stretch of it as a file object of its own."""
        return _Window(self, start, size)


class LocalFile(File):
    """A file on a disk or a mount."""

    def __init__(self, path: str, handle: FileIO, size: int) -> None:
        super().__init__(path, size)
        self._handle = handle

    @property
    def stream(self) -> FileIO:
        return self._handle

    def read_into(self, offset: int, target: "Array | bytearray") -> int:
        self._handle.seek(offset)
        view = memoryview(target) if isinstance(target, bytearray) else target.data
        done = 0
        while done < len(view) and (count := self._handle.readinto(view[done:])):
            done += count
        return done

    def read(self, offset: int, length: int) -> bytes:
        wanted = min(length, self.size - offset)
        if wanted <= 0 or offset < 0:
            return b""
        self._handle.seek(offset)
        data = self._handle.read(wanted)
        if len(data) == wanted:
            return data
        # The system may hand over less than was asked for.
        rest = bytearray(wanted - len(data))
        return data + rest[: self.read_into(offset + len(data), rest)]


class _Window(RawIOBase):
    """A stretch of a file as a file of its own. Unlike a member that `zipfile` opens, it can seek back cheaply."""

    def __init__(self, file: File, start: int, size: int) -> None:
        self._file, self._start, self._size, self._at = file, start, size, 0

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        origins = {os.SEEK_SET: 0, os.SEEK_CUR: self._at, os.SEEK_END: self._size}
        self._at = origins[whence] + offset
        return self._at

    def readinto(self, target: Any) -> int:
        data = self._file.read(self._start + self._at, min(len(target), self._size - self._at))
        target[: len(data)] = data
        self._at += len(data)
        return len(data)


def unreadable(path: str, error: OSError) -> InputError:
    if isinstance(error, FileNotFoundError):
        return InputError(path, "it does not exist", "Check the path, and that nothing has moved or deleted it.")
    remedy = "Give this user read access." if isinstance(error, PermissionError) else "Check the disk or the mount."
    return InputError(path, f"it can't be read ({error.strerror or error})", remedy)


def not_a_file(path: str) -> InputError:
    return InputError(path, "it is not a regular file", "Save its content to a file and open that.")


def open_file(path: str) -> AbstractContextManager[File]:
    """Opens a regular file or an object in a bucket. An OSError while it is open becomes an InputError too."""
    if is_url(path):
        from tfinspect.formats.io.remote_file import open_remote

        return open_remote(path)
    return _open_local(path)


@contextmanager
def _open_local(path: str) -> Iterator[File]:
    def without_blocking(name: str, flags: int) -> int:  # Opening a FIFO would otherwise wait for its writer.
        return os.open(name, flags | getattr(os, "O_NONBLOCK", 0))

    try:
        with FileIO(path, opener=without_blocking) as handle:
            status = os.fstat(handle.fileno())
            if not stat.S_ISREG(status.st_mode):
                raise not_a_file(path)
            yield LocalFile(path, handle, status.st_size)
    except OSError as error:
        raise unreadable(path, error) from error


def read_extent(extent: Extent) -> bytes:
    with open_file(extent.path) as file:
        file.expect(extent.offset, extent.offset + extent.length)
        return file.read(extent.offset, extent.length)


def until_unreplaced(read: Callable[[], T]) -> T:
    """Calls `read` again if an object was replaced under it, as happens to one that a training keeps uploading."""
    for _ in range(_MOST_TRIES - 1):
        with suppress(ReplacedError):
            return read()
    return read()
