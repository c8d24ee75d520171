"""Finds a profile's steps: from its markers, or else from what it repeats.

A marker is a slice that a training loop puts around each step. Many profiles have none. Then the calls of the main
function stand for the steps or, failing that, the fetches of a batch, and a note says so. A TPU records its own steps.

Each host has its own steps, on its own clock. The profile's steps are those of the first host that has a device.
"""

from collections.abc import Mapping
from dataclasses import replace
from itertools import pairwise
from typing import TypeVar

import numpy as np

from tfinspect.analysis.profiles.activity import cover, host_compute, off_input_threads, waits_for_input
from tfinspect.analysis.profiles.clocks import clock_errors_ns, with_clocks_set
from tfinspect.analysis.profiles.device_lines import runs_of_main_module, steps_on_lines
from tfinspect.analysis.profiles.devices import by_device, by_host, devices_of
from tfinspect.analysis.profiles.framework import Framework, framework_of
from tfinspect.analysis.profiles.launches import launch_time
from tfinspect.analysis.profiles.shards import map_shards
from tfinspect.analysis.profiles.step_bounds import StepBounds
from tfinspect.analysis.profiles.step_choice import innermost, main_calls, outermost, previous, told_apart
from tfinspect.model.columns import Array
from tfinspect.model.problem import Problem
from tfinspect.model.profile import ON_DEVICE, Device, Profile, Step, Work

#: A host's name, or a device.
Owner = TypeVar("Owner", str, Device)
_Steps = tuple[Step, ...]

_HOW_TO_MARK: dict[Framework, str] = {
    "TensorFlow": 'To mark them, use tf.profiler.experimental.Trace("train", step_num=n, _r=1).',
    "JAX": 'To mark them, use jax.profiler.StepTraceAnnotation("train", step_num=n).',
    "PyTorch": "To mark them, give the profiler a schedule, and call its step() after each.",
}
#: It takes this many fetches of a batch to have two steps between them.
_LEAST_FETCHES = 3
#: Less work than this share outside the steps is not worth a note.
_NOTABLE_SHARE = 0.02


def find_steps(profile: Profile, path: str) -> Profile:
    """The profile with its steps, unless its format gave them. `path` is for the notes."""
    if profile.steps:
        return profile
    ways = [_from_markers, _from_calls, _from_steps_lines, _from_fetches]
    if any(lane.nests_work for lane in profile.lanes):
        ways = [_from_steps_lines, _from_modules, _from_markers, _from_calls, _from_fetches]
    for way in ways:
        found = way(profile, path)
        if found is not None:
            return found
    if not any(label.op_type for label in profile.labels):  # Without ops, the lack of steps is not the news.
        return profile
    cause = "This profile has no step markers, and repeats nothing that could be a step."
    return profile.with_problem(Problem(path, cause, "note", remedy=_HOW_TO_MARK[framework_of(profile)]))


def note_work_outside_steps(profile: Profile, path: str) -> Profile:
    """Adds a note if much of the work, such as a validation, belongs to no step."""
    if not profile.steps:
        return profile
    devices = devices_of(profile)

    def outside_and_all_ns(shard: Profile) -> tuple[int, int]:
        if not devices:
            work = host_compute(shard)
        elif any(lane.nests_work for lane in shard.lanes):  # A TPU's copies are instructions of its programs.
            work = np.setdiff1d(shard.labelled(lambda label: label.work in ON_DEVICE), shard.containers)
        else:
            work = shard.slices_of(Work.KERNEL)
        if shard.device_steps:
            own_work = zip(devices, by_device(shard, work, devices), strict=True)
            outside_ns = sum(_outside_ns(shard, own, shard.steps_of(device)) for device, own in own_work if len(own))
        else:
            outside_ns = _outside_ns(shard, work, shard.steps)
        return outside_ns, int(shard.duration_ns[work].sum())

    outside_ns, all_ns = zip(*map_shards(profile, outside_and_all_ns), strict=True)
    share = sum(outside_ns) / max(sum(all_ns), 1)
    if share < _NOTABLE_SHARE:
        return profile
    cause = f"{share:.0%} of the work ran outside the steps. Totals include it unless you choose steps."
    return profile.with_problem(Problem(path, cause, "note"))


def _outside_ns(profile: Profile, work: Array, steps: _Steps) -> int:
    """The summed time of those slices that belong to none of the steps."""
    is_outside = StepBounds.of(steps).step_of(profile.start_ns[work]) < 0
    return int(profile.duration_ns[work[is_outside]].sum())


def _from_markers(profile: Profile, path: str) -> Profile | None:
    """Keras also marks the steps of a validation within the training. They count only if there are no others."""
    markers = profile.labelled(lambda label: label.step and not label.title.startswith("test "))
    if not len(markers):
        markers = profile.labelled(lambda label: label.step)
    if not len(markers):
        return None
    markers_of = {host: innermost(profile, own) for host, own in by_host(profile, markers).items()}
    steps_of = _Hosts(profile).steps_around(markers_of)
    if errors_ns := clock_errors_ns(profile, steps_of):
        profile = with_clocks_set(profile, errors_ns, path)
        steps_of = _Hosts(profile).steps_around(markers_of)
    return _with_steps_of_hosts(profile, steps_of)


def _from_calls(profile: Profile, path: str) -> Profile | None:
    calls = by_host(profile, profile.labelled(lambda label: label.is_call))
    if not calls:
        return None
    calls_of = {host: main_calls(profile, own) for host, own in calls.items()}
    steps_of = _numbered_alike(_Hosts(profile).steps_around(calls_of))
    function = profile.label_of(calls_of[_leading_host(profile, steps_of)][0]).title
    return _noted_as_inferred(_with_steps_of_hosts(profile, steps_of), path, f"each call of {function}")


def _from_fetches(profile: Profile, path: str) -> Profile | None:
    steps_of = {
        host: tuple(Step("", *bounds) for bounds in pairwise(profile.start_ns[fetches].tolist()))
        for host, fetches in _fetches(profile).items()
        if len(fetches) >= _LEAST_FETCHES
    }
    if not steps_of:
        return None
    return _noted_as_inferred(_with_steps_of_hosts(profile, _numbered_alike(steps_of)), path, "each fetch of a batch")


def _from_steps_lines(profile: Profile, path: str) -> Profile | None:
    steps_of = steps_on_lines(profile)
    return _with_steps_of_devices(profile, steps_of) if steps_of else None


def _from_modules(profile: Profile, path: str) -> Profile | None:
    runs_of = runs_of_main_module(profile)
    if not runs_of:
        return None
    steps_of = {
        device: tuple(map(Step, [""] * len(runs), profile.start_ns[runs].tolist(), profile.ends_ns(runs).tolist()))
        for device, runs in runs_of.items()
    }
    # A module is called like `jit_train(1219)`, with a number that means nothing to its author.
    module, _, _ = profile.label_of(next(iter(runs_of.values()))[0]).title.partition("(")
    return _noted_as_inferred(_with_steps_of_devices(profile, _numbered_alike(steps_of)), path, f"each run of {module}")


def _with_steps_of_devices(profile: Profile, steps_of: Mapping[Device, _Steps]) -> Profile:
    return replace(profile, steps=next(iter(steps_of.values())), device_steps=steps_of)


def _with_steps_of_hosts(profile: Profile, steps_of: Mapping[str, _Steps]) -> Profile:
    """A host's devices share its steps. Those of a host that has none go by the profile's."""
    steps = steps_of[_leading_host(profile, steps_of)]
    if len(steps_of) == 1:
        return replace(profile, steps=steps)
    device_steps = {device: steps_of[device.host] for device in devices_of(profile) if device.host in steps_of}
    return replace(profile, steps=steps, device_steps=device_steps)


def _leading_host(profile: Profile, steps_of: Mapping[str, _Steps]) -> str:
    """The host whose steps are the profile's."""
    with_devices = [device.host for device in devices_of(profile)] if len(steps_of) > 1 else []
    return next(host for host in (*with_devices, *steps_of) if host in steps_of)


def _noted_as_inferred(profile: Profile, path: str, evidence: str) -> Profile:
    remedy = _HOW_TO_MARK[framework_of(profile)]
    return profile.with_problem(Problem(path, f"Steps were inferred: {evidence} is one.", "note", remedy=remedy))


def _numbered_alike(steps_of: Mapping[Owner, _Steps]) -> dict[Owner, _Steps]:
    """Numbers steps that have no names, from 0. A record that begins some steps later begins with a higher number."""
    first, *_ = steps_of.values()
    lateness = {owner: _steps_later(steps, than=first) for owner, steps in steps_of.items()}
    earliest = min(lateness.values())
    return {
        owner: tuple(step._replace(name=str(number)) for number, step in enumerate(steps, lateness[owner] - earliest))
        for owner, steps in steps_of.items()
    }


def _steps_later(steps: _Steps, than: _Steps) -> int:
    """By how many steps one record begins after another. If they don't even overlap, their clocks tell nothing."""
    if steps[0].start_ns > than[-1].end_ns or than[0].start_ns > steps[-1].end_ns:
        return 0

    def nearest(among: _Steps, wanted: Step) -> int:
        return int(np.argmin([abs(step.end_ns - wanted.end_ns) for step in among]))

    return nearest(than, steps[0]) - nearest(steps, than[0])


def _fetches(profile: Profile) -> dict[str, Array]:
    """For each host, the training loop's waits for a batch, in time order."""
    waits = by_host(profile, off_input_threads(profile, profile.labelled(waits_for_input)))
    return {host: outermost(profile, own) for host, own in waits.items()}


def _last_ends_ns(profile: Profile, work: Array, start_ns: Array, end_ns: Array) -> Array:
    """For each of some stretches of a host's time, when it and all the `work` that was launched in it has ended."""
    launched_ns = launch_time(profile, work)
    stretch = np.searchsorted(start_ns, launched_ns, "right") - 1
    is_in_one = (stretch >= 0) & (launched_ns <= end_ns[stretch])
    done_ns = end_ns.copy()
    np.maximum.at(done_ns, stretch[is_in_one], profile.ends_ns(work[is_in_one]))
    return done_ns


class _Hosts:
    """Each host's fetches, calls and device work, which decide where its steps begin and end."""

    def __init__(self, profile: Profile) -> None:
        self._profile = profile
        self._fetches = _fetches(profile)
        self._calls = by_host(profile, profile.labelled(lambda label: label.is_call))

    def steps_around(self, slices_of: Mapping[str, Array]) -> dict[str, _Steps]:
        """For each host, a step for each of its markers or calls.

        A step also has the wait for its batch just before it, and lasts until the devices have done what it launched.
        If they are still busy with the step before, it begins only when that has ended.
        """
        done_ns = self._when_devices_are_done(slices_of)
        steps_of = {}
        for host, slices in slices_of.items():
            names = told_apart([self._profile.labels[label].step for label in self._profile.label[slices].tolist()])
            host_start_ns = self._starts_with_fetches(host, slices)
            end_ns = done_ns[host]
            start_ns = np.maximum(host_start_ns, previous(end_ns))
            lead_ns = start_ns - host_start_ns
            steps_of[host] = tuple(map(Step, names, start_ns.tolist(), end_ns.tolist(), lead_ns.tolist()))
        return steps_of

    def _when_devices_are_done(self, slices_of: Mapping[str, Array]) -> dict[str, Array]:
        """For each host's slices in time order, when each has ended, and all work launched in it or in those before."""
        profile = self._profile
        starts_ns = {host: profile.start_ns[slices] for host, slices in slices_of.items()}
        ends_ns = {host: profile.ends_ns(slices) for host, slices in slices_of.items()}

        def in_shard(shard: Profile) -> dict[str, Array]:
            work = shard.labelled(lambda label: label.work in ON_DEVICE)
            # A lone host with steps drives all devices, as does a coordinator, or the markers of an exported trace.
            driven = dict.fromkeys(slices_of, work) if len(slices_of) == 1 else by_host(shard, work)
            return {
                host: _last_ends_ns(shard, own, starts_ns[host], ends_ns[host])
                for host, own in driven.items()
                if host in slices_of
            }

        done_ns = dict(ends_ns)
        if any(label.work in ON_DEVICE for label in profile.labels):
            for found in map_shards(profile, in_shard):
                done_ns |= {host: np.maximum(done_ns[host], own) for host, own in found.items()}
        return {host: np.maximum.accumulate(own) for host, own in done_ns.items()}

    def _starts_with_fetches(self, host: str, slices: Array) -> Array:
        """The start of each of these slices in time order, or of the fetch of a batch if that came right before it."""
        profile = self._profile
        start_ns = profile.start_ns[slices]
        if host not in self._fetches:
            return start_ns
        fetch_starts_ns = profile.start_ns[self._fetches[host]]
        last_fetch_ns = fetch_starts_ns[np.maximum(np.searchsorted(fetch_starts_ns, start_ns) - 1, 0)]
        is_between_steps = (last_fetch_ns < start_ns) & (last_fetch_ns >= previous(profile.ends_ns(slices)))
        # If a function ran after the fetch, the batch was that function's.
        calls = cover(profile, self._calls.get(host, slices[:0]))
        no_call_since = calls.within(np.minimum(last_fetch_ns, start_ns), start_ns) == 0
        return np.where(is_between_steps & no_call_since, last_fetch_ns, start_ns)
