"""What the values of a tensor come to."""

import math
from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from tfinspect.model.columns import Array


@dataclass(frozen=True)
class Statistics:
    """`min` to `std` cover the finite values, and are None if there are none. Complex values count by magnitude."""

    min: float | None
    max: float | None
    mean: float | None
    std: float | None
    nan: int
    inf: int
    zeros: int


def statistics(chunks: Iterable[Array]) -> Statistics:
    count = nan = inf = zeros = 0
    low, high, mean, squares = math.inf, -math.inf, 0.0, 0.0
    for chunk in chunks:
        with np.errstate(invalid="ignore", over="ignore"):
            values = as_real(chunk)
            if not math.isfinite(values.sum()):
                finite = np.isfinite(values)
                nans = int(np.isnan(values).sum())
                nan, inf, values = nan + nans, inf + len(values) - int(finite.sum()) - nans, values[finite]
            if not len(values):
                continue
            zeros += int(np.count_nonzero(values == 0))
            low, high = min(low, float(values.min())), max(high, float(values.max()))
            # Chunks are combined by their means and squared deviations, which stays accurate far from zero.
            chunk_mean = float(values.mean())
            values -= chunk_mean
            shift, total = chunk_mean - mean, count + len(values)
            squares += float(np.einsum("i,i", values, values)) + shift * (shift * count * len(values) / total)
            mean, count = mean + shift * len(values) / total, total
    if not count:
        return Statistics(None, None, None, None, nan, inf, zeros)
    return Statistics(low, high, mean, math.sqrt(squares / count), nan, inf, zeros)


def as_real(values: Array) -> Array:
    with np.errstate(invalid="ignore", over="ignore"):
        return (np.abs(values) if values.dtype.kind == "c" else values).astype(np.float64)
