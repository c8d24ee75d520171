"""Answers about a checkpoint that need its values, which are read from disk each time."""

from dataclasses import asdict
from typing import Any

import numpy as np

from tfinspect.analysis.output import plain_number
from tfinspect.analysis.tensors import as_grid, parse_selection, statistics
from tfinspect.formats.tensor_values import read_selection, value_chunks
from tfinspect.model.checkpoint import Checkpoint, Tensor
from tfinspect.model.names import natural_key
from tfinspect.model.problem import InputError

_GRID_ROWS, _GRID_COLUMNS = 100, 40
_SHOWN_CHARACTERS = 200
_NO_STATISTICS = dict.fromkeys(("min", "max", "mean", "std", "nan", "inf", "zeros"))


def describe_checkpoint(checkpoint: Checkpoint, with_statistics: bool = False) -> dict[str, Any]:
    tensors = sorted(checkpoint.tensors, key=lambda tensor: natural_key(tensor.name))
    return {
        "elements": sum(tensor.elements for tensor in tensors),
        "size_bytes": sum(tensor.size_bytes for tensor in tensors),
        "tensors": [describe_tensor(tensor, with_statistics) for tensor in tensors],
        "problems": [asdict(problem) for problem in checkpoint.problems],
    }


def describe_tensor(tensor: Tensor, with_statistics: bool) -> dict[str, Any]:
    described = {name: getattr(tensor, name) for name in ("key", "name", "dtype", "shape", "elements", "size_bytes")}
    if not with_statistics:
        return described
    if tensor.dtype == "string":
        return described | _NO_STATISTICS
    try:
        found = asdict(statistics(value_chunks(tensor)))
    except InputError as error:
        return described | _NO_STATISTICS | {"error": str(error)}
    return described | {name: plain_number(v) if isinstance(v, float) else v for name, v in found.items()}


def value_grid(tensor: Tensor, index: str) -> dict[str, Any]:
    """A table of values as text, so that 64-bit integers stay exact in a browser."""
    selection = parse_selection(index, tensor.shape)
    grid = as_grid(selection, _GRID_ROWS, _GRID_COLUMNS)
    shape = (*grid.shape, 1, 1)[:2]
    values = read_selection(tensor, grid.axes).reshape(shape)
    shown = [
        f"{axis.start}:{axis.stop if axis.stop >= 0 else ''}" + f":{axis.step}" * (axis.step != 1)
        if number in grid.kept
        else str(axis.start)
        for number, axis in enumerate(grid.axes)
    ]
    labels = [list(grid.axes[axis]) for axis in grid.kept]
    return {
        "selected_shape": selection.shape,
        "shown": ", ".join(shown),
        "complete": grid.axes == selection.axes,
        "rows": labels[0] if labels else None,
        "columns": labels[1] if len(labels) > 1 else None,
        "values": [[_text(value) for value in row] for row in values],
    }


def _text(value: Any) -> str:
    if isinstance(value, str):
        return value if len(value) <= _SHOWN_CHARACTERS else f"{value[:_SHOWN_CHARACTERS]}…"
    return str(value).lower() if isinstance(value, np.bool_) else str(value).replace("nan", "NaN").replace("inf", "Inf")
