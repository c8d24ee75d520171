"""Joins a recording with its file: the values of a row, and the verdict, which needs some of them."""

import numpy as np

from tfinspect.analysis.numerics.places import Places
from tfinspect.analysis.numerics.verdict import Verdict, judge
from tfinspect.formats.checkpoints.tensor_values import read_selection, value_chunks
from tfinspect.formats.protobuf.dtypes import numpy_dtype
from tfinspect.logdir.store import Store
from tfinspect.model.checkpoint import Piece, Tensor
from tfinspect.model.columns import Array
from tfinspect.model.numerics import Recording
from tfinspect.model.problem import InputError, NotFoundError, UnreachableError
from tfinspect.model.source import Source
from tfinspect.model.statistics import as_real

#: A verdict does without the values of a tensor that has more.
_MOST_READ_VALUES = 1 << 24


def verdict_of(store: Store, source: Source) -> Verdict:
    """The verdict on one recording, which is worked out once for each version of its file."""

    def work_out(recording: Recording) -> Verdict:
        return judge(recording, store.derived(source, Places), lambda row: _values_if_readable(recording, row))

    return store.remember(source, "verdict", work_out)


def _values_if_readable(recording: Recording, number: int) -> Array | None:
    try:
        tensor = tensor_of(recording, number)
        if tensor.elements > _MOST_READ_VALUES:
            return None
        return read_selection(tensor, [range(size) for size in tensor.shape])
    except UnreachableError:
        raise
    except InputError:
        return None


def tensor_of(recording: Recording, number: int) -> Tensor:
    """A row's values in the form of a checkpoint's tensor, so that the same code reads and shows both."""
    row = recording.row(number)
    file, offset = recording.rows[["file", "offset"]][number].item()
    dtype = numpy_dtype(row.dtype)
    if file < 0 or row.shape is None or not dtype:
        raise NotFoundError(row.op.name, "its values were not recorded", "Only its statistics are known.")
    start = (0,) * len(row.shape)
    piece = Piece(recording.files[file], offset, row.health.size * dtype.itemsize, None, start, row.shape)
    return Tensor(row.op.name, row.op.name, row.dtype, row.shape, (piece,))


def first_bad_position(tensor: Tensor) -> list[int] | None:
    """The index of a tensor's first NaN or Inf. Its values are read a chunk at a time."""
    values_before = 0
    for chunk in value_chunks(tensor):
        is_finite = np.isfinite(as_real(chunk))
        if not is_finite.all():
            return list(map(int, np.unravel_index(values_before + is_finite.argmin(), tensor.shape)))
        values_before += len(chunk)
    return None
