"""What the Graph page draws for one level: its boxes, the links between them, and its stubs.

A *level* is the inside of a scope or of a fold. A *fold* is a box that is made to hold some boxes of a crowded scope.
A *stub* stands for a box outside the level. The *first picture* is what the page shows before anything is clicked.
"""

from contextlib import suppress
from dataclasses import dataclass

import numpy as np

from tfinspect.analysis.graphs.aside import reasons_aside
from tfinspect.analysis.graphs.boxes import BoxKind
from tfinspect.analysis.graphs.first_picture import scopes_to_open
from tfinspect.analysis.graphs.levels import Level
from tfinspect.analysis.graphs.links import Links, carries_one_tensor
from tfinspect.analysis.graphs.nested_graph import NestedGraph
from tfinspect.analysis.graphs.purposes import Purpose
from tfinspect.analysis.graphs.scopes import TOP
from tfinspect.analysis.graphs.stubs import find_stubs
from tfinspect.formats.graphs.node_attributes import node_details
from tfinspect.logdir.choose import not_found
from tfinspect.logdir.workers import ClusterError
from tfinspect.model.graph import Graph
from tfinspect.model.problem import InputError, Problem
from tfinspect.queries.graphs.chosen import THE_GRAPH, ChosenGraph, choose_graph
from tfinspect.queries.workspace import Workspace


@dataclass(frozen=True)
class GraphBox:
    """A node, a scope or a fold, as a closed box."""

    #: A node's name, or the id of the level that the box opens to.
    id: str
    kind: BoxKind
    label: str
    #: A node's op type.
    op: str | None
    #: The function that a scope is a call of.
    function: str | None
    #: How many boxes a fold holds.
    members: int | None
    nodes: int
    parameters: int
    #: A number that is the same for two boxes if they hold the same ops.
    structure: int
    #: Why it stands beside the main graph, if it does.
    aside: str | None
    #: Whether it belongs to the gradients or the optimizer.
    training: bool


@dataclass(frozen=True)
class GraphLink:
    """All edges from one box to another."""

    #: Positions among the level's `children`, and after those, among its `stubs`.
    source: int
    target: int
    #: How many data edges and control edges there are.
    data: int
    control: int
    #: The shape of the tensor, if there is just one and the graph has its shape.
    shape: str | None


@dataclass(frozen=True)
class GraphStub:
    """Stands for a box outside a level, which feeds the level or is fed by it."""

    #: That box's id.
    node: str
    label: str


@dataclass(frozen=True)
class GraphLevel:
    """The inside of a scope or of a fold."""

    id: str
    nodes: int
    children: list[GraphBox]
    links: list[GraphLink]
    stubs: list[GraphStub]
    stub_links: list[GraphLink]
    #: Only the top has these two: the ids of the levels that the first picture has open, and the graph's problems.
    opening: list[str]
    problems: tuple[Problem, ...]


def level(chosen: ChosenGraph, level_id: str = TOP) -> GraphLevel:
    """The level with this id, which is the `id` of its closed box. The default is the top of the graph."""
    found = chosen.nested.level(level_id)
    if found is None:
        raise not_found(THE_GRAPH, "scope", level_id, chosen.nested.tree.scopes)
    return describe_level(chosen.nested, found)


def prepare_first_picture(workspace: Workspace, run: str | None, graph: str | None) -> None:
    """Loads a graph and makes the levels of its first picture. A fault is left for whoever asks for them."""
    with suppress(InputError, ClusterError):
        scopes_to_open(choose_graph(workspace, run, graph).nested)


def describe_level(nested: NestedGraph, level: Level) -> GraphLevel:
    links = nested.links(level)
    children = _describe_boxes(nested, level, links)
    stubs = find_stubs(nested, level)
    return GraphLevel(
        id=level.id,
        nodes=sum(child.nodes for child in children),
        children=children,
        links=_describe_links(nested.graph, links),
        stubs=[GraphStub(stub.outside.id, stub.outside.label) for stub in stubs],
        stub_links=[link for stub in stubs for link in _describe_links(nested.graph, stub.links)],
        opening=scopes_to_open(nested) if level.id == TOP else [],
        problems=nested.graph.problems if level.id == TOP else (),
    )


def _describe_boxes(nested: NestedGraph, level: Level, links: Links) -> list[GraphBox]:
    nodes = level.sums(np.ones(len(nested.graph.names), np.int64)).tolist()
    parameters = nested.parameters.in_each_box(level)
    structures = level.sums(nested.op_hashes).tolist()
    aside = reasons_aside(level, links)
    return [
        GraphBox(
            id=box.id,
            kind=box.kind,
            label=box.label,
            op=box.op or None,
            function=nested.function_names.get(box.id),
            members=len(box.inside) or None,
            nodes=nodes[position],
            parameters=parameters[position],
            structure=structures[position],
            aside=aside.get(position),
            training=box.purpose == Purpose.TRAINING,
        )
        for position, box in enumerate(level.boxes)
    ]


def _describe_links(graph: Graph, links: Links) -> list[GraphLink]:
    samples = zip(links.sample_edge.tolist(), carries_one_tensor(graph, links).tolist(), strict=True)
    shapes = [_shape_on(graph, edge) if is_one_tensor else None for edge, is_one_tensor in samples]
    columns = (links.source, links.target, links.data_edges, links.control_edges)
    return [GraphLink(*row) for row in zip(*(column.tolist() for column in columns), shapes, strict=True)]


def _shape_on(graph: Graph, edge: int) -> str | None:
    """The shape of the tensor that goes along an edge, if the graph has it."""
    shapes = node_details(graph, int(graph.edge_source[edge])).output_shapes
    slot = int(graph.edge_slot[edge])
    return shapes[slot] if slot < len(shapes) else None
