"""Writes and deletes objects at a URL. A reader sees the old object or the new one, and never a part of either."""

import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import Any

from tfinspect.formats.io import remote
from tfinspect.formats.io.drivers import driver_for
from tfinspect.model.problem import InputError, UnreachableError

#: A file is sent in parts of this size. The drivers' own would hold 500 MiB at once, on a machine that trains.
PART_BYTES = 8 << 20
_PROTOCOLS_WITH_PARTS = ("s3", "s3a", "gs", "gcs")


def put_bytes(url: str, data: bytes) -> None:
    _put(url, lambda system, path: system.pipe_file(path, data))


def put_file(url: str, local_path: str) -> None:
    """Uploads a file, which must not change meanwhile."""
    options = {"chunksize": PART_BYTES} if url.partition("://")[0] in _PROTOCOLS_WITH_PARTS else {}
    _put(url, lambda system, path: system.put_file(local_path, path, **options))


def delete(url: str) -> None:
    with suppress(FileNotFoundError), driver_for(url, is_writing=True) as (system, path):
        system.rm_file(path)


def is_same_object(one: str, other: str) -> bool:
    """Whether two URLs name one object, as `gs://a/b` and `gcs://a/b` do."""
    with driver_for(one) as (system, path):
        first = (type(system), path)
    with driver_for(other) as (system, path):
        return first == (type(system), path)


def refuse_if_fleeting(url: str) -> None:
    """Raises for a file system that takes what is written, and loses it when this process ends."""
    if "memory://" in url:
        raise InputError(url, "it would be gone when the command ends", "Give a folder, or a URL such as s3://….")


def _put(url: str, write: Callable[[Any, str], object]) -> None:
    try:
        with _driver_for_writing(url) as (system, path):
            if system.async_impl:  # These are the object stores, which show an object only once it is whole.
                write(system, path)
            else:
                _write_and_rename(system, path, write)
    finally:
        remote.forget_below(os.path.dirname(url))


def _write_and_rename(system: Any, path: str, write: Callable[[Any, str], object]) -> None:
    """On a file system such as SFTP's, a folder must be made first, and a file can be seen while it is written."""
    folder = os.path.dirname(path)
    partial = os.path.join(folder, f".tfinspect-{os.urandom(8).hex()}")
    system.makedirs(folder, exist_ok=True)
    try:
        write(system, partial)
        try:
            system.mv(partial, path)
        except FileExistsError:
            system.rm_file(path)
            system.mv(partial, path)
    except Exception:
        with suppress(Exception):
            system.rm_file(partial)
        raise


@contextmanager
def _driver_for_writing(url: str) -> Iterator[tuple[Any, str]]:
    try:
        with driver_for(url, is_writing=True) as found:
            yield found
    except FileNotFoundError:
        raise UnreachableError(url, "there is no such bucket", "Check its spelling, or create it first.") from None
