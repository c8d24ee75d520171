"""StepStats: what a traced `Session.run` records."""

from collections import defaultdict
from itertools import count
from typing import Any

from tensorboard.compat.proto import config_pb2

from tfinspect.formats.dtypes import dtype_name
from tfinspect.formats.events import load_content
from tfinspect.formats.profile_builder import ProfileBuilder
from tfinspect.formats.stat_names import classify_lanes, executor_label, is_copy, stream_label
from tfinspect.formats.tensor_proto import shape_of
from tfinspect.model.memory import Owner
from tfinspect.model.problem import Problem
from tfinspect.model.profile import Profile, Role
from tfinspect.model.source import Source

_LATEST_US = (1 << 62) // 1000


def load_event_run_metadata(source: Source) -> Profile:
    return _profile(config_pb2.RunMetadata.FromString(load_content(source.extents[0])).step_stats, source)


def _profile(step_stats: Any, source: Source) -> Profile:
    builder = ProfileBuilder()
    devices = [device for device in step_stats.dev_stats if device.node_stats]
    lanes = classify_lanes(device.device for device in devices)
    allocations = _Allocations(builder)
    timeless = 0
    for device in devices:
        lane = lanes[device.device]
        lane_id = builder.lane(lane)
        on_host = lane.role == Role.EXECUTOR or lane.device == "Host"
        for stats in device.node_stats:
            if not 0 <= stats.all_start_micros <= _LATEST_US or abs(stats.all_end_rel_micros) > _LATEST_US:
                timeless += 1
                continue
            name = stats.node_name
            if on_host:
                label = executor_label(name, stats.timeline_label)
            else:
                label = stream_label(name, stats.timeline_label, is_copy(name, lane.name))
            builder.add(lane_id, builder.label(label), stats.all_start_micros * 1000, stats.all_end_rel_micros * 1000)
            if lane.role == Role.EXECUTOR:
                allocations.add(stats, label.op, lane.host)
    if timeless:
        builder.problems.append(Problem(source.path, f"Left out {timeless:,} events whose times are impossible."))
    return builder.build(source.name)


class _Allocations:
    """A node's records hold its allocations and their frees, whichever op did the freeing. They have no address."""

    def __init__(self, builder: ProfileBuilder) -> None:
        self._allocators = builder.memory.allocators
        self._blocks = count()

    def add(self, stats: Any, op: str, host: str) -> None:
        end_ns = (stats.all_start_micros + stats.all_end_rel_micros) * 1000
        for used in stats.memory:
            name = used.allocator_name or "(unnamed)"
            allocator = self._allocators[f"{host} {name}" if host else name]
            if used.allocator_bytes_in_use > 0:  # A CPU allocator always reports 0.
                allocator.add_report(end_ns, used.allocator_bytes_in_use)
            if not used.allocation_records and used.total_bytes > 0:
                allocator.add_untimed(end_ns, used.total_bytes, allocator.owner(Owner(op)))
            records = [(r.alloc_micros, r.alloc_bytes) for r in used.allocation_records if r.alloc_bytes]
            owners = _owners(stats, op, used.allocator_name, [size for _, size in records])
            live: defaultdict[int, list[tuple[int, int]]] = defaultdict(list)
            for (time_us, size), owner in zip(records, owners, strict=True):
                if size < 0 and live[-size]:
                    identity = live[-size].pop()
                else:
                    identity = allocator.owner(owner), next(self._blocks)
                if size > 0:
                    live[size].append(identity)
                allocator.add_event(min(max(time_us, 0), _LATEST_US) * 1000, size, *identity)


def _owners(stats: Any, op: str, allocator_name: str, sizes: list[int]) -> list[Owner]:
    """An owner for each record. An output is taken to be the first allocation of its size; the rest is workspace."""
    owners = [Owner(op)] * len(sizes)
    for output in stats.output:
        tensor = output.tensor_description
        allocation = tensor.allocation_description
        if allocation.allocator_name == allocator_name:
            for index, size in enumerate(sizes):
                if owners[index].shape is None and size in (allocation.allocated_bytes, allocation.requested_bytes):
                    owners[index] = Owner(op, dtype_name(tensor.dtype), shape_of(tensor.shape))
                    break
    return owners
