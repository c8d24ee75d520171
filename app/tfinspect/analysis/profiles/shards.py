"""Works through a large profile shard by shard, so that only a few hosts' slices are in memory at a time.

A `Choice` picks some slices of a shard, such as its kernels. A profile without shards is its own only one, so the same
code serves both.
"""

import os
import threading
from collections import deque
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from typing import TypeVar

import numpy as np

from tfinspect.model.columns import Array
from tfinspect.model.profile import Profile

T = TypeVar("T")
Choice = Callable[[Profile], Array]

#: NumPy releases the GIL, so threads use several cores. Each needs up to half a GiB for a shard.
_THREADS = min(os.cpu_count() or 1, 4)
#: The requests of a server share this, so that together they need no more memory than one.
_TURNS = threading.Semaphore(_THREADS)


def map_shards(profile: Profile, reduce: Callable[[Profile], T]) -> Iterator[T]:
    """`reduce(shard)` for each shard in order. It may run in any thread, and must not go through all shards itself."""
    if not profile.shards:
        yield reduce(profile)
        return

    def in_turn(number: int) -> T:
        with _TURNS:
            return reduce(profile.shard(number))

    with ThreadPoolExecutor(_THREADS) as pool:
        begun = deque[Future[T]]()
        for number in range(len(profile.shards)):
            begun.append(pool.submit(in_turn, number))
            if len(begun) > _THREADS:
                yield begun.popleft().result()
        while begun:
            yield begun.popleft().result()


def sum_of_shards(profile: Profile, measure: Callable[[Profile], T]) -> T:
    """The sum of a number, or of an array, that is worked out for each shard."""
    return sum(map_shards(profile, measure))  # type: ignore[arg-type, return-value]


def select(profile: Profile, choose: Choice) -> Array:
    """The chosen slices of all shards, by their indexes in the whole profile. It is meant for rare ones."""
    return np.concatenate(list(map_shards(profile, lambda shard: choose(shard) + shard.first_slice)))


def count_by_label(profile: Profile, choose: Choice) -> Array:
    """For each label, how many of the chosen slices have it."""
    return sum_of_shards(profile, lambda shard: np.bincount(shard.label[choose(shard)], minlength=len(shard.labels)))


def summed_ns(profile: Profile, choose: Choice) -> int:
    """The durations of the chosen slices, added up."""
    return sum_of_shards(profile, lambda shard: int(shard.duration_ns[choose(shard)].sum()))
