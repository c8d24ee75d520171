"""Reads an event file: all of its scalars, and an index of its graphs and profiles, which are loaded on demand.

The result equals that of this loop:

    for record in file:
        event = Event.FromString(record)
        add the event's scalars to their tags, or note where its graph or profile lies

To be quick, it works on a block of records at a time. In the general path, `records.py` finds the records,
`summary_values.py` the values in them, `summaries.py` their numbers, and `sources.py` the graphs and profiles. If a
block ends in records that repeat, `repeating_rounds.py` reads on from there for as long as they do.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import numpy as np
from google.protobuf.message import DecodeError

from tfinspect.formats.events.fingerprints import GraphFingerprint, fingerprint_graph
from tfinspect.formats.events.problems import reading_problems
from tfinspect.formats.events.records import BLOCK_BYTES, CRC_BYTES, FRAME_BYTES, HEADER_BYTES, Block, RecordReader
from tfinspect.formats.events.repeating_rounds import RoundLayout, find_round_layout
from tfinspect.formats.events.sources import Event, SourceFinder, content_version, summary_strings
from tfinspect.formats.events.summaries import DecodedValues, SummaryDecoder
from tfinspect.formats.events.summary_values import ParsedValue, SummaryValues, locate_values, with_parsed_values
from tfinspect.formats.io.crc import crc32c, mask
from tfinspect.formats.io.files import File, open_file
from tfinspect.model.columns import Array
from tfinspect.model.hparams import SessionEvent
from tfinspect.model.problem import InputError, Problem, StaleError
from tfinspect.model.scalars import Scalars
from tfinspect.model.source import Extent, Source

#: Calls a function where it can't stall the server: `offload(path, function, *arguments)` returns its result.
Offload = Callable[..., Any]
#: A graph larger than this is parsed through `Offload`.
_OFFLOAD_BYTES = 16 << 20
#: A block that is only read to learn the layout of the rounds is so many times shorter than the others.
_SHORT_BLOCK_DIVISOR = 8
_INVALID_CONTENT = (DecodeError, ValueError, InputError)


@dataclass
class EventBatch:
    """What one block of an event file added."""

    scalars: dict[str, Scalars] = field(default_factory=dict)
    sources: list[Source] = field(default_factory=list)


class EventReader:
    """Reads one event file a block at a time, going on where it stopped."""

    def __init__(self, path: str, offload: Offload | None = None, block_bytes: int = BLOCK_BYTES) -> None:
        self.path = path
        self.records = RecordReader()
        #: The wall times of the earliest and the latest event.
        self.first_time: float | None = None
        self.last_time: float | None = None
        #: What the hparams plugin was told.
        self.hparams: list[SessionEvent] = []
        self._block_bytes = block_bytes
        self._short_block_bytes = block_bytes // _SHORT_BLOCK_DIVISOR
        self._summaries = SummaryDecoder()
        self._sources = SourceFinder(path, partial(_fingerprint, path, offload))
        #: Records that are intact but hold no valid event, and the offset of the first.
        self._malformed_count = 0
        self._first_malformed = 0
        #: The layout that the next records are expected to have, and how many bytes have had it so far.
        self._layout: RoundLayout | None = None
        self._bytes_in_layout = 0
        #: Whether a long stretch of rounds is likely to follow: at the start, and after such a stretch. A short block
        #: is then enough for the general path, since it only has to find their layout.
        self._expects_rounds = True

    @property
    def plugins(self) -> dict[str, set[str]]:
        """The plugins that this file names for each tag."""
        return self._summaries.plugins

    @property
    def damaged(self) -> bool:
        return bool(self.records.gaps)

    def read(self, file: File) -> EventBatch:
        """Reads the next block. Call it for as long as `records.can_advance` says that there is more."""
        if self._layout:
            scalars = self._read_rounds(file, self._layout)
            if scalars:
                return EventBatch(scalars)
        return self._read_block(file)

    def read_rest(self, block: Block, other_records: Array, values: SummaryValues | None) -> EventBatch | None:
        """Reads what `small_files.py` has left of this file. None if one of the other records has values too."""
        sources, parsed_values, times = self._parse_events(block, other_records)
        if parsed_values:
            return None
        for time in times:
            if 0 < time < math.inf:
                self.first_time, self.last_time = min(self.first_time or time, time), max(self.last_time or 0, time)
        return EventBatch(self._decode(block, values, sources).scalars if values else {}, sources)

    def problems(self, file_size: int) -> list[Problem]:
        """What could not be read, given that the reader has gone as far as `file_size` allows."""
        return reading_problems(self.path, file_size, self.records, self._malformed_count, self._first_malformed)

    def _read_rounds(self, file: File, layout: RoundLayout) -> dict[str, Scalars]:
        """The shortcut. It returns nothing if the next records don't have this layout."""
        size_bytes, scalars = layout.read_rounds(file, self.records.offset, self._block_bytes)
        self._bytes_in_layout += size_bytes
        if size_bytes < self._block_bytes // 2:  # The rounds of this layout have ended.
            self._expects_rounds = self._bytes_in_layout >= self._block_bytes
            self._layout = None
            self._bytes_in_layout = 0
        if scalars:
            self.records.pass_over(size_bytes)
            self.note_times(np.concatenate([points.wall_time for points in scalars.values()]))
        return scalars

    def _read_block(self, file: File) -> EventBatch:
        """The general path, which reads any records."""
        block = self.records.read(file, self._short_block_bytes if self._expects_rounds else self._block_bytes)
        self._expects_rounds = False
        if not len(block.starts):
            return EventBatch()
        values, other_records = locate_values(block)
        sources, parsed_values, other_times = self._parse_events(block, other_records)
        self.note_times(np.concatenate([other_times, values.wall_time]))

        decoded = self._decode(block, with_parsed_values(values, parsed_values), sources)
        much_is_left = file.size - self.records.offset > self._short_block_bytes
        if much_is_left and not parsed_values and not decoded.malformed:
            self._layout = find_round_layout(block, values, decoded)
        return EventBatch(decoded.scalars, sources)

    def _decode(self, block: Block, values: SummaryValues, sources: list[Source]) -> DecodedValues:
        """Decodes these values, and adds the graphs among them to `sources`."""
        decoded = self._summaries.decode(values)
        self.hparams += decoded.hparams
        for record in sorted(set(decoded.malformed)):
            self._note_malformed(block, record)
        for summary in decoded.graphs:
            try:
                sources += self._sources.in_summary(summary, block)
            except _INVALID_CONTENT:
                self._note_malformed(block, summary.record)
        sources.sort(key=lambda source: source.extents[0].offset)
        return decoded

    def _parse_events(self, block: Block, records: Array) -> tuple[list[Source], list[ParsedValue], list[float]]:
        """Parses these records with the protobuf library. Returns their sources, summary values and wall times."""
        sources, values, times = [], [], []
        for record in records.tolist():
            try:
                event = Event.FromString(block.data(record))
                sources += self._sources.in_event(event, block, record)
            except _INVALID_CONTENT:
                self._note_malformed(block, record)
                continue
            values += [ParsedValue(record, event.step, event.wall_time, value) for value in event.summary.value]
            times.append(event.wall_time)
        return sources, values, times

    def _note_malformed(self, block: Block, record: int) -> None:
        if not self._malformed_count:
            self._first_malformed = block.offset_of(record)
        self._malformed_count += 1

    def note_times(self, times: Array) -> None:
        """Takes in the wall times of some events."""
        times = times[np.isfinite(times) & (times > 0)]
        if len(times):
            self.first_time = self.first_time or float(times.min())
            self.last_time = max(self.last_time or 0.0, float(times.max()))


def _fingerprint(
    path: str, offload: Offload | None, format_name: str, content: bytes, known_names: bytes | None
) -> GraphFingerprint | None:
    """Fingerprints a graph: here if it is small, and through `offload` if it is large."""
    if offload and len(content) > _OFFLOAD_BYTES:
        return offload(path, fingerprint_graph, format_name, content, known_names)
    return fingerprint_graph(format_name, content, known_names)


def load_content(extent: Extent) -> bytes:
    """The encoded graph or run metadata that `SourceFinder` found in the record at `extent`."""
    with open_file(extent.path) as file:
        data = file.read(extent.offset + HEADER_BYTES, extent.length - FRAME_BYTES)
        stored_crc = file.read(extent.offset + extent.length - CRC_BYTES, CRC_BYTES)
    if stored_crc == mask(crc32c(data)).to_bytes(CRC_BYTES, "little"):
        event = Event.FromString(data)
        own_field = event.graph_def or event.meta_graph_def or event.tagged_run_metadata.run_metadata
        candidates = [own_field] if own_field else summary_strings(event)
        for content in candidates:
            if content_version(content) == extent.version:
                return content
    raise StaleError(extent.path, "it changed after it was read", "It is being read again; try once more in a moment.")
