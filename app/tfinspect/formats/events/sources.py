"""Notes where the graphs and profiles in an event file lie, so that they can be listed now and loaded on demand.

Each becomes a `Source` whose extent is its record. `reader.load_content` later reads the content back from there.
"""

import math
from collections.abc import Callable
from typing import Any

from tensorboard.compat.proto import summary_pb2

from tfinspect.formats.events.fingerprints import GraphFingerprint, has_step_stats
from tfinspect.formats.events.records import FRAME_BYTES, Block
from tfinspect.formats.events.summaries import GraphSummary
from tfinspect.formats.io.crc import crc32c
from tfinspect.formats.protobuf.schemas import as_text, define
from tfinspect.model.source import Extent, Source

#: TensorFlow's Event message, with everything that is large left as bytes.
Event = define(
    "events",
    Event="double wall_time = 1; int64 step = 2; bytes graph_def = 4; Summary summary = 5;"
    "Tagged tagged_run_metadata = 8; bytes meta_graph_def = 9",
    Summary="repeated bytes value = 1",
    Tagged="bytes tag = 1; bytes run_metadata = 2",
).Event


class SourceFinder:
    """Makes the sources of one event file. Its methods raise DecodeError or ValueError for invalid content."""

    def __init__(self, path: str, fingerprint: Callable[[str, bytes, bytes | None], GraphFingerprint | None]) -> None:
        """`fingerprint` is `fingerprint_graph`, or something that calls it in another process."""
        self._path = path
        self._fingerprint = fingerprint
        self._last_graph_names: bytes | None = None

    def in_event(self, event: Any, block: Block, record: int) -> list[Source]:
        """The graph or profile that an event holds in a field of its own, as TensorFlow 1 writes them."""
        if content := event.graph_def:
            return self._graph("event_graph", "graph", event, self._extent(block, record, content), content)
        if content := event.meta_graph_def:
            return self._graph("event_meta_graph", "meta_graph", event, self._extent(block, record, content), content)
        content = event.tagged_run_metadata.run_metadata
        if content and has_step_stats(content):
            name = as_text(event.tagged_run_metadata.tag) or "untagged"
            extent = self._extent(block, record, content)
            return [Source("profile", "event_run_metadata", name, _finite_time(event), (extent,))]
        return []

    def in_summary(self, summary: GraphSummary, block: Block) -> list[Source]:
        """The graphs that a summary holds, as TensorFlow 2 writes them."""
        event = Event.FromString(block.data(summary.record))
        format_name = "event_keras_model" if summary.plugin == "graph_keras_model" else "event_function_graph"
        sources = []
        for content in summary_strings(event, summary.tag):
            extent = self._extent(block, summary.record, content)
            sources += self._graph(format_name, summary.tag, event, extent, content)
        return sources

    def _graph(self, format_name: str, name: str, event: Any, extent: Extent, content: bytes) -> list[Source]:
        """The source of a graph, or none if the graph is empty or only repeats the one before."""
        # A TensorFlow 1 FileWriter writes each graph twice: alone, then inside a MetaGraphDef, with other annotations.
        known_names = self._last_graph_names if format_name == "event_meta_graph" else None
        fingerprint = self._fingerprint(format_name, content, known_names)
        if fingerprint is None:
            return []
        if format_name == "event_graph":
            self._last_graph_names = fingerprint.names_digest
        if not fingerprint.nodes:
            return []
        time = _finite_time(event)
        return [Source("graph", format_name, name, time, (extent,), fingerprint.nodes, fingerprint.digest)]

    def _extent(self, block: Block, record: int, content: bytes) -> Extent:
        record_bytes = int(block.lengths[record]) + FRAME_BYTES
        return Extent(self._path, block.offset_of(record), record_bytes, content_version(content))


def content_version(content: bytes) -> int:
    """A number made of the content's size and CRC. It tells a changed file, and one graph of a record from another."""
    return len(content) << 32 | crc32c(content)


def summary_strings(event: Any, tag: str | None = None) -> list[bytes]:
    """The strings in an event's tensor summaries, of one tag or of all."""
    values = map(summary_pb2.Summary.Value.FromString, event.summary.value)
    return [string for value in values if tag in (None, value.tag) for string in value.tensor.string_val]


def _finite_time(event: Any) -> float:
    return event.wall_time if math.isfinite(event.wall_time) else 0.0
