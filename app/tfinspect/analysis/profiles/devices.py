"""Which accelerators a profile has, and what their slices do: compute, exchange tensors, copy, or wait for input."""

import re
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from tfinspect.analysis.profiles.nesting import time_order
from tfinspect.analysis.profiles.shards import Choice, select, sum_of_shards
from tfinspect.model.columns import Array, Interner, groups
from tfinspect.model.names import natural_key
from tfinspect.model.profile import Device, Label, Profile, Work

_COLLECTIVE_KERNEL = re.compile(r"(void )?(nccl|rccl|msccl)", re.IGNORECASE)
_COLLECTIVE_INSTRUCTION = re.compile(
    r"all-(reduce|gather|to-all)|ragged-all-to-all|reduce-scatter|collective-(permute|broadcast)|async-collective"
    r"|(send|recv)(-done)?(\.\d+)?$"
)
_COLLECTIVE_OP = re.compile(r"_?Nccl|Collective(Reduce|Gather|Bcast|AllToAll)|Horovod")
_BETWEEN_TWO = re.compile(r"send|recv|permute", re.IGNORECASE)
_CUDA_GRAPH = re.compile(r"command_buffer([._]\d+)*$")


def is_collective(label: Label) -> bool:
    """Whether this is a kernel in which devices exchange tensors, as NCCL or XLA says."""
    if label.work != Work.KERNEL:
        return False
    if not label.kernel and is_collective_op(label):  # Step stats often name no kernel, only its op.
        return True
    return bool(_COLLECTIVE_KERNEL.match(label.kernel)) or names_a_collective(label)


def is_collective_op(label: Label) -> bool:
    """Whether this belongs to one of TensorFlow's or Horovod's ops that exchange tensors, by whatever means."""
    return bool(_COLLECTIVE_OP.match(label.op_type))


def names_a_collective(label: Label) -> bool:
    """Whether XLA's name or category for an instruction is that of a collective."""
    return any(map(_COLLECTIVE_INSTRUCTION.match, (label.category, label.instruction or label.kernel)))


def is_between_two(label: Label) -> bool:
    """Whether this is a collective that hands a tensor from one device to another, as a pipeline's stages do."""
    return is_collective(label) and bool(_BETWEEN_TWO.search(f"{label.instruction or label.kernel} {label.category}"))


def is_infeed(label: Label) -> bool:
    """Whether this is a TPU's wait for its next batch."""
    return label.work == Work.COPY and label.category.startswith("infeed")


def is_in_cuda_graph(label: Label) -> bool:
    """Whether XLA launched this with many others as one CUDA graph, and so names the graph instead of its op."""
    return bool(_CUDA_GRAPH.match(label.instruction))


def devices_of(profile: Profile) -> list[Device]:
    """The accelerators that ran any kernel, in the order of their hosts' names and their own."""
    devices = {Device.of(profile.lanes[lane]) for lane in profile.kernel_lanes.tolist()}
    return sorted(devices, key=lambda device: (natural_key(device.host), natural_key(device.name)))


def device_numbers(profile: Profile, slices: Array, devices: Sequence[Device]) -> Array:
    """For each slice, its device's position among these. For a slice that ran elsewhere it is one past the last."""
    position = {device: number for number, device in enumerate(devices)}
    of_lane = np.array([position.get(Device.of(lane), len(devices)) for lane in profile.lanes], np.int64)
    return of_lane[profile.lane[slices]]


def by_device(profile: Profile, slices: Array, devices: Sequence[Device]) -> list[Array]:
    """For each of these devices, those of the slices that ran on it."""
    members = dict(groups(device_numbers(profile, slices, devices)))
    return [slices[members[number]] if number in members else slices[:0] for number in range(len(devices))]


def count_by_device(profile: Profile, choose: Choice, devices: Sequence[Device]) -> Array:
    """For each of these devices, how many of the chosen slices ran on it."""

    def counts(shard: Profile) -> Array:
        return np.bincount(device_numbers(shard, choose(shard), devices), minlength=len(devices) + 1)[:-1]

    return sum_of_shards(profile, counts)


def by_host(profile: Profile, slices: Array) -> dict[str, Array]:
    """For each host that has any of these slices, its own."""
    hosts = Interner[str]()
    host_of_lane = np.array([hosts(lane.host) for lane in profile.lanes], np.int64)
    if len(hosts.values()) == 1:
        return {hosts[0]: slices} if len(slices) else {}
    return {hosts[host]: slices[members] for host, members in groups(host_of_lane[profile.lane[slices]])}


def find_containers(profile: Profile) -> Profile:
    """The profile with its `containers`: a TPU's loops and calls, which last while other instructions run."""
    if not any(lane.nests_work for lane in profile.lanes):
        return profile
    return replace(profile, containers=select(profile, _containers))


def _containers(profile: Profile) -> Array:
    nests = np.array([lane.nests_work for lane in profile.lanes], bool)
    work = np.flatnonzero(nests[profile.lane] & (profile.duration_ns > 0))
    containers = [work[:0]]
    for _, members in groups(profile.lane[work]):
        slices = work[members]
        slices = slices[time_order(profile.start_ns[slices], profile.duration_ns[slices])]
        # Neighbours may overlap by a rounding error, so one holds the next only if it reaches that one's middle.
        middle_ns = profile.start_ns[slices] + profile.duration_ns[slices] // 2
        containers.append(slices[:-1][middle_ns[1:] < profile.ends_ns(slices[:-1])])
    return np.sort(np.concatenate(containers))
