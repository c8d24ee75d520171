"""Joins the hosts of a capture into one profile. Each host's file is read by itself, and so in any process.

The result equals that of reading all the files into one `ProfileBuilder`. But only one host's slices are in memory at
a time: they go onto a shelf as they come, and those of a large capture stay there.
"""

from collections.abc import Iterable
from dataclasses import replace
from typing import Any

import numpy as np

from tfinspect.formats.profiles.profile_builder import HostProfile, ProfileBuilder, agreed_peak
from tfinspect.model.columns import Array, Interner, Key
from tfinspect.model.hlo import Arena, HloModule
from tfinspect.model.memory import Allocator, MemoryProfile
from tfinspect.model.problem import Problem
from tfinspect.model.profile import Label, Lane, Profile, Shard
from tfinspect.model.stored_columns import Keep, Shelf, join, plus

#: A shard has as many whole hosts as fit into this many slices, or else one. A capture that fits has no shards.
SHARD_SLICES = 4 << 20
_COLUMN_TYPES = {
    "lane": np.int32,
    "label": np.int32,
    "start_ns": np.int64,
    "duration_ns": np.int64,
    "launched": np.int64,
    "launcher": np.int64,
}


def unreadable_host(problem: Problem) -> HostProfile:
    """Stands for a host whose file can't be read."""
    builder = ProfileBuilder()
    builder.problems.append(problem)
    return builder.build_host()


def narrowed(host: HostProfile) -> HostProfile:
    """The same in the smallest types that will do, which halves what is sent and cached. `join_hosts` widens them."""
    columns: dict[str, Any] = {name: getattr(host, name) for name in _COLUMN_TYPES}
    for name, column in columns.items():
        if column.min(initial=0) == 0:  # The times of a damaged file may have wrapped around.
            columns[name] = column.astype(np.min_scalar_type(column.max(initial=0)))
    return replace(host, **columns)


def join_hosts(hosts: Iterable[HostProfile]) -> Profile | None:
    """One profile of these hosts, or None if their files can only be understood together."""
    keep = Shelf().put
    lanes, labels = Interner[Lane](), Interner[Label]()
    modules: dict[str, HloModule] = {}
    arenas: dict[str, tuple[Arena, ...]] = {}
    shelved = []
    names: set[str] = set()
    for host in hosts:
        own_names = {lane.host for lane in host.lanes} | {allocator.name for allocator in host.memory.allocators}
        if not host.stands_alone or own_names & names:
            return None
        names |= own_names
        modules.update(host.modules)
        arenas.update(host.arenas)
        shelved.append(_shelved(host, lanes, labels, keep))

    first_slices_ns = [host.first_slice_ns for host in shelved if host.first_slice_ns is not None]
    origins_ns = [host.origin_ns for host in shelved if host.origin_ns is not None]
    origin_ns = min(first_slices_ns or origins_ns, default=0)
    placed, slices_before = [], 0
    for host in shelved:
        later_ns = 0 if host.origin_ns is None else host.origin_ns - origin_ns
        placed.append(_moved(host, later_ns, slices_before, keep))
        slices_before += len(host)
    joined = Profile(
        lanes=lanes.values(),
        labels=labels.values(),
        end_ns=max(own.end_ns for own in placed),
        steps=(),
        memory=MemoryProfile(tuple(allocator for own in placed for allocator in own.memory.allocators)),
        problems=tuple(problem for own in placed for problem in own.problems),
        modules=modules,
        arenas=arenas,
        peak_flops_per_second=agreed_peak({peak for host in shelved for peak in host.peaks}),
        shards=_shards(placed),
        **{name: join([getattr(own, name) for own in placed]) for name in _COLUMN_TYPES},
    )
    memory_rows = sum(len(allocator.time_ns) for allocator in joined.memory.allocators)
    return joined if len(joined) + memory_rows > SHARD_SLICES else _in_memory(joined)


def _shelved(own: HostProfile, lanes: Interner[Lane], labels: Interner[Label], keep: Keep) -> HostProfile:
    """One host's columns on the shelf, with its lanes and labels numbered among those of all hosts."""
    lane, label = _numbers(own.lanes, lanes).take(own.lane), _numbers(own.labels, labels).take(own.label)
    own = replace(own, lane=lane, label=label)
    columns: dict[str, Any] = {
        name: keep(getattr(own, name).astype(dtype, copy=False)) for name, dtype in _COLUMN_TYPES.items()
    }
    memory = MemoryProfile(tuple(allocator.with_columns(keep) for allocator in own.memory.allocators))
    return replace(own, lanes=(), labels=(), modules={}, arenas={}, memory=memory, **columns)


def _numbers(values: Iterable[Key], among: Interner[Key]) -> Array:
    return np.array([among(value) for value in values], np.int32)


def _moved(own: Profile, later_ns: int, slices_before: int, keep: Keep) -> Profile:
    """One host at its place in time, and among the slices of all hosts."""

    def moved(allocator: Allocator) -> Allocator:
        times = {name: getattr(allocator, name) for name in ("time_ns", "reported_ns", "untimed_ns")}
        # What an allocator did before the first slice counts as done at its start.
        columns: dict[str, Any] = {name: keep(np.maximum(column + later_ns, 0)) for name, column in times.items()}
        return replace(allocator, **columns)

    return replace(
        own,
        start_ns=plus(own.start_ns, later_ns),
        end_ns=max(own.end_ns + later_ns, 0),
        launched=plus(own.launched, slices_before),
        launcher=plus(own.launcher, slices_before),
        memory=MemoryProfile(tuple(map(moved, own.memory.allocators))),
    )


def _shards(hosts: list[Profile]) -> tuple[Shard, ...]:
    shards = [Shard(slice(0, 0), slice(0, 0))]
    for own in hosts:
        slices, links = shards[-1]
        if slices.stop > slices.start and slices.stop - slices.start + len(own) > SHARD_SLICES:
            slices, links = slice(slices.stop, slices.stop), slice(links.stop, links.stop)
        else:
            shards.pop()
        slices = slice(slices.start, slices.stop + len(own))
        shards.append(Shard(slices, slice(links.start, links.stop + len(own.launched))))
    return tuple(shards)


def _in_memory(profile: Profile) -> Profile:
    columns: dict[str, Any] = {name: np.asarray(getattr(profile, name)) for name in _COLUMN_TYPES}
    memory = MemoryProfile(tuple(allocator.with_columns(np.asarray) for allocator in profile.memory.allocators))
    return replace(profile, shards=(), memory=memory, **columns)
