"""Lays a profile out in rows, and reduces any stretch of it to what a screen can show."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from tfinspect.analysis.nesting import stack, time_order
from tfinspect.analysis.steps import Window
from tfinspect.model.columns import Array, groups, stable_order
from tfinspect.model.names import natural_key
from tfinspect.model.profile import Lane, Profile, Role, Work


@dataclass(frozen=True)
class Track:
    lane: int
    first_row: int
    rows: int
    slices: int


@dataclass(frozen=True)
class Timeline:
    """Slices sorted by row, then time; within a row they don't overlap."""

    tracks: list[Track]
    #: Where each row begins in the columns below, and where the last ends.
    row_starts: Array
    slice: Array
    start_ns: Array
    end_ns: Array
    #: The duration in the high half and the position in the low half, so that a maximum finds the longest slice.
    ranking: Array


@dataclass(frozen=True)
class RowView:
    """For each pixel in which slices start, the longest of them and how many there are."""

    row: int
    slice: Array
    count: Array


def hidden_by_default(profile: Profile) -> Array:
    repeats = np.array([lane.role == Role.REPEAT for lane in profile.lanes], bool)
    return repeats[profile.lane] | (profile.work == Work.NOISE)


def lay_out(profile: Profile, everything: bool) -> Timeline:
    shown = np.arange(len(profile)) if everything else np.flatnonzero(~hidden_by_default(profile))
    by_lane = {lane: shown[members] for lane, members in groups(profile.lane[shown])}
    tracks, ordered, sizes, first_row = [], [np.empty(0, np.int64)], [np.zeros(1, np.int64)], 0
    for lane in sorted(by_lane, key=lambda lane: _lane_order(profile.lanes[lane])):
        members = by_lane[lane]
        members = members[time_order(profile.start_ns[members], profile.duration_ns[members])]
        start_ns = profile.start_ns[members]
        rows = stack(start_ns, start_ns + profile.duration_ns[members])
        ordered.append(members[stable_order(rows)])
        sizes.append(np.bincount(rows))
        tracks.append(Track(lane, first_row, len(sizes[-1]), len(members)))
        first_row += len(sizes[-1])
    return _timeline(profile, tracks, np.cumsum(np.concatenate(sizes)), np.concatenate(ordered))


def only_labels(profile: Profile, timeline: Timeline, wanted: Array) -> Timeline:
    """The same rows with just the slices whose label is marked in `wanted`."""
    kept = np.flatnonzero(wanted[profile.label[timeline.slice]])
    return _timeline(profile, timeline.tracks, np.searchsorted(kept, timeline.row_starts), timeline.slice[kept])


def _timeline(profile: Profile, tracks: list[Track], row_starts: Array, slices: Array) -> Timeline:
    start_ns, duration_ns = profile.start_ns[slices], profile.duration_ns[slices]
    # The bits of a non-negative float sort as the float does.
    ranking = duration_ns.astype(np.float32).view(np.int32).astype(np.int64) << 32 | np.arange(len(slices))
    return Timeline(tracks, row_starts, slices.astype(np.int32), start_ns, start_ns + duration_ns, ranking)


def _lane_order(lane: Lane) -> tuple[object, ...]:
    """Within a host the accelerators come first, and on each device the real work before launches and repeats."""
    on_cpu = lane.device == "Host" or lane.device.startswith("CPU")
    role = (Role.STREAM, Role.EXECUTOR, Role.THREAD, Role.REPEAT).index(lane.role)
    return natural_key(lane.host), on_cpu, natural_key(lane.device), role, natural_key(lane.name)


def viewport(timeline: Timeline, rows: Iterable[int], start_ns: int, pixel_ns: int, pixels: int) -> list[RowView]:
    edges = start_ns + pixel_ns * np.arange(pixels + 1)
    views = []
    for row in (row for row in rows if row < len(timeline.row_starts) - 1):
        first, end = timeline.row_starts[row : row + 2].tolist()
        bounds = first + np.searchsorted(timeline.start_ns[first:end], edges)
        if bounds[0] > first and timeline.end_ns[bounds[0] - 1] > start_ns:  # One that reaches in from the left.
            bounds = np.insert(bounds, 0, bounds[0] - 1)
        counts = np.diff(bounds)
        filled = np.flatnonzero(counts)
        if len(filled):
            longest = np.maximum.reduceat(timeline.ranking[: bounds[-1]], bounds[filled]) & 0xFFFFFFFF
            views.append(RowView(row, timeline.slice[longest], counts[filled]))
    return views


def row_of(timeline: Timeline, slice_index: int) -> int | None:
    """The row that a slice is drawn in, or None if it is hidden."""
    found = np.flatnonzero(timeline.slice == slice_index)
    return int(np.searchsorted(timeline.row_starts, found[0], "right")) - 1 if len(found) else None


def most_telling(profile: Profile, timeline: Timeline, window: Window) -> int | None:
    """The slice to show for a whole op: its longest, preferring the window, and work on a device to its launch."""
    if not len(timeline.slice):
        return None
    inside = (timeline.start_ns >= window.start_ns) & (timeline.start_ns <= window.end_ns)
    on_device = np.isin(profile.work[timeline.slice], (Work.KERNEL, Work.COPY))
    rank = 2 * inside + on_device
    return int(timeline.slice[np.where(rank == rank.max(), timeline.ranking, -1).argmax()])
