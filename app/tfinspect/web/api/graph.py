"""The routes for graphs: one level or one node at a time, and what a profile or a recording says about them."""

from typing import Annotated

from fastapi import Depends, Query

from tfinspect.queries.graphs import costs, levels, nodes, outline, overlay
from tfinspect.queries.graphs.chosen import ChosenGraph, choose_graph
from tfinspect.web.api.routing import CurrentWorkspace, Routes

routes = Routes()


def _choose(workspace: CurrentWorkspace, run: str | None = None, graph: str | None = None) -> ChosenGraph:
    return choose_graph(workspace, run, graph)


#: Gives a route the parameters `run` and `graph`.
Chosen = Annotated[ChosenGraph, Depends(_choose)]


@routes.get("graph/outline")
def graph_outline(
    workspace: CurrentWorkspace,
    run: str | None = None,
    graph: str | None = None,
    node: str | None = None,
    depth: Annotated[int, Query(ge=1)] = 1,
) -> outline.ScopeOutline | outline.NodeOutline:
    """What `tfinspect graph --json` prints."""
    return outline.outline(workspace, run, graph, node, depth)


@routes.get("graph")
def graph_level(chosen: Chosen, scope: str = "") -> levels.GraphLevel:
    """The boxes of a scope and the links between them. A scope's id is its path with a closing slash."""
    return levels.level(chosen, scope)


@routes.get("graph/node")
def find_node(
    chosen: Chosen, node: str, missing_ok: bool = False
) -> nodes.FoundNode | nodes.FoundScope | nodes.MissingNode:
    """A node or a scope, with the `path` of levels that must be open to see it.

    Up to a third of what ran is not in the graph, so with `missing_ok` the nearest will do, or else none.
    """
    return nodes.find_node(chosen, node, missing_ok)


@routes.get("graph/node/costs")
def node_costs(chosen: Chosen, node: str, profile: str | None = None, steps: str | None = None) -> costs.NodeCosts:
    """The time and memory of a node or scope in the mean step, and the profile's names for its ops."""
    return costs.node_costs(chosen, node, profile, steps)


@routes.get("graph/overlay")
def graph_overlay(
    chosen: Chosen,
    scope: Annotated[list[str], Query()] = [],  # noqa: B006
    colour: overlay.Colour = "structure",
    profile: str | None = None,
    steps: str | None = None,
    mark: overlay.Mark | None = None,
    recording: str | None = None,
    node: str | None = None,
    depth: Annotated[int | None, Query(ge=1)] = None,
    file: str = "",
    line: int = 0,
    sample: int | None = None,
) -> overlay.GraphOverlay:
    """For the top and each `scope`: its boxes' costs, measures, devices or XLA clusters, and which are marked."""
    options = overlay.OverlayOptions(colour, mark, profile, steps, recording, node, depth, file, line, sample)
    return overlay.overlay(chosen, scope, options)


@routes.get("graph/search")
def search_nodes(chosen: Chosen, text: str) -> nodes.GraphMatches:
    """Nodes and scopes by name, type or pattern, the best first."""
    return nodes.search_nodes(chosen, text)
