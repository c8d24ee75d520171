"""Columns that lie packed in a temporary file, for captures whose slices don't fit into memory.

    shelf = Shelf()
    column = join([shelf.put(piece) for piece in pieces])
    column[1000:2000]    # Reads just these rows, into an ordinary array.

A stored column can stand in for an array that is only read. Indexing it reads no more than is needed. Anything else,
such as `column + 1`, reads all of it, and so is right but takes the memory.
"""

import os
import threading
import weakref
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.lib.mixins import NDArrayOperatorsMixin

from tfinspect.model.columns import Array, groups
from tfinspect.model.problem import InputError

#: Each block of so many rows is packed by itself. Neighbours are alike, so most need 1 to 4 bytes a row.
BLOCK_ROWS = 1 << 16
#: Scattered rows are picked from stretches of at most this many.
_STRETCH_ROWS = 1 << 20
#: A shelf stays in memory up to this size.
_IN_MEMORY_BYTES = 32 << 20
#: The usual place for large temporary files, since /tmp is often held in memory.
_ON_DISK_FOLDER = "/var/tmp"
#: Gives what is to be kept of a column: the column itself, or the same on a shelf.
Keep = Callable[[Array], Array]


class Shelf:
    """A temporary file without a name. It is gone when its columns are, or the process is. Threads may share it."""

    def __init__(self) -> None:
        import tempfile

        self._folder = os.environ.get("TMPDIR")
        if not self._folder:
            self._folder = _ON_DISK_FOLDER if os.access(_ON_DISK_FOLDER, os.W_OK) else tempfile.gettempdir()
        self._file = tempfile.SpooledTemporaryFile(_IN_MEMORY_BYTES, buffering=0, dir=self._folder)  # noqa: SIM115
        weakref.finalize(self, self._file.close)
        self._lock = threading.Lock()

    def put(self, column: Array) -> Any:
        """A StoredColumn with the same values."""
        blocks = []
        for first in range(0, len(column), BLOCK_ROWS):
            values, base = column[first : first + BLOCK_ROWS], 0
            if column.dtype.kind == "i":
                base = int(values.min())
                values = (values - base).astype(np.min_scalar_type(int(values.max()) - base))
            blocks.append(_Block(self, self._write(values.tobytes()), len(values), values.dtype, base))
        return StoredColumn(blocks, column.dtype)

    def _write(self, data: bytes) -> int:
        """Appends to the file, and returns where."""
        try:
            with self._lock:
                offset = self._file.seek(0, os.SEEK_END)
                while data:
                    data = data[self._file.write(data) :]
        except OSError as error:
            cause = f"a large profile needs a temporary file there, which can't be written ({error.strerror})"
            remedy = "Make room for about the size of the profile's files, or name another folder in TMPDIR."
            raise InputError(str(self._folder), cause, remedy) from error
        return offset

    def read(self, offset: int, size_bytes: int) -> bytes:
        with self._lock:
            self._file.seek(offset)
            return self._file.read(size_bytes)


class _Block(NamedTuple):
    """Some rows of a column. Whole numbers are stored as their distance from `base`."""

    shelf: Shelf
    offset: int
    rows: int
    dtype: np.dtype[Any]
    base: int

    def read_into(self, target: Array, first: int) -> None:
        size = self.dtype.itemsize
        target[:] = np.frombuffer(self.shelf.read(self.offset + first * size, len(target) * size), self.dtype)
        if self.base:
            target += self.base


class StoredColumn(NDArrayOperatorsMixin):
    """A column on a shelf. It is pickled as an ordinary array."""

    #: NumPy's stubs ask for this. Without it, NumPy's arithmetic calls `__array__`, which is all that we need.
    __array_ufunc__: Any

    def __init__(self, blocks: Sequence[_Block], dtype: np.dtype[Any]) -> None:
        self.blocks = blocks
        self.dtype = dtype
        self._starts = np.cumsum([0, *(block.rows for block in blocks)])

    @property
    def stored_bytes(self) -> int:
        return sum(block.rows * block.dtype.itemsize for block in self.blocks)

    def __len__(self) -> int:
        return int(self._starts[-1])

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Array:
        return self.copy().astype(dtype or self.dtype, copy=False)

    def __reduce__(self) -> tuple[Any, ...]:
        return np.asarray, (self.copy(),)

    def copy(self) -> Array:
        return self._read(0, len(self))

    def __getitem__(self, index: Any) -> Any:
        if isinstance(index, int | np.integer):
            row = range(len(self))[index]
            return self._read(row, row + 1)[0]
        if isinstance(index, slice):
            first, end, step = index.indices(len(self))
            return self._read(first, max(end, first)) if step == 1 else self.copy()[index]
        rows = np.asarray(index)
        if not rows.size:
            return np.empty(0, self.dtype)
        if rows.dtype == bool or rows.ndim != 1 or rows.min() < 0 or rows.max() >= len(self):
            return self.copy()[rows]
        picked = np.empty(len(rows), self.dtype)
        for _, members in groups(rows // _STRETCH_ROWS):
            own = rows[members]
            first = int(own.min())
            picked[members] = self._read(first, int(own.max()) + 1)[own - first]
        return picked

    def _read(self, first: int, end: int) -> Array:
        values = np.empty(end - first, self.dtype)
        number = int(np.searchsorted(self._starts, first, "right")) - 1
        row = first
        while row < end:
            block_start = int(self._starts[number])
            block_end = min(block_start + self.blocks[number].rows, end)
            self.blocks[number].read_into(values[row - first : block_end - first], row - block_start)
            row, number = block_end, number + 1
        return values


def keeper(on_shelf: bool) -> Keep:
    """A function that puts columns on a new shelf, or else one that leaves them as they are."""
    return Shelf().put if on_shelf else np.asarray


def join(pieces: Sequence[Any]) -> Any:
    """One column of these pieces, of which there is at least one. Either all of them are stored, or none is."""
    if isinstance(pieces[0], StoredColumn):
        return StoredColumn([block for piece in pieces for block in piece.blocks], pieces[0].dtype)
    return pieces[0] if len(pieces) == 1 else np.concatenate(pieces)


def plus(column: Any, amount: int) -> Any:
    """Equals `column + amount` for whole numbers, but a stored column stays on its shelf."""
    if isinstance(column, StoredColumn):
        return StoredColumn([block._replace(base=block.base + amount) for block in column.blocks], column.dtype)
    return column + amount
