"""What the time went on: for each step as the mean of the devices, and for each device as the mean of the steps."""

from collections.abc import Sequence
from dataclasses import dataclass, fields, replace

import numpy as np

from tfinspect.analysis.profiles.steady_steps import SteadySteps
from tfinspect.analysis.profiles.step_parts import DeviceSteps, StepParts, known_mean
from tfinspect.analysis.profiles.steps import Window, positions_in
from tfinspect.display.units import count, duration
from tfinspect.model.columns import Array
from tfinspect.model.profile import Device, Profile, Step

#: A short list has all devices up to this many. Of more, it has some of the slowest, the median one and the quickest.
_MOST_LISTED, _SLOWEST_LISTED, _QUICKEST_LISTED = 8, 4, 2


@dataclass(frozen=True)
class StepTime:
    """What one step's elapsed time went on. Each moment counts once, so the five parts add up to `duration_us`."""

    name: str
    duration_us: float
    input_us: float
    compute_us: float
    collective_us: float
    copy_us: float
    idle_us: float
    #: The part of `compute_us` during which a collective ran too.
    hidden_collective_us: float


@dataclass(frozen=True)
class DeviceTime(StepTime):
    """The same for one accelerator's mean step. `name` is the device's."""

    #: Empty if the profile is of one host.
    host: str
    #: 0 for the device that keeps the others waiting longest or, without collectives, that has the most to do.
    rank: int

    @property
    def title(self) -> str:
        return Device(self.host, self.name).title


@dataclass(frozen=True)
class TimeSplit:
    steps: list[StepTime]
    devices: list[DeviceTime]


def split_time(profile: Profile, window: Window) -> TimeSplit:
    """The parts of each step of a window, and each device's mean over the ordinary ones among them.

    If the profile has no steps, all of it stands for one in the devices' times.
    """
    if not profile.steps:
        as_one_step = SteadySteps(replace(profile, steps=(Step("", 0, profile.end_ns),)))
        return TimeSplit([], device_times(as_one_step.devices, as_one_step.parts))
    steady = SteadySteps(profile)
    chosen = positions_in(profile, window)
    steps = _step_times(profile, steady.device_steps, chosen, window.with_gaps)
    if not steps or not steady.devices:
        return TimeSplit(steps, [])
    ordinary = np.intersect1d(chosen, steady.positions, assume_unique=True)
    parts = steady.device_steps.parts(with_gaps=not profile.merged).of_steps(ordinary if len(ordinary) else chosen)
    return TimeSplit(steps, device_times(steady.devices, parts))


def step_times(profile: Profile, window: Window) -> list[StepTime]:
    """The parts of each step of a window."""
    chosen = positions_in(profile, window)
    return _step_times(profile, DeviceSteps(profile), chosen, window.with_gaps) if len(chosen) else []


def _step_times(profile: Profile, device_steps: DeviceSteps, positions: Array, with_gaps: bool) -> list[StepTime]:
    means_us = _means_us(device_steps.parts(with_gaps).of_steps(positions), axis=0)
    return [
        StepTime(profile.steps[position].name, *times_us)
        for position, times_us in zip(positions.tolist(), means_us, strict=True)
    ]


def device_times(devices: Sequence[Device], parts: StepParts) -> list[DeviceTime]:
    """Each device's mean over the steps in `parts`."""
    if not devices:
        return []
    collective_us = known_mean(parts.collective_us, axis=1)
    # A device that takes part in collectives holds the others up with its idle time too.
    waiting_us = np.where(collective_us > 0, collective_us, known_mean(parts.idle_us, axis=1))
    own_us = known_mean(parts.duration_us, axis=1) - waiting_us
    ranks = np.argsort(np.argsort(-own_us.round(3), kind="stable")).tolist()
    return [
        DeviceTime(**vars(StepTime(device.name, *times_us)), host=device.host, rank=rank)
        for device, times_us, rank in zip(devices, _means_us(parts, axis=1), ranks, strict=True)
    ]


def _means_us(parts: StepParts, axis: int) -> list[list[float]]:
    """A row of means for each step or device, in the order of the fields. Adding zero turns -0.0 into 0.0."""
    columns = [known_mean(getattr(parts, field.name), axis) for field in fields(parts)]
    return (np.column_stack(columns).round(3) + 0.0).tolist()


def short_list(devices: Sequence[DeviceTime]) -> list[DeviceTime]:
    """The devices that are worth a line: all if they are few, and else the slowest, the median and the quickest."""
    if len(devices) <= _MOST_LISTED:
        return list(devices)
    ranked = sorted(devices, key=lambda device: device.rank)
    return [*ranked[:_SLOWEST_LISTED], ranked[len(ranked) // 2], *ranked[-_QUICKEST_LISTED:]]


def split_in_words(steps: Sequence[StepTime]) -> str:
    """Such as `3 steps of 10.0 ms on average; 5% input wait, 80% compute, 0% copies, 15% idle`."""
    total_us = sum(step.duration_us for step in steps)
    parts_us = {
        "input wait": sum(step.input_us for step in steps),
        "compute": sum(step.compute_us for step in steps),
        "collectives": sum(step.collective_us for step in steps),
        "copies": sum(step.copy_us for step in steps),
        "idle": sum(step.idle_us for step in steps),
    }
    if not parts_us["collectives"]:
        del parts_us["collectives"]
    shares = [f"{part_us / (total_us or 1):.0%} {name}" for name, part_us in parts_us.items()]
    length = duration(total_us / len(steps))
    if len(steps) > 1:
        length += " on average"
    return f"{count(len(steps), 'step')} of {length}; {', '.join(shares)}"
