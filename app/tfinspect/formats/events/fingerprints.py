"""Finds out just enough about a graph or a profile in an event file to list it, without loading it.

A run's list shows how many nodes each graph has, names equal graphs once, and leaves out empty profiles. The shallow
schema here parses no more than that needs.
"""

import hashlib
from typing import Any, NamedTuple

from google.protobuf.message import DecodeError

from tfinspect.formats.graphs.keras_config import parse_layers
from tfinspect.formats.protobuf.schemas import define

_SCHEMA = define(
    "outline",
    # A graph with all that counts for its digest.
    Graph="repeated Node node = 1; Library library = 2",
    Node="bytes name = 1; bytes op = 2; repeated bytes input = 3; bytes device = 4; map attr = 5",
    Library="repeated Function function = 1",
    Function="repeated Node node_def = 3",
    # The same graph, whose parts stay encoded.
    Split="repeated bytes node = 1; repeated bytes library = 2",
    # Here `node` is not repeated, so the parser merges all nodes into one, which has all of their names.
    Merged="Names node = 1",
    Names="repeated bytes name = 1",
    MetaGraph="bytes graph_def = 2",
    RunMetadata="StepStats step_stats = 1; repeated FunctionGraphs function_graphs = 4",
    FunctionGraphs="TracedGraph pre_optimization_graph = 2",
    TracedGraph="repeated TracedNode node = 1",
    TracedNode="bytes op = 2",
    StepStats="repeated DeviceStats dev_stats = 1",
    DeviceStats="repeated bytes node_stats = 2",
)
#: Parsed nodes take several times their size. So many at a time stay in the processor's cache, which halves the time.
_NODES_AT_ONCE = 500


class GraphFingerprint(NamedTuple):
    """A graph's size, and digests that tell whether two graphs are the same."""

    nodes: int
    #: The same for equal graphs, even though protobuf writes a node's attributes in another order each time.
    digest: bytes
    #: A digest of just the nodes' names.
    names_digest: bytes = b""


def fingerprint_graph(format_name: str, data: bytes, known_names: bytes | None = None) -> GraphFingerprint | None:
    """The fingerprint of an encoded graph. Raises ValueError if the data is not of this format.

    It is None if the graph's `names_digest` is `known_names`, which takes a fraction of the time to find out.
    """
    if format_name == "event_keras_model":
        return GraphFingerprint(len(parse_layers(data)), hashlib.sha256(data).digest())
    try:
        graphs = _encoded_graphs(format_name, data)
        names = b"\0".join(name for graph in graphs for name in _SCHEMA.Merged.FromString(graph).node.name[:])
        names_digest = hashlib.sha256(names).digest()
        if names_digest == known_names:
            return None
        splits = [_SCHEMA.Split.FromString(graph) for graph in graphs]
        return GraphFingerprint(sum(len(split.node) for split in splits), _content_digest(splits), names_digest)
    except DecodeError as error:
        raise ValueError(str(error)) from error


def _encoded_graphs(format_name: str, data: bytes) -> list[bytes]:
    if format_name == "event_graph":
        return [data]
    if format_name == "event_meta_graph":
        return [_SCHEMA.MetaGraph.FromString(data).graph_def]
    return [graph.SerializeToString() for graph in traced_graphs(_SCHEMA.RunMetadata.FromString(data))]


def _content_digest(splits: list[Any]) -> bytes:
    """A digest of some graphs, as they are written with each node's attributes in sorted order."""
    content_hash = hashlib.sha256()
    for split in splits:
        for start in range(0, len(split.node), _NODES_AT_ONCE):
            content_hash.update(_with_sorted_attributes(_SCHEMA.Split(node=split.node[start : start + _NODES_AT_ONCE])))
        content_hash.update(_with_sorted_attributes(_SCHEMA.Split(library=split.library)))
    return content_hash.digest()


def _with_sorted_attributes(split: Any) -> bytes:
    graph = _SCHEMA.Graph.FromString(split.SerializeToString())
    graph.DiscardUnknownFields()
    return graph.SerializeToString(deterministic=True)


def traced_graphs(run_metadata: Any) -> list[Any]:
    """The graphs of the functions that `tf.summary.trace_on` saw.

    Each eager op that ran during the trace is there too, as a function of that one op. Those are left out, unless there
    is nothing else.
    """
    graphs = [function.pre_optimization_graph for function in run_metadata.function_graphs]
    graphs = [graph for graph in graphs if graph.node]
    return [graph for graph in graphs if _count_own_ops(graph) > 1] or graphs


def _count_own_ops(graph: Any) -> int:
    """Counts the nodes other than the runtime's `_Arg`, `_Retval` and the like. A schema may give text or bytes."""
    return sum(node.op[:1] not in ("_", b"_") for node in graph.node)


def has_step_stats(run_metadata: bytes) -> bool:
    """Whether an encoded RunMetadata has timed any op. PyTorch writes an empty one beside its graph."""
    return any(device.node_stats for device in _SCHEMA.RunMetadata.FromString(run_metadata).step_stats.dev_stats)
