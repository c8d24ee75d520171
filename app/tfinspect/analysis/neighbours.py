"""What feeds a node and what it feeds."""

from dataclasses import dataclass

import numpy as np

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
