"""Keeps runs that overlap in time out of each other's folders, in a bucket, which has no locks.

A run puts an empty, hidden object with its name into the folder, renews it while it lives, and deletes it at its end.
It writes before it looks for the others' objects, so of two runs that start together at least one sees the other.
"""

import os
from contextlib import suppress

from tfinspect.formats.io import remote, remote_writing
from tfinspect.model.problem import InputError

RENEWAL_SECONDS = 30
#: A claim that has not been renewed for this long is that of a run which was killed together with its uploader.
_EXPIRY_SECONDS = 120
_PREFIX = ".tfinspect-run-"


class Claims:
    """The folders that one run has."""

    def __init__(self, run_name: str, taken_before: list[str]) -> None:
        self._name = _PREFIX + run_name
        self._held = [f"{folder}/{self._name}" for folder in taken_before]

    def take(self, folder: str) -> bool:
        """Makes a folder this run's, unless a living run has it. Only the storage's own clock is asked."""
        own = f"{folder}/{self._name}"
        remote_writing.put_bytes(own, b"")
        others = [name for name in remote.names_in(folder) if name.startswith(_PREFIX) and name != self._name]
        if others:
            now = _time_of(own)
            times = [_time_of(f"{folder}/{name}") for name in others]
            if any(then is not None and (now is None or now - then < _EXPIRY_SECONDS) for then in times):
                _delete_if_allowed(own)
                return False
        self._held.append(own)
        return True

    def renew(self) -> None:
        for claim in list(self._held):
            with suppress(InputError):  # The uploads fail as well then, and tell of it.
                remote_writing.put_bytes(claim, b"")

    def release(self) -> None:
        while self._held:
            _delete_if_allowed(self._held.pop())


def check_writable(folder: str) -> None:
    """Raises unless all that an upload needs works there: writing an object, replacing it, and listing it."""
    remote_writing.refuse_if_fleeting(folder)
    name = f".tfinspect-check-{os.urandom(8).hex()}"
    probe = f"{folder}/{name}"
    try:
        remote_writing.put_bytes(probe, b"")
        try:
            remote_writing.put_bytes(probe, b"")  # In GCS, replacing needs a permission of its own.
            is_listed = name in remote.names_in(folder)
        finally:
            _delete_if_allowed(probe)
    except InputError as error:
        raise InputError(folder, f"it can't be written: {error.cause}", error.remedy) from None
    if not is_listed:
        raise InputError(folder, "what is written there is not listed afterwards", "Give another --logdir.")


def _time_of(url: str) -> float | None:
    with suppress(FileNotFoundError):
        if version := remote.look_up(url):
            return version.time
    return None


def _delete_if_allowed(url: str) -> None:
    """A user may be allowed to write but not to delete. The object is empty and hidden, and a claim expires."""
    with suppress(InputError):
        remote_writing.delete(url)
