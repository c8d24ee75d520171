"""Picks the slices of a window that count towards op times, and works out each one's self time and call.

An op's self time is its duration without that of the ops that it ran, so self times can be added up without counting
anything twice. On a device, one call of an op may launch several kernels, whose times belong together.
"""

from dataclasses import dataclass

import numpy as np

from tfinspect.analysis.profiles.activity import ops_that_only_wait
from tfinspect.analysis.profiles.intervals import SAFE_INTEGER, Cover
from tfinspect.analysis.profiles.launches import first_of_burst, latest_call, launch_time
from tfinspect.analysis.profiles.nesting import enclosing
from tfinspect.analysis.profiles.step_bounds import step_of_slices
from tfinspect.analysis.profiles.steps import Window
from tfinspect.model.columns import Array, groups, sum_by
from tfinspect.model.profile import Profile, Role, Work


@dataclass(frozen=True)
class Slices:
    """Some of a profile's slices. Their times may be clipped to a window, and so differ from the profile's."""

    index: Array
    label: Array
    start_ns: Array
    duration_ns: Array

    def __len__(self) -> int:
        return len(self.index)


@dataclass(frozen=True)
class Timing:
    """The ops, kernels and copies of one window."""

    #: The ops on the host.
    host: Slices
    #: For each of `host`, its self time.
    self_ns: Array
    #: For each of `host`, whether it does work, as opposed to only waiting for others.
    working: Array
    #: The kernels and copies.
    device: Slices
    #: For each of `device`, its duration without the work inside it.
    device_self_ns: Array
    #: For each of `device`, a number that it shares with the others that the same call launched.
    call: Array

    def counted(self, on_device: bool) -> tuple[Slices, Array]:
        """The slices that a profile's times are of, and the self time of each."""
        return (self.device, self.device_self_ns) if on_device else (self.host, self.self_ns)


def time_slices(profile: Profile, window: Window) -> Timing:
    host = _slices_of(profile, profile.slices_of(Work.OP), window, on_host=True)
    on_device = (profile.work == Work.KERNEL) | (profile.work == Work.COPY)
    device = _slices_of(profile, np.flatnonzero(on_device), window, on_host=False)
    only_waiting = ops_that_only_wait(profile)
    working = np.array([label not in only_waiting for label in profile.labels], bool)[host.label]
    self_ns = np.where(working, _self_time(profile, host), 0)
    return Timing(host, self_ns, working, device, _device_self_time(profile, device), _calls(profile, device.index))


def _slices_of(profile: Profile, index: Array, window: Window, on_host: bool) -> Slices:
    """Those of these slices that belong to a window's steps, or if none were chosen, to its time."""
    if window.steps is None:
        return slices_within(profile, index, window.on_host if on_host else window)
    index = index[np.isin(step_of_slices(profile, index, on_host), window.steps)]
    return Slices(index, profile.label[index], profile.start_ns[index], profile.duration_ns[index])


def slices_within(profile: Profile, index: Array, window: Window) -> Slices:
    """Those of these slices that begin in a window. If the window clips: the parts of them that lie in it."""
    start_ns = profile.start_ns[index]
    duration_ns = profile.duration_ns[index]
    kept = (start_ns >= window.start_ns) & (start_ns < window.end_ns)
    if window.clips:
        end_ns = np.minimum(start_ns + duration_ns, window.end_ns)
        start_ns = np.maximum(start_ns, window.start_ns)
        duration_ns = end_ns - start_ns
        kept |= duration_ns > 0
    if kept.all():  # The usual case, which needs no copies.
        return Slices(index, profile.label[index], start_ns, duration_ns)
    return Slices(index[kept], profile.label[index[kept]], start_ns[kept], duration_ns[kept])


def _calls(profile: Profile, work: Array) -> Array:
    """For each slice of device work, the host's call that launched it, or else the first slice of its burst."""
    if not len(work):
        return work
    recorded = latest_call(profile, work, launch_time(profile, work))
    if (recorded >= 0).all():
        return recorded
    return np.where(recorded >= 0, recorded, first_of_burst(profile, work))


def _self_time(profile: Profile, host: Slices) -> Array:
    """Each op's duration less that of the ops directly inside it. Only on a thread does inside mean called by it."""
    self_ns = host.duration_ns.copy()
    for lane, members in groups(profile.lane[host.index]):
        if profile.lanes[lane].role != Role.THREAD:
            continue
        parent = enclosing(host.start_ns[members], host.duration_ns[members])
        children = np.flatnonzero(parent >= 0)
        if len(children):
            self_ns[members] -= sum_by(parent[children], host.duration_ns[members[children]], len(members))
    return self_ns


def _device_self_time(profile: Profile, device: Slices) -> Array:
    """Each slice's duration, but for a container only the time in which nothing inside it ran.

    A loop may go on for many steps, so its body is taken from the whole profile, and not just from the window.
    """
    if not len(profile.containers):
        return device.duration_ns
    self_ns = device.duration_ns.copy()
    is_container = np.zeros(len(profile), bool)
    is_container[profile.containers] = True
    plain = np.flatnonzero(~is_container & (profile.work <= Work.COPY))
    plain_on = dict(groups(profile.lane[plain]))
    containers = np.flatnonzero(is_container[device.index])
    for lane, members in groups(profile.lane[device.index[containers]]):
        rows = containers[members]
        body = plain[plain_on.get(lane, plain[:0])]
        start_ns, duration_ns = device.start_ns[rows], device.duration_ns[rows]
        in_body_ns = Cover.of(profile.start_ns[body], profile.ends_ns(body)).within(start_ns, start_ns + duration_ns)
        gaps_ns = duration_ns - in_body_ns
        parent = enclosing(start_ns, duration_ns)
        inner = np.flatnonzero(parent >= 0)
        self_ns[rows] = gaps_ns - sum_by(parent[inner], gaps_ns[inner], len(rows))
    return self_ns


def percentiles(group: Array, values: Array, size: int, shares: tuple[float, ...]) -> Array:
    """Equals `np.quantile(values[group == g], share)` for each share (a row) and each g below `size` (a column).

    An empty group gets 0. All values are sorted once, by group and then by value, and each result is interpolated
    between the two values around its position.
    """
    if not len(group):
        return np.zeros((len(shares), size))
    ordered = _sorted_within_groups(group, values, size)
    return interpolate_percentiles(ordered, np.bincount(group, minlength=size), shares)


def interpolate_percentiles(ordered: Array, counts: Array, shares: tuple[float, ...]) -> Array:
    """The same for values that are sorted by group and then by value, given how many each group has."""
    if not len(ordered):
        return np.zeros((len(shares), len(counts)))
    group_starts = np.cumsum(counts) - counts
    # The position is within the group, so that how it is rounded doesn't depend on the groups before.
    position = np.outer(shares, np.maximum(counts - 1, 0))
    last = len(ordered) - 1
    below = np.minimum(group_starts + np.floor(position).astype(np.int64), last)
    above = np.minimum(group_starts + np.ceil(position).astype(np.int64), last)
    interpolated = ordered[below] + (ordered[above] - ordered[below]) * (position % 1)
    return np.where(counts > 0, interpolated, 0.0)


def _sorted_within_groups(group: Array, values: Array, size: int) -> Array:
    """Equals `values[np.lexsort((values, group))]`. It is far quicker to sort both as one number, where they fit."""
    span = int(values.max()) + 1
    if span * size >= SAFE_INTEGER:
        return values[np.lexsort((values, group))]
    return np.sort(group * span + values) % span
