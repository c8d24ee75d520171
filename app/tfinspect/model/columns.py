"""Small operations on NumPy columns that several layers share."""

from collections.abc import Hashable, Iterator
from typing import Any, Generic, TypeVar

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]
Key = TypeVar("Key", bound=Hashable)


class Interner(Generic[Key]):
    """Numbers distinct values from 0, in the order they are first seen."""

    def __init__(self) -> None:
        self._ids: dict[Key, int] = {}

    def __call__(self, value: Key) -> int:
        return self._ids.setdefault(value, len(self._ids))

    def values(self) -> tuple[Key, ...]:
        return tuple(self._ids)


def run_starts(keys: Array) -> Array:
    """Where each run of equal keys begins."""
    changed = np.ones(len(keys), bool)
    changed[1:] = keys[1:] != keys[:-1]
    return np.flatnonzero(changed)


def stable_order(ids: Array) -> Array:
    """A stable argsort of non-negative ids. NumPy sorts 16-bit keys by radix, several times faster than wider ones."""
    narrow = len(ids) and ids.max() < 1 << 16
    return np.argsort(ids.astype(np.uint16) if narrow else ids, kind="stable")


def groups(ids: Array) -> Iterator[tuple[int, Array]]:
    """Each distinct non-negative id, ascending, with the positions that hold it."""
    order = stable_order(ids)
    ordered = ids[order]
    starts = run_starts(ordered)
    return zip(ordered[starts].tolist(), np.split(order, starts[1:]), strict=False)


def sum_by(ids: Array, values: Array, size: int) -> Array:
    """The sum of integer `values` for each id below `size`; exact up to 2^53."""
    return np.bincount(ids, weights=values, minlength=size).astype(np.int64)
