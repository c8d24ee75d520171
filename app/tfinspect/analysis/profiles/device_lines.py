"""Finds steps on the lines that an accelerator's own record has: `Steps`, and a TPU's `XLA Modules`.

A TPU's host only queues the work, often many steps ahead, so its markers say nothing about when a step ran.
"""

from collections import Counter, defaultdict

import numpy as np

from tfinspect.analysis.profiles.devices import by_device, devices_of
from tfinspect.analysis.profiles.shards import select
from tfinspect.analysis.profiles.step_choice import main_calls, outermost, told_apart
from tfinspect.model.columns import Array
from tfinspect.model.profile import Device, Profile, Step


def steps_on_lines(profile: Profile) -> dict[Device, tuple[Step, ...]]:
    """The steps of each device that has a `Steps` line.

    A step is over only when a host's last device has done it, so each device's lasts as long as the longest there.
    """
    slices_of = _on_line(profile, "Steps")
    names_of = {
        device: told_apart([profile.label_of(index).title for index in slices.tolist()])
        for device, slices in slices_of.items()
    }
    longest_ns: defaultdict[str, Counter[str]] = defaultdict(Counter)
    for device, slices in slices_of.items():
        durations_ns = zip(names_of[device], profile.duration_ns[slices].tolist(), strict=True)
        longest_ns[device.host] |= Counter(dict(durations_ns))
    steps = {}
    for device, slices in slices_of.items():
        start_ns = profile.start_ns[slices]
        end_ns = start_ns + [longest_ns[device.host][name] for name in names_of[device]]
        end_ns[:-1] = np.minimum(end_ns[:-1], start_ns[1:])
        steps[device] = tuple(map(Step, names_of[device], start_ns.tolist(), end_ns.tolist()))
    return steps


def runs_of_main_module(profile: Profile) -> dict[Device, Array]:
    """For each device that lists its compiled programs, the runs of the one that stands for a step."""
    return {device: main_calls(profile, runs) for device, runs in _on_line(profile, "XLA Modules").items()}


def _on_line(profile: Profile, name: str) -> dict[Device, Array]:
    """For each device with kernels and with such a line, that line's outermost slices in time order."""
    has_name = np.array([lane.name == name for lane in profile.lanes], bool)
    if not has_name.any():
        return {}
    devices = devices_of(profile)
    each_devices = by_device(profile, select(profile, lambda shard: np.flatnonzero(has_name[shard.lane])), devices)
    return {device: outermost(profile, own) for device, own in zip(devices, each_devices, strict=True) if len(own)}
