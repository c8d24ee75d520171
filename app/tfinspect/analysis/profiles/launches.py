"""Joins device work to the host call that launched it.

On a GPU, an op on the host only launches kernels, which run later. Some formats record which launch started which
kernel, and some which op a kernel belongs to. This module works out the one from the other.
"""

from dataclasses import replace
from itertools import accumulate, pairwise

import numpy as np

from tfinspect.analysis.profiles.nesting import enclosing
from tfinspect.analysis.profiles.shards import map_shards
from tfinspect.model.columns import Array, Interner, distinct_rows, groups
from tfinspect.model.profile import ON_DEVICE, Label, Profile, Shard, Work
from tfinspect.model.stored_columns import join, keeper


def latest_call(profile: Profile, work: Array, when_ns: Array) -> Array:
    """For each slice of device `work`, the last call of the same op on the same host to begin by `when_ns`, or -1.

    Equals searching all the host's calls for each slice. Instead, calls and work are sorted together by op, host and
    time, so that a slice's call is the nearest one before it in that order.
    """
    calls = profile.slices_of(Work.OP)
    if not len(calls):
        return np.full(len(work), -1)
    ops = Interner[str]()
    hosts = Interner[str]()
    op_of_label = np.array([ops(label.op) for label in profile.labels], np.int64)
    host_of_lane = np.array([hosts(lane.host) for lane in profile.lanes], np.int64)
    slices = np.concatenate([calls, work])
    op_and_host = op_of_label[profile.label[slices]] * len(hosts.values()) + host_of_lane[profile.lane[slices]]
    op_and_host = op_and_host.astype(np.min_scalar_type(op_and_host.max()))  # NumPy sorts 16 bits in linear time.

    order = np.lexsort((np.concatenate([profile.start_ns[calls], when_ns]), op_and_host))
    is_call = order < len(calls)
    last_call = np.maximum.accumulate(np.where(is_call, np.arange(len(order)), 0))
    has_call = is_call[last_call] & (op_and_host[order[last_call]] == op_and_host[order])
    call = np.where(has_call, slices[order[last_call]], -1)

    result = np.empty(len(work), np.int64)
    result[order[~is_call] - len(calls)] = call[~is_call]
    return result


def first_of_burst(profile: Profile, work: Array) -> Array:
    """For each slice of device `work`, the first slice of its burst.

    A burst is what one op launches in a row, from one thread to one device, within a step. It stands for one call of
    the op where the host recorded no calls. Equals going through each thread's launches in time order, and beginning
    a new burst whenever the op or the step changes, or a TPU runs an instruction again, as it does in a loop.
    """
    ops = Interner[str]()
    devices = Interner[tuple[str, str]]()
    op_of_label = np.array([ops(label.op or label.title) for label in profile.labels], np.int64)
    device_of_lane = np.array([devices((lane.host, lane.device)) for lane in profile.lanes], np.int64)
    launching_lane = np.full(len(profile), -1, np.int32)
    launching_lane[profile.launched] = profile.lane[profile.launcher]

    op = op_of_label[profile.label[work]]
    device_and_thread = device_of_lane[profile.lane[work]] * (len(profile.lanes) + 1) + launching_lane[work]
    step = np.searchsorted([step.start_ns for step in profile.steps], profile.start_ns[work], "right")

    order = np.lexsort((launch_time(profile, work), device_and_thread))
    changes = np.diff(np.column_stack([op, device_and_thread, step])[order], axis=0).any(axis=1)
    on_tpu = np.array([lane.nests_work for lane in profile.lanes], bool)
    if on_tpu.any():
        changes |= on_tpu[profile.lane[work[order[1:]]]] & (np.diff(profile.label[work[order]]) == 0)
    begins_burst = np.append(True, changes)
    burst = np.cumsum(begins_burst) - 1
    first = np.empty_like(work)
    first[order] = work[order[begins_burst]][burst]
    return first


def launch_time(profile: Profile, slices: Array) -> Array:
    """When each slice was launched, or where that is unknown, when it began."""
    time_ns = profile.start_ns[slices]
    if len(profile.launched):
        link = np.minimum(np.searchsorted(profile.launched, slices), len(profile.launched) - 1)
        is_linked = profile.launched[link] == slices
        time_ns[is_linked] = profile.start_ns[profile.launcher[link[is_linked]]]
    return time_ns


def launches_of(profile: Profile, index: int) -> Array:
    """The host slices that launched a slice of device work: one, or none if that is unknown."""
    shard = profile.shard_with(index)
    return shard.launcher[shard.launched == index - shard.first_slice] + shard.first_slice


def launched_from(profile: Profile, index: int) -> Array:
    """The device work that a host slice launched: itself or, for an op, through the launches inside it."""
    shard = profile.shard_with(index)
    return _launched_from(shard, index - shard.first_slice) + shard.first_slice


def _launched_from(profile: Profile, index: int) -> Array:
    launcher = profile.launcher
    directly = launcher == index
    if directly.any() or profile.work[index] != Work.OP:
        return profile.launched[directly]
    since_start_ns = profile.start_ns[launcher] - profile.start_ns[index]
    is_during = (since_start_ns >= 0) & (since_start_ns < profile.duration_ns[index])
    on_same_lane = profile.lane[launcher] == profile.lane[index]
    is_another_op = profile.work[launcher] == Work.OP
    return profile.launched[is_during & on_same_lane & ~is_another_op]


def link_by_name(profile: Profile) -> Profile:
    """Links each kernel and copy to the latest call of its op, if the profile has no links, as step stats don't."""

    def is_named_work(label: Label) -> bool:
        return label.work in ON_DEVICE and bool(label.op)

    if len(profile.launched) or not any(map(is_named_work, profile.labels)):
        return profile
    keep = keeper(on_shelf=bool(profile.shards))

    def links(shard: Profile) -> tuple[Array, Array]:
        work = shard.labelled(is_named_work)
        launcher = latest_call(shard, work, shard.start_ns[work])
        is_found = launcher >= 0
        return keep(work[is_found] + shard.first_slice), keep(launcher[is_found] + shard.first_slice)

    launched, launcher = zip(*map_shards(profile, links), strict=True)
    bounds = pairwise(accumulate(map(len, launched), initial=0))
    shards = tuple(Shard(shard.slices, slice(*own)) for shard, own in zip(profile.shards, bounds, strict=False))
    return replace(profile, launched=join(launched), launcher=join(launcher), shards=shards)


def name_kernels(profile: Profile) -> Profile:
    """Gives a kernel that names no op, as in PyTorch's traces, the innermost op around its launch.

    Each distinct pair of a kernel's label and an op's makes one new label.
    """
    is_nameless = np.array([label.work == Work.KERNEL and not label.op for label in profile.labels], bool)
    if not is_nameless.any() or not len(profile.launched):
        return profile

    def kernels_and_ops(shard: Profile) -> tuple[Array, Array, Array]:
        links = np.flatnonzero(is_nameless[shard.label[shard.launched]])
        ops = _ops_around(shard, shard.launcher[links])
        return shard.label.copy(), shard.launched[links][ops >= 0], ops[ops >= 0]

    keep = keeper(on_shelf=bool(profile.shards))
    added = Interner[tuple[int, int]]()
    pieces = []
    for label, kernels, ops in map_shards(profile, kernels_and_ops):
        pairs = np.column_stack([label[kernels], label[ops]]).astype(np.int64)
        pair_numbers, distinct = distinct_rows(pairs)
        numbers = np.array([added((kernel, op)) for kernel, op in pairs[distinct].tolist()], np.int64)
        label[kernels] = len(profile.labels) + numbers[pair_numbers]
        pieces.append(keep(label))
    labels = profile.labels
    named = [labels[kernel]._replace(op=labels[op].op, op_type=labels[op].op_type) for kernel, op in added.values()]
    return replace(profile, labels=(*labels, *named), label=join(pieces))


def _ops_around(profile: Profile, launches: Array) -> Array:
    """For each launch, the innermost op on its thread that was running when it began, or -1."""
    around = np.full(len(launches), -1)
    for lane, members in groups(profile.lane[launches]):
        ops = np.flatnonzero((profile.lane == lane) & (profile.work == Work.OP))
        slices = np.concatenate([ops, launches[members]])
        # Launches count as instants, which can't be the parent of anything.
        duration_ns = np.concatenate([profile.duration_ns[ops], np.zeros(len(members), np.int64)])
        parent = enclosing(profile.start_ns[slices], duration_ns)[len(ops) :]
        around[members] = np.where((parent >= 0) & (parent < len(ops)), slices[parent], -1)
    return around
