"""Turns the summary values of a block into scalars, and learns which TensorBoard plugin each tag belongs to.

The result equals that of this loop:

    for encoded, step, wall_time in values:
        value = Summary.Value.FromString(encoded)
        if the tag's plugin is "scalars" or unknown, and the value is a single number:
            scalars[value.tag].append((step, wall_time, that number))

Writers put a scalar's number at a fixed distance after its tag, in one of a few "common layouts":

    0a 04 "loss"    15 <float32>                         a `simple_value`, from TensorFlow 1 and PyTorch
    0a 04 "loss"    42 0a 08 01 12 00 22 04 <float32>    a tensor, from TensorFlow 2

So NumPy compares the 8 bytes after every tag with those, and reads the numbers of all that match. Any other value that
may be a scalar is parsed by the protobuf library. Histograms and images are not, once their tag is known.
"""

import math
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
from google.protobuf.message import DecodeError
from tensorboard.compat.proto import summary_pb2

from tfinspect.formats.events.hparams import HPARAMS, session_event
from tfinspect.formats.events.summary_values import SummaryValues
from tfinspect.formats.protobuf.schemas import as_text
from tfinspect.formats.protobuf.tensor_proto import leading_values, shape_of
from tfinspect.formats.protobuf.wire_format import BYTES, FIXED32, field_key
from tfinspect.model.columns import Array, groups
from tfinspect.model.hparams import SessionEvent
from tfinspect.model.scalars import Scalars

SCALARS = "scalars"
#: Plugins whose values are graphs. Their events are left to the caller, which notes where they lie.
GRAPH_PLUGINS = frozenset({"graph_keras_model", "graph_run_metadata", "graph_run_metadata_graph"})
#: Before there were plugins, each kind of value had a field of its own.
_PLUGIN_OF_OLD_FIELD = {"simple_value": SCALARS, "histo": "histograms", "image": "images", "audio": "audio"}

# Fields of Summary.Value.
_TAG_KEY = field_key(1, BYTES)
_SIMPLE_VALUE_KEY = field_key(2, FIXED32)


def _word(hexadecimal: str) -> np.uint64:
    return np.uint64(int.from_bytes(bytes.fromhex(hexadecimal), "little"))


# A tensor field up to its number: key and length, dtype, an empty shape, and the key and length of the number's field.
_TENSOR_PREFIX_BYTES = 8
_FLOAT32_AS_CONTENT = _word("420a 0801 1200 2204")
_FLOAT32_AS_LIST = _word("420a 0801 1200 2a04")
_FLOAT64_AS_CONTENT = _word("420e 0802 1200 2208")
_FLOAT64_AS_LIST = _word("420e 0802 1200 3208")


@dataclass(frozen=True)
class CommonNumbers:
    """For each value of a block, its number if it has a common layout."""

    number: Array
    #: Where the number lies, and its size in bytes: 4, 8, or 0 if the value has no common layout.
    at: Array
    size: Array
    is_simple_value: Array
    #: Whether every value of the block is a float32 in a common layout, which saves some work.
    all_float32: bool


class GraphSummary(NamedTuple):
    """A record of the block that holds a graph as a summary."""

    record: int
    tag: str
    plugin: str


@dataclass
class DecodedValues:
    """What the values of one block turned out to be."""

    #: The block's distinct tags. None stands for the values that could not be parsed.
    tags: list[str | None]
    #: For each value, the index of its tag if it is a scalar in a common layout, and otherwise -1.
    scalar_tag_id: Array
    common: CommonNumbers
    #: Records with a value that protobuf could not parse, or with a scalar that is no single number.
    malformed: list[int]
    scalars: dict[str, Scalars] = field(default_factory=dict)
    graphs: list[GraphSummary] = field(default_factory=list)
    hparams: list[SessionEvent] = field(default_factory=list)


class SummaryDecoder:
    """Decodes one file's values. It keeps each tag's plugins, since often only a tag's first value names one."""

    def __init__(self) -> None:
        #: A tag can have several: PyTorch lets a histogram and a scalar share a name.
        self.plugins: dict[str, set[str]] = {}

    def decode(self, values: SummaryValues) -> DecodedValues:
        tags = read_tags(values)
        common = read_common_numbers(values, tags.ends)
        decoded = DecodedValues(tags.names, np.where(common.size > 0, tags.ids, -1), common, tags.malformed)
        for tag_id, rows in groups(tags.ids):
            tag = tags.names[tag_id]
            if tag is None:
                continue
            plugins = self._learn_plugins(tag, values, common, rows)
            for plugin in plugins & GRAPH_PLUGINS:
                decoded.graphs += [GraphSummary(record, tag, plugin) for record in values.record[rows].tolist()]
            if HPARAMS in plugins:
                _add_hparams(values, rows, decoded)
            # A tag that names no plugin may have been declared by another file of the run, so its numbers are kept.
            if SCALARS in plugins or not plugins:
                self._add_points(tag, values, rows, decoded)
            else:
                decoded.scalar_tag_id[rows] = -1
        return decoded

    def _learn_plugins(self, tag: str, values: SummaryValues, common: CommonNumbers, rows: Array) -> set[str]:
        """Adds the plugins that a tag's values, in `rows`, name. Returns all of the tag's plugins so far."""
        plugins = self.plugins.setdefault(tag, set())
        if common.is_simple_value[rows].any():
            plugins.add(SCALARS)
        if not plugins:
            plugins |= _named_plugins(values, rows)
        elif SCALARS not in plugins:  # All that is left to learn is whether scalars share this tag.
            plugins |= _named_plugins(values, rows[common.size[rows] > 0])
        return plugins

    def _add_points(self, tag: str, values: SummaryValues, rows: Array, decoded: DecodedValues) -> None:
        """Adds a tag's points to `decoded`: those of its values, in `rows`, that are a single number."""
        numbers = decoded.common.number[rows]
        if decoded.common.all_float32:
            decoded.scalars[tag] = Scalars(values.step[rows], values.wall_time[rows], numbers.astype(np.float32))
            return
        has_number = decoded.common.size[rows] > 0
        for index in np.flatnonzero(~has_number).tolist():
            value = _parse(values, rows[index])
            number = None if value is None else _single_number(value)
            if number is not None:
                numbers[index] = number
                has_number[index] = True
            elif value is None or (_plugin(value) == SCALARS and value.HasField("tensor")):
                decoded.malformed.append(int(values.record[rows[index]]))
            elif _plugin(value):
                self.plugins[tag].add(_plugin(value))
        if not has_number.all():
            rows, numbers = rows[has_number], numbers[has_number]
        if len(rows):
            decoded.scalars[tag] = Scalars(values.step[rows], values.wall_time[rows], as_float32_if_exact(numbers))


def _add_hparams(values: SummaryValues, rows: Array, decoded: DecodedValues) -> None:
    """Adds the starts and ends of trainings that these values of the hparams plugin tell of."""
    for row in rows.tolist():
        value = _parse(values, row)
        try:
            if value and (event := session_event(value.metadata.plugin_data.content, float(values.wall_time[row]))):
                decoded.hparams.append(event)
        except DecodeError:
            decoded.malformed.append(int(values.record[row]))


class Tags(NamedTuple):
    #: The distinct tags, and for each value the index of its own.
    names: list[str | None]
    ids: Array
    #: For each value, where the field after its tag begins. If it does not begin with its tag, its own end.
    ends: Array
    #: The records of the values that could not be parsed.
    malformed: list[int]


def read_tags(values: SummaryValues) -> Tags:
    """Reads the tags of all the values that begin with theirs at once, and parses the other values one by one."""
    buffer = values.buffer
    lengths, starts = buffer.varints(values.starts + 1)
    begins_with_tag = (buffer.u8[values.starts] == _TAG_KEY) & (lengths >= 0) & (lengths <= values.ends - starts)
    others = np.flatnonzero(~begins_with_tag)
    starts[others] = values.ends[others]
    lengths[others] = 0
    ids, encoded_names = buffer.intern(starts, lengths)
    names: list[str | None] = [as_text(name) for name in encoded_names]

    id_of_name = {name: index for index, name in enumerate(names)}
    malformed = []
    for row in others.tolist():
        value = _parse(values, row)
        if value is None:
            name = None
            malformed.append(int(values.record[row]))
        else:
            name = value.tag or value.node_name
        if name not in id_of_name:
            id_of_name[name] = len(names)
            names.append(name)
        ids[row] = id_of_name[name]
    return Tags(names, ids, starts + lengths, malformed)


def read_common_numbers(values: SummaryValues, tag_ends: Array) -> CommonNumbers:
    """Compares what follows each tag with the common layouts, and reads the numbers."""
    buffer = values.buffer
    bytes_left = values.ends - tag_ends
    word = buffer.u64[tag_ends]
    is_simple_value = (word.astype(np.uint8) == _SIMPLE_VALUE_KEY) & (bytes_left >= 1 + 4)
    is_float32 = ((word == _FLOAT32_AS_CONTENT) | (word == _FLOAT32_AS_LIST)) & (bytes_left >= _TENSOR_PREFIX_BYTES + 4)
    is_float64 = ((word == _FLOAT64_AS_CONTENT) | (word == _FLOAT64_AS_LIST)) & (bytes_left >= _TENSOR_PREFIX_BYTES + 8)

    at = tag_ends + np.where(is_simple_value, 1, _TENSOR_PREFIX_BYTES)
    with np.errstate(invalid="ignore"):  # NumPy would warn of widening a signalling NaN.
        number = buffer.view("<f4")[at].astype(np.float64)
    number[is_float64] = buffer.view("<f8")[at[is_float64]]
    size = np.zeros(len(at), np.uint8)
    size[is_simple_value | is_float32] = 4
    size[is_float64] = 8
    return CommonNumbers(number, at, size, is_simple_value, all_float32=bool((size == 4).all()))


def _named_plugins(values: SummaryValues, rows: Array) -> set[str]:
    """The plugins that some values of one tag name. Naming one makes a value longer, so one of each size is parsed."""
    sizes = values.ends[rows] - values.starts[rows]
    if (sizes == sizes[:1]).all():
        examples = rows[:1]
    else:
        _, first_of_each_size = np.unique(sizes, return_index=True)
        examples = rows[first_of_each_size]
    return {plugin_of(values, row) for row in examples.tolist()} - {""}


def plugin_of(values: SummaryValues, row: int) -> str:
    """The plugin that one value names. It is empty if it names none, or can't be parsed."""
    value = _parse(values, row)
    return "" if value is None else _plugin(value)


def _plugin(value: summary_pb2.Summary.Value) -> str:
    """The name of a value's plugin, or nothing."""
    return _PLUGIN_OF_OLD_FIELD.get(value.WhichOneof("value")) or value.metadata.plugin_data.plugin_name


def _parse(values: SummaryValues, row: int) -> summary_pb2.Summary.Value | None:
    try:
        return summary_pb2.Summary.Value.FromString(values.buffer.u8[values.starts[row] : values.ends[row]].tobytes())
    except DecodeError:
        return None


def _single_number(value: summary_pb2.Summary.Value) -> float | None:
    """The value's number, if it holds exactly one real number of any type."""
    if value.HasField("simple_value"):
        return value.simple_value
    if value.HasField("tensor") and math.prod(shape_of(value.tensor.tensor_shape)) == 1:
        items = leading_values(value.tensor, 1)
        if items and not isinstance(items[0], str | np.complexfloating):
            return float(items[0])
    return None


def as_float32_if_exact(numbers: Array) -> Array:
    """The numbers as float32 if that changes none of them, which is nearly always so. It halves their memory."""
    if numbers.dtype == np.float32:
        return numbers
    with np.errstate(over="ignore", invalid="ignore"):
        narrowed = numbers.astype(np.float32)
    is_exact = (narrowed == numbers) | np.isnan(numbers)
    return narrowed if is_exact.all() else numbers
