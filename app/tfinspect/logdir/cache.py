"""A cache that is bounded in bytes, and in which requests for the same thing share one load."""

import sys
import threading
from collections import OrderedDict
from collections.abc import Callable, Hashable
from concurrent.futures import Future
from enum import Enum
from typing import Any, TypeVar

import numpy as np

from tfinspect.logdir.heap import return_free_memory
from tfinspect.model.stored_columns import StoredColumn

T = TypeVar("T")
#: The size of a long list is estimated from about this many of its items.
_SAMPLE = 64
_WORTH_RETURNING_BYTES = 1 << 20
#: A column on a shelf takes no memory. It counts with this part of its size, which bounds the temporary files too.
_SHARE_OF_STORED = 1 / 8


class Cache:
    def __init__(self, limit_bytes: int) -> None:
        self.limit_bytes = limit_bytes
        self.used_bytes = 0
        #: Each value with its size, the least recently used first.
        self._entries: OrderedDict[Hashable, tuple[Any, int]] = OrderedDict()
        self._loading: dict[Hashable, Future[Any]] = {}
        self._lock = threading.Lock()

    def __contains__(self, key: Hashable) -> bool:
        return key in self._entries

    def get(self, key: Hashable, load: Callable[[], T], parent: Hashable = None) -> T:
        """The value for `key`, loaded if it is not kept.

        `parent` is the key of what it was derived from. A value may refer to its parent's, so that is not counted
        again, and is kept at least as long.
        """
        with self._lock:
            if key in self._entries:
                self._touch(key, parent)
                return self._entries[key][0]
            under_way = self._loading.get(key)
            if under_way is None:
                own = self._loading[key] = Future()
        if under_way is not None:
            return under_way.result()
        try:
            value = load()
            self._store(key, value, parent)
        except BaseException as error:
            own.set_exception(error)
            raise
        finally:
            with self._lock:
                del self._loading[key]
        own.set_result(value)
        return value

    def peek(self, key: Hashable) -> Any:
        """The value for `key` if it is kept, or else None."""
        return self._entries.get(key, (None, 0))[0]

    def drop(self, is_outdated: Callable[[Any], bool]) -> None:
        """Lets go of the values whose keys pass a test."""
        with self._lock:
            for key in list(filter(is_outdated, self._entries)):
                self.used_bytes -= self._entries.pop(key)[1]

    def _touch(self, *keys: Hashable) -> None:
        """Marks entries as the most recently used."""
        for key in keys:
            if key in self._entries:
                self._entries.move_to_end(key)

    def _store(self, key: Hashable, value: Any, parent: Hashable) -> None:
        parent_value, _ = self._entries.get(parent, (None, 0))
        size = size_of(value, seen={id(parent_value)})
        dropped_bytes = 0
        with self._lock:
            self._entries[key] = (value, size)
            self._touch(parent)
            self.used_bytes += size
            # The newest two stay whatever their size: a view needs a model and what it derived from it, and without
            # them each of its requests would load the file again.
            while self.used_bytes - dropped_bytes > self.limit_bytes and len(self._entries) > 2:
                _, (_, oldest_bytes) = self._entries.popitem(last=False)
                dropped_bytes += oldest_bytes
            self.used_bytes -= dropped_bytes
        if dropped_bytes > _WORTH_RETURNING_BYTES:
            return_free_memory()


def size_of(value: Any, seen: set[int]) -> int:
    """About how much memory a value keeps alive, but for the objects `seen`. Long collections are sampled."""
    if isinstance(value, np.ndarray):
        return value.nbytes
    if isinstance(value, StoredColumn):
        return int(value.stored_bytes * _SHARE_OF_STORED)
    if type(value).__module__.startswith("tfinspect.") and not isinstance(value, tuple | Enum):
        if id(value) in seen:  # Objects may refer to one another.
            return 0
        seen.add(id(value))
        names = [*getattr(value, "__dict__", ()), *getattr(value, "__slots__", ())]
        return sys.getsizeof(value) + sum(size_of(getattr(value, name, None), seen) for name in names)
    if isinstance(value, dict):
        return sys.getsizeof(value) + size_of(list(value), seen) + size_of(list(value.values()), seen)
    if isinstance(value, tuple | list) and value:
        sample = value[:: max(len(value) // _SAMPLE, 1)]
        return sys.getsizeof(value) + sum(size_of(item, seen) for item in sample) * len(value) // len(sample)
    return sys.getsizeof(value)
