"""Copies objects out of a bucket for the parts of TensorBoard that can open only local files."""

import os
import re
import shutil
from collections.abc import Sequence
from contextlib import suppress

from tfinspect.formats.checkpoints.paths import STATE_FILE, current_checkpoint
from tfinspect.formats.io.files import open_file, read_extent, until_unreplaced
from tfinspect.formats.io.folders import Stamp, stamp_of
from tfinspect.formats.io.text import decode
from tfinspect.formats.io.urls import is_url
from tfinspect.formats.layout import PROJECTOR_CONFIG
from tfinspect.logdir.tree import Folder
from tfinspect.model.problem import InputError
from tfinspect.model.source import Extent

__all__ = ["ProjectorCopies", "copy_out", "is_url"]

_PIECE_BYTES = 16 << 20
_MOST_CONFIG_BYTES = 1 << 20
_NAMED_FILE = re.compile(r"""\b\w+_path\s*:\s*["']([^"']+)["']""")


def copy_out(url: str, target: str) -> None:
    """Copies an object to a local path, where it appears whole or not at all."""
    partial = f"{target}.partial"

    def copy() -> None:
        with open_file(url) as file, open(partial, "wb") as written:
            shutil.copyfileobj(file.stream, written, _PIECE_BYTES)

    os.makedirs(os.path.dirname(target), exist_ok=True)
    until_unreplaced(copy)
    os.replace(partial, target)


class ProjectorCopies:
    """Keeps, below a local folder, what the projector needs of each run in a bucket that has embeddings."""

    def __init__(self, logdir: str) -> None:
        self._logdir = logdir
        #: The version of each object that has been copied.
        self._copied: dict[str, Stamp] = {}

    def refresh(self, folders: Sequence[tuple[str, Folder]]) -> None:
        for name, folder in folders:
            if is_url(folder.path) and f"{folder.path}/{PROJECTOR_CONFIG}" in folder.files:
                with suppress(InputError):  # It is tried again at the next refresh.
                    self._copy_run(folder, os.path.join(self._logdir, name))

    def _copy_run(self, folder: Folder, place: str) -> None:
        for name in _projector_files(folder):
            url = f"{folder.path}/{name}"
            with suppress(InputError):  # The projector says for itself which file it misses.
                stamp = folder.files.get(url) or stamp_of(url)
                if self._copied.get(url) != stamp:
                    copy_out(url, os.path.join(place, name))
                    self._copied[url] = stamp


def _projector_files(folder: Folder) -> list[str]:
    """The files inside a run that its config names, the checkpoint if an embedding lies in one, and last the config."""
    config = decode(read_extent(Extent(f"{folder.path}/{PROJECTOR_CONFIG}", 0, _MOST_CONFIG_BYTES, 0)))
    named = [os.path.normpath(name) for name in _NAMED_FILE.findall(config)]
    if config.count("embeddings") > config.count("tensor_path"):
        named += [STATE_FILE, current_checkpoint(f"{folder.path}/{STATE_FILE}") or STATE_FILE]
    listed = [os.path.basename(path) for path in folder.files]
    names = []
    for name in named:
        if not os.path.isabs(name) and not name.startswith(".."):
            names += [part for part in listed if part.startswith((f"{name}.index", f"{name}.data-"))] or [name]
    return [*names, PROJECTOR_CONFIG]
