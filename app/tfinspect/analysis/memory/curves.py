"""An allocator's use over time, thinned to the width of a chart. No peak is lost."""

from dataclasses import dataclass

import numpy as np

from tfinspect.analysis.memory.history import AllocatorHistory, rows_within, xla_block_rows
from tfinspect.analysis.memory.layer_bands import LayerBands
from tfinspect.analysis.memory.moment import EARLIER
from tfinspect.analysis.profiles.steps import Window
from tfinspect.analysis.scalars.thinning import thin
from tfinspect.model.columns import Array, Floats, Integers, sum_by
from tfinspect.model.memory import Allocator, XlaBuffers
from tfinspect.model.profile import Profile

#: The line of fragmentation is coarser than the bands by this factor.
_FRAGMENTATION_THINNING = 4
#: The busy stretch leaves out this share of the bytes moved at each end, and needs this many rows to be told.
_QUIET_SHARE = 0.02
_FEWEST_BUSY_ROWS = 20
#: It counts only if the window is more than this many times as long.
_LEAST_ZOOM = 4
#: The margin on each side of it is its length divided by this.
_MARGIN_DIVISOR = 8


@dataclass(frozen=True)
class MemoryCurve:
    """Bytes in use over time."""

    time_ns: Integers
    bytes: Integers
    #: How many points the window had before they were thinned.
    points: int


@dataclass(frozen=True)
class MemoryCurves:
    """The running sum of the traced allocations and frees, and what the allocator itself reported."""

    traced: MemoryCurve
    reported: MemoryCurve


@dataclass(frozen=True)
class MemoryStack:
    """Bytes in use over time by layer, with the allocator's own reports."""

    time_ns: Integers
    #: From the bottom up. At each time they add up to all that is in use.
    layers: dict[str, Integers]
    #: The layers in each band that has a colour of its own. These are the same at any zoom.
    bands: dict[str, list[str]]
    fragmentation_ns: Integers
    fragmentation: Floats
    reported: MemoryCurve


def by_fullness(profile: Profile) -> list[Allocator]:
    """The allocators that have a use over time, the fullest first."""

    def peak(allocator: Allocator) -> int:
        return int(max(np.max(allocator.reported_bytes, initial=0), np.cumsum(allocator.delta_bytes).max(initial=0)))

    return sorted(filter(peak, profile.memory.allocators), key=peak, reverse=True)


def curves(history: AllocatorHistory, window: Window, buckets: int) -> MemoryCurves:
    allocator = history.allocator
    return MemoryCurves(
        traced=_curve(allocator.time_ns, history.traced, window, buckets),
        reported=_curve(allocator.reported_ns, allocator.reported_bytes, window, buckets),
    )


def _curve(time_ns: Array, level: Array, window: Window, buckets: int) -> MemoryCurve:
    kept = _rows_to_draw(time_ns, level, window, buckets)
    rows = rows_within(time_ns, window)
    return MemoryCurve(time_ns[kept], level[kept], rows.stop - rows.start)


def _rows_to_draw(time_ns: Array, level: Array, window: Window, buckets: int) -> Array:
    rows = rows_within(time_ns, window)
    # One point on each side, so that the line reaches the edges of a zoomed chart.
    padded = slice(max(rows.start - 1, 0), rows.stop + 1)
    return padded.start + thin(time_ns[padded], level[padded], buckets)


def busy_stretch(history: AllocatorHistory, window: Window) -> tuple[int, int] | None:
    """The times between which nearly all bytes come and go, if that is a small part of the window.

    A host may run far ahead of its device, and then does all of a step's allocations in its first moments.
    """
    rows = history.rows(window)
    time_ns = history.allocator.time_ns
    moved = np.cumsum(np.abs(history.allocator.delta_bytes[rows]))
    if len(moved) < _FEWEST_BUSY_ROWS:
        return None
    ends = np.searchsorted(moved, moved[-1] * np.array([_QUIET_SHARE, 1 - _QUIET_SHARE]))
    first_ns, last_ns = time_ns[rows][ends].tolist()
    if not 0 < _LEAST_ZOOM * (last_ns - first_ns) < window.end_ns - window.start_ns:
        return None
    peak_ns = int(time_ns[history.peak_row(window)])
    margin_ns = (last_ns - first_ns) // _MARGIN_DIVISOR
    return max(min(first_ns, peak_ns) - margin_ns, 0), max(last_ns, peak_ns) + margin_ns


class _BufferChanges:
    """The births and deaths of XLA's buffers, as columns in time order."""

    def __init__(self, buffers: XlaBuffers) -> None:
        time_ns = np.concatenate([buffers.born_ns, buffers.died_ns])
        order = np.argsort(time_ns, kind="stable")
        self.time_ns = time_ns[order]
        self.delta_bytes = np.concatenate([buffers.bytes, -buffers.bytes])[order]
        self.owner = np.tile(buffers.owner, 2)[order]


def stack(history: AllocatorHistory, bands: LayerBands, window: Window, buckets: int) -> MemoryStack:
    allocator = history.allocator
    rows = _rows_to_draw(allocator.time_ns, history.total, window, buckets)
    if allocator.xla_buffers is None:
        time_ns = allocator.time_ns[rows]
        levels = _levels_of_blocks(history, bands, rows)
    else:
        changes = _BufferChanges(allocator.xla_buffers)
        rows, time_ns = _with_points_inside_blocks(allocator, rows, changes, window, buckets)
        levels = _levels_of_blocks(history, bands, rows)
        done = np.searchsorted(changes.time_ns, time_ns, "right")
        inside = _levels(done, bands.of_owner[changes.owner], changes.delta_bytes, len(bands.names))
        # What the buffers take moves from the last band, XLA's unused room, to the bands of their layers.
        levels += inside
        levels[-1] -= inside.sum(axis=0)
    layers = {EARLIER: history.earlier[rows]} | dict(zip(bands.names, levels, strict=True))
    reports = _fragmentation_reports(allocator, window, buckets // _FRAGMENTATION_THINNING)
    return MemoryStack(
        time_ns,
        layers={name: level for name, level in layers.items() if level.any()},
        bands=bands.members,
        fragmentation_ns=allocator.reported_ns[reports],
        fragmentation=allocator.fragmentation[reports],
        reported=_curve(allocator.reported_ns, allocator.reported_bytes, window, buckets),
    )


def _with_points_inside_blocks(
    allocator: Allocator, rows: Array, changes: _BufferChanges, window: Window, buckets: int
) -> tuple[Array, Array]:
    """Adds the times at which XLA's buffers change to the rows to draw. Returns each point's row, and its time."""
    drawn = _rows_to_draw(changes.time_ns, np.cumsum(changes.delta_bytes), window, buckets)
    more_ns = np.setdiff1d(changes.time_ns[drawn], allocator.time_ns)
    time_ns = np.concatenate([allocator.time_ns[rows], more_ns])
    rows = np.concatenate([rows, np.searchsorted(allocator.time_ns, more_ns) - 1])
    order = np.lexsort((rows, time_ns))
    return rows[order], time_ns[order]


def _levels_of_blocks(history: AllocatorHistory, bands: LayerBands, rows: Array) -> Array:
    """Each band's bytes after each of these rows. All of a block of XLA's counts for the last band."""
    band_of_row = bands.of_owner[history.allocator.owner]
    band_of_row[xla_block_rows(history.allocator)] = len(bands.names) - 1
    return _levels(rows + 1, band_of_row, history.seen_delta, len(bands.names))


def _levels(counts: Array, band: Array, delta: Array, band_count: int) -> Array:
    """Equals `[[delta[:n][band[:n] == b].sum() for n in counts] for b in range(band_count)]`, for ascending `counts`.

    It sums each band between one count and the next, and then adds those sums up.
    """
    stretch = np.repeat(np.arange(len(counts)), np.diff(counts, prepend=0))
    cell = band[: len(stretch)] * len(counts) + stretch
    sums = sum_by(cell, delta[: len(stretch)], band_count * len(counts))
    return np.cumsum(sums.reshape(band_count, len(counts)), axis=1)


def _fragmentation_reports(allocator: Allocator, window: Window, buckets: int) -> Array:
    """The reports to draw, of those that tell the fragmentation."""
    known = np.flatnonzero(np.isfinite(allocator.fragmentation))
    return known[_rows_to_draw(allocator.reported_ns[known], allocator.fragmentation[known], window, buckets)]
