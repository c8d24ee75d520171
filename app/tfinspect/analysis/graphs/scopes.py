"""The tree of name scopes in a graph."""

from dataclasses import dataclass, field

import numpy as np

from tfinspect.model.columns import Array
from tfinspect.model.graph import CONSTANTS, Graph

#: TensorFlow names these after the op that they feed: `Reshape/shape`, `MatMul/ReadVariableOp/resource`.
_HELPERS = CONSTANTS | {"ReadVariableOp", "Placeholder"}


@dataclass(slots=True)
class Scope:
    """`id` is the scope's path with a closing `/`, and empty for the top."""

    id: str
    label: str
    #: Scope ids and node numbers, in the order the graph first mentions them.
    children: list[str | int] = field(default_factory=list)
    parent: str | None = None
    #: The nodes inside are those whose rank is in `first_rank : end_rank`.
    first_rank: int = 0
    end_rank: int = 0


@dataclass(frozen=True)
class Hierarchy:
    scopes: dict[str, Scope]
    #: Each node's place in a depth-first walk, the node at each place, and the id of the scope that directly holds it.
    rank: Array
    by_rank: Array
    holder: list[str]

    def bounds(self, scope: Scope) -> Array:
        """The first rank of each child, and the end of the last."""
        firsts = [self.scopes[c].first_rank if isinstance(c, str) else self.rank[c] for c in scope.children]
        return np.array([*firsts, scope.end_rank], np.int64)

    def nodes_in(self, scope: Scope) -> Array:
        return self.by_rank[scope.first_rank : scope.end_rank]


def _above(scope_id: str) -> str:
    return scope_id[: scope_id.rfind("/", 0, -1) + 1]


def _with_ancestors(scope_ids: set[str]) -> set[str]:
    for scope_id in list(scope_ids):
        while (scope_id := _above(scope_id)) not in scope_ids:
            scope_ids.add(scope_id)
    return scope_ids


def _holders(graph: Graph) -> list[str]:
    """An op's helpers stand beside it, or nearly every op would be a scope of two."""
    holders = [name[: name.rfind("/") + 1] for name in graph.names]
    real = _with_ancestors({holder for holder, op in zip(holders, graph.ops, strict=True) if op not in _HELPERS} | {""})
    moved: dict[str, str] = {}
    for holder in set(holders) - real:
        home = holder
        while home not in real and home[:-1] in graph.index:
            home = _above(home)
        moved[holder] = home
    holders = list(map(moved.get, holders, holders))
    # A node that shares its name with a scope, as a variable does with `w/read`, goes inside that scope.
    index = graph.index
    for scope_id in real | _with_ancestors(set(moved.values()) - real | {""}):
        if scope_id and (node := index.get(scope_id[:-1])) is not None:
            holders[node] = scope_id
    return holders


def build_hierarchy(graph: Graph) -> Hierarchy:
    scopes, holders = {"": Scope("", "")}, _holders(graph)
    for node, holder in enumerate(holders):
        child: str | int = node
        while holder not in scopes:
            parent = _above(holder)
            scopes[holder] = Scope(holder, holder[len(parent) : -1], [child], parent)
            child, holder = holder, parent
        scopes[holder].children.append(child)
    walked: list[int] = []
    stack = [(scopes[""], iter(scopes[""].children))]
    while stack:
        scope, children = stack[-1]
        for child in children:
            if isinstance(child, str):
                inner = scopes[child]
                inner.first_rank = len(walked)
                stack.append((inner, iter(inner.children)))
                break
            walked.append(child)
        else:
            scope.end_rank = len(walked)
            stack.pop()
    by_rank = np.array(walked, np.int64)
    return Hierarchy(scopes, np.argsort(by_rank), by_rank, holders)
