"""Finds the summary values in a block of an event file. A value is one tag with its number, histogram or image.

The result equals that of this loop:

    for record in block:
        event = Event.FromString(record)
        for value in event.summary.value:
            yield value, event.step, event.wall_time

Nearly every event has the same fields in the same order, so NumPy can step through all of them side by side:

    09 <8 bytes>    10 <varint>    2a <length>    0a <length> <value>    0a <length> <value> ...
    wall time       step           summary        its first value        its second

The few other events, such as those with a graph, are left for the caller to parse with the protobuf library.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from tfinspect.formats.events.records import Block
from tfinspect.formats.protobuf.buffer import Buffer
from tfinspect.formats.protobuf.wire_format import BYTES, FIXED64, VARINT, field_key
from tfinspect.model.columns import Array

# Fields of Event.
WALL_TIME_KEY = field_key(1, FIXED64)
STEP_KEY = field_key(2, VARINT)
_SUMMARY_KEY = field_key(5, BYTES)
#: The wall time's key and its 8 bytes.
WALL_TIME_FIELD_BYTES = 9
# The field of Summary.
_VALUE_KEY = field_key(1, BYTES)


@dataclass(frozen=True)
class SummaryValues:
    """The values of a block as columns, in file order."""

    buffer: Buffer
    #: Where each encoded Summary.Value lies in `buffer`.
    starts: Array
    ends: Array
    #: The index in the block of the record that it is in, and that event's step and time.
    record: Array
    step: Array
    wall_time: Array

    def take(self, rows: Array) -> "SummaryValues":
        """Only these values."""
        columns = (self.starts, self.ends, self.record, self.step, self.wall_time)
        return SummaryValues(self.buffer, *(column[rows] for column in columns))


class ParsedValue(NamedTuple):
    """A value that the protobuf library took out of an event with other fields, or another order, than the usual."""

    record: int
    step: int
    wall_time: float
    encoded: bytes


def locate_values(block: Block) -> tuple[SummaryValues, Array]:
    """The values of the usual events, and the indices of all the other records."""
    buffer = block.buffer
    event_ends = block.starts + block.lengths
    wall_time, step, summary_at = _read_time_and_step(buffer, block.starts)
    summary_length, summary_start = buffer.varints(summary_at + 1)
    is_usual = buffer.u8[summary_at] == _SUMMARY_KEY
    is_usual &= (summary_length >= 0) & (summary_start + summary_length == event_ends)

    # The first pass takes the first value of every summary, the second pass the second of those that have one, ...
    passes = []
    record = np.flatnonzero(is_usual & (summary_length > 0))
    at, summary_end = summary_start[record], event_ends[record]
    while True:
        length, start = buffer.varints(at + 1)
        is_value = (buffer.u8[at] == _VALUE_KEY) & (length >= 0) & (length <= summary_end - start)
        is_usual[record[~is_value]] = False
        end = start + length
        passes.append((record, start, end))
        has_more = np.flatnonzero(is_value & (end < summary_end))
        if not len(has_more):
            break
        record, at, summary_end = record[has_more], end[has_more], summary_end[has_more]

    record, starts, ends = (np.concatenate(column) for column in zip(*passes, strict=True))
    if len(passes) > 1 or not is_usual.all():  # Back into file order, without the events that turned out unusual.
        kept = np.flatnonzero(is_usual[record])
        kept = kept[np.argsort(starts[kept], kind="stable")]
        record, starts, ends = record[kept], starts[kept], ends[kept]
    return SummaryValues(buffer, starts, ends, record, step[record], wall_time[record]), np.flatnonzero(~is_usual)


def _read_time_and_step(buffer: Buffer, event_starts: Array) -> tuple[Array, Array, Array]:
    """Each event's wall time and step, and the position after them. A field whose value is 0 is not written."""
    has_time = buffer.u8[event_starts] == WALL_TIME_KEY
    wall_time = np.where(has_time, buffer.view("<f8")[event_starts + 1], 0.0)
    step_at = np.where(has_time, event_starts + WALL_TIME_FIELD_BYTES, event_starts)
    has_step = buffer.u8[step_at] == STEP_KEY
    step, after_step = buffer.varints(step_at + 1)
    return wall_time, np.where(has_step, step, 0), np.where(has_step, after_step, step_at)


def with_parsed_values(values: SummaryValues, parsed: Sequence[ParsedValue]) -> SummaryValues:
    """Puts the parsed values among the others, in file order. Their bytes are appended to a copy of the buffer."""
    if not parsed:
        return values
    lengths = np.array([len(value.encoded) for value in parsed])
    ends = values.buffer.size + np.cumsum(lengths)
    records = np.concatenate([values.record, [value.record for value in parsed]])
    order = np.argsort(records, kind="stable")
    return SummaryValues(
        Buffer.joined([values.buffer.bytes_at(0, values.buffer.size), *(value.encoded for value in parsed)]),
        starts=np.concatenate([values.starts, ends - lengths])[order],
        ends=np.concatenate([values.ends, ends])[order],
        record=records[order],
        step=np.concatenate([values.step, np.array([value.step for value in parsed], np.int64)])[order],
        wall_time=np.concatenate([values.wall_time, [value.wall_time for value in parsed]])[order],
    )
