"""A graph, one scope or one node at a time."""

from fastapi import APIRouter, Response

from tfinspect.analysis.scopes import build_hierarchy
from tfinspect.logdir.graphs import describe_node, describe_scope, find_node
from tfinspect.model.problem import NotFoundError
from tfinspect.web.context import Shared
from tfinspect.web.responses import json_response

router = APIRouter(prefix="/graph")
_WHERE = "The graph"
_MOST_MATCHES = 50


@router.get("")
def scope(context: Shared, run: str | None = None, graph: str | None = None, scope: str = "") -> Response:
    """The children of a scope and the links between them. A scope's id is its path with a closing slash."""
    _, source = context.source("graph", run, graph)
    hierarchy = context.store.derived(source, build_hierarchy)
    return json_response(describe_scope(context.store.graph(source), hierarchy, scope, _WHERE))


@router.get("/node")
def node(
    context: Shared, node: str, run: str | None = None, graph: str | None = None, missing_ok: bool = False
) -> Response:
    """A node or a scope, with the `path` of scopes that must be open to see it."""
    _, source = context.source("graph", run, graph)
    model, hierarchy = context.store.graph(source), context.store.derived(source, build_hierarchy)
    scope = None if node in model.index else hierarchy.scopes.get(node) or hierarchy.scopes.get(f"{node}/")
    if scope and scope.id:
        described = describe_scope(model, hierarchy, scope.id, _WHERE)
        name = scope.label if scope.is_section else scope.id[:-1]
        return json_response(described | {"name": name, "path": hierarchy.path_to(scope.id)[:-1]})
    try:
        found = find_node(model, node, _WHERE)
    except NotFoundError as error:
        if missing_ok:  # Up to a third of what ran is not in the graph, so to a page this is an ordinary answer.
            return json_response({"missing": str(error)})
        raise
    place = {"id": model.names[found], "path": hierarchy.path_to(hierarchy.holder[found])}
    return json_response(describe_node(model, found) | place)


@router.get("/search")
def search(context: Shared, text: str, run: str | None = None, graph: str | None = None) -> Response:
    """Nodes whose name or op contains the text, the shortest names first."""
    model, wanted = context.store.graph(context.source("graph", run, graph)[1]), text.lower()
    found = [pair for pair in zip(model.names, model.ops, strict=True) if wanted in f"{pair[0]}\n{pair[1]}".lower()]
    found.sort(key=lambda pair: len(pair[0]))
    return json_response({"count": len(found), "nodes": [{"name": n, "op": op} for n, op in found[:_MOST_MATCHES]]})
