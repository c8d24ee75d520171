"""Keeps the process about as large as its cache. With another C library than glibc, these do nothing."""

import ctypes
from contextlib import suppress

_M_ARENA_MAX = -8


def _call(name: str, *arguments: int) -> None:
    with suppress(OSError, AttributeError, TypeError):
        getattr(ctypes.CDLL(None), name)(*arguments)


def share_one_heap() -> None:
    """Each thread would keep what it has freed for itself, which adds up to several times the cache."""
    _call("mallopt", _M_ARENA_MAX, 1)


def return_free_memory() -> None:
    _call("malloc_trim", 0)
