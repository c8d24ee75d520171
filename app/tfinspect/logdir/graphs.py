"""Answers about a graph's nodes and scopes, with the attributes that are decoded only on request."""

from typing import Any

from tfinspect.analysis import neighbours
from tfinspect.analysis.scopes import Hierarchy, child_label, links_within
from tfinspect.formats.graph_def import node_details
from tfinspect.logdir.choose import not_found
from tfinspect.model.graph import Graph


def find_node(graph: Graph, name: str, where: str) -> int:
    """A node by its name, or by the name of one of its outputs (`dense/Relu:0`)."""
    for candidate in (name, name.removeprefix("^").partition(":")[0]):
        if candidate in graph.index:
            return graph.index[candidate]
    raise not_found(where, "node", name, graph.names)


def describe_node(graph: Graph, node: int) -> dict[str, Any]:
    details = node_details(graph, node)
    inputs, recipients = neighbours.inputs(graph, node), neighbours.recipients(graph, node)
    return {
        "name": graph.names[node],
        "op": graph.ops[node],
        "device": graph.devices[node],
        "attributes": details.attributes,
        "output_shapes": details.output_shapes,
        "inputs": [neighbour.name for neighbour in inputs],
        "recipients": [neighbour.name for neighbour in recipients],
        "input_details": inputs,
        "recipient_details": recipients,
    }


def describe_scope(graph: Graph, hierarchy: Hierarchy, scope_id: str, where: str) -> dict[str, Any]:
    if (scope := hierarchy.scopes.get(scope_id)) is None:
        raise not_found(where, "scope", scope_id, hierarchy.scopes)
    children: list[dict[str, Any]] = []
    for child in scope.children:
        label = child_label(child, hierarchy.scopes, graph)
        if isinstance(child, str):
            inner = hierarchy.scopes[child]
            kind = "section" if inner.is_section else "scope"
            children.append({"id": child, "kind": kind, "label": label, "nodes": inner.end_rank - inner.first_rank})
        else:
            op = graph.ops[child]
            kind = "constant" if op in ("Const", "HostConst") else "op"
            children.append({"id": graph.names[child], "kind": kind, "label": label, "op": op})
    links = []
    for link in links_within(graph, hierarchy, scope):
        shape = None
        if link.data_edges == 1:
            shapes = node_details(graph, int(graph.edge_source[link.edge])).output_shapes
            slot = int(graph.edge_slot[link.edge])
            shape = shapes[slot] if slot < len(shapes) else None
        counts = {"data": link.data_edges, "control": link.control_edges}
        links.append({"source": link.source, "target": link.target, "shape": shape} | counts)
    return {"id": scope.id, "nodes": scope.end_rank - scope.first_rank, "children": children, "links": links}
