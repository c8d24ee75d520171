"""NumPy-style selections from a tensor, and its histogram.

A selection is a range of indexes along each axis, so that a reader can fetch just those values from disk.
"""

import math
import re
import sys
from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from tfinspect.model.columns import Array
from tfinspect.model.problem import InputError
from tfinspect.model.statistics import as_real


@dataclass(frozen=True)
class Selection:
    """A part of a tensor. Of shape [4, 6], `1, ::2` has the axes `range(1, 2)` and `range(0, 6, 2)`."""

    axes: tuple[range, ...]
    #: The axes that a slice kept; one that was given a single index is dropped, as in NumPy.
    kept: tuple[int, ...]

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(len(self.axes[axis]) for axis in self.kept)

    def as_index(self) -> str:
        """The selection as NumPy would be given it, such as `1, 0:6:2`."""
        parts = [_as_slice(axis) if number in self.kept else str(axis.start) for number, axis in enumerate(self.axes)]
        return ", ".join(parts)


def _as_slice(axis: range) -> str:
    # A range that runs down to index 0 has a negative stop, which in a slice would count from the end.
    stop = str(axis.stop) if axis.stop >= 0 else ""
    return f"{axis.start}:{stop}" if axis.step == 1 else f"{axis.start}:{stop}:{axis.step}"


def parse_selection(text: str, shape: tuple[int, ...]) -> Selection:
    """Reads indexes such as `0, :10, ::2` or `..., -1`. The text is parsed, never evaluated."""

    def refuse(cause: str) -> InputError:
        return InputError(f"[{text}]", cause, f"The shape is {list(shape)}; write indexes as in NumPy, like 0, :10.")

    if re.search(r"\d,0\d\d\b", text):  # It would pass for two indexes.
        raise refuse("a comma separates two axes, so thousands are written without one")
    leading, trailing = _split_at_ellipsis(text)
    given = len(leading) + len(trailing)
    if given > len(shape):
        raise refuse(f"it has {given} indexes for {len(shape)} axes")
    whole_axes = [":"] * (len(shape) - given)
    axes, kept = [], []
    for axis, part in enumerate([*leading, *whole_axes, *trailing]):
        try:
            axes.append(_parse_axis(part, shape[axis]))
        except IndexError:
            raise refuse(f"{part} is outside axis {axis}") from None
        except (ValueError, TypeError):
            raise refuse(f"“{part}” is no index or range") from None
        if ":" in part:
            kept.append(axis)
    return Selection(tuple(axes), tuple(kept))


def _split_at_ellipsis(text: str) -> tuple[list[str], list[str]]:
    """The indexes before `...` and those after it. Without one, all come before."""
    parts = [part.strip() for part in text.strip().removeprefix("[").removesuffix("]").split(",")]
    if not parts[-1]:  # An empty text, or a closing comma.
        parts.pop()
    if "..." not in parts:
        return parts, []
    ellipsis = parts.index("...")
    return parts[:ellipsis], parts[ellipsis + 1 :]


def _parse_axis(part: str, size: int) -> range:
    if ":" in part:
        bounds = [int(bound) if bound.strip() else None for bound in part.split(":")]
        return range(size)[slice(*bounds)]
    index = range(size)[int(part)]
    return range(index, index + 1)


def as_grid(selection: Selection, rows: int, columns: int) -> Selection:
    """The corner of a selection that fits a table: its last two axes, cut to size, at the first index of the rest."""
    shown = selection.kept[-2:]
    limits = dict(zip(shown, (rows, columns), strict=False))
    axes = list(selection.axes)
    for axis in selection.kept:
        axes[axis] = axes[axis][: limits.get(axis, 1)]
    return Selection(tuple(axes), shown)


def as_sample(selection: Selection, rows: int, columns: int) -> Selection:
    """Like `as_grid`, but spread evenly over the last two axes. A vector counts as one row."""
    grid = as_grid(selection, sys.maxsize, sys.maxsize)
    axes = list(grid.axes)
    for axis, limit in zip(reversed(grid.kept), (columns, rows), strict=False):
        step = max(math.ceil(len(axes[axis]) / limit), 1)
        axes[axis] = axes[axis][::step]
    return Selection(tuple(axes), grid.kept)


def histogram(chunks: Iterable[Array], low: float, high: float, bins: int) -> list[int]:
    """Counts of the finite values in even bins from `low` to `high`, as `np.histogram` gives for all chunks at once."""
    counts = np.zeros(bins, np.int64)
    # Everything is halved first, because `high - low` can overflow.
    half_width = high / 2 - low / 2
    for chunk in chunks:
        values = as_real(chunk)
        places = (values[np.isfinite(values)] / 2 - low / 2) / (half_width or 1) * bins
        counts += np.bincount(np.clip(places.astype(np.int64), 0, bins - 1), minlength=bins)
    return counts.tolist()
