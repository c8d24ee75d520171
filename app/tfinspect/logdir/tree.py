"""Lists the folders and files below a root, following symlinks but entering no folder twice."""

import os
from collections import deque
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from tfinspect.formats import layout
from tfinspect.formats.io import folders
from tfinspect.formats.io.folders import BucketEntry, DeadLinkError, Entry, Stamp
from tfinspect.formats.io.remote import forget_below
from tfinspect.formats.io.urls import is_url
from tfinspect.model.problem import InputError, Problem, UnreachableError

__all__ = ["Folder", "Stamp", "list_folder", "walk"]


@dataclass
class Folder:
    """What one folder held when it was listed."""

    path: str
    #: With symlinks resolved.
    real_path: str
    #: Below the root, with `/`; empty for the root itself.
    relative: str
    files: dict[str, Stamp] = field(default_factory=dict)
    #: Each subfolder's name, and its real path if it is a symlink.
    subfolders: dict[str, str | None] = field(default_factory=dict)
    #: The real paths of the files that are symlinks.
    linked_files: set[str] = field(default_factory=set)
    problems: list[Problem] = field(default_factory=list)

    def real_folders(self) -> set[str]:
        """Where changes to this folder's files are announced. A bucket announces none."""
        if is_url(self.path):
            return set()
        return {self.real_path, *map(os.path.dirname, self.linked_files)}


class _Unlisted(NamedTuple):
    path: str
    real_path: str
    relative: str


def walk(root: str) -> list[Folder]:
    """Every folder below `root`. Links are followed last, so a folder that has a direct name gets that one.

    Raises UnreachableError if a bucket can't be listed.
    """
    if is_url(root):
        return _walk_bucket(root)
    if not folders.is_folder(root):
        return [_single_file(root)] if folders.exists(root) else []
    real_root = folders.real_path(root)
    listed: dict[str, Folder] = {}
    direct = deque([_Unlisted(root, real_root, "")])
    linked: deque[_Unlisted] = deque()
    while direct or linked:
        place = direct.popleft() if direct else linked.popleft()
        if place.real_path in listed:
            continue
        folder = listed[place.real_path] = list_folder(*place)
        for name, target in sorted(folder.subfolders.items()):
            path = os.path.join(folder.path, name)
            relative = f"{folder.relative}/{name}" if folder.relative else name
            if target is None:
                direct.append(_Unlisted(path, os.path.join(folder.real_path, name), relative))
            # A link to a folder above is a loop, and following it would pull in everything beside the logs.
            elif not _is_above(target, folder.real_path) and not _is_above(target, real_root):
                linked.append(_Unlisted(path, target, relative))
    return list(listed.values())


def _walk_bucket(root: str) -> list[Folder]:
    entries = folders.entries_below(root)
    if not entries:
        forget_below(os.path.dirname(root))  # Other files are read with a single one, and no listing renews those.
        if folders.is_file(root):
            return [_single_file(root)]
        return []
    listed = [Folder(root, root, "")]
    for folder in listed:  # The list grows as subfolders are found.
        _add_all(folder, entries[folder.path])
        for name in sorted(folder.subfolders):
            path = f"{folder.path}/{name}"
            listed.append(Folder(path, path, path[len(root) + 1 :]))
    return listed


def _is_above(folder: str, path: str) -> bool:
    return path.startswith(os.path.join(folder, ""))


def list_folder(path: str, real_path: str, relative: str) -> Folder:
    folder = Folder(path, real_path, relative)
    try:
        entries = folders.entries_in(path)
    except InputError as error:
        folder.problems.append(error.as_problem())
        return folder
    _add_all(folder, entries)
    return folder


def _add_all(folder: Folder, entries: Sequence[Entry | BucketEntry]) -> None:
    for entry in entries:
        try:
            _add(folder, entry)
        except DeadLinkError:
            remedy = "Restore or mount its target, or remove it."
            folder.problems.append(Problem(entry.path, "This link leads nowhere.", remedy=remedy))
        except InputError as error:
            folder.problems.append(error.as_problem())


def _add(folder: Folder, entry: Entry | BucketEntry) -> None:
    is_whole = layout.is_read_whole(entry.name)
    is_subfolder = not is_whole and entry.is_folder()
    is_skipped = layout.is_skipped_folder if is_subfolder else layout.is_skipped_file
    if not is_whole and is_skipped(entry.name):
        return
    if not _is_utf8(entry.name):
        shown = os.fsencode(entry.path).decode("utf-8", "backslashreplace")
        folder.problems.append(Problem(shown, "This name is not UTF-8, so it was not read.", remedy="Rename it."))
    elif is_subfolder:
        folder.subfolders[entry.name] = entry.link_target()
    elif stamp := entry.stamp(may_be_folder=is_whole):
        _add_file(folder, entry, stamp)


def _add_file(folder: Folder, entry: Entry | BucketEntry, stamp: Stamp) -> None:
    """Leaves out a second name for the same file, which would double an event file's points."""
    if target := entry.link_target():
        target_folder, target_name = os.path.split(target)
        is_event_file_here = target_folder == folder.real_path and layout.is_named_as_events(target_name)
        if is_event_file_here or target in folder.linked_files:
            return
        folder.linked_files.add(target)
    folder.files[entry.path] = stamp


def _is_utf8(name: str) -> bool:
    try:
        name.encode()
    except UnicodeEncodeError:
        return False
    return True


def _single_file(path: str) -> Folder:
    """The folder of a file that is read alone, with nothing else in it."""
    folder = Folder(os.path.dirname(path), os.path.dirname(folders.real_path(path)), "")
    try:
        for part in layout.files_read_with(path):
            folder.files[part] = folders.stamp_of(part)
    except UnreachableError:
        raise
    except InputError as error:
        folder.problems.append(error.as_problem())
    return folder
