"""Finds a profile's steps: from its markers, or else from what it repeats."""

from collections import defaultdict
from dataclasses import replace

import numpy as np

from tfinspect.analysis.activity import on_input_thread, waits_for_input
from tfinspect.analysis.launches import launch_time
from tfinspect.analysis.nesting import time_order
from tfinspect.model.columns import Array
from tfinspect.model.problem import Problem
from tfinspect.model.profile import ON_DEVICE, Profile, Step

_HOW_TO_MARK = 'To mark them, use tf.profiler.experimental.Trace("train", step_num=n, _r=1).'


def find_steps(profile: Profile, path: str) -> Profile:
    if profile.steps:
        return profile
    markers = _outermost(profile, profile.labelled(lambda label: label.step))
    if len(markers):
        names = [profile.labels[label].step for label in profile.label[markers].tolist()]
        return replace(profile, steps=_widened(profile, markers, names))
    if len(calls := _repeated_call(profile)):
        steps = _widened(profile, calls, [str(number) for number in range(len(calls))])
        evidence = f"each call of {profile.labels[profile.label[calls[0]]].title}"
    elif len(waits := _outermost(profile, _input_waits(profile))) > 2:
        starts = profile.start_ns[waits].tolist()
        steps, evidence = tuple(map(Step, map(str, range(len(starts))), starts, starts[1:])), "each fetch of a batch"
    else:
        return profile
    note = Problem(path, f"Steps were inferred: {evidence} is one. {_HOW_TO_MARK}", "note")
    return replace(profile, steps=steps, problems=(*profile.problems, note))


def _outermost(profile: Profile, slices: Array) -> Array:
    """In time order, without those that begin inside an earlier one: markers are often doubled. One host decides."""
    if len(slices):
        hosts = np.array([lane.host for lane in profile.lanes])[profile.lane[slices]]
        slices = slices[hosts == hosts[0]]
    slices = slices[time_order(profile.start_ns[slices], profile.duration_ns[slices])]
    start_ns = profile.start_ns[slices]
    busy_until = np.maximum.accumulate(start_ns + np.maximum(profile.duration_ns[slices], 1))
    return slices[start_ns >= np.append(0, busy_until)[:-1]]


def _repeated_call(profile: Profile) -> Array:
    """The calls of the function that takes the most time, among those that repeat if any does."""
    by_title: defaultdict[str, list[int]] = defaultdict(list)
    calls = _outermost(profile, profile.labelled(lambda label: label.is_call))
    for call, label in zip(calls.tolist(), profile.label[calls].tolist(), strict=True):
        by_title[profile.labels[label].title].append(call)
    total_ns = {title: int(profile.duration_ns[found].sum()) for title, found in by_title.items()}
    # A helper that is called often but briefly must not stand for the one long step.
    weighty = [title for title in by_title if total_ns[title] * 10 >= max(total_ns.values())]
    best = max(weighty, key=lambda title: (len(by_title[title]) > 1, total_ns[title]), default=None)
    return np.array(by_title[best] if best else [], np.int64)


def _input_waits(profile: Profile) -> Array:
    waits = profile.labelled(waits_for_input)
    return waits[~on_input_thread(profile)[profile.lane[waits]]]


def _widened(profile: Profile, slices: Array, names: list[str]) -> tuple[Step, ...]:
    """A step also has the wait for its batch just before it, and lasts until the device has done what it launched."""
    start_ns = profile.start_ns[slices]
    end_ns = start_ns + profile.duration_ns[slices]
    work = profile.labelled(lambda label: label.work in ON_DEVICE)
    launched_ns = launch_time(profile, work)
    step = np.searchsorted(start_ns, launched_ns, "right") - 1
    own = (step >= 0) & (launched_ns <= end_ns[step])
    np.maximum.at(end_ns, step[own], (profile.start_ns[work] + profile.duration_ns[work])[own])
    end_ns[:-1] = np.minimum(end_ns[:-1], start_ns[1:])

    waits = _outermost(profile, _input_waits(profile))
    calls = np.sort(profile.start_ns[profile.labelled(lambda label: label.is_call)])
    if len(waits):
        wait_ns = profile.start_ns[waits][np.maximum(np.searchsorted(profile.start_ns[waits], start_ns) - 1, 0)]
        nothing_between = np.searchsorted(calls, wait_ns) == np.searchsorted(calls, start_ns)
        start_ns = np.where(
            (wait_ns < start_ns) & (wait_ns >= np.append(0, end_ns[:-1])) & nothing_between, wait_ns, start_ns
        )

    uses: defaultdict[str, int] = defaultdict(int)
    for index, name in enumerate(names):  # Keras numbers its steps afresh in each epoch.
        uses[name] += 1
        names[index] = name if uses[name] == 1 else f"{name}~{uses[name]}"
    return tuple(map(Step, names, start_ns.tolist(), end_ns.tolist()))
