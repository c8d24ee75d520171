"""The values of a checkpoint's tensors: all of them in bounded chunks, or just a selection.

A tensor may be larger than memory, and stored in several pieces. Most pieces are *plain*: bytes in C order in a
file, of which any part can be read alone. The rest are *encoded*: strings, a V1 slice, or what only HDF5 can read.
A selection, or a *block* of one, is a range of indexes along each axis.
"""

import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np

from tfinspect.formats.io.crc import crc32c, mask
from tfinspect.formats.io.files import File, open_file
from tfinspect.formats.io.urls import is_url
from tfinspect.formats.protobuf.dtypes import numpy_dtype
from tfinspect.formats.protobuf.wire_format import read_varint
from tfinspect.model.checkpoint import Piece, Tensor
from tfinspect.model.columns import Array
from tfinspect.model.problem import InputError

_CHUNK_BYTES = 1 << 20
_FETCHING_THREADS = 12
_BLOCK_VALUES = 1 << 18
#: An encoded piece is decoded anew for every block, so there larger blocks are the lesser evil.
_ENCODED_BLOCK_VALUES = 1 << 24
#: In the checksum of a piece of strings, each length counts as a number of this many bytes.
_LENGTH_BYTES = 4
_CHECKSUM_BYTES = 4
_REMEDY = "Copy the checkpoint again, or use an earlier one."


def value_chunks(tensor: Tensor) -> Iterator[Array]:
    """All values of a numeric tensor as flat arrays. Raises after the last chunk of a piece that fails its checksum."""
    dtype = _stored_dtype(tensor)
    for piece in tensor.pieces:
        if _is_encoded(tensor, piece):
            with _decoded(tensor, piece, dtype) as read:
                for block in _blocks(_whole(piece.shape), _BLOCK_VALUES):
                    yield read(_slices(block)).ravel()
        else:
            yield from _plain_chunks(tensor, piece, dtype)


def _plain_chunks(tensor: Tensor, piece: Piece, dtype: np.dtype[Any]) -> Iterator[Array]:
    checksum = 0
    with open_file(piece.path) as file:
        _check_size(file, tensor, piece, dtype)
        file.expect(piece.offset, piece.offset + piece.length)
        for done in range(0, piece.length, _CHUNK_BYTES):
            raw = _read(file, tensor, piece.offset + done, min(_CHUNK_BYTES, piece.length - done))
            if piece.checksum is not None:
                checksum = crc32c(raw, checksum)
            yield _values(raw, dtype, tensor)
    _check_sum(tensor, piece, checksum)


def selected_blocks(tensor: Tensor, axes: Sequence[range]) -> Iterator[Array]:
    """A selection in C order and in blocks of bounded size, however the tensor was sliced when it was saved."""
    return (read_selection(tensor, block) for block in _blocks(axes, _block_values(tensor)))


def paired_blocks(first: Tensor, second: Tensor) -> Iterator[tuple[Array, Array]]:
    """The same blocks of two tensors of one shape, with their checksums verified."""
    if first.dtype == second.dtype and _is_one_plain_piece(first) and _is_one_plain_piece(second):
        yield from zip(value_chunks(first), value_chunks(second), strict=True)
        return
    _verify(first)
    _verify(second)
    for block in _blocks(_whole(first.shape), max(_block_values(first), _block_values(second))):
        yield read_selection(first, block), read_selection(second, block)


def _verify(tensor: Tensor) -> None:
    """Reads a plain tensor through for its checksums, which reading a selection can't verify."""
    if _is_plain(tensor) and any(piece.checksum is not None for piece in tensor.pieces):
        for _ in value_chunks(tensor):
            pass


def _is_encoded(tensor: Tensor, piece: Piece) -> bool:
    return tensor.dtype == "string" or bool(piece.table_key) or piece.hdf5_place is not None


def _is_plain(tensor: Tensor) -> bool:
    return tensor.dtype != "string" and not any(_is_encoded(tensor, piece) for piece in tensor.pieces)


def _is_one_plain_piece(tensor: Tensor) -> bool:
    return _is_plain(tensor) and [piece.shape for piece in tensor.pieces] == [tensor.shape]


def _block_values(tensor: Tensor) -> int:
    return _BLOCK_VALUES if _is_plain(tensor) else _ENCODED_BLOCK_VALUES


def _whole(shape: Sequence[int]) -> list[range]:
    return [range(size) for size in shape]


def _blocks(axes: Sequence[range], limit: int) -> Iterator[Sequence[range]]:
    """Cuts a selection into blocks of at most `limit` values, which follow each other in C order."""
    size = math.prod(map(len, axes))
    if size <= limit:
        yield axes
        return
    split = _first_long_axis(axes)
    rows = max(limit * len(axes[split]) // size, 1)
    for first in range(0, len(axes[split]), rows):
        yield from _blocks(_narrowed(axes, split, slice(first, first + rows)), limit)


def _first_long_axis(axes: Sequence[range]) -> int:
    """The outermost axis along which a selection can be cut."""
    return next(number for number, axis in enumerate(axes) if len(axis) > 1)


def _narrowed(axes: Sequence[range], axis: int, part: slice) -> list[range]:
    return [*axes[:axis], axes[axis][part], *axes[axis + 1 :]]


def _slices(axes: Sequence[range]) -> tuple[slice, ...]:
    return tuple(slice(axis.start, axis.stop, axis.step) for axis in axes)


@contextmanager
def _decoded(tensor: Tensor, piece: Piece, dtype: np.dtype[Any]) -> Iterator[Callable[[tuple[slice, ...]], Array]]:
    """Opens an encoded piece, and gives a function from a tuple of slices to those values."""
    # h5py is slow to import, and the V1 reader needs TensorBoard's messages, so each waits until it is needed.
    if piece.hdf5_place:
        from tfinspect.formats.checkpoints.hdf5 import open_piece

        with open_piece(piece, dtype) as read:
            yield read
        return
    if piece.table_key:
        from tfinspect.formats.checkpoints.checkpoint_v1 import read_piece

        values = read_piece(tensor, piece)
    else:
        values = np.array(read_strings(tensor, piece), object).reshape(piece.shape)
    yield lambda where: _view(values, where)


def _view(values: Array, slices: Iterable[slice]) -> Array:
    """`values[slices]`, but an array even for a scalar, which NumPy would otherwise unwrap."""
    index: Any = (*slices, ...)
    return values[index]


def read_selection(tensor: Tensor, axes: Sequence[range]) -> Array:
    """The values at a range of indexes along each axis, strings as bytes.

    This equals putting the whole tensor together from its pieces and slicing that, but only reads what is selected.
    """
    dtype = np.dtype(object) if tensor.dtype == "string" and not tensor.obstacle else _stored_dtype(tensor)
    ascending = [axis if axis.step > 0 else axis[::-1] for axis in axes]
    result = np.zeros([len(axis) for axis in axes], dtype)
    filled = sum(_fill_from_piece(tensor, piece, ascending, result) for piece in tensor.pieces)
    if filled < result.size:
        raise InputError(tensor.key, "only some slices of this variable were saved", "Select within the saved slices.")
    directions = [slice(None, None, 1 if axis.step > 0 else -1) for axis in axes]
    return _view(result, directions)


def _fill_from_piece(tensor: Tensor, piece: Piece, axes: Sequence[range], result: Array) -> int:
    """Copies into `result` the selected values that this piece holds, and returns how many those are."""
    if len(piece.shape) != len(axes) or len(piece.corner) != len(axes):
        raise InputError(piece.path, f"a slice of {tensor.key} has another rank than the variable", _REMEDY)
    overlaps = [_overlap(*along) for along in zip(axes, piece.corner, piece.shape, strict=True)]
    target = _view(result, (in_result for in_result, _ in overlaps))
    inside = [in_piece for _, in_piece in overlaps]
    if not target.size:
        return 0
    if _is_encoded(tensor, piece):
        with _decoded(tensor, piece, result.dtype) as read:
            target[...] = read(_slices(inside))
    else:
        with open_file(piece.path) as file:
            _check_size(file, tensor, piece, result.dtype)
            _gather(file, tensor, piece, inside, target)
    return target.size


def _overlap(wanted: range, corner: int, size: int) -> tuple[slice, range]:
    """Along one axis: which of the wanted indexes a piece holds, and where they are inside it."""

    def count_below(edge: int) -> int:
        return len(range(wanted.start, min(edge, wanted.stop), wanted.step))

    held = slice(count_below(corner), count_below(corner + size))
    indexes = wanted[held]
    return held, range(indexes.start - corner, indexes.stop - corner, indexes.step)


def _gather(file: File, tensor: Tensor, piece: Piece, axes: list[range], target: Array) -> None:
    """Sets `target` to `piece[axes]`, for a plain piece, without reading all of it.

    If the selected values lie within one chunk of bytes, that is read and they are picked from it. Otherwise each half
    of the selection is gathered by itself.
    """
    value_bytes = target.dtype.itemsize
    strides = [value_bytes * math.prod(piece.shape[axis + 1 :]) for axis in range(len(axes))]
    first = sum(axis[0] * stride for axis, stride in zip(axes, strides, strict=True))
    last = sum(axis[-1] * stride for axis, stride in zip(axes, strides, strict=True))
    span = last + value_bytes - first
    if span <= _CHUNK_BYTES:
        values = _values(_read(file, tensor, piece.offset + first, span), target.dtype, tensor)
        steps = [axis.step * stride if len(axis) > 1 else 0 for axis, stride in zip(axes, strides, strict=True)]
        target[...] = np.ndarray(target.shape, target.dtype, values.view(np.uint8), strides=steps)
        return
    split = _first_long_axis(axes)
    middle = len(axes[split]) // 2
    earlier_axes = [slice(None)] * split
    for half in (slice(None, middle), slice(middle, None)):
        _gather(file, tensor, piece, _narrowed(axes, split, half), _view(target, [*earlier_axes, half]))


def read_strings(tensor: Tensor, piece: Piece) -> list[bytes]:
    """All strings of a piece. It is stored as each length as a varint, a checksum of the lengths, then the strings."""
    with open_file(piece.path) as file:
        _check_size(file, tensor, piece, None)
        file.expect(piece.offset, piece.offset + piece.length)
        data = file.read(piece.offset, piece.length)
    lengths = []
    at = 0
    try:
        for _ in range(math.prod(piece.shape)):
            length, at = read_varint(data, at)
            lengths.append(length)
    except IndexError as error:
        raise InputError(piece.path, f"the strings of {tensor.key} are damaged", _REMEDY) from error
    fixed_lengths = b"".join((length % 256**_LENGTH_BYTES).to_bytes(_LENGTH_BYTES, "little") for length in lengths)
    _check_sum(tensor, piece, crc32c(data[at:], crc32c(fixed_lengths)))
    at += _CHECKSUM_BYTES
    strings = []
    for length in lengths:
        strings.append(data[at : at + length])
        at += length
    return strings


def _stored_dtype(tensor: Tensor) -> np.dtype[Any]:
    """The NumPy type of a tensor's numbers. Raises if its values can't be read as numbers."""
    if tensor.obstacle:
        raise InputError(tensor.key, f"its values {tensor.obstacle}", "Save the weights with Keras itself.")
    dtype = numpy_dtype(tensor.dtype)
    if dtype is None:
        cause = f"values of type {tensor.dtype} can't be shown as numbers"
        raise InputError(tensor.key, cause, "Restore it in TensorFlow to look inside.")
    return dtype


def _read(file: File, tensor: Tensor, offset: int, length: int) -> Array:
    raw = np.empty(length, np.uint8)
    if file.read_into(offset, raw) < length:
        raise InputError(file.path, f"it ends before the values of {tensor.key}", _REMEDY)
    return raw


def _values(raw: Array, dtype: np.dtype[Any], tensor: Tensor) -> Array:
    return raw.view(dtype).byteswap() if tensor.big_endian else raw.view(dtype)


def _check_size(file: File, tensor: Tensor, piece: Piece, dtype: np.dtype[Any] | None) -> None:
    """Raises unless the file holds the whole piece and, given a `dtype`, the piece is as long as its shape says."""
    if piece.offset < 0 or piece.offset + piece.length > file.size:
        raise InputError(file.path, f"it ends before the values of {tensor.key}", _REMEDY)
    if dtype is not None and piece.length != math.prod(piece.shape) * dtype.itemsize:
        raise InputError(file.path, f"the stored size of {tensor.key} doesn't fit its shape", _REMEDY)


def _check_sum(tensor: Tensor, piece: Piece, checksum: int) -> None:
    if piece.checksum not in (None, mask(checksum)):
        raise InputError(piece.path, f"the values of {tensor.key} fail their checksum", _REMEDY)


def fetching_threads(tensors: Sequence[Tensor]) -> int:
    """How many of a checkpoint's tensors to read at once so as to hide a bucket's delay. It is 1 on a disk."""
    is_remote = any(is_url(piece.path) for tensor in tensors[:1] for piece in tensor.pieces)
    return _FETCHING_THREADS if is_remote else 1
