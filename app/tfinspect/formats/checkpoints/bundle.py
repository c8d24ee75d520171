"""V2 checkpoints ("tensor bundles"): an `.index` table that points into `.data-N-of-M` shards.

The table has a header under the empty key, and an entry for each tensor. An object-based checkpoint also has one string
tensor with the graph of its objects, which is where the variables' own names are.
"""

from collections import Counter
from dataclasses import replace
from typing import Any

from google.protobuf.message import DecodeError

from tfinspect.formats.checkpoints.slice_keys import slice_key
from tfinspect.formats.checkpoints.table import read_table
from tfinspect.formats.checkpoints.tensor_values import read_strings
from tfinspect.formats.io.files import open_file
from tfinspect.formats.io.folders import size_of, threads_for
from tfinspect.formats.io.threads import map_in_threads
from tfinspect.formats.protobuf.dtypes import dtype_name
from tfinspect.formats.protobuf.schemas import as_text, define
from tfinspect.model.checkpoint import VALUE_SUFFIX, Checkpoint, Objects, Piece, Tensor
from tfinspect.model.problem import InputError, Problem, UnreachableError
from tfinspect.model.source import Source

_SCHEMA = define(
    "bundle",
    Header="int32 num_shards = 1; int32 endianness = 2",
    Entry="int32 dtype = 1; Shape shape = 2; int32 shard_id = 3; int64 offset = 4; int64 size = 5;"
    "fixed32 crc32c = 6; repeated Slice slices = 7",
    Shape="repeated Dim dim = 2",
    Dim="int64 size = 1",
    Slice="repeated Extent extent = 1",
    Extent="int64 start = 1; int64 length = 2",
    ObjectGraph="repeated Object nodes = 1",
    Object="repeated Child children = 1; repeated Attribute attributes = 2",
    Child="int32 node_id = 1; bytes local_name = 2",
    Attribute="bytes full_name = 2; bytes checkpoint_key = 3",
)
_OBJECT_GRAPH_KEY = "_CHECKPOINTABLE_OBJECT_GRAPH"
_HEADER_KEY = b""
#: How the key of a slice of a partitioned variable begins. The variable's own entry leads to its slices.
_SLICE_KEY_START = b"\0"
_BIG_ENDIAN = 1


def load_bundle(source: Source) -> Checkpoint:
    index = _Index(source.path)
    tensors = {tensor.key: tensor for tensor in index.tensors()}
    problems = [*index.problems, *_shard_problems(list(tensors.values()))]
    object_graph = tensors.pop(_OBJECT_GRAPH_KEY, None)
    if object_graph is None:
        return Checkpoint(tuple(tensors.values()), tuple(problems), "names")
    objects = Objects()
    try:
        encoded = read_strings(object_graph, object_graph.pieces[0])[0]
        nodes = _SCHEMA.ObjectGraph.FromString(encoded).nodes
        _use_variable_names(tensors, nodes)
        objects = _objects(nodes)
    except UnreachableError:
        raise
    except (InputError, DecodeError, IndexError):
        message = "The object graph can't be read, so variables are listed by their keys, not their names."
        # After a missing shard, this is only its consequence.
        problems.append(Problem(source.path, message, "note" if problems else "warning"))
    return Checkpoint(tuple(tensors.values()), tuple(problems), "objects", objects)


class _Index:
    """The `.index` file, and what is found to be wrong while its tensors are listed."""

    def __init__(self, path: str) -> None:
        self._path = path
        self._prefix = path.removesuffix(".index")
        with open_file(path) as file:
            self._entries = dict(read_table(file))
        self._header = _SCHEMA.Header.FromString(self._entries.pop(_HEADER_KEY, b""))
        self.problems: list[Problem] = []

    def tensors(self) -> list[Tensor]:
        return [self._tensor(key) for key in self._entries if not key.startswith(_SLICE_KEY_START)]

    def _tensor(self, stored_key: bytes) -> Tensor:
        entry = _SCHEMA.Entry.FromString(self._entries[stored_key])
        key = as_text(stored_key)
        shape = _shape(entry)
        pieces = self._slices(stored_key, entry) if entry.slices else [self._piece(entry, (0,) * len(shape))]
        is_big_endian = self._header.endianness == _BIG_ENDIAN
        return Tensor(key, key.replace(VALUE_SUFFIX, ""), dtype_name(entry.dtype), shape, tuple(pieces), is_big_endian)

    def _slices(self, key: bytes, entry: Any) -> list[Piece]:
        pieces = []
        for part in entry.slices:
            encoded = self._entries.get(slice_key(key, part))
            if encoded is None:
                message = f"A slice of {as_text(key)} is listed but not stored."
                self.problems.append(Problem(self._path, message, code="incomplete"))
            else:
                corner = tuple(extent.start for extent in part.extent)
                pieces.append(self._piece(_SCHEMA.Entry.FromString(encoded), corner))
        return pieces

    def _piece(self, entry: Any, corner: tuple[int, ...]) -> Piece:
        # The header's count decides, since stale shards of an earlier save may lie beside the live ones.
        path = f"{self._prefix}.data-{entry.shard_id:05d}-of-{self._header.num_shards:05d}"
        return Piece(path, entry.offset, entry.size, entry.crc32c, corner, _shape(entry))


def _shape(entry: Any) -> tuple[int, ...]:
    return tuple(dim.size for dim in entry.shape.dim)


def _shard_problems(tensors: list[Tensor]) -> list[Problem]:
    """A problem for each shard that is missing, or shorter than its tensors need."""
    needed_bytes: dict[str, int] = {}
    for tensor in tensors:
        for piece in tensor.pieces:
            needed_bytes[piece.path] = max(needed_bytes.get(piece.path, 0), piece.offset + piece.length)
    problems = []
    remedy = "Its variables are listed, but values need the whole shard. If it is being saved or copied, wait."
    sizes = map_in_threads(size_of, needed_bytes, threads_for(next(iter(needed_bytes), "")))
    for (path, needed), size in zip(needed_bytes.items(), sizes, strict=True):
        if size is None:
            problems.append(Problem(path, "This shard is missing.", code="incomplete", remedy=remedy))
        elif size < needed:
            message = f"This shard has {size:,} of its {needed:,} bytes."
            problems.append(Problem(path, message, code="incomplete", remedy=remedy))
    return problems


def _objects(nodes: Any) -> Objects:
    """The object graph's nodes as `Objects`. A child that points outside the graph is left out."""
    children = []
    keys = {}
    for number, node in enumerate(nodes):
        valid = (child for child in node.children if 0 <= child.node_id < len(nodes))
        children.append({as_text(child.local_name): child.node_id for child in valid})
        for attribute in node.attributes:
            key = as_text(attribute.checkpoint_key)
            if key.endswith(VALUE_SUFFIX):
                keys[number] = key
    return Objects(tuple(children), keys)


def _use_variable_names(tensors: dict[str, Tensor], nodes: Any) -> None:
    """Names each tensor after its variable, unless that name is shared (as `Variable` is) and so says less."""
    names = {
        as_text(attribute.checkpoint_key): as_text(attribute.full_name).removesuffix(":0")
        for node in nodes
        for attribute in node.attributes
    }
    uses = Counter(names.values())
    for key, name in names.items():
        is_unique = uses[name] == 1 and name not in tensors
        if key in tensors and is_unique and name not in ("", "Variable"):
            tensors[key] = replace(tensors[key], name=name)
