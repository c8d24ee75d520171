"""Lays a profile out in rows, and reduces any stretch of it to what a screen can show.

Each lane becomes a track, with as many rows as its slices need so that none overlap. A profile may have millions of
slices and a screen has a few thousand pixels, so a view has only the longest slice of each pixel.
"""

import builtins
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import accumulate
from typing import NamedTuple

import numpy as np

from tfinspect.analysis.profiles.nesting import stack, time_order
from tfinspect.analysis.profiles.shards import map_shards, sum_of_shards
from tfinspect.model.columns import Array, groups, stable_order, sum_by
from tfinspect.model.names import natural_key
from tfinspect.model.profile import Lane, Profile, Role, Work
from tfinspect.model.stored_columns import Keep, join, keeper

#: The order of one device's lanes: real work before repeats.
_ROLE_ORDER = (Role.STREAM, Role.EXECUTOR, Role.THREAD, Role.REPEAT)
#: The low bits of a ranking, which hold the slice's position.
_POSITION_BITS = 32
_POSITION_MASK = (1 << _POSITION_BITS) - 1
#: A search goes through a timeline in stretches of this many slices.
STRETCH_SLICES = 4 << 20


@dataclass(frozen=True)
class Track:
    """The rows of one lane."""

    lane: int
    first_row: int
    rows: int
    slices: int


@dataclass(frozen=True)
class Timeline:
    """Slices sorted by row, then time; within a row they don't overlap. A sharded profile's stay on a shelf."""

    tracks: list[Track]
    #: Where each row begins in the columns below, and where the last ends.
    row_starts: Array
    #: Each slice's index in the profile.
    slice: Array
    start_ns: Array
    end_ns: Array
    #: The duration in the high bits and the position in the low ones, so that a maximum finds the longest slice.
    ranking: Array

    @property
    def row_count(self) -> int:
        return len(self.row_starts) - 1

    def bounds_of(self, row: int) -> tuple[int, int]:
        """Where a row begins and ends in the columns."""
        return int(self.row_starts[row]), int(self.row_starts[row + 1])

    def stretches(self) -> Iterator[builtins.slice]:
        """All positions, in pieces that fit into memory. There is at least one piece."""
        for first in range(0, max(len(self.slice), 1), STRETCH_SLICES):
            yield slice(first, first + STRETCH_SLICES)

    def rows_of(self, track: Track) -> list[Array]:
        """The slices in each of a track's rows."""
        bounds = map(self.bounds_of, range(track.first_row, track.first_row + track.rows))
        return [self.slice[first:end] for first, end in bounds]


@dataclass(frozen=True)
class RowView:
    """For each pixel of a row in which slices start, the longest of them and how many there are."""

    row: int
    slice: Array
    count: Array


class _Columns(NamedTuple):
    """A piece of a timeline's columns."""

    slice: Array
    start_ns: Array
    end_ns: Array
    ranking: Array


def hidden_by_default(profile: Profile) -> Array:
    """For each slice, whether it is thread pool noise or lies on a lane that repeats others."""
    return profile.repeating_lanes()[profile.lane] | (profile.work == Work.NOISE)


def count_hidden(profile: Profile) -> int:
    return sum_of_shards(profile, lambda shard: int(hidden_by_default(shard).sum()))


def lay_out(profile: Profile, everything: bool) -> Timeline:
    """Gives each slice a row. Without `everything`, those that are `hidden_by_default` are left out."""

    def shown_in(shard: Profile) -> Array:
        return np.arange(len(shard)) if everything else np.flatnonzero(~hidden_by_default(shard))

    def measure_lanes(shard: Profile) -> tuple[Array, Array]:
        return np.bincount(shard.lane[shown_in(shard)], minlength=len(shard.lanes)), _lane_weights(shard)

    # Each lane lies in one shard, and has zeros in all others.
    counts, weights = np.sum(list(map_shards(profile, measure_lanes)), axis=0).tolist()
    lanes = [lane for lane, count in enumerate(counts) if count]
    lanes.sort(key=lambda lane: _lane_order(profile.lanes[lane], weights[lane]))
    first_position = dict(zip(lanes, accumulate((counts[lane] for lane in lanes), initial=0), strict=False))
    keep = keeper(on_shelf=bool(profile.shards))

    def lay_out_lanes(shard: Profile) -> dict[int, tuple[_Columns, list[int]]]:
        shown = shown_in(shard)
        laid_out = {}
        for lane, members in groups(shard.lane[shown]):
            slices, sizes = _in_rows(shard, shown[members], shard.lanes[lane])
            laid_out[lane] = _columns(shard, slices, first_position[lane], keep), sizes
        return laid_out

    laid_out = {lane: own for found in map_shards(profile, lay_out_lanes) for lane, own in found.items()}
    tracks = []
    row_sizes: list[int] = []
    pieces = [_columns(profile, np.empty(0, np.int64), 0, keep)]
    for lane in lanes:
        columns, sizes = laid_out[lane]
        tracks.append(Track(lane, first_row=len(row_sizes), rows=len(sizes), slices=counts[lane]))
        row_sizes += sizes
        pieces.append(columns)
    return Timeline(tracks, np.cumsum([0, *row_sizes]), *map(join, zip(*pieces, strict=True)))


def only_labels(profile: Profile, timeline: Timeline, wanted: Array) -> Timeline:
    """The same rows with just the slices whose label is marked in `wanted`."""
    keep = keeper(on_shelf=bool(profile.shards))
    row_starts = np.zeros_like(timeline.row_starts)
    pieces = []
    for stretch in timeline.stretches():
        slices = timeline.slice[stretch]
        kept = np.flatnonzero(wanted[profile.label[slices]])
        pieces.append(_columns(profile, slices[kept], int(row_starts[-1]), keep))
        row_starts += np.searchsorted(kept, timeline.row_starts - stretch.start)
    return Timeline(timeline.tracks, row_starts, *map(join, zip(*pieces, strict=True)))


def viewport(timeline: Timeline, rows: Iterable[int], start_ns: int, pixel_ns: int, pixels: int) -> list[RowView]:
    """What to draw of these rows, in so many pixels from a time on. Rows with nothing to draw are left out.

    Equals sorting each row's slices into the pixels in which they start, and keeping the longest of each and their
    number. A slice that reaches in from the left counts as a pixel of its own.
    """
    edges_ns = start_ns + pixel_ns * np.arange(pixels + 1)
    views = []
    for row in rows:
        if row >= timeline.row_count:
            continue
        first, end = timeline.bounds_of(row)
        pixel_starts = first + np.searchsorted(timeline.start_ns[first:end], edges_ns)
        last_before = pixel_starts[0] - 1
        if last_before >= first and timeline.end_ns[last_before] > start_ns:
            pixel_starts = np.insert(pixel_starts, 0, last_before)
        counts = np.diff(pixel_starts)
        filled = np.flatnonzero(counts)
        if len(filled):
            ranking = timeline.ranking[pixel_starts[0] : pixel_starts[-1]]
            highest = np.maximum.reduceat(ranking, pixel_starts[filled] - pixel_starts[0])
            views.append(RowView(row, timeline.slice[highest & _POSITION_MASK], counts[filled]))
    return views


def _in_rows(profile: Profile, slices: Array, lane: Lane) -> tuple[Array, list[int]]:
    """One lane's slices sorted by row and then by time, and how many each row has."""
    slices = slices[time_order(profile.start_ns[slices], profile.duration_ns[slices])]
    start_ns = profile.start_ns[slices]
    end_ns = profile.ends_ns(slices)
    if lane.nests_work:
        # Many of a TPU's instructions take less than a nanosecond. They share one row, or they would pile up.
        lasts = end_ns > start_ns
        lasting_rows = stack(start_ns[lasts], end_ns[lasts])
        rows = np.full(len(slices), lasting_rows.max(initial=-1) + 1)
        rows[lasts] = lasting_rows
    else:
        rows = stack(start_ns, end_ns)
    return slices[stable_order(rows)], np.bincount(rows).tolist()


def _columns(profile: Profile, slices: Array, first_position: int, keep: Keep) -> _Columns:
    start_ns = profile.start_ns[slices]
    duration_ns = profile.duration_ns[slices]
    # A float32 fits any duration into 32 bits, and the bits of a non-negative float sort as the float does.
    duration_bits = duration_ns.astype(np.float32).view(np.int32).astype(np.int64)
    ranking = (duration_bits << _POSITION_BITS) | np.arange(first_position, first_position + len(slices))
    indexes = (slices + profile.first_slice).astype(np.int32)
    return _Columns(*map(keep, (indexes, start_ns, start_ns + duration_ns, ranking)))


def _lane_weights(profile: Profile) -> Array:
    """How much each lane matters: its time in ops, or more than any other if it runs the steps."""
    ops = profile.slices_of(Work.OP)
    weights = sum_by(profile.lane[ops], profile.duration_ns[ops], len(profile.lanes))
    steps_and_calls = profile.labelled(lambda label: label.step or label.is_call)
    weights[profile.lane[steps_and_calls]] = np.iinfo(np.int64).max
    return weights


def _lane_order(lane: Lane, weight: int) -> tuple[object, ...]:
    """A key that sorts lanes by host, then accelerators before the CPU, then by role, then the weightiest first."""
    on_cpu = lane.device == "Host" or lane.device.startswith("CPU")
    role = _ROLE_ORDER.index(lane.role)
    return natural_key(lane.host), on_cpu, natural_key(lane.device), role, -weight, natural_key(lane.name)
