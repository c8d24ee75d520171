"""How a log directory is laid out: which names to pass over, which folders belong to a run, and what a path means."""

import os
import re

from tfinspect.formats.checkpoints.paths import DATA_SHARD, V1_SHARD, checkpoint_file, sibling_shards
from tfinspect.formats.io import folders
from tfinspect.formats.numerics.signatures import DUMP_CALL, is_tfdbg_v1_name
from tfinspect.model.source import Kind

#: TensorBoard's projector reads this file of a run.
PROJECTOR_CONFIG = "projector_config.pbtxt"
_SKIPPED_FOLDERS = frozenset({".git", "__pycache__", "node_modules", "site-packages", ".ipynb_checkpoints"})
#: TensorFlow 1 saves a checkpoint's shards in such a folder, and then moves them.
_TEMPORARY_FOLDER = re.compile(r"_temp_[0-9a-f]{32}$")
#: Data sets and source code often lie among logs, in great numbers. They are passed over without being opened.
_SKIPPED_ENDINGS = (
    ".png", ".jpg", ".jpeg", ".gif", ".bmp", ".tif", ".tiff", ".webp", ".wav", ".flac", ".mp3", ".mp4",
    ".npy", ".npz", ".csv", ".tsv", ".parquet", ".tfrecord", ".tfrecords", ".py", ".pyc", ".ipynb", ".xml",
)  # fmt: skip


def is_read_whole(name: str) -> bool:
    """Whether this is listed like a file, though it may be a folder. tfdbg writes a file for every tensor into one."""
    return is_tfdbg_v1_name(name)


def is_skipped_folder(name: str) -> bool:
    return name in _SKIPPED_FOLDERS or name.startswith("_tfdbg_") or bool(_TEMPORARY_FOLDER.search(name))


def is_skipped_file(name: str) -> bool:
    """A hidden file is rsync's copy in progress, an editor's backup or macOS's metadata."""
    if name.startswith("."):
        # A checkpoint with an empty prefix has such names too.
        return name != ".index" and not DATA_SHARD.match(name)
    return name.startswith("_tfdbg_") or (name.lower().endswith(_SKIPPED_ENDINGS) and not is_named_as_events(name))


def is_named_as_events(name: str) -> bool:
    return "tfevents" in name


def run_folder(relative: str) -> str:
    """The folder of the run that a folder belongs to. Captures and tfdbg's folders belong to the run above them."""
    above, is_capture, _ = f"/{relative}/".partition("/plugins/profile/")
    return above.removeprefix("/") if is_capture else DUMP_CALL.sub("", relative)


def path_meant_by(path: str, kind: Kind | None) -> str:
    """The file or folder to read for a path that a user gave.

    Any of a checkpoint's names means the same checkpoint. A `.meta` or a SavedModel is a graph too, and there `kind`
    decides.
    """
    name = os.path.basename(path)
    if folders.is_folder(path):
        return path
    if name.startswith("tfdbg_events.") and folders.is_file(path):  # It is one of a dump's six files.
        return os.path.dirname(folders.absolute(path))
    if kind != "checkpoint" and (name.endswith(".meta") or name.startswith("saved_model.pb")):
        return path
    path = checkpoint_file(path) or path
    meta = V1_SHARD.sub("", path.removesuffix(".index")) + ".meta"
    return meta if kind == "graph" and folders.is_file(meta) else path


def files_read_with(path: str) -> list[str]:
    """A file that is read alone, and the shards that it is nothing without."""
    return [path, *sibling_shards(path)]
