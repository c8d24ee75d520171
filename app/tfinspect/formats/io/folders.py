"""Lists folders, and tells what a path is and whether a file has changed.

Everything that asks a disk or a bucket about a log directory asks here. Nothing may depend on inodes, which a bucket
doesn't have: `Stamp.file_id` is only a hint. A question about a URL raises UnreachableError if it gets no answer.
"""

import os
import stat
from collections import defaultdict
from collections.abc import Iterator
from typing import Literal, NamedTuple

from tfinspect.formats.io import remote
from tfinspect.formats.io.drivers import CONNECTIONS
from tfinspect.formats.io.files import not_a_file, unreadable
from tfinspect.formats.io.urls import clean_url, is_url
from tfinspect.model.problem import InputError, UnreachableError


class Stamp(NamedTuple):
    """What the storage says about a file without its being opened. It differs whenever the file has changed."""

    size: int
    mtime_ns: int
    #: Changes with every write, also one after which the file's time was set back.
    revision: int
    #: Tells a file from another that takes its name. It is 0 where the storage has no such thing.
    file_id: int

    @property
    def time(self) -> float:
        return self.mtime_ns / 1e9

    def is_surely_another_file(self, earlier: "Stamp") -> bool:
        """Whether the file was replaced since `earlier`. False proves nothing: only its content can show that."""
        return self.file_id != earlier.file_id


def _stamp(status: os.stat_result) -> Stamp:
    return Stamp(status.st_size, status.st_mtime_ns, status.st_ctime_ns, status.st_ino)


def _stamp_of_version(version: remote.Version) -> Stamp:
    time_ns = round(version.time * 1e9)
    revision = int.from_bytes(version.tag.encode(), "big") if version.tag else time_ns
    return Stamp(version.size, time_ns, revision, 0)


class Entry:
    """A name in a folder. The storage is asked for more only when a method needs it."""

    __slots__ = ("_entry", "name", "path")

    def __init__(self, entry: "os.DirEntry[str]") -> None:
        self._entry = entry
        self.name = entry.name
        self.path = entry.path

    def is_folder(self) -> bool:
        """Whether it is a folder, or a link to one."""
        try:
            return self._entry.is_dir()
        except OSError:  # `stamp` says why.
            return False

    def link_target(self) -> str | None:
        """The real path that it leads to, or None if it is no link."""
        return real_path(self.path) if self._entry.is_symlink() else None

    def stamp(self, may_be_folder: bool = False) -> Stamp | None:
        """Its stamp, or None if it was deleted since it was listed. Raises if it is nothing that can be read."""
        try:
            status = self._entry.stat()
        except OSError as error:
            if os.path.islink(self.path) and not isinstance(error, PermissionError):
                raise DeadLinkError(self.path) from error
            if isinstance(error, FileNotFoundError):
                return None
            raise unreadable(self.path, error) from error
        if not may_be_folder and not stat.S_ISREG(status.st_mode):
            raise not_a_file(self.path)
        return _stamp(status)


class BucketEntry(NamedTuple):
    """The same for a name in a bucket, of which the listing has told everything."""

    name: str
    path: str
    has_children: bool
    #: For a folder, that of its newest object.
    known_stamp: Stamp

    def is_folder(self) -> bool:
        return self.has_children

    def link_target(self) -> None:
        return None

    def stamp(self, may_be_folder: bool = False) -> Stamp:
        return self.known_stamp


class DeadLinkError(Exception):
    """A symlink leads nowhere."""


def entries_in(folder: str) -> list[Entry]:
    """What a folder holds, or nothing if it is gone. Raises if it can't be read."""
    try:
        with os.scandir(folder) as entries:
            return [Entry(entry) for entry in entries]
    except (FileNotFoundError, NotADirectoryError):
        return []
    except OSError as error:
        raise unreadable(folder, error) from error


def entries_below(url: str) -> dict[str, list[BucketEntry]]:
    """What a folder in a bucket and each of its subfolders hold, by the folder's URL, all from one listing."""
    entries: defaultdict[str, dict[str, BucketEntry]] = defaultdict(dict)
    for path, version in sorted(remote.objects_below(url).items(), key=lambda item: item[1].time):
        stamp = _stamp_of_version(version)
        *above, name = path[len(url) + 1 :].split("/")
        folder = url
        for part in above:
            if part not in ("", ".", ".."):  # A key may have these, as in `logs//train`, but no folder is named so.
                entries[folder][f"{part}/"] = BucketEntry(part, f"{folder}/{part}", True, stamp)
                folder = f"{folder}/{part}"
        entries[folder][path] = BucketEntry(name, path, False, stamp)
    return {folder: list(inside.values()) for folder, inside in entries.items()}


def names_in(folder: str) -> list[str]:
    """The sorted names in a folder, or none if it can't be listed."""
    if is_url(folder):
        return sorted(remote.names_in(folder))
    try:
        return sorted(entry.name for entry in entries_in(folder or os.curdir))
    except InputError:
        return []


def files_below(folder: str) -> Iterator[str]:
    """The path of every file in a folder and its subfolders."""
    if is_url(folder):
        yield from remote.objects_below(folder)
        return
    for inner, _, names in os.walk(folder):
        for name in names:
            yield os.path.join(inner, name)


def stamp_of(path: str) -> Stamp:
    try:
        if not is_url(path):
            return _stamp(os.stat(path))
        version = remote.look_up(path)
    except OSError as error:
        raise unreadable(path, error) from error
    if version is None:
        raise not_a_file(path)
    return _stamp_of_version(version)


def size_of(path: str) -> int | None:
    """A file's size, or None if it is missing or can't be looked at."""
    try:
        return stamp_of(path).size
    except UnreachableError:
        raise
    except InputError:
        return None


def threads_for(path: str) -> int:
    """How many of the files below a path are worth asking about at once."""
    return CONNECTIONS if is_url(path) else 1


def exists(path: str) -> bool:
    """Whether anything has this name, be it only a link that leads nowhere."""
    return _kind_at(path) is not None if is_url(path) else os.path.lexists(path)


def is_file(path: str) -> bool:
    return _kind_at(path) == "file" if is_url(path) else os.path.isfile(path)


def is_folder(path: str) -> bool:
    return _kind_at(path) == "folder" if is_url(path) else os.path.isdir(path)


def _kind_at(url: str) -> Literal["file", "folder"] | None:
    try:
        return "file" if remote.look_up(url) else "folder"
    except FileNotFoundError:
        return None


def real_path(path: str) -> str:
    """The path with every symlink resolved."""
    return path if is_url(path) else os.path.realpath(path)


def absolute(path: str) -> str:
    return path if is_url(path) else os.path.abspath(path)


def path_from_user(text: str) -> str:
    """A path or a URL as it was typed, in the form that the functions here take."""
    return os.path.expanduser(clean_url(text) if is_url(text) else text)
