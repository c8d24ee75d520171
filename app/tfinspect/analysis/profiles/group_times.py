"""Adds up a window's slices by group: the arithmetic behind the op table.

The caller says which group each label belongs to, such as its layer. Each number is then worked out for all groups at
once, as a column with one value for each group. A large profile is gone through shard by shard.
"""

from collections.abc import Callable
from dataclasses import fields
from typing import Any, NamedTuple

import numpy as np

from tfinspect.analysis.profiles.across_shards import Durations, GroupCovers
from tfinspect.analysis.profiles.devices import device_numbers, devices_of
from tfinspect.analysis.profiles.efficiency import efficiency_columns, flops_of_groups
from tfinspect.analysis.profiles.intervals import Cover, covers_by
from tfinspect.analysis.profiles.op_rows import RowTimes
from tfinspect.analysis.profiles.shards import map_shards
from tfinspect.analysis.profiles.step_bounds import StepBounds, step_of_slices
from tfinspect.analysis.profiles.steps import Window, positions_in
from tfinspect.analysis.profiles.timing import Slices, Timing, time_slices
from tfinspect.model.columns import Array, Interner, distinct_rows, groups, sum_by
from tfinspect.model.profile import Device, Label, Profile, Work


class Group(NamedTuple):
    """A group that ran in the window."""

    #: Its position in every column.
    number: int
    name: str
    #: The values of `RowTimes`, in the order of its fields.
    times: list[Any]


class _CallTimes(NamedTuple):
    """For each group, how many calls it had on the host or on the device, and how long they took."""

    calls: Array
    total_us: Array
    mean_us: Array
    p50_us: Array
    p95_us: Array


class Sums(NamedTuple):
    """What can be added up over the shards."""

    #: For each label, the self time of its slices on the host, and on a device.
    self_ns: Array
    device_ns: Array
    #: For each label, the part of its total time that is the work of a step.
    of_steps_ns: Array
    #: For each group, its operations, and its time within the steps as the sum of several devices.
    flops: Array
    on_devices_ns: Array


class _ShardTimes(NamedTuple):
    sums: Sums
    #: The group and the duration of each call.
    host_calls: tuple[Array, Array]
    device_calls: tuple[Array, Array]
    #: When each group was running, as `covers_by` gives it; and the same for devices that ran no kernel.
    covers: tuple[Array, Array, Array]
    other_covers: tuple[Array, Array, Array]


def shares_are_of_steps(profile: Profile, window: Window) -> bool:
    """Whether `step_share` is a part of the steps' time. Without steps, or in a range, it is one of the window's."""
    return bool(profile.steps) and not window.clips


class GroupTimes:
    """The times of each group of labels in a window.

    One call of an op may launch several kernels, and its mean and percentiles are those of their sum. With
    `each_kernel`, every kernel counts as a call of its own instead.
    """

    def __init__(
        self, profile: Profile, window: Window, group_name: Callable[[Label], str], each_kernel: bool = False
    ) -> None:
        self._profile = profile
        self._window = window
        self._each_kernel = each_kernel
        #: The table is about the device's time if there are kernels, and else about the host's self time.
        self.on_device = any(label.work == Work.KERNEL for label in profile.labels)
        self._devices = devices_of(profile)
        self._positions = positions_in(profile, window)
        #: How many steps `per_step_us` is the mean of.
        self.step_count = len(self._positions) if shares_are_of_steps(profile, window) else 0
        self._steps = self._time_of_steps()
        names = Interner[str]()
        self._group_of_label = np.array([names(group_name(label)) for label in profile.labels], np.int64)
        self._names = names.values()

        size, sharded = len(self._names), bool(profile.shards)
        host, device = Durations(size, sharded), Durations(size, sharded)
        covers, other_covers = GroupCovers(size, sharded), GroupCovers(size, sharded)
        sums = []
        for times in map_shards(profile, self._times_of_shard):
            sums.append(times.sums)
            host.add(*times.host_calls)
            device.add(*times.device_calls)
            covers.add(*times.covers)
            other_covers.add(*times.other_covers)
        self.sums = Sums(*(np.sum(column, axis=0) for column in zip(*sums, strict=True)))
        self._counted_ns = self.sums.device_ns if self.on_device else self.sums.self_ns
        self._columns = self._work_out_columns(_call_times(host), _call_times(device), covers, other_covers)

    def slowest_first(self) -> list[Group]:
        """The groups that had any calls."""
        order = np.lexsort((-self._columns["self_us"], -self._columns["total_us"]))
        order = order[self._columns["calls"][order] > 0]
        columns = [self._columns[field.name][order].tolist() for field in fields(RowTimes)]
        rows = zip(order.tolist(), *columns, strict=True)
        return [Group(number, self._names[number], times) for number, *times in rows]

    def share_of(self, name: str) -> float:
        """One group's part of the total time, which is 0 if there is no such group."""
        return float(self._columns["share"][self._names.index(name)]) if name in self._names else 0.0

    def part_us(self, test: Callable[[Label], bool]) -> Array:
        """For each group, the part of its total time that is in slices whose label passes a test."""
        passes = np.array([test(label) for label in self._profile.labels], bool)
        return self._sum_us(np.where(passes, self._counted_ns, 0))

    def _work_out_columns(
        self, host: _CallTimes, device: _CallTimes, covers: GroupCovers, other_covers: GroupCovers
    ) -> dict[str, Array]:
        """A column for each field of `RowTimes`."""
        self_us = self._sum_us(self.sums.self_ns)
        total_us = device.total_us if self.on_device else self_us
        elapsed_ns, in_steps_ns = covers.elapsed_ns(self._steps)
        if len(self._devices) > 1:
            _, elsewhere_ns = other_covers.elapsed_ns(self._steps)
            in_steps_ns = (self.sums.on_devices_ns + elsewhere_ns) / len(self._devices)
        return {
            "calls": device.calls if self._each_kernel else np.where(host.calls > 0, host.calls, device.calls),
            "self_us": self_us,
            "host_us": host.total_us,
            "host_mean_us": host.mean_us,
            "host_p50_us": host.p50_us,
            "host_p95_us": host.p95_us,
            "device_us": device.total_us,
            "device_mean_us": device.mean_us,
            "device_p50_us": device.p50_us,
            "device_p95_us": device.p95_us,
            "total_us": total_us,
            "share": total_us * 1e3 / max(int(self._counted_ns.sum()), 1),
            "elapsed_us": elapsed_ns / 1e3,
            "step_share": in_steps_ns / max(self._steps.total_ns, 1),
            "inferred_us": self.part_us(lambda label: label.inferred),
            **efficiency_columns(self._profile, self.sums.flops, self.sums.device_ns, self._group_of_label, total_us),
            "per_step_us": self._per_step_us(),
        }

    def _per_step_us(self) -> Array:
        if not self.step_count:
            return np.full(len(self._names), None)
        return self._sum_us(self.sums.of_steps_ns) / self.step_count

    def _sum_us(self, label_ns: Array) -> Array:
        return sum_by(self._group_of_label, label_ns, len(self._names)) / 1e3

    def _times_of_shard(self, shard: Profile) -> _ShardTimes:
        timing = time_slices(shard, self._window)
        host, device = timing.host, timing.device
        host_group, device_group = self._group_of_label.take(host.label), self._group_of_label.take(device.label)
        if self.on_device:
            covers = covers_by(device_group, device.start_ns, device.start_ns + device.duration_ns)
        else:
            covers = covers_by(host_group, host.start_ns, host.start_ns + np.where(timing.working, host.duration_ns, 0))
        on_devices_ns, other_covers = self._on_each_device(shard, device, device_group)
        sums = Sums(
            self_ns=sum_by(host.label, timing.self_ns, len(shard.labels)),
            device_ns=sum_by(device.label, timing.device_self_ns, len(shard.labels)),
            of_steps_ns=self._work_of_steps_ns(shard, timing),
            flops=flops_of_groups(
                shard, self._window, timing, self._group_of_label, len(self._names), self._each_kernel
            ),
            on_devices_ns=on_devices_ns,
        )
        device_calls = self._device_calls(timing, device_group)
        return _ShardTimes(sums, (host_group, host.duration_ns), device_calls, covers, other_covers)

    def _work_of_steps_ns(self, shard: Profile, timing: Timing) -> Array:
        slices, time_ns = timing.counted(self.on_device)
        if self.step_count and self._window.steps is None:
            step = step_of_slices(shard, slices.index, on_host=not self.on_device)
            time_ns = np.where(np.isin(step, self._positions), time_ns, 0)
        return sum_by(slices.label, time_ns, len(shard.labels))

    def _device_calls(self, timing: Timing, group: Array) -> tuple[Array, Array]:
        if self._each_kernel:
            return group, timing.device_self_ns
        call, one_of_each_call = distinct_rows(np.column_stack([group, timing.call]))
        return group[one_of_each_call], sum_by(call, timing.device_self_ns, len(one_of_each_call))

    def _on_each_device(self, shard: Profile, slices: Slices, group: Array) -> tuple[Array, tuple[Array, Array, Array]]:
        """Of several devices: how long each group ran on them during the steps, and its covers anywhere else."""
        devices = self._devices
        if len(devices) < 2:
            return np.zeros(len(self._names), np.int64), (group[:0], group[:0], group[:0])
        numbers = len(devices) + 1
        pair = group * numbers + device_numbers(shard, slices.index, devices)
        pair, start_ns, end_ns = covers_by(pair, slices.start_ns, slices.start_ns + slices.duration_ns)
        group, device = np.divmod(pair, numbers)
        has_own_steps = shard.device_steps and shares_are_of_steps(shard, self._window)
        in_steps_ns = np.zeros(len(pair), np.int64)
        for number, rows in groups(device):
            if number < len(devices):
                steps = self._own_steps(devices[number]) if has_own_steps else self._steps
                in_steps_ns[rows] = steps.within(start_ns[rows], end_ns[rows])
        is_elsewhere = device == len(devices)
        elsewhere = group[is_elsewhere], start_ns[is_elsewhere], end_ns[is_elsewhere]
        return sum_by(group, in_steps_ns, len(self._names)), elsewhere

    def _own_steps(self, device: Device) -> Cover:
        """When a device ran its steps, within the window."""
        bounds = StepBounds.of(self._profile.steps, self._profile.steps_of(device))
        return bounds.cover(self._positions, self._window.with_gaps)

    def _time_of_steps(self) -> Cover:
        """The time that `step_share` is a part of."""
        if shares_are_of_steps(self._profile, self._window):
            return StepBounds.of(self._profile.steps).cover(self._positions, self._window.with_gaps)
        return Cover.of(*np.clip([[0], [self._profile.end_ns]], self._window.start_ns, self._window.end_ns))


def _call_times(durations: Durations) -> _CallTimes:
    mean_ns = durations.total_ns / np.maximum(durations.calls, 1)
    rounded_us = (np.round(time_ns) / 1e3 for time_ns in (mean_ns, *durations.percentiles((0.5, 0.95))))
    return _CallTimes(durations.calls, durations.total_ns / 1e3, *rounded_us)
