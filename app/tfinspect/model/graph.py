"""An op graph as it was stored: flat, with the hierarchy left to analysis."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

from tfinspect.model.columns import Array
from tfinspect.model.problem import Problem

CONTROL = -1
CONSTANTS = frozenset({"Const", "HostConst"})
VARIABLES = frozenset({"Variable", "VariableV2", "VarHandleOp", "AutoReloadVariable"})


@dataclass(frozen=True)
class NodeDetails:
    """What is decoded only for the node that the user looks at."""

    attributes: dict[str, str]
    output_shapes: tuple[str, ...]


class Weights(NamedTuple):
    """What a variable holds, or a constant that is large enough to be a frozen one."""

    dtype: str
    #: None if its rank or a dimension is unknown.
    shape: tuple[int, ...] | None


class Call(NamedTuple):
    function: str
    #: Empty if the node is just this call; else the function's part in it, such as `body`.
    part: str
    #: Which of the node's inputs is the function's first argument; None if the op feeds it by itself.
    first_input: int | None


@dataclass(frozen=True)
class Function:
    #: Its first nodes are the arguments.
    graph: "Graph"
    arguments: int
    #: The node and output number of each result.
    results: tuple[tuple[int, int], ...]


@dataclass(frozen=True)
class Graph:
    names: tuple[str, ...]
    ops: tuple[str, ...]
    devices: tuple[str, ...]
    #: Edges in the order of each node's inputs. `edge_slot` is the source's output number, or CONTROL.
    edge_source: Array
    edge_target: Array
    edge_slot: Array
    #: Each node's attributes, still encoded; `formats.node_attributes.node_details` reads one.
    encoded_nodes: tuple[bytes, ...]
    #: Inputs that name no node of this graph, as (node, input name).
    dangling_inputs: tuple[tuple[int, str], ...] = ()
    weights: Mapping[int, Weights] = field(default_factory=dict)
    calls: Mapping[int, tuple[Call, ...]] = field(default_factory=dict)
    functions: Mapping[str, Function] = field(default_factory=dict)
    #: The strings of each constant that tells a Saver's restore op its keys or slices.
    restore_lists: Mapping[int, tuple[str, ...]] = field(default_factory=dict)
    problems: tuple[Problem, ...] = ()

    @cached_property
    def index(self) -> dict[str, int]:
        return {name: node for node, name in enumerate(self.names)}
