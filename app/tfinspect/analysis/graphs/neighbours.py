"""What feeds a node and what it feeds."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from tfinspect.analysis.graphs.walks import Adjacency, distances
from tfinspect.model.columns import Array
from tfinspect.model.graph import CONTROL, Graph


@dataclass(frozen=True)
class Neighbour:
    name: str
    #: None for an input that the graph names but doesn't contain.
    op: str | None
    #: True if only control edges join the two nodes.
    control: bool


def inputs(graph: Graph, node: int) -> list[Neighbour]:
    found = _distinct(graph, np.flatnonzero(graph.edge_target == node), graph.edge_source)
    absent = dict.fromkeys(name for target, name in graph.dangling_inputs if target == node)
    return found + [Neighbour(name, None, False) for name in absent]


def recipients(graph: Graph, node: int) -> list[Neighbour]:
    return _distinct(graph, np.flatnonzero(graph.edge_source == node), graph.edge_target)


def _distinct(graph: Graph, edges: Array, other_end: Array) -> list[Neighbour]:
    only_control: dict[int, bool] = {}
    for other, slot in zip(other_end[edges].tolist(), graph.edge_slot[edges].tolist(), strict=True):
        only_control[other] = only_control.get(other, True) and slot == CONTROL
    return [Neighbour(graph.names[other], graph.ops[other], control) for other, control in only_control.items()]


def within(graph: Graph, node: int, way: str, depth: int) -> list[dict[str, Any]]:
    """Each node up to `depth` edges upstream or downstream, once, after the node through which it is nearest."""
    ends = (graph.edge_target, graph.edge_source) if way == "upstream" else (graph.edge_source, graph.edge_target)
    edges_at = Adjacency(len(graph.names), ends[0], np.arange(len(graph.edge_slot)))
    distance = distances(Adjacency(len(graph.names), *ends), [node], depth)
    rows, seen = [], {graph.names[node]}
    pending = [(other, 1) for other in reversed((inputs if way == "upstream" else recipients)(graph, node))]
    while pending:
        other, level = pending.pop()
        number = graph.index.get(other.name)
        if other.name not in seen and (number is None or distance[number] == level):
            seen.add(other.name)
            rows.append(vars(other) | {"depth": level})
            if number is not None and level < depth:
                further = _distinct(graph, np.array(edges_at[number], np.int64), ends[1])
                pending += [(neighbour, level + 1) for neighbour in reversed(further)]
    return rows
