"""Reads log directories on behalf of the TensorBoard that tfinspect manages.

That TensorBoard should show the same runs as the dashboard, under the same names, so it gets its files from here.
"""

import os
import re
from collections.abc import Hashable, Iterable, Iterator, Sequence
from copy import deepcopy

from tfinspect.formats.events.records import RecordReader
from tfinspect.formats.io.files import open_file
from tfinspect.formats.numerics.signatures import is_tfdbg_v2_name
from tfinspect.logdir.roots import Root
from tfinspect.logdir.run import Run
from tfinspect.logdir.tree import Folder, walk
from tfinspect.model.problem import InputError

_PROFILE_ENDINGS = (".xplane.pb", ".xplane.riegeli")
_MOST_CONFIG_BYTES = 1 << 20


def named_folders(roots: Sequence[Root]) -> Iterator[tuple[str, Folder]]:
    """Every folder below the roots, with the name that it would have as a run. Raises if a bucket doesn't answer."""
    for root in roots:
        for folder in walk(root.path):
            yield root.run_name(folder.relative), folder


def find_event_files(folders: Iterable[tuple[str, Folder]]) -> dict[str, dict[str, int]]:
    """For each run that has event files, their sizes by their paths."""
    runs = {}
    for name, folder in folders:
        sizes = {path: stamp.size for path, stamp in folder.files.items() if "tfevents" in os.path.basename(path)}
        if sizes:
            runs[name] = sizes
    return runs


def find_captures(roots: Sequence[Root]) -> dict[str, dict[str, Hashable]]:
    """The profiles in each folder named `RUN/plugins/profile/CAPTURE`, which is where XProf looks for them.

    Each path comes with a value that changes whenever its file does.
    """
    captures: dict[str, dict[str, Hashable]] = {}
    for name, folder in named_folders(roots):
        parents = name.split("/")[:-1]
        paths = [path for path in folder.files if path.endswith(_PROFILE_ENDINGS)]
        if paths and parents[-2:] == ["plugins", "profile"]:
            captures[name] = {path: folder.files[path] for path in paths}
    return captures


def find_debugger_dumps(roots: Sequence[Root]) -> dict[str, str]:
    """The folder of each run that has a dump of tfdbg v2, the oldest first. TensorBoard reads none in a bucket."""
    dumps = [
        (stamp.time, name, folder.path)
        for name, folder in named_folders([root for root in roots if not root.is_remote])
        for path, stamp in folder.files.items()
        if path.endswith(".metadata") and is_tfdbg_v2_name(os.path.basename(path))
    ]
    return {name: folder for _, name, folder in sorted(dumps)}


class EventRecords:
    """Follows event files as they grow, and gives each of their records once."""

    def __init__(self) -> None:
        self._readers: dict[str, RecordReader] = {}

    def read_new(self, path: str, size: int) -> Iterator[bytes]:
        """The whole and intact records that have not been given yet, of a file that was last seen with this size."""
        while self._readers.setdefault(path, RecordReader()).can_advance(size):
            reader = deepcopy(self._readers[path])  # That an object was replaced shows only after the read.
            try:
                with open_file(path) as file:
                    size = min(size, file.size)
                    block = reader.read(file)
            except InputError:  # The dashboard lists the file as a problem.
                return
            self._readers[path] = reader
            for start, length in zip(block.starts.tolist(), block.lengths.tolist(), strict=True):
                yield block.buffer.bytes_at(start, length)


def projector_needs_tensorflow(runs: Iterable[Run]) -> bool:
    """Whether a run has an embedding that lies in a checkpoint, which TensorBoard can read only with TensorFlow."""
    return any(_reads_checkpoints(run.projector_config) for run in runs if run.projector_config)


def _reads_checkpoints(projector_config: str) -> bool:
    """Whether this `projector_config.pbtxt` names a checkpoint, or has an embedding with no file of its own."""
    try:
        with open_file(projector_config) as file:
            config = file.read(0, _MOST_CONFIG_BYTES)
    except InputError:
        return False
    embeddings = len(re.findall(rb"^\s*embeddings\b", config, re.MULTILINE))
    own_files = len(re.findall(rb"\btensor_path\s*:", config))
    return b"model_checkpoint_path" in config or embeddings > own_files
