"""Recognises archives and compressed files that hold logs, and says how to unpack them. They are not read.

Data sets are packed too, and often lie beside logs. So such a file is reported only if the user names it, or if the
names in it show that it has logs.
"""

import bz2
import lzma
import os
import re
import shlex
import zlib
from dataclasses import replace

from tfinspect.formats.io import folders
from tfinspect.formats.io.files import open_file
from tfinspect.formats.io.text import GZIP_MAGIC
from tfinspect.formats.io.urls import is_url
from tfinspect.formats.probe import Probe
from tfinspect.model.problem import InputError, Problem

_ARCHIVE_ENDING = re.compile(r"(?<=.)\.(zip|tgz|tbz2|txz|tar(\.(gz|bz2|xz|zst))?)$", re.IGNORECASE)
_ZIP_MAGIC, _BZIP2_MAGIC, _XZ_MAGIC, _ZSTD_MAGIC = b"PK\3\4", b"BZh", b"\xfd7zXZ\0", b"\x28\xb5\x2f\xfd"
_TAR_MAGIC, _TAR_MAGIC_OFFSET = b"ustar", 257
#: For each way to compress one file: how it begins, its ending, and the program that undoes it.
_COMPRESSIONS = (
    (GZIP_MAGIC, ".gz", "gunzip"),
    (_BZIP2_MAGIC, ".bz2", "bunzip2"),
    (_XZ_MAGIC, ".xz", "unxz"),
    (_ZSTD_MAGIC, ".zst", "unzstd --rm"),
)
#: Parts of the names of files that are read only when they are not compressed.
_BINARY_NAMES = r"tfevents|tfdbg_events\.|saved_model\.pb|\.(xplane\.pb|index|data-\d{5}|keras|weights\.h5|numerics)\b"
#: What a job's output is called, which is read also when it is gzipped.
_TEXT_NAME = re.compile(r"\.(log|out|err|txt|jsonl?)(\.gz)?$")
#: A member's name, which unlike the same word in a text is soon followed by a zero byte or by a zip file's next field.
_MEMBER_WITH_LOGS = re.compile(
    rf"({_BINARY_NAMES}|_tfdbg_|plugins/profile|\.trace\.json)[^\0\n]{{0,200}}\n?\0|\.(log|out|err)(\n?\0|PK|UT)".encode()
)
#: Names are looked for in this much of an archive, and in this much of what that unpacks to.
_STORED_BYTES, _UNPACKED_BYTES = 1 << 18, 1 << 20
#: Keras's models are zip files that begin with this member, whose name lies at this offset.
_KERAS_MEMBER, _ZIP_NAME_OFFSET = b"metadata.json", 30
_XZ_MEMORY_BYTES = 128 << 20


class PackedError(InputError):
    """The file must be unpacked first. Nothing is wrong with it."""

    def as_problem(self) -> Problem:
        return replace(super().as_problem(), code="")


def is_named_as_packed(name: str) -> bool:
    return is_named_as_archive(name) or name.endswith(tuple(ending for _, ending, _ in _COMPRESSIONS))


def is_named_as_archive(name: str) -> bool:
    return bool(_ARCHIVE_ENDING.search(name))


def is_archive(probe: Probe) -> bool:
    """A zip or tar file. It must be named as one, since PyTorch's models and Python's wheels are zip files too."""
    if probe.head.startswith(_KERAS_MEMBER, _ZIP_NAME_OFFSET) and b"keras_version" in probe.head:
        return False
    is_plain_tar = probe.head.startswith(_TAR_MAGIC, _TAR_MAGIC_OFFSET)
    is_packed = is_plain_tar or probe.head.startswith(_ZIP_MAGIC) or is_compressed(probe)
    return is_packed and is_named_as_archive(probe.name)


def is_compressed(probe: Probe) -> bool:
    return probe.head.startswith(tuple(magic for magic, _, _ in _COMPRESSIONS))


def refuse_archive(path: str) -> None:
    """Raises if a path that the user has named is an archive, whatever it holds."""
    if is_named_as_archive(path) and folders.is_file(path):
        with open_file(path) as file:
            if is_archive(Probe(file)):
                raise _archive_error(path)


def refuse_packed_logs(probe: Probe) -> None:
    """Raises for a packed file that has logs in it, unless what it would unpack to lies beside it."""
    path = probe.file.path
    if is_archive(probe):
        if _MEMBER_WITH_LOGS.search(_part_with_names(probe)) and not folders.exists(_ARCHIVE_ENDING.sub("", path)):
            raise _archive_error(path)
    elif is_compressed(probe) and _has_binary_logs(probe) and not _lies_beside_its_content(path):
        raise _compressed_error(probe)


def is_gzipped_event_file(probe: Probe) -> bool:
    return probe.head.startswith(GZIP_MAGIC) and b"brain.Event:" in probe.content[:128]


def _has_binary_logs(probe: Probe) -> bool:
    is_named_so = re.search(_BINARY_NAMES, probe.name) and not _TEXT_NAME.search(probe.name)
    return bool(is_named_so) or is_gzipped_event_file(probe)


def _lies_beside_its_content(path: str) -> bool:
    return folders.exists(os.path.splitext(path)[0] if is_named_as_packed(path) else f"{path}.unpacked")


def _part_with_names(probe: Probe) -> bytes:
    """The end of a zip file, where it lists its members, or the start of a tar file, unpacked."""
    if probe.head.startswith(_ZIP_MAGIC):
        return probe.file.read(max(probe.file.size - _STORED_BYTES, 0), _STORED_BYTES)
    start = probe.file.read(0, _STORED_BYTES)
    try:
        if start.startswith(GZIP_MAGIC):
            return zlib.decompressobj(zlib.MAX_WBITS | 16).decompress(start, _UNPACKED_BYTES)
        if start.startswith(_BZIP2_MAGIC):
            # It gives nothing before it has a whole block, which may be 900 KB.
            return bz2.BZ2Decompressor().decompress(probe.file.read(0, _UNPACKED_BYTES), _UNPACKED_BYTES)
        if start.startswith(_XZ_MAGIC):
            return lzma.LZMADecompressor(memlimit=_XZ_MEMORY_BYTES).decompress(start, _UNPACKED_BYTES)
    except (zlib.error, OSError, lzma.LZMAError):
        return b""
    return start


def _archive_error(path: str) -> PackedError:
    """Its command unpacks into a new folder, so that nothing is overwritten."""
    archive = _as_typed(path)
    folder = _ARCHIVE_ENDING.sub("", archive)
    while not is_url(path) and folders.exists(folder):
        folder += "-unpacked"
    archive, folder = shlex.quote(archive), shlex.quote(folder)
    if path.lower().endswith(".zip"):
        command = f"unzip {archive} -d {folder}"
    else:
        command = f"mkdir {folder} && tar -xf {archive} -C {folder}"
    return PackedError(path, "it is an archive, which is read only once it is unpacked", _remedy(path, command))


def _compressed_error(probe: Probe) -> PackedError:
    path = probe.file.path
    ending, program = next((end, name) for magic, end, name in _COMPRESSIONS if probe.head.startswith(magic))
    file = shlex.quote(_as_typed(path))
    command = f"{program} {file}" if path.endswith(ending) else f"{program} < {file} > {file}.unpacked"
    return PackedError(path, "it is compressed, and is read only once it is unpacked", _remedy(path, command))


def _as_typed(path: str) -> str:
    """What a command calls the file. One in a bucket is first copied to the current folder.

    It always has a folder in front, or it could be taken for an option, and by tar for a file on another host.
    """
    return f"./{os.path.basename(path)}" if is_url(path) else folders.absolute(path)


def _remedy(path: str, command: str) -> str:
    return f"Copy it to a disk, and there run: {command}" if is_url(path) else f"Run: {command}"
