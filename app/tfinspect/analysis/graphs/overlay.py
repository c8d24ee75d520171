"""What is painted over a level's boxes: a cost, their devices, or a path."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from tfinspect.analysis.graphs.atlas import Atlas, Level
from tfinspect.analysis.graphs.costs import Costs
from tfinspect.analysis.graphs.walks import distances, edges_along
from tfinspect.model.columns import Array


@dataclass(frozen=True)
class Marks:
    nodes: Array
    edges: Array


def trace(atlas: Atlas, origins: list[int], direction: str, depth: int | None) -> Marks:
    """Everything upstream, downstream or both, to a number of edges."""
    graph = atlas.graph
    nodes, edges = np.zeros(len(graph.names), bool), np.zeros(len(graph.edge_source), bool)
    ways = {"up": (atlas.inputs, graph.edge_target), "down": (atlas.recipients, graph.edge_source)}
    for way, (neighbours, near_end) in ways.items():
        if direction in (way, "both"):
            distance = distances(neighbours, origins, depth)
            nodes |= distance >= 0
            edges |= (distance[near_end] >= 0) & (distance[near_end] < (depth or len(nodes)))
    return Marks(nodes, edges)


def along(atlas: Atlas, path: list[int]) -> Marks:
    nodes = np.zeros(len(atlas.graph.names), bool)
    nodes[path] = True
    return Marks(nodes, edges_along(path, len(nodes), atlas.graph.edge_source, atlas.graph.edge_target))


def feeds_of(atlas: Atlas, node: int) -> list[int]:
    """Those of its inputs through which a batch comes in."""
    feeds = ("Placeholder", "_Arg", "IteratorGetNext", "OptionalGetValue")
    return [other for other in dict.fromkeys(atlas.inputs[node]) if atlas.graph.ops[other].startswith(feeds)]


def paint(
    atlas: Atlas, level: Level, costs: Costs | None, devices: Array | None, marks: Marks | None
) -> dict[str, Any]:
    """A list for each thing given, in the order of the level's boxes or links. `devices` has a column a device."""
    by_rank, painted = atlas.hierarchy.by_rank, {}
    if costs:
        painted["values"] = level.sums(costs.values[by_rank]) + costs.loose_in(level)
    if devices is not None:
        painted["devices"] = level.sums(devices[by_rank].astype(np.int32))
    if marks:
        links = atlas.links(level)
        painted["marked"] = level.sums(marks.nodes[by_rank].astype(np.int64))
        painted["marked_links"] = (
            np.bincount(links.link_of_edge[marks.edges[links.edges]], minlength=len(links.source)) > 0
        )
    return painted
