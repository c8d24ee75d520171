"""Keeps what was parsed from a file in the cache on disk, for as long as that file doesn't change.

An entry is a pickle. Its arrays lie after it as they are in memory, so that neither storing nor loading copies them.
"""

import pickle
import time
from collections.abc import Callable
from contextlib import suppress
from typing import Any, TypeVar

import numpy as np

from tfinspect.formats.io import remote
from tfinspect.formats.io.disk_cache import disk_cache
from tfinspect.formats.io.folders import Stamp, stamp_of
from tfinspect.formats.io.urls import is_url
from tfinspect.model.columns import Array
from tfinspect.model.problem import InputError
from tfinspect.model.source import Source

T = TypeVar("T")
#: A smaller file is parsed about as quickly as an entry is found and loaded.
LEAST_BYTES = 256 << 10
#: Some file systems count time in steps this long, so a file can change again within one and keep its stamp.
SETTLING_NS = 2 * 10**9
_WORD_BYTES = 8


def is_in_this_process(source: Source) -> bool:
    """Whether no other process can see its files."""
    return "memory://" in source.path


def kept_on_disk(source: Source, what: object, make: Callable[[], T]) -> T:
    """`make()`, or what that gave in any process for the same files. `what` tells several results of them apart."""
    if source.size_bytes < LEAST_BYTES or is_in_this_process(source):
        return make()
    began_ns = time.time_ns()
    stamps = _stamps(source)
    if stamps is None:
        return make()
    key = what, source.format, source.name, source.extents, stamps
    entry = disk_cache().get(key)
    if entry is not None:
        with suppress(Exception):  # Unpickling can raise anything. The entry is then made anew.
            return _unpacked(entry)
    result = make()
    is_settled = is_url(source.path) or all(_is_settled(stamp, began_ns) for stamp in stamps)
    if is_settled and _stamps(source) == stamps:
        disk_cache().put(key, _packed(result))
    return result


def _stamps(source: Source) -> list[Stamp] | None:
    """None if one can't be had, or could stay the same though its file changes."""
    paths = [extent.path for extent in source.extents]
    try:
        stamps = [stamp_of(path) for path in paths]
    except InputError:  # Reading the file then says why.
        return None
    return stamps if all(remote.has_tag(path) for path in paths if is_url(path)) else None


def _is_settled(stamp: Stamp, now_ns: int) -> bool:
    """For a local file, whose revision is the time of its last change. Its own time may have been set to anything."""
    return now_ns - stamp.revision >= SETTLING_NS and abs(now_ns - stamp.mtime_ns) >= SETTLING_NS


def _packed(result: object) -> list[bytes | Array]:
    """The number of pieces, the size of each, and then the pieces: the pickle and its arrays, each at a whole word."""
    buffers: list[pickle.PickleBuffer] = []
    pickled = pickle.dumps(result, pickle.HIGHEST_PROTOCOL, buffer_callback=buffers.append)
    views = [memoryview(pickled), *(buffer.raw() for buffer in buffers)]
    pieces = [np.frombuffer(view, np.uint8) for view in views]
    packed: list[bytes | Array] = [np.array([len(pieces), *map(len, pieces)], np.int64).tobytes()]
    for piece in pieces:
        packed += [piece, bytes(-len(piece) % _WORD_BYTES)]
    return packed


def _unpacked(entry: Array) -> Any:
    words = entry.view(np.int64)
    sizes = words[1 : 1 + words[0]].tolist()
    start = (1 + len(sizes)) * _WORD_BYTES
    pieces = []
    for size in sizes:
        pieces.append(entry[start : start + size].data)
        start += size + -size % _WORD_BYTES
    return pickle.loads(pieces[0], buffers=pieces[1:])
