"""Finds the device of each node of a graph."""

import numpy as np

from tfinspect.analysis.graphs.nested_graph import NestedGraph
from tfinspect.analysis.profiles.shards import map_shards
from tfinspect.model.columns import Array
from tfinspect.model.profile import Profile, Role, Work

_LOCAL_JOB = "/job:localhost/replica:0/task:0"
#: A label and a lane are written as the one number `label * _PAIR_BASE + lane`.
_PAIR_BASE = 2**32


def node_devices(nested: NestedGraph, profile: Profile | None) -> list[str]:
    """For each node, the device where it ran; else where the graph asks for it; empty if neither says."""
    devices = [_short_name(device) for device in nested.graph.devices]
    if profile is None:
        return devices
    # Kernels come last and so decide: an op on a host's thread may have done no more than launch one.
    for label, lane_number in _labels_and_lanes(profile, Work.OP) + _labels_and_lanes(profile, Work.KERNEL):
        op = profile.labels[label].op
        match = nested.names.node(op) if op else None
        if match is None:
            continue
        lane = profile.lanes[lane_number]
        if lane.role != Role.THREAD:
            devices[match.node] = _short_name(lane.device)
        elif not devices[match.node]:
            devices[match.node] = "CPU:0"
    return devices


def _labels_and_lanes(profile: Profile, work: Work) -> list[tuple[int, int]]:
    """Each distinct pair of a label and a lane among the slices of one kind of work."""

    def pairs_in(shard: Profile) -> Array:
        slices = shard.slices_of(work)
        return np.unique(shard.label[slices].astype(np.int64) * _PAIR_BASE + shard.lane[slices])

    pairs = np.unique(np.concatenate(list(map_shards(profile, pairs_in))))
    return [divmod(pair, _PAIR_BASE) for pair in pairs.tolist()]


def _short_name(device: str) -> str:
    """`GPU:0` for `/job:localhost/replica:0/task:0/device:GPU:0`. Any other job stays in front."""
    job, _, last = device.rpartition("/")
    job = job.replace(_LOCAL_JOB, "").strip("/")
    if not last.startswith(("job:", "task:")):
        last = last.removeprefix("device:").upper()
    return "/".join(part for part in (job, last) if part)
