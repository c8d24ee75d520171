"""Tells apart what the host's slices do: compute, wait for input, or merely wait for other ops.

To the profiler all three are ops that take time. Counting a wait as work would make a starved step look busy.
"""

import re
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from tfinspect.analysis.names import is_transfer
from tfinspect.analysis.profiles.devices import by_device, devices_of
from tfinspect.analysis.profiles.intervals import Cover, united
from tfinspect.analysis.profiles.shards import Choice, map_shards, sum_of_shards
from tfinspect.model.columns import Array, Floats
from tfinspect.model.profile import ON_DEVICE, Label, Profile, Work

_WAITS_FOR_INPUT = re.compile(r"(EagerLocalExecute: )?IteratorGetNext|QueueDequeue|enumerate\(DataLoader\)")
_RUNS_OTHER_OPS = re.compile(
    r"__(inference|forward)_|_?Xla(Run|Launch)|(Stateful)?PartitionedCall$|(while|call|conditional)$"
)


@dataclass(frozen=True)
class BusyShares:
    """For each of some equal stretches of a profile, the share of it in which something ran. Null if nothing did."""

    #: Ops that compute.
    host: Floats | None
    #: Kernels and copies, as the mean of the devices.
    device: Floats | None


def waits_for_input(label: Label) -> bool:
    """Whether this is a fetch of the next batch, from tf.data, a queue or PyTorch's loader."""
    name = label.op_type if label.work == Work.OP else label.title
    return bool(_WAITS_FOR_INPUT.match(name))


def may_buffer_input(profile: Profile) -> bool:
    """Whether a tf.data cache or shuffle is at work, or may be. Older profiles show only that batches are fetched."""
    iterators = [label.title for label in profile.labels if label.title.startswith("Iterator::")]
    if iterators:
        return any("Cache" in title or "Shuffle" in title for title in iterators)
    return any(map(waits_for_input, profile.labels))


def runs_other_ops(op_type: str) -> bool:
    """Whether an op of this type is a call of a function or a loop, rather than work of its own."""
    return bool(_RUNS_OTHER_OPS.match(op_type))


def ops_that_only_wait(profile: Profile) -> set[Label]:
    """The ops that merely last while XLA's instructions run on other threads.

    If the profile doesn't have those instructions, there are none: then these ops are all that shows of the work.
    """
    ops = [label for label in profile.labels if label.work == Work.OP]
    if not any(label.instruction for label in ops):
        return set()
    return {label for label in ops if runs_other_ops(label.op_type)}


def input_lanes(profile: Profile) -> Array:
    """For each lane, whether it is one of tf.data's threads."""
    return np.array([lane.name.startswith("tf_data_") for lane in profile.lanes], bool)


def off_input_threads(profile: Profile, slices: Array) -> Array:
    """These slices, without those that ran on one of tf.data's threads."""
    return slices[~input_lanes(profile)[profile.lane[slices]]]


def host_compute(profile: Profile) -> Array:
    """The slices in which the host computes for the model: its ops, without waits, transfers and tf.data's work."""
    only_waiting = ops_that_only_wait(profile)

    def computes(label: Label) -> bool:
        if label.work != Work.OP:
            return False
        return not (waits_for_input(label) or label in only_waiting or is_transfer(label.op_type))

    return off_input_threads(profile, profile.labelled(computes))


def cover(profile: Profile, slices: Array) -> Cover:
    """The moments at which any of these slices was running."""
    start_ns = profile.start_ns[slices]
    return Cover.of(start_ns, start_ns + profile.duration_ns[slices])


def cover_of_chosen(profile: Profile, choose: Choice) -> Cover:
    """The same for slices of all hosts that may be too many to list."""
    return united(map_shards(profile, lambda shard: cover(shard, choose(shard))))


def cover_of_labelled(profile: Profile, test: Callable[[Label], object]) -> Cover:
    """The moments at which any slice was running whose label passes a test."""
    if not any(map(test, profile.labels)):
        return Cover.empty()
    return cover_of_chosen(profile, lambda shard: shard.labelled(test))


def busy_shares(profile: Profile, stretches: int) -> BusyShares:
    """How busy the host and the devices were, in each of this many stretches of the profile."""
    edges_ns = np.linspace(0, profile.end_ns, stretches + 1).astype(np.int64)
    devices = devices_of(profile)

    def busy_ns(covered: Cover) -> Array:
        return np.diff(covered.before(edges_ns))

    def as_shares(time_ns: Array) -> Array:
        return np.round(time_ns / np.maximum(np.diff(edges_ns), 1), 2)

    def shares(covered: Cover) -> Array | None:
        return as_shares(busy_ns(covered)) if len(covered.start_ns) else None

    def is_on_device(label: Label) -> bool:
        return label.work in ON_DEVICE

    def summed_over_devices_ns(shard: Profile) -> Array:
        each_ones = by_device(shard, shard.labelled(is_on_device), devices)
        return np.sum([busy_ns(cover(shard, own)) for own in each_ones if len(own)], axis=0)

    host = shares(cover_of_chosen(profile, host_compute))
    if not devices:
        return BusyShares(host, device=shares(cover_of_labelled(profile, is_on_device)))
    return BusyShares(host, device=as_shares(sum_of_shards(profile, summed_over_devices_ns) / len(devices)))
