"""Describes stored tensors: their statistics, a table and a heatmap of their values, and a `.npy` file of them.

The Checkpoints and Numerics pages both show tensors this way. Values are never kept: each call reads them from disk.
"""

import io
import math
import re
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import chain
from typing import Annotated, Any

import numpy as np

from tfinspect.analysis.checkpoints.tensors import Selection, as_grid, as_sample, histogram, parse_selection
from tfinspect.analysis.names import is_optimizer_state
from tfinspect.display.plain_numbers import PlainNumber, plain_number, plain_numbers
from tfinspect.formats.checkpoints.tensor_values import fetching_threads, read_selection, selected_blocks, value_chunks
from tfinspect.formats.io.threads import map_in_threads
from tfinspect.formats.protobuf.schemas import as_text
from tfinspect.logdir.cores import usable_cores
from tfinspect.model.checkpoint import Checkpoint, Style, Tensor
from tfinspect.model.names import natural_key
from tfinspect.model.problem import InputError, Problem, UnreachableError
from tfinspect.model.statistics import as_real, statistics

_MOST_NAME_BYTES = 200
_HEATMAP_ROWS = 96
_HEATMAP_COLUMNS = 160
_HISTOGRAM_BINS = 48
_MOST_THREADS = 8
_SHOWN_CHARACTERS = 200
_MOST_BYTES_PER_CHARACTER = 4


@dataclass(frozen=True)
class ListedTensor:
    """What a checkpoint's index says of a tensor."""

    key: str
    name: str
    dtype: str
    shape: tuple[int, ...]
    elements: int
    size_bytes: int
    #: Whether it is an optimizer's state rather than a weight.
    optimizer: bool


@dataclass(frozen=True)
class MeasuredTensor(ListedTensor):
    """A tensor with its statistics. They are all None for strings, and for values that were not read."""

    #: These four cover the finite values, and are None if there are none.
    min: float | None = None
    max: float | None = None
    mean: PlainNumber | None = None
    std: PlainNumber | None = None
    nan: int | None = None
    inf: int | None = None
    zeros: int | None = None
    #: Why the values can't be read, if they can't.
    error: str | None = None


@dataclass(frozen=True)
class TensorDetails(MeasuredTensor):
    #: Counts of the finite values, in even bins from `min` to `max`.
    histogram: list[int] | None = None


@dataclass(frozen=True)
class CheckpointContents:
    elements: int
    size_bytes: int
    style: Style
    tensors: list[MeasuredTensor] | list[ListedTensor]
    problems: tuple[Problem, ...]


@dataclass(frozen=True)
class TensorHeatmap:
    """An even sample of a selection's last two axes."""

    values: list[list[PlainNumber]]
    #: For each sampled axis, its first index and the step to the next.
    axes: list[tuple[int, int]]


@dataclass(frozen=True)
class ValueGrid:
    """The corner of a selection that fits a table."""

    selected_shape: tuple[int, ...]
    #: The corner as a NumPy index, and whether it is the whole selection.
    shown: str
    complete: bool
    #: The index of each row and each column. A vector has no columns, and a scalar has neither.
    rows: list[int] | None
    columns: list[int] | None
    #: As text, so that 64-bit integers stay exact in a browser.
    values: list[list[str]]
    heatmap: TensorHeatmap | None


class _ListsOfAnyDepth:
    """Describes `NestedValues` in the API's schema."""

    def __get_pydantic_json_schema__(self, schema: object, handler: object) -> dict[str, object]:
        return {"anyOf": [{"type": name} for name in ("array", "number", "string", "boolean")]}


#: A tensor's values in JSON: one value for a scalar, and otherwise a level of lists for each axis.
NestedValues = Annotated[object, _ListsOfAnyDepth()]


def describe_checkpoint(checkpoint: Checkpoint, with_statistics: bool = False) -> CheckpointContents:
    """Every tensor, by name. The statistics need all values to be read, which also verifies their checksums."""
    tensors = sorted(checkpoint.tensors, key=lambda tensor: natural_key(tensor.name))
    described: list[MeasuredTensor] | list[ListedTensor]
    if with_statistics:
        threads = max(min(usable_cores(), _MOST_THREADS), fetching_threads(tensors))
        described = map_in_threads(measure_tensor, tensors, threads)
    else:
        described = [list_tensor(tensor) for tensor in tensors]
    return CheckpointContents(
        elements=sum(tensor.elements for tensor in described),
        size_bytes=sum(tensor.size_bytes for tensor in described),
        style=checkpoint.style,
        tensors=described,
        problems=checkpoint.problems,
    )


def list_tensor(tensor: Tensor) -> ListedTensor:
    is_state = is_optimizer_state(tensor.name, tensor.key)
    return ListedTensor(
        tensor.key, tensor.name, tensor.dtype, tensor.shape, tensor.elements, tensor.size_bytes, is_state
    )


def measure_tensor(tensor: Tensor) -> MeasuredTensor:
    """Reads all of a tensor for its statistics. Values that can't be read give an `error`, and raise nothing."""
    listed = vars(list_tensor(tensor))
    if tensor.dtype == "string":
        return MeasuredTensor(**listed)
    try:
        found = statistics(value_chunks(tensor))
    except UnreachableError:
        raise
    except InputError as error:
        return MeasuredTensor(**listed, error=str(error))
    return MeasuredTensor(
        **listed,
        min=found.min,
        max=found.max,
        mean=None if found.mean is None else plain_number(found.mean),
        std=None if found.std is None else plain_number(found.std),
        nan=found.nan,
        inf=found.inf,
        zeros=found.zeros,
    )


def describe_fully(tensor: Tensor) -> TensorDetails:
    """A tensor's statistics and histogram. It is read twice, since the bins depend on its least and greatest value."""
    measured = measure_tensor(tensor)
    if measured.min is None or measured.max is None:
        return TensorDetails(**vars(measured))
    counts = histogram(value_chunks(tensor), measured.min, measured.max, _HISTOGRAM_BINS)
    return TensorDetails(**vars(measured), histogram=counts)


def value_grid(tensor: Tensor, index: str, rows: int = 100, columns: int = 40) -> ValueGrid:
    """A table and a heatmap of the values that a NumPy-style index selects."""
    selection = parse_selection(index, tensor.shape)
    grid = as_grid(selection, rows, columns)
    labels = [list(grid.axes[axis]) for axis in grid.kept]
    row_labels = labels[0] if labels else None
    column_labels = labels[1] if len(labels) > 1 else None
    height = 1 if row_labels is None else len(row_labels)
    width = 1 if column_labels is None else len(column_labels)
    values = read_selection(tensor, grid.axes).reshape(height, width)
    return ValueGrid(
        selected_shape=selection.shape,
        shown=grid.as_index(),
        complete=grid.axes == selection.axes,
        rows=row_labels,
        columns=column_labels,
        values=[[_cell_text(value) for value in row] for row in values],
        heatmap=_heatmap(tensor, selection),
    )


def _heatmap(tensor: Tensor, selection: Selection) -> TensorHeatmap | None:
    sample = as_sample(selection, _HEATMAP_ROWS, _HEATMAP_COLUMNS)
    if tensor.dtype == "string" or math.prod(sample.shape) < 2:
        return None
    values = as_real(read_selection(tensor, sample.axes)).reshape(-1, sample.shape[-1])
    axes = [sample.axes[axis] for axis in sample.kept]
    return TensorHeatmap([plain_numbers(row) for row in values], [(axis.start, axis.step) for axis in axes])


def _cell_text(value: object) -> str:
    if isinstance(value, bytes):
        # One character more than is shown tells whether there are more.
        text = as_text(value[: _MOST_BYTES_PER_CHARACTER * (_SHOWN_CHARACTERS + 1)])
        return text if len(text) <= _SHOWN_CHARACTERS else f"{text[:_SHOWN_CHARACTERS]}…"
    if isinstance(value, np.bool_):
        return str(value).lower()
    return str(value).replace("nan", "NaN").replace("inf", "Inf")


def all_values(tensor: Tensor, index: str) -> NestedValues:
    """A selection as nested lists for JSON. A complex number is a pair."""
    selection = parse_selection(index, tensor.shape)
    values = read_selection(tensor, selection.axes).reshape(selection.shape)
    if values.dtype.kind == "c":
        values = np.stack([values.real, values.imag], axis=-1)
    flat: list[str] | list[PlainNumber]
    if tensor.dtype == "string":
        flat = [as_text(value) for value in values.ravel()]
    elif "float" in tensor.dtype or "complex" in tensor.dtype:
        flat = plain_numbers(values.astype(np.float64).ravel())
    else:
        return values.tolist()
    return np.array(flat, object).reshape(values.shape).tolist()


@dataclass(frozen=True)
class NpyFile:
    """A tensor's values, to be downloaded."""

    name: str
    pieces: Iterator[bytes]


def npy_file(tensor: Tensor, name: str, index: str) -> NpyFile:
    """A selection as a file that is named after the tensor: `fc_bias.npy`, or for a part `fc_bias_at_2-10.npy`."""
    pieces = as_npy(tensor, index)
    if index.strip():
        name += f"_at_{index.replace(':', '-')}"
    # What is left is safe as a file's name on every system. The end of a name says the most.
    stem = re.sub(r"[^\w-]+", "_", name).encode()[-_MOST_NAME_BYTES:].decode(errors="ignore").strip("_").lstrip("-")
    return NpyFile(f"{stem or 'tensor'}.npy", pieces)


def as_npy(tensor: Tensor, index: str) -> Iterator[bytes]:
    """A selection as a `.npy` file, in pieces. The first block is read at once, so that most errors come before any."""
    selection = parse_selection(index, tensor.shape)
    blocks = selected_blocks(tensor, selection.axes)
    first = next(blocks)
    if tensor.dtype == "string":  # The header gives one width for all strings, so all are read to find the longest.
        first = np.concatenate([block.ravel() for block in (first, *blocks)]).astype("S")
    dtype = _npy_dtype(first.dtype, tensor)
    header = io.BytesIO()
    np.lib.format.write_array_header_1_0(header, {"descr": dtype.str, "fortran_order": False, "shape": selection.shape})
    return chain([header.getvalue()], (block.astype(dtype).tobytes() for block in chain([first], blocks)))


def _npy_dtype(stored: np.dtype[Any], tensor: Tensor) -> np.dtype[Any]:
    """The type to write. NumPy itself has no bfloat16, smaller floats or 4-bit integers, so those widen, exactly."""
    if stored.type.__module__ == "numpy":
        return stored
    return np.dtype("float32" if "float" in tensor.dtype else "int8")
