"""An op graph as it was stored: flat, with the hierarchy left to analysis."""

from dataclasses import dataclass
from functools import cached_property

from tfinspect.model.columns import Array

CONTROL = -1


@dataclass(frozen=True)
class NodeDetails:
    """What is decoded only for the node that the user looks at."""

    attributes: dict[str, str]
    output_shapes: tuple[str, ...]


@dataclass(frozen=True)
class Graph:
    names: tuple[str, ...]
    ops: tuple[str, ...]
    devices: tuple[str, ...]
    #: Edges in the order of each node's inputs. `edge_slot` is the source's output number, or CONTROL.
    edge_source: Array
    edge_target: Array
    edge_slot: Array
    #: Each node's attributes, still encoded; `formats.graph_def.node_details` reads one.
    encoded_nodes: tuple[bytes, ...]
    #: Inputs that name no node of this graph, as (node, input name).
    dangling_inputs: tuple[tuple[int, str], ...] = ()

    @cached_property
    def index(self) -> dict[str, int]:
        return {name: node for node, name in enumerate(self.names)}
