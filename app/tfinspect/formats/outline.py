"""Cheap facts about an encoded graph or run metadata, for listing it without loading it."""

import hashlib
from collections.abc import Sequence
from typing import Any, NamedTuple

from tfinspect.formats.keras_config import parse_layers
from tfinspect.formats.schemas import define

_SCHEMA = define(
    "outline",
    Node="bytes name = 1; bytes op = 2; repeated bytes input = 3; bytes device = 4; map attr = 5",
    Graph="repeated Node node = 1; Library library = 2",
    Library="repeated Function function = 1",
    Function="repeated Node node_def = 3",
    MetaGraph="Graph graph_def = 2",
    RunMetadata="StepStats step_stats = 1; repeated FunctionGraphs function_graphs = 4",
    FunctionGraphs="Graph pre_optimization_graph = 2",
    StepStats="repeated DeviceStats dev_stats = 1",
    DeviceStats="repeated bytes node_stats = 2",
)


class Outline(NamedTuple):
    nodes: int
    #: The same for equal graphs, even though protobuf writes a node's attributes in another order each time.
    digest: bytes


def _outline(graphs: Sequence[Any]) -> Outline:
    digest = hashlib.sha256()
    for graph in graphs:
        graph.DiscardUnknownFields()
        digest.update(graph.SerializeToString(deterministic=True))
    return Outline(sum(len(graph.node) for graph in graphs), digest.digest())


def of_graph(data: bytes) -> Outline:
    return _outline([_SCHEMA.Graph.FromString(data)])


def of_meta_graph(data: bytes) -> Outline:
    return _outline([_SCHEMA.MetaGraph.FromString(data).graph_def])


def of_function_graphs(run_metadata: bytes) -> Outline:
    functions = _SCHEMA.RunMetadata.FromString(run_metadata).function_graphs
    return _outline([function.pre_optimization_graph for function in functions])


def of_keras_model(config: bytes) -> Outline:
    return Outline(len(parse_layers(config)), hashlib.sha256(config).digest())


def has_step_stats(run_metadata: bytes) -> bool:
    return any(device.node_stats for device in _SCHEMA.RunMetadata.FromString(run_metadata).step_stats.dev_stats)
