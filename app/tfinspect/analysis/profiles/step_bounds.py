"""Says which step a piece of work belongs to, and which steps are ordinary. Every time "a step" goes by this.

A step has the work that begins from its start until the next step does, such as a second function of a loop. It has
not the work in a pause, which is a gap far longer than the others, as for a validation. Nor has any step what ran
before the first or long after the last.
"""

from collections.abc import Sequence
from statistics import median, median_low
from typing import NamedTuple

import numpy as np

from tfinspect.analysis.profiles.devices import device_numbers
from tfinspect.analysis.profiles.intervals import Cover
from tfinspect.model.columns import Array, groups
from tfinspect.model.profile import Profile, Step

#: A step that takes this many times the median is not an ordinary one.
_STANDS_OUT = 1.5
_MOST_WARM_UP_STEPS = 10
#: Among fewer steps than this, none can be said to stand out.
_LEAST_STEPS_FOR_AN_OUTLIER = 3
#: Of a longer profile, only this many of the last steps are judged.
_MOST_STEPS = 100


class StepBounds(NamedTuple):
    """When one device, or the host, ran each of the profile's steps."""

    start_ns: Array
    host_start_ns: Array
    end_ns: Array
    #: When the next step begins. The last step gets the median gap.
    end_with_gap_ns: Array
    #: Until when the work that begins is the step's.
    end_of_work_ns: Array
    #: False where the device's record lacks the step.
    is_known: Array

    @classmethod
    def of(cls, steps: Sequence[Step], own: Sequence[Step] | None = None) -> "StepBounds":
        """The bounds of some steps, or of a device's `own` record of them, paired by name or else in order."""
        own = steps if own is None else own
        names = [step.name for step in steps]
        position_of = {step.name: position for position, step in enumerate(own)}
        positions = np.array([position_of.get(name, -1) for name in names], np.int64)
        if (positions < 0).all() or [step.name for step in own] == names:
            positions = np.where(np.arange(len(names)) < len(own), np.arange(len(names)), -1)
        start_ns = np.array([step.start_ns for step in own], np.int64)
        host_start_ns = np.array([step.host_start_ns for step in own], np.int64)
        end_ns = np.array([step.end_ns for step in own], np.int64)
        columns = start_ns, host_start_ns, end_ns, _ends_with_gaps(start_ns, end_ns), _ends_of_work(start_ns, end_ns)
        return cls._make([*(column[positions] for column in columns), positions >= 0])

    def ends_ns(self, with_gaps: bool) -> Array:
        return self.end_with_gap_ns if with_gaps else self.end_ns

    def step_of(self, time_ns: Array, on_host: bool = False) -> Array:
        """For each time, the position of its step, or -1. The host may begin a step earlier than the device does."""
        start_ns = self.host_start_ns if on_host else self.start_ns
        known = np.flatnonzero(self.is_known)
        if not len(known):
            return np.full(len(time_ns), -1)
        known = known[np.argsort(start_ns[known], kind="stable")]
        step = known[np.maximum(np.searchsorted(start_ns[known], time_ns, "right") - 1, 0)]
        return np.where((time_ns >= start_ns[step]) & (time_ns < self.end_of_work_ns[step]), step, -1)

    def cover(self, positions: Array, with_gaps: bool) -> Cover:
        """When these steps ran."""
        known = positions[self.is_known[positions]]
        return Cover.of(self.start_ns[known], self.ends_ns(with_gaps)[known])

    def covered_us(self, covered: Cover, with_gaps: bool) -> Array:
        """How much of each step is covered, and NaN for a step that is not known."""
        covered_ns = covered.within(self.start_ns, self.ends_ns(with_gaps))
        return np.where(self.is_known, covered_ns / 1e3, np.nan)


def step_of_slices(shard: Profile, slices: Array, on_host: bool) -> Array:
    """For each slice, the position of its step, or -1. Work on a device that has its own steps goes by those."""
    start_ns = shard.start_ns[slices]
    if on_host or not shard.device_steps:
        return StepBounds.of(shard.steps).step_of(start_ns, on_host)
    devices = list(shard.device_steps)
    step = np.full(len(slices), -1)
    for number, rows in groups(device_numbers(shard, slices, devices)):
        own = shard.device_steps[devices[number]] if number < len(devices) else None
        step[rows] = StepBounds.of(shard.steps, own).step_of(start_ns[rows])
    return step


def judged_steps(profile: Profile, keeps_all: bool = False) -> Array:
    """The positions of the steps that findings go by: the last of the ordinary ones, or with `keeps_all` of any."""
    bounds = StepBounds.of(profile.steps)
    durations_ns = bounds.ends_ns(with_gaps=not profile.merged) - bounds.start_ns
    return (np.flatnonzero(durations_ns > 0) if keeps_all else ordinary(durations_ns))[-_MOST_STEPS:]


def ordinary(durations: Array) -> Array:
    """The positions of the steps after the warm-up, less the longest if it stands out, as an epoch's last does."""
    most_warm_up = min(len(durations) // 2, _MOST_WARM_UP_STEPS)
    first = 0
    while first < most_warm_up and _stands_out(durations[first], among=durations[first + 1 :]):
        first += 1
    kept = np.arange(first, len(durations))
    if len(kept) >= _LEAST_STEPS_FOR_AN_OUTLIER and _stands_out(durations[kept].max(), among=durations[kept]):
        kept = np.delete(kept, durations[kept].argmax())
    return kept[durations[kept] > 0]


def _stands_out(duration: float, among: Array) -> bool:
    return bool(duration > _STANDS_OUT * median(among.tolist()))


def _ends_with_gaps(start_ns: Array, end_ns: Array) -> Array:
    if len(start_ns) < 2:
        return end_ns
    usual_gap_ns = max(int(median((start_ns[1:] - end_ns[:-1]).tolist())), 0)
    return np.append(start_ns[1:], end_ns[-1] + usual_gap_ns)


def _ends_of_work(start_ns: Array, end_ns: Array) -> Array:
    """The next step's start. The last step, and one before a pause, get only the usual gap and their last instant."""
    if len(start_ns) < 2:
        return end_ns + 1
    gaps_ns = start_ns[1:] - end_ns[:-1]
    usual_gap_ns = max(median_low(gaps_ns.tolist()), 0)
    usual_step_ns = median_low((end_ns - start_ns).tolist())
    is_pause = usual_step_ns + gaps_ns > _STANDS_OUT * (usual_step_ns + usual_gap_ns)
    usual_end_ns = end_ns + usual_gap_ns + 1
    return np.append(np.where(is_pause, usual_end_ns[:-1], start_ns[1:]), usual_end_ns[-1])
