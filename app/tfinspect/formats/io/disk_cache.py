"""Keeps fetched bytes and parsed profiles in the user's cache folder, for the next process.

An entry is one file, named by a digest of its key and of our own code. It is written under another name and then
moved into place, and it carries a CRC. So processes share the folder without a lock, and an entry that is damaged or
deleted is just missing. Nothing fails because of the cache: without it, the work is done again.
"""

import hashlib
import os
import stat
import struct
import sys
import tempfile
import threading
from collections.abc import Sequence
from contextlib import suppress
from functools import cache
from pathlib import Path

import numpy as np

from tfinspect import IMPORTED_AT_NS
from tfinspect.display.units import parse_size
from tfinspect.formats.io.crc import crc32c
from tfinspect.model.columns import Array
from tfinspect.model.problem import InputError

_MAGIC = b"tfinspect cache 1\n"
#: The magic, the entry's own name, and the CRC of its content. It is padded so that arrays in the content are aligned.
_HEADER = struct.Struct("<28s32sI")
_DEFAULT_LIMIT = "4GiB"
_FOLDER = "entries"
#: A file takes at least this much of a disk.
_LEAST_ENTRY_BYTES = 4096
#: The folder is trimmed to this share of its limit. Each process may then add a smaller share before it looks again.
_TRIMMED_SHARE, _UNCHECKED_SHARE = 3 / 4, 1 / 32


class DiskCache:
    """The entries of one folder. A key is anything whose `repr` tells it from every other, such as a tuple of names."""

    def __init__(self, folder: Path, limit_bytes: int) -> None:
        self._folder = folder
        self.limit_bytes = limit_bytes
        #: How much this process may still add before it must look at what the folder holds.
        self._allowed_bytes = 0.0
        self._lock = threading.Lock()

    def get(self, key: object) -> Array | None:
        """The content as an array of bytes, or None if there is no sound entry."""
        if not self.limit_bytes:
            return None
        name = _name_of(key)
        try:
            entry = np.fromfile(self._private_folder() / name.hex(), np.uint8)
        except OSError:
            return None
        content = entry[_HEADER.size :]
        if entry[: _HEADER.size].tobytes() != _HEADER.pack(_MAGIC, name, crc32c(content)):
            return None
        with suppress(OSError):
            os.utime(self._folder / name.hex())  # Entries are dropped in the order of their last use.
        return content

    def put(self, key: object, pieces: Sequence[bytes | Array]) -> None:
        """Stores the pieces, which are bytes or arrays of them, one after another. Too large an entry is left out."""
        size_bytes = max(_HEADER.size + sum(map(len, pieces)), _LEAST_ENTRY_BYTES)
        if size_bytes > self.limit_bytes * _TRIMMED_SHARE:
            return
        name = _name_of(key)
        crc = 0
        for piece in pieces:
            crc = crc32c(piece, crc)
        with suppress(OSError):
            os.makedirs(self._folder, 0o700, exist_ok=True)
            folder = self._private_folder()
            self._make_room(size_bytes)
            _write(folder / name.hex(), [_HEADER.pack(_MAGIC, name, crc), *pieces])

    def _private_folder(self) -> Path:
        """The folder. Raises if anyone else could read its entries or slip one in, since some are pickles."""
        status = self._folder.lstat()
        if os.name == "posix":
            if status.st_uid != os.geteuid() or not stat.S_ISDIR(status.st_mode) or status.st_mode & 0o022:
                raise PermissionError(self._folder)
            if status.st_mode & 0o055:
                self._folder.chmod(0o700)
        return self._folder

    def _make_room(self, size_bytes: int) -> None:
        """Deletes the entries that were used least recently, until one of this size fits."""
        with self._lock:
            self._allowed_bytes -= size_bytes
            if self._allowed_bytes >= 0:
                return
            self._allowed_bytes = self.limit_bytes * _UNCHECKED_SHARE
            room_bytes = self.limit_bytes * _TRIMMED_SHARE - size_bytes
            for _, entry_bytes, path in sorted(self._entries(), reverse=True):
                room_bytes -= entry_bytes
                if room_bytes < 0:
                    with suppress(FileNotFoundError):
                        os.remove(path)

    def _entries(self) -> list[tuple[int, int, str]]:
        """The time of the last use, the size and the path of each entry, and of what a killed process left behind."""
        entries = []
        for entry in list(os.scandir(self._folder)):
            is_ours = entry.name.endswith(".partial") or len(entry.name) == 2 * hashlib.sha256().digest_size
            with suppress(FileNotFoundError):  # Another process is trimming too.
                status = entry.stat(follow_symlinks=False)
                if is_ours and stat.S_ISREG(status.st_mode):
                    entries.append((status.st_mtime_ns, max(status.st_size, _LEAST_ENTRY_BYTES), entry.path))
        return entries


def disk_cache() -> DiskCache:
    """The user's cache, as TFINSPECT_CACHE_DIR and TFINSPECT_CACHE_SIZE set it up."""
    return _cache_for(os.environ.get("TFINSPECT_CACHE_DIR"), os.environ.get("TFINSPECT_CACHE_SIZE") or _DEFAULT_LIMIT)


@cache
def _cache_for(folder: str | None, limit: str) -> DiskCache:
    from platformdirs import user_cache_dir

    try:
        limit_bytes = parse_size(limit)
    except ValueError:
        raise InputError("TFINSPECT_CACHE_SIZE", f"“{limit}” is no size", "Write one like 4GiB, or 0.") from None
    return DiskCache(Path(os.path.expanduser(folder or user_cache_dir("tfinspect")), _FOLDER), limit_bytes)


def _write(path: Path, pieces: Sequence[bytes | Array]) -> None:
    """Writes a file that only this user can read, and that appears whole or not at all."""
    descriptor, partial = tempfile.mkstemp(".partial", dir=path.parent)
    try:
        with open(descriptor, "wb") as file:
            for piece in pieces:
                file.write(piece if isinstance(piece, bytes) else piece.data)
        os.replace(partial, path)
    finally:
        with suppress(FileNotFoundError):
            os.remove(partial)


def _name_of(key: object) -> bytes:
    return hashlib.sha256(_code_digest() + repr(key).encode()).digest()


@cache
def _code_digest() -> bytes:
    """A digest of the code that makes entries. A version number would miss a change in an install from git.

    After an upgrade under a running process, that no longer runs what is on disk. It then shares no entry with others.
    """
    package = Path(__file__).parents[2]
    digest = hashlib.sha256(f"{sys.version} {np.__version__}".encode())
    for layer in ("model", "formats", "analysis", "display", "logdir", "queries"):
        for module in sorted(map(str, (package / layer).rglob("*.py"))):
            digest.update(Path(module).read_bytes())
            if os.stat(module).st_ctime_ns > IMPORTED_AT_NS:
                return os.urandom(digest.digest_size)
    return digest.digest()
