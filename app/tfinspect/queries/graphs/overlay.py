"""What the page paints over the boxes that it has drawn: a colour for each, and marks on those that lie on a path.

It is a question of its own, so that a change of colour needs no new layout.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np

from tfinspect.analysis.graphs.costs import GraphCosts
from tfinspect.analysis.graphs.devices import node_devices
from tfinspect.analysis.graphs.levels import Level
from tfinspect.analysis.graphs.marks import Direction, Marks, mark_nodes, mark_path, trace
from tfinspect.analysis.graphs.nested_graph import NestedGraph
from tfinspect.analysis.graphs.scopes import TOP
from tfinspect.analysis.graphs.walks import heaviest_path
from tfinspect.formats.graphs.node_attributes import xla_clusters
from tfinspect.model.columns import Array, Floats, FloatsWithGaps, Integers, Interner
from tfinspect.queries.graphs.chosen import ChosenGraph
from tfinspect.queries.graphs.costs import LISTED_NODES, CostlyNode, costliest, load_costs, with_costs
from tfinspect.queries.graphs.line_nodes import nodes_of_line
from tfinspect.queries.graphs.nan_path import find_nan_path
from tfinspect.queries.learning.graph_colours import GraphMeasure, NodeMeasures, node_measures
from tfinspect.queries.learning.scales import Measure

Colour = Literal["structure", "device", "cluster", "time", "memory", Measure]
Mark = Literal[Direction, "critical", "nan", "line"]


@dataclass(frozen=True)
class OverlayOptions:
    """What to paint. The page colours by structure itself, so that colour adds nothing to the answer."""

    colour: Colour = "structure"
    mark: Mark | None = None
    #: For costs, devices and the critical path.
    profile: str | None = None
    steps: str | None = None
    #: For the NaN path.
    recording: str | None = None
    #: For a trace: the node or scope that it begins at, and how many edges it follows.
    node: str | None = None
    depth: int | None = None
    #: For the nodes of a line of the user's code.
    file: str = ""
    line: int = 0
    #: For a measure of the layers: the step of its sample, or None for the last.
    sample: int | None = None


@dataclass(frozen=True)
class LevelOverlay:
    """Lists in the order of a level's boxes or links. What was not asked for is None."""

    #: Each box's time or memory.
    values: Floats | None
    #: The least usual measure of the layers that each box holds or lies in.
    measures: FloatsWithGaps | None
    #: For each box, how many of its nodes are on each of the overlay's `devices`.
    devices: list[list[int]] | None
    #: For each box, how many of its nodes are marked.
    marked: Integers | None
    marked_links: list[bool] | None


@dataclass(frozen=True)
class GraphCostSummary:
    """The time or memory of a whole step, and how much of it matched no node."""

    total: float
    unmatched: float
    unmatched_ops: list[tuple[str, float]]
    #: The part of `unmatched` that is in copies and kernels which name no op.
    nameless: float
    #: Whose time, or which allocator's bytes.
    basis: str
    #: The costliest nodes.
    nodes: list[CostlyNode]


@dataclass(frozen=True)
class CriticalPath:
    """The chain of dependent nodes with the most time."""

    #: Its microseconds, and those of all ops together.
    value: float
    total: float
    #: How many nodes it has, and the slowest of them in the order that they run.
    length: int
    nodes: list[CostlyNode]


@dataclass(frozen=True)
class MarkedNanPath:
    """The nodes that the first NaN or Inf passed through, from its origin on."""

    headline: str
    nodes: list[str]


@dataclass(frozen=True)
class MarkedLine:
    """The nodes that a line of the user's code made."""

    #: How many there are, and the first of them: the forward pass's, the slowest first.
    count: int
    nodes: list[str]
    #: The ids of the levels that must be open to see the very first.
    path: list[str]


@dataclass(frozen=True)
class GraphOverlay:
    """What to paint on each level, by its id. The other fields are None unless their colour or mark was asked for."""

    levels: dict[str, LevelOverlay]
    costs: GraphCostSummary | None
    measure: GraphMeasure | None
    #: The names of the devices or of the XLA clusters. The empty name stands for none.
    devices: tuple[str, ...] | None
    path: CriticalPath | None
    #: Also None if the graph has no such path.
    bad_path: MarkedNanPath | None
    #: How many nodes a trace reached.
    traced: int | None
    line: MarkedLine | None


@dataclass(frozen=True)
class _Colouring:
    """What the nodes are coloured by: their costs, their layers' measures, their devices or clusters, or nothing."""

    costs: GraphCosts | None = None
    measures: NodeMeasures | None = None
    devices: tuple[str, ...] | None = None
    #: A table with a row for each rank and a column for each device, which has 1 where the node is on that device.
    is_on_device: Array | None = None


@dataclass(frozen=True)
class _Marking:
    """The marked nodes and edges, if any, and what the answer says of them."""

    marks: Marks | None = None
    path: CriticalPath | None = None
    bad_path: MarkedNanPath | None = None
    traced: int | None = None
    line: MarkedLine | None = None


def overlay(chosen: ChosenGraph, level_ids: Sequence[str], options: OverlayOptions) -> GraphOverlay:
    """Paints the top and the levels that are named. An id that the graph doesn't have is left out."""
    nested = chosen.nested
    colouring = _colouring(chosen, options)
    marking = _marking(chosen, options)
    levels = [nested.level(level_id) for level_id in (TOP, *level_ids)]
    return GraphOverlay(
        levels={level.id: _paint(nested, level, colouring, marking.marks) for level in levels if level},
        costs=_summarise(nested, colouring.costs) if colouring.costs else None,
        measure=colouring.measures.about if colouring.measures else None,
        devices=colouring.devices,
        path=marking.path,
        bad_path=marking.bad_path,
        traced=marking.traced,
        line=marking.line,
    )


def _paint(nested: NestedGraph, level: Level, colouring: _Colouring, marks: Marks | None) -> LevelOverlay:
    return LevelOverlay(
        values=colouring.costs.of_boxes(nested, level) if colouring.costs else None,
        measures=colouring.measures.of_boxes(level) if colouring.measures else None,
        devices=None if colouring.is_on_device is None else level.sums(colouring.is_on_device).tolist(),
        marked=marks.in_boxes(nested, level) if marks else None,
        marked_links=marks.on_links(nested, level).tolist() if marks else None,
    )


def _summarise(nested: NestedGraph, costs: GraphCosts) -> GraphCostSummary:
    nodes = costliest(nested, costs, np.flatnonzero(costs.of_nodes))
    return GraphCostSummary(costs.total, costs.unmatched, costs.unmatched_ops, costs.nameless, costs.basis, nodes)


def _colouring(chosen: ChosenGraph, options: OverlayOptions) -> _Colouring:
    match options.colour:
        case "time" | "memory":
            return _Colouring(costs=load_costs(chosen, options.colour, options.profile, options.steps))
        case "device":
            profile = None
            if options.profile:
                profile = chosen.workspace.store.profile(chosen.source_in_run("profile", options.profile))
            return _by_device(chosen.nested, node_devices(chosen.nested, profile))
        case "cluster":
            return _by_device(chosen.nested, xla_clusters(chosen.nested.graph))
        case "structure":
            return _Colouring()
        case measure:
            return _Colouring(measures=node_measures(chosen, measure, options.sample))


def _by_device(nested: NestedGraph, device_of_node: list[str]) -> _Colouring:
    """Colours by a name that each node has, which is its device or its cluster."""
    numbering = Interner[str]()
    numbers = np.array([numbering(name) for name in device_of_node], np.int64)
    devices = numbering.values()
    is_on_device = numbers[nested.tree.by_rank, np.newaxis] == np.arange(len(devices))
    return _Colouring(devices=devices, is_on_device=is_on_device.astype(np.int32))


def _marking(chosen: ChosenGraph, options: OverlayOptions) -> _Marking:
    match options.mark:
        case "critical":
            return _mark_critical_path(chosen.nested, load_costs(chosen, "time", options.profile, options.steps))
        case "nan":
            return _mark_nan_path(chosen, options.recording)
        case "line":
            return _mark_line(chosen.nested, nodes_of_line(chosen, options.profile, options.file, options.line))
        case "up" | "down" | "both" if options.node:
            return _mark_trace(chosen.nested, options.node, options.mark, options.depth)
        case _:
            return _Marking()


def _mark_critical_path(nested: NestedGraph, times: GraphCosts) -> _Marking:
    weights = times.spread_over_nodes()
    path = heaviest_path(nested.inputs, weights)
    slowest = set(sorted(path, key=lambda node: -times.of_nodes[node])[:LISTED_NODES])
    listed = with_costs(nested, times, [node for node in path if node in slowest])
    critical = CriticalPath(float(weights[path].sum()), times.total, len(path), listed)
    return _Marking(mark_path(nested, path), path=critical)


def _mark_nan_path(chosen: ChosenGraph, recording: str | None) -> _Marking:
    found = find_nan_path(chosen, recording)
    if found is None:
        return _Marking()
    names = [chosen.nested.graph.names[node] for node in found.nodes]
    return _Marking(mark_path(chosen.nested, found.nodes), bad_path=MarkedNanPath(found.headline, names))


def _mark_line(nested: NestedGraph, nodes: list[int]) -> _Marking:
    if not nodes:
        return _Marking(line=MarkedLine(0, [], []))
    names = [nested.graph.names[node] for node in nodes[:LISTED_NODES]]
    path = [level.id for level in nested.levels_around(nodes[0]) if level.id != TOP]
    return _Marking(mark_nodes(nested, nodes), line=MarkedLine(len(nodes), names, path))


def _mark_trace(nested: NestedGraph, name: str, direction: Direction, depth: int | None) -> _Marking:
    found = nested.find(name)
    if found is None:
        return _Marking()
    marks = trace(nested, nested.nodes_of(found.part).tolist(), direction, depth)
    return _Marking(marks, traced=int(marks.nodes.sum()))
