"""Finds slices in a timeline: by their text, by their op, or next to another.

The matches of a search are a timeline too, with the same rows but fewer slices, so they are drawn the same way.
"""

from typing import NamedTuple

import numpy as np

from tfinspect.analysis.profiles.steps import Window
from tfinspect.analysis.profiles.timeline import Timeline, only_labels
from tfinspect.model.columns import Array
from tfinspect.model.profile import ON_DEVICE, Profile


class Neighbour(NamedTuple):
    #: The slice's index in the profile.
    slice: int
    #: Its position among all the matches, in time order.
    place: int


def with_text(profile: Profile, timeline: Timeline, text: str) -> Timeline:
    """The slices that have this text in their title, op, type or kernel, whatever its case and outer spaces."""
    wanted = text.strip().lower()
    texts = (f"{label.title}\n{label.op}\n{label.op_type}\n{label.kernel}" for label in profile.labels)
    return only_labels(profile, timeline, np.array([wanted in own.lower() for own in texts], bool))


def of_ops(profile: Profile, timeline: Timeline, ops: set[str]) -> Timeline:
    """The slices that belong to any of these ops."""
    return only_labels(profile, timeline, np.array([label.op in ops for label in profile.labels], bool))


def row_of(profile: Profile, timeline: Timeline, index: int) -> int | None:
    """The row that a slice is drawn in, or None if it is hidden."""
    lane = int(profile.lane[index])
    track = next((track for track in timeline.tracks if track.lane == lane), None)
    if track is None:
        return None
    for row in range(track.first_row, track.first_row + track.rows):
        first, end = timeline.bounds_of(row)
        position = first + np.searchsorted(timeline.start_ns[first:end], profile.start_ns[index])
        if position < end and timeline.slice[position] == index:
            return row
    return None


def most_telling(profile: Profile, matches: Timeline, window: Window) -> int | None:
    """The one slice to show for a whole op: its longest, preferring the window, then work on a device to its launch."""
    if not len(matches.slice):
        return None
    best = []
    for stretch in matches.stretches():
        slices, start_ns, ranking = matches.slice[stretch], matches.start_ns[stretch], matches.ranking[stretch]
        is_on_device = np.isin(profile.work[slices], ON_DEVICE)
        preference = 2 * _begin_in(window, start_ns, is_on_device) + is_on_device
        longest = np.where(preference == preference.max(), ranking, -1).argmax()
        best.append((preference[longest], ranking[longest], slices[longest]))
    return int(max(best)[-1])


def begins_in(profile: Profile, index: int, window: Window) -> bool:
    """Whether a slice begins in a window. On the host, that is the time in which it did its part of the same steps."""
    return bool(_begin_in(window, profile.start_ns[index], np.isin(profile.work[index], ON_DEVICE)))


def _begin_in(window: Window, start_ns: Array, is_on_device: Array) -> Array:
    host = window.on_host
    in_window = (start_ns >= window.start_ns) & (start_ns < window.end_ns)
    return np.where(is_on_device, in_window, (start_ns >= host.start_ns) & (start_ns < host.end_ns))


def neighbour(matches: Timeline, current: int | None, time_ns: int, forward: bool) -> Neighbour | None:
    """The match after or before the slice `current`, or if that is no match, after or before a time. It wraps round.

    The matches are ordered by their starts, and then by their positions. They may be too many to sort, so we look for
    the nearest on the wanted side, and count those before it.
    """
    if not len(matches.slice):
        return None
    here = _find(matches, current) or (time_ns, -1)
    start_ns, position = _nearest(matches, here, forward) or _nearest(matches, None, forward) or here
    return Neighbour(int(matches.slice[position]), _count_before(matches, start_ns, position))


def place_of(matches: Timeline, index: int) -> int | None:
    """A slice's position among all the matches in time order, or None if it is no match."""
    found = _find(matches, index)
    return _count_before(matches, *found) if found else None


def _find(matches: Timeline, index: int | None) -> tuple[int, int] | None:
    """The start and the position of a slice, if it is a match."""
    for stretch in matches.stretches():
        for position in stretch.start + np.flatnonzero(matches.slice[stretch] == index):
            return int(matches.start_ns[position]), int(position)
    return None


def _count_before(matches: Timeline, start_ns: int, position: int) -> int:
    return sum(int(_is_before(matches, stretch, start_ns, position).sum()) for stretch in matches.stretches())


def _is_before(matches: Timeline, stretch: slice, start_ns: int, position: int) -> Array:
    starts_ns = matches.start_ns[stretch]
    return (starts_ns < start_ns) | ((starts_ns == start_ns) & (np.arange(len(starts_ns)) < position - stretch.start))


def _nearest(matches: Timeline, here: tuple[int, int] | None, forward: bool) -> tuple[int, int] | None:
    """The start and the position of the next match in one direction. Without `here`, it is the first or the last."""
    found = []
    for stretch in matches.stretches():
        starts_ns = matches.start_ns[stretch]
        rows = np.arange(len(starts_ns))
        if here and forward:
            rows = rows[~_is_before(matches, stretch, here[0], here[1] + 1)]
        elif here:
            rows = rows[_is_before(matches, stretch, *here)]
        if len(rows):
            row = rows[starts_ns[rows].argmin()] if forward else rows[-1 - starts_ns[rows[::-1]].argmax()]
            found.append((int(starts_ns[row]), stretch.start + int(row)))
    return min(found, default=None) if forward else max(found, default=None)
