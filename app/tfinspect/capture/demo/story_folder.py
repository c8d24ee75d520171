"""A story's folder, on a disk or in a bucket: whether it is complete, and how an unfinished one is cleared."""

import os
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from tfinspect.capture.demo.stories import SCRIPTS, Story
from tfinspect.formats.io import folders, remote_writing
from tfinspect.formats.io.files import open_file
from tfinspect.formats.io.urls import is_url

#: It is written before any other file of a story, and removed after the last. It lists the files that the demo wrote.
UNFINISHED = ".tfinspect-demo-unfinished"


class StoryFolder:
    """Files are named by their paths inside the folder."""

    def __init__(self, logdir: str, story: Story) -> None:
        self.story = story
        self.path = os.path.join(logdir, story.name)

    def files(self) -> set[str]:
        return {path[len(self.path) + 1 :] for path in folders.files_below(self.path)}

    def needs_training(self) -> bool:
        """Whether the story is missing or was cut off. Anything else under its name is complete, or is not ours."""
        names = folders.names_in(self.path)
        return UNFINISHED in names or not (names or folders.is_file(self.path))

    def mark_unfinished(self, own_files: Iterable[str]) -> None:
        self.write(UNFINISHED, "\n".join(sorted(own_files)).encode())

    def mark_complete(self) -> None:
        self._remove(UNFINISHED)

    def clear(self) -> None:
        """Removes what the demo wrote of an unfinished story. If anything else is there, the mark stays too."""
        files = self.files()
        if UNFINISHED not in files:
            return
        listed = files & set(self._read(UNFINISHED).decode(errors="replace").splitlines())
        own_files = {name for name in listed if not self._is_edited_script(name)}
        for name in own_files:
            self._remove(name)
        if files - own_files == {UNFINISHED}:
            self._remove(UNFINISHED)
            if not is_url(self.path):
                _remove_empty_folders(self.path)
        else:
            self.mark_unfinished([])

    def write(self, name: str, data: bytes) -> None:
        path = os.path.join(self.path, name)
        if is_url(path):
            remote_writing.put_bytes(path, data)
        else:
            os.makedirs(os.path.dirname(path), exist_ok=True)
            Path(path).write_bytes(data)

    def _is_edited_script(self, name: str) -> bool:
        return name in self.story.files and self._read(name) not in (b"", (SCRIPTS / name).read_bytes())

    def _read(self, name: str) -> bytes:
        with open_file(os.path.join(self.path, name)) as file:
            return file.read(0, file.size)

    def _remove(self, name: str) -> None:
        path = os.path.join(self.path, name)
        if is_url(path):
            remote_writing.delete(path)
        else:
            Path(path).unlink(missing_ok=True)


def _remove_empty_folders(top: str) -> None:
    for folder, _, _ in os.walk(top, topdown=False):
        with suppress(OSError):
            os.rmdir(folder)
