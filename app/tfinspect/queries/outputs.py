"""Decides which files a command may write, so that none replaces a run's data or anything else of the user's.

A file that holds something is replaced only if its content shows that the same command wrote it. A new file may have
any name but those that TensorFlow or tfinspect would take for a part of a run.
"""

import errno
import os
import re
import stat
import struct
import tempfile
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from itertools import count

from tfinspect.analysis.profiles.chrome_export import Writer, is_export_by, is_unsigned_export
from tfinspect.formats.io import folders, remote_writing, text
from tfinspect.formats.io.files import open_file
from tfinspect.formats.io.urls import clean_url, is_url
from tfinspect.formats.io.writing import named_descriptor, unwritable, write_whole
from tfinspect.formats.profiles.signatures import is_named_as_profile
from tfinspect.model.problem import InputError

_HEAD_BYTES = 4096
_STDOUT = 1
_RECORDED_TIMELINE = "timeline.ctf.json"
_NAME_OF_RUN_DATA = re.compile(
    r"""
      checkpoint | .*\.(index|meta|ckpt|keras|h5|weights\.json) | .*\.data-\d+-of-\d+
    | (saved_model|fingerprint|keras_metadata)\.pb(txt)? | projector_config\.pbtxt
    | (.*\.)?tfevents.* | _?tfdbg_.* | .*\.(numerics|journal|restore) | out_of_memory\.log
    | .*\.(xplane|replayed_step)\.pb | local\.trace
    """,
    re.VERBOSE,
)
#: A `.npy` header has no room for a name, but may be padded to any multiple of 64 bytes. This length is our signature.
_NPY_HEADER_BYTES = 13 * 64
_NPY_START = b"\x93NUMPY\x01\x00" + struct.pack("<H", _NPY_HEADER_BYTES - 10)
_NPY_END = b" " * 256 + b"\n"


@dataclass(frozen=True)
class OutputKind:
    """What one command writes."""

    command: str
    #: Whether the file with this real path and these first bytes is the command's earlier output.
    is_own: Callable[[str, bytes], bool]


def _is_own_trace(path: str, head: bytes) -> bool:
    """Version 0.1.0 wrote the same bytes for `trace` and for a recording, so there the file's place has to tell."""
    if not is_unsigned_export(head):
        return is_export_by(Writer.TRACE_COMMAND, head)
    folder, name = os.path.split(path)
    return name != _RECORDED_TIMELINE or not any(
        sibling == "plugins" or "tfevents" in sibling for sibling in folders.names_in(folder)
    )


def _is_own_report(path: str, head: bytes) -> bool:
    return head.lstrip().startswith(b"<!doctype html>") and b'<meta name="generator" content="tfinspect ' in head


def _is_own_tensor(path: str, head: bytes) -> bool:
    return head.startswith(_NPY_START) and head[:_NPY_HEADER_BYTES].endswith(_NPY_END)


TRACE = OutputKind("tfinspect trace", _is_own_trace)
REPORT = OutputKind("tfinspect report", _is_own_report)
TENSOR = OutputKind("tfinspect ckpt show", _is_own_tensor)


def check_output(output: str, kind: OutputKind, input_path: str) -> None:
    """Raises unless a command that reads `input_path` may and can write `output`. A link is judged by its target."""
    if is_url(output) and output.endswith("/"):
        raise _a_folder(f"{_place(output)}/")
    output, input_path = _place(output), _place(input_path)
    if named_descriptor(output) is not None:
        return  # Whoever opened it has chosen the file, and nothing in it is replaced.
    try:
        if is_url(output):
            _check_object(output, kind, input_path)
        else:
            _check_file(output, kind, input_path)
    except OSError as error:
        raise unwritable(output, error) from error


def write(output: str, pieces: Iterable[bytes]) -> int:
    """Writes a file that `check_output` has allowed, and returns its size. A closed pipe raises as itself."""
    output = _place(output)
    try:
        return _upload(output, pieces) if is_url(output) else write_whole(output, pieces)
    except BrokenPipeError:
        raise
    except OSError as error:
        raise unwritable(output, error) from error


def is_stdout(output: str) -> bool:
    return named_descriptor(_place(output)) == _STDOUT


def _place(typed: str) -> str:
    """A path as it is, and a URL in the form that we carry, which for `file://` is a path."""
    return clean_url(typed) if is_url(typed) else typed


def _upload(url: str, pieces: Iterable[bytes]) -> int:
    """Makes the whole file here first, so that a failure on the way leaves the old object as it is."""
    with tempfile.TemporaryDirectory(prefix="tfinspect-") as scratch:
        path = os.path.join(scratch, os.path.basename(url))
        size = write_whole(path, pieces)
        remote_writing.put_file(url, path)
    return size


def _check_object(url: str, kind: OutputKind, input_path: str) -> None:
    remote_writing.refuse_if_fleeting(url)
    if "/" not in url.partition("://")[2] or folders.is_folder(url):
        raise _a_folder(url)
    if folders.size_of(url):
        _require_own(url, url, kind, input_path)
    elif _would_join_a_run(url, kind):
        raise _a_name_of_run_data(url, url)


def _check_file(output: str, kind: OutputKind, input_path: str) -> None:
    target = os.path.realpath(output)
    try:
        status = os.stat(output)
    except FileNotFoundError:
        status = None
    if os.path.isdir(target) or output.endswith(os.sep):
        raise _a_folder(output)
    if status and not stat.S_ISREG(status.st_mode):
        return
    if status and status.st_size:
        _require_own(output, target, kind, input_path)
    elif _would_join_a_run(target, kind) or _would_join_a_run(os.path.abspath(output), kind):
        raise _a_name_of_run_data(output, target)
    folder = os.path.dirname(target)
    os.stat(folder)  # Raises if it is not there.
    if not os.access(folder, os.W_OK) or (status and not os.access(target, os.W_OK)):
        raise PermissionError(errno.EACCES, os.strerror(errno.EACCES))


def _require_own(output: str, target: str, kind: OutputKind, input_path: str) -> None:
    """Raises unless the same command wrote what the output holds. `target` is its real path."""
    if kind.is_own(target, _head(output)):
        return
    if target == folders.real_path(input_path):
        raise InputError(output, "it is the file being read", "Choose another file with -o.")
    subject = _subject(output, target)
    if _is_part_of(target, input_path):
        raise InputError(output, f"{subject} is part of what is being read", "Choose another file with -o.")
    cause = f"{subject} exists, and nothing shows that `{kind.command}` wrote it"
    raise InputError(output, cause, "Choose another file with -o, or delete this one first.")


def _a_folder(output: str) -> InputError:
    return InputError(output, "it is a folder", "Give -o the name of a file.")


def _a_name_of_run_data(output: str, target: str) -> InputError:
    cause = f"{_subject(output, target)} would be taken for a part of a run"
    return InputError(output, cause, "Choose another name with -o.")


def _subject(output: str, target: str) -> str:
    return f"it leads to {target}, which" if os.path.islink(output) else "it"


def _head(path: str) -> bytes:
    with open_file(path) as file:
        return text.unpack_head(file.read(0, _HEAD_BYTES), _HEAD_BYTES)


def _is_part_of(target: str, input_path: str) -> bool:
    """Whether a file is a run's data in the input's folder, or under its checkpoint prefix."""
    source = folders.real_path(input_path)
    is_inside = target.startswith((os.path.join(source, ""), f"{source}."))
    return is_inside and bool(_NAME_OF_RUN_DATA.fullmatch(os.path.basename(target)))


def _would_join_a_run(path: str, kind: OutputKind) -> bool:
    folder, name = os.path.split(path)
    if _NAME_OF_RUN_DATA.fullmatch(name):
        return True
    if kind is not TRACE:
        return is_named_as_profile(name)
    # In a capture's folder, a file with this ending counts as one more host of that profile.
    is_in_capture = os.path.dirname(folder).endswith(os.path.join(os.sep, "plugins", "profile"))
    return is_in_capture and name.endswith((".trace.json", ".trace.json.gz"))


def refuse_to_replace(output: str, inputs: Iterable[str]) -> None:
    """Raises if the output is one of these files. An earlier export may be replaced, but not from itself."""
    if any(_is_same_file(_place(output), path) for path in inputs):
        raise InputError(output, "it is the file being read", "Choose another file with -o.")


def _is_same_file(one: str, other: str) -> bool:
    if is_url(one) and is_url(other):
        return remote_writing.is_same_object(one, other)
    return os.path.exists(one) and os.path.exists(other) and os.path.samefile(one, other)


def recorded_timeline_path(logdir: str) -> str:
    """Where a recording writes its Chrome trace: `timeline.ctf.json`, with a number if another file has that name."""
    paths = (os.path.join(logdir, _RECORDED_TIMELINE if n == 1 else f"timeline_{n}.ctf.json") for n in count(1))
    return next(path for path in paths if not os.path.lexists(path) or _is_recorded_timeline(path))


def _is_recorded_timeline(path: str) -> bool:
    if os.path.islink(path):
        return False  # It may lead to another run's.
    try:
        head = _head(path)
    except InputError:
        return False
    return is_export_by(Writer.LIBRARY, head) or is_unsigned_export(head)


def signed_npy(pieces: Iterator[bytes]) -> Iterator[bytes]:
    """A `.npy` file, whose first piece is its header, with the padding that `TENSOR` knows it by."""
    description = next(pieces)[len(_NPY_START) :].rstrip()
    yield (_NPY_START + description).ljust(_NPY_HEADER_BYTES - 1) + b"\n"
    yield from pieces


def holds_exactly(path: str, content: Callable[[], Iterable[bytes]]) -> bool:
    """Whether this is a regular file that has these pieces already. It reads no further than the first difference."""
    path = _place(path)
    if not folders.is_file(path) or named_descriptor(path) is not None:
        return False
    offset = 0
    with open_file(path) as file:
        for piece in content():
            if file.read(offset, len(piece)) != piece:
                return False
            offset += len(piece)
        return offset == file.size
