"""V1 checkpoints, written until 2016: tables that list their variables first, then hold each slice as a TensorProto."""

import math
import re
from dataclasses import replace
from typing import Any

import numpy as np
from google.protobuf.message import DecodeError
from tensorboard.compat.proto import tensor_pb2

from tfinspect.formats.checkpoints.slice_keys import slice_key
from tfinspect.formats.checkpoints.table import look_up
from tfinspect.formats.io.files import open_file
from tfinspect.formats.protobuf.dtypes import dtype_name, numpy_dtype
from tfinspect.formats.protobuf.schemas import as_text, define
from tfinspect.formats.protobuf.tensor_proto import stored_values
from tfinspect.model.checkpoint import Checkpoint, Piece, Tensor
from tfinspect.model.columns import Array
from tfinspect.model.problem import InputError, Problem, UnreachableError
from tfinspect.model.source import Source

_SCHEMA = define(
    "checkpoint_v1",
    Entry="Listing meta = 1; Saved data = 2",
    Listing="repeated Listed tensor = 1",
    Listed="bytes name = 1; Shape shape = 2; int32 type = 3; repeated Slice slice = 4",
    Saved="bytes data = 3",
    Shape="repeated Dim dim = 2",
    Dim="int64 size = 1",
    Slice="repeated Extent extent = 1",
    Extent="int64 start = 1; int64 length = 2",
)
_LISTING_KEY = b""


def load_checkpoint_v1(source: Source) -> Checkpoint:
    """Lists the variables of all shards. A partitioned variable may have slices in several."""
    tensors: dict[str, Tensor] = {}
    for shard in source.extents:
        with open_file(shard.path) as file:
            listing = _SCHEMA.Entry.FromString(look_up(file, _LISTING_KEY) or b"").meta
        for listed in listing.tensor:
            tensor = _tensor(listed, shard.path)
            earlier = tensors.get(tensor.key)
            tensors[tensor.key] = replace(earlier, pieces=earlier.pieces + tensor.pieces) if earlier else tensor
    return Checkpoint(tuple(tensors.values()), _missing_shards(source))


def _tensor(listed: Any, path: str) -> Tensor:
    """A variable with the slices that one shard has of it."""
    name = as_text(listed.name)
    dtype = dtype_name(listed.type)
    shape = tuple(dim.size for dim in listed.shape.dim)
    in_numpy = numpy_dtype(dtype)
    value_bytes = in_numpy.itemsize if in_numpy else 0
    pieces = []
    for part in listed.slice:
        corner = tuple(extent.start for extent in part.extent)
        # An extent without a length takes its whole axis.
        axes = zip(part.extent, shape, strict=True)
        sizes = tuple(extent.length if extent.HasField("length") else size for extent, size in axes)
        length = math.prod(sizes) * value_bytes
        pieces.append(Piece(path, 0, length, None, corner, sizes, table_key=slice_key(listed.name, part)))
    return Tensor(name, name, dtype, shape, tuple(pieces))


def _missing_shards(source: Source) -> tuple[Problem, ...]:
    counted = re.search(r"-of-(\d+)$", source.path)
    total = int(counted[1]) if counted else 1
    if len(source.extents) >= total:
        return ()
    message = f"Only {len(source.extents)} of its {total} shards are here, so some variables are not listed."
    return (Problem(source.path, message, code="incomplete"),)


def read_piece(tensor: Tensor, piece: Piece) -> Array:
    """All values of one slice. They are one message, so no part of them can be read alone."""
    try:
        with open_file(piece.path) as file:
            entry = _SCHEMA.Entry.FromString(look_up(file, piece.table_key) or b"")
        values = stored_values(tensor_pb2.TensorProto.FromString(entry.data.data), tensor.dtype)
        return np.reshape(values, piece.shape)
    except UnreachableError:
        raise
    except (InputError, DecodeError, ValueError) as error:
        cause = f"the values of {tensor.key} are damaged ({getattr(error, 'cause', error)})"
        raise InputError(piece.path, cause, "Copy the checkpoint again, or use an earlier one.") from error
