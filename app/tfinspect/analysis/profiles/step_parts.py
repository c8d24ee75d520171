"""Splits each step of each device into compute, collectives, copies, waiting for input, and idle time.

A step belongs to a device: six GPUs that take turns are each idle for five sixths of it, though one of them is always
at work. So every number here is a table with a row for each device and a column for each step. A profile without an
accelerator has one row, for its CPU.
"""

from collections.abc import Callable
from dataclasses import dataclass, fields
from itertools import accumulate
from operator import or_
from typing import NamedTuple

import numpy as np

from tfinspect.analysis.profiles.activity import (
    cover,
    cover_of_chosen,
    cover_of_labelled,
    host_compute,
    waits_for_input,
)
from tfinspect.analysis.profiles.devices import (
    by_device,
    by_host,
    devices_of,
    is_collective,
    is_infeed,
    names_a_collective,
)
from tfinspect.analysis.profiles.intervals import Cover
from tfinspect.analysis.profiles.shards import map_shards
from tfinspect.analysis.profiles.step_bounds import StepBounds
from tfinspect.model.columns import Array
from tfinspect.model.profile import ASYNC_OPS, Device, Label, Profile, Work


@dataclass(frozen=True)
class StepParts:
    """Tables of microseconds by device and step. A cell is NaN if that device's record lacks that step."""

    duration_us: Array
    #: These five add up to the duration.
    input_us: Array
    compute_us: Array
    collective_us: Array
    copy_us: Array
    idle_us: Array
    #: The time of collectives during which the device computed, which is in `compute_us` and costs nothing.
    hidden_collective_us: Array

    def of_steps(self, positions: Array) -> "StepParts":
        """The same with just these columns."""
        return StepParts(*(getattr(self, field.name)[:, positions] for field in fields(self)))


def known_mean(table: Array, axis: int | None = None) -> Array:
    """The mean of the cells that aren't NaN, or 0 if all are. Axis 0 gives one for each step, and 1 for each device."""
    return np.nansum(table, axis) / np.maximum(np.count_nonzero(~np.isnan(table), axis), 1)


#: The parts of a step by precedence. A loop counts as compute only between the ops of its body, so that comes twice.
_STAGES_OF_DEVICE = ("compute", "collective", "copy", "input", "compute", "input")
#: On a CPU the wait for input comes first, because the ops that run meanwhile are those that make the batch.
_STAGES_OF_CPU = ("input", "compute", "copy")


class _Activity(NamedTuple):
    """When one device was doing what."""

    #: For each stage, when it or any earlier stage was running.
    stages: list[Cover]
    #: When any collective was under way. It is None where that wasn't recorded.
    exchanging: Cover | None


class DeviceSteps:
    """When each device of a profile ran each step, and what it was doing. `with_gaps`, a step lasts until the next."""

    def __init__(self, profile: Profile) -> None:
        self._profile = profile
        #: The accelerators, in the order of the tables' rows.
        self.devices = devices_of(profile)
        own_steps = [profile.steps_of(device) for device in self.devices] or [profile.steps]
        self._bounds = [StepBounds.of(profile.steps, steps) for steps in own_steps]
        self._stages = _STAGES_OF_DEVICE if self.devices else _STAGES_OF_CPU
        self._waits = self._waits_of_hosts() if self.devices else []
        # What a device did takes as much memory as its kernels, so only its time in each step is kept.
        rows = self._of_each_device(self._measure) if self.devices else self._measure(profile, {0: self._of_cpu()})
        #: By `with_gaps`, a table for each stage, then one of the collectives, and one of the host's being busy.
        self._tables_us = np.stack([rows[number] for number in range(len(self._bounds))], axis=2)

    def parts(self, with_gaps: bool) -> StepParts:
        always = Cover(np.array([0]), np.array([np.iinfo(np.int64).max - 1]))
        duration_us = np.array([bounds.covered_us(always, with_gaps) for bounds in self._bounds])
        *stages_us, exchanging_us, _ = self._tables_us[int(with_gaps)]
        busy_us = duration_us * 0
        parts_us = dict.fromkeys(("input", "compute", "collective", "copy"), busy_us)
        for part, so_far_us in zip(self._stages, stages_us, strict=True):
            parts_us[part] = parts_us[part] + (so_far_us - busy_us)
            busy_us = so_far_us
        # Rounding to nanoseconds removes what the subtractions left over, which would look like a part.
        parts_us = {part: table_us.round(3) for part, table_us in parts_us.items()}
        hidden_us = (exchanging_us - parts_us["collective"]).round(3)
        return StepParts(
            duration_us,
            input_us=parts_us["input"],
            compute_us=parts_us["compute"],
            collective_us=parts_us["collective"],
            copy_us=parts_us["copy"],
            idle_us=duration_us - busy_us,
            hidden_collective_us=np.maximum(hidden_us, 0),
        )

    def exposed_us(self, test: Callable[[Label], object], part: str, with_gaps: bool) -> Array:
        """The table of how long the slices of one part whose label passes a test ran, while no earlier part did."""
        if not any(map(test, self._profile.labels)):
            return self._tables_us[int(with_gaps), 0] * 0
        stage = self._stages.index(part)

        def measure(shard: Profile, activities: dict[int, _Activity]) -> dict[int, Array]:
            covers = self._covers(shard, shard.labelled(test))
            rows = {}
            for number, activity in activities.items():
                earlier = activity.stages[stage - 1] if stage else Cover.empty()
                covered_us = self._bounds[number].covered_us
                rows[number] = covered_us(earlier | covers[number], with_gaps) - covered_us(earlier, with_gaps)
            return rows

        rows = self._of_each_device(measure)
        return np.array([rows[number] for number in range(len(self.devices))])

    def any_busy_us(self, with_gaps: bool) -> Array:
        """The table of how long a device, or any other of its host, was not idle."""
        return self._tables_us[int(with_gaps), -1]

    def _of_each_device(self, measure: Callable[[Profile, dict[int, _Activity]], dict[int, Array]]) -> dict[int, Array]:
        """What `measure` finds for each device, by its number. It is given a shard, and what its devices did."""
        each_shards = map_shards(self._profile, lambda shard: measure(shard, self._activities(shard)))
        return {number: row for rows in each_shards for number, row in rows.items()}

    def _measure(self, _: Profile, activities: dict[int, _Activity]) -> dict[int, Array]:
        """Each device's rows of `_tables_us`."""
        hosts = [device.host for device in self.devices] or [""]
        busy: dict[str, Cover] = {}
        for number, activity in activities.items():
            busy[hosts[number]] = activity.stages[-1] | busy.get(hosts[number], Cover.empty())
        unknown = np.full(len(self._profile.steps), np.nan)
        rows = {}
        for number, activity in activities.items():
            covers = (*activity.stages, activity.exchanging, busy[hosts[number]])
            covered_us = self._bounds[number].covered_us
            rows[number] = np.array(
                [[covered_us(each, with_gaps) if each else unknown for each in covers] for with_gaps in (False, True)]
            )
        return rows

    def _covers(self, shard: Profile, slices: Array) -> list[Cover]:
        each_ones = by_device(shard, slices, self.devices)
        return [cover(shard, own) if len(own) else Cover.empty() for own in each_ones]

    def _of_cpu(self) -> _Activity:
        profile = self._profile
        covers = (
            cover_of_labelled(profile, waits_for_input),
            cover_of_chosen(profile, host_compute),
            cover_of_labelled(profile, lambda label: label.work == Work.COPY),
        )
        return _Activity(list(accumulate(covers, or_)), exchanging=Cover.empty())

    def _activities(self, shard: Profile) -> dict[int, _Activity]:
        """What each device of a shard did, by its number. Whatever runs beside compute costs nothing."""
        collectives = shard.labelled(is_collective)
        infeeds = shard.labelled(is_infeed)
        computes = shard.work == Work.KERNEL
        computes[collectives] = computes[shard.containers] = False
        copies = shard.work == Work.COPY
        copies[infeeds] = False
        slices = (np.flatnonzero(computes), collectives, np.flatnonzero(copies), infeeds, shard.containers)
        stages = [*(self._covers(shard, own) for own in slices), self._waits]
        exchanging = self._with_asynchronous(shard, stages[self._stages.index("collective")])
        present = set(devices_of(shard))
        return {
            number: _Activity(list(accumulate((covers[number] for covers in stages), or_)), exchanging[number])
            for number, device in enumerate(self.devices)
            if device in present
        }

    def _waits_of_hosts(self) -> list[Cover]:
        """For each device, when its host waited for a batch, or a host that has no device of its own did."""
        waits = by_host(self._profile, self._profile.labelled(waits_for_input))
        covers = {host: cover(self._profile, slices) for host, slices in waits.items()}
        shared = Cover.empty()
        for host in covers.keys() - {device.host for device in self.devices}:
            shared |= covers[host]
        return [covers.get(device.host, Cover.empty()) | shared for device in self.devices]

    def _with_asynchronous(self, shard: Profile, exchanging: list[Cover]) -> list[Cover | None]:
        """Adds the collectives that a TPU runs beside its ops. They have a line that only some of its cores record."""
        is_async_lane = np.array([lane.name == ASYNC_OPS for lane in shard.lanes], bool)
        if not is_async_lane.any():
            return list(exchanging)
        recording = {Device.of(lane) for lane in shard.lanes if lane.name == ASYNC_OPS}
        is_exchange = np.array([names_a_collective(label) for label in shard.labels], bool)
        under_way = self._covers(shard, np.flatnonzero(is_async_lane[shard.lane] & is_exchange[shard.label]))
        return [
            waiting | beside if device in recording else None
            for device, waiting, beside in zip(self.devices, exchanging, under_way, strict=True)
        ]
