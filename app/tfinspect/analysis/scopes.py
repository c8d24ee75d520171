"""The tree of name scopes in a graph, and the edges between the children of one scope."""

from dataclasses import dataclass, field

import numpy as np

from tfinspect.model.columns import Array
from tfinspect.model.graph import CONTROL, Graph

#: Layout time grows steeply with the number of boxes, so a scope with more children is cut into sections.
MAX_CHILDREN = 200
_SECTION_SIZE = 60


@dataclass
class Scope:
    """`id` is the scope's path with a closing `/` (empty for the top); a section adds `#` and a number to that."""

    id: str
    label: str
    is_section: bool = False
    #: Scope ids and node numbers, in the order the graph first mentions them.
    children: list[str | int] = field(default_factory=list)
    parent: str | None = None
    #: The nodes inside are those whose rank is in `first_rank : end_rank`.
    first_rank: int = 0
    end_rank: int = 0


@dataclass(frozen=True)
class Hierarchy:
    scopes: dict[str, Scope]
    #: Each node's place in a depth-first walk, and the id of the scope that directly holds it.
    rank: Array
    holder: list[str]

    def path_to(self, scope_id: str) -> list[str]:
        """The ids from the top down to this scope, without the top itself."""
        path = []
        while (parent := self.scopes[scope_id].parent) is not None:
            path.append(scope_id)
            scope_id = parent
        return path[::-1]


@dataclass(frozen=True)
class Link:
    """All edges from one child of a scope to another. `edge` is one of them, a data edge if there is any."""

    source: int
    target: int
    data_edges: int
    control_edges: int
    edge: int


def build_hierarchy(graph: Graph) -> Hierarchy:
    scopes = {"": Scope("", "")}
    holders = [name[: name.rfind("/") + 1] for name in graph.names]
    all_scopes = set(holders)
    for holder in list(all_scopes):
        while (holder := holder[: holder.rfind("/", 0, -1) + 1]) not in all_scopes:
            all_scopes.add(holder)
    for node, name in enumerate(graph.names):
        # A node that shares its name with a scope, as a variable does with `w/read`, goes inside that scope.
        child: str | int = node
        holder = f"{name}/" if f"{name}/" in all_scopes else holders[node]
        while holder not in scopes:
            parent = holder[: holder.rfind("/", 0, -1) + 1]
            scopes[holder] = Scope(holder, holder[len(parent) : -1], children=[child])
            child, holder = holder, parent
        scopes[holder].children.append(child)
    for scope in list(scopes.values()):
        _cut_into_sections(scope, scopes, graph)
    return _ranked(scopes, len(graph.names))


def _cut_into_sections(scope: Scope, scopes: dict[str, Scope], graph: Graph) -> None:
    """Graphs are stored in the order they were built, so neighbours in that order mostly belong together."""
    made = 0
    ends = [(label, label) for label in (child_label(child, scopes, graph) for child in scope.children)]
    while len(scope.children) > MAX_CHILDREN:
        sections: list[str | int] = []
        starts = range(0, len(scope.children), _SECTION_SIZE)
        ends = [(ends[start][0], ends[start : start + _SECTION_SIZE][-1][1]) for start in starts]
        for start, (first, last) in zip(starts, ends, strict=True):
            made += 1
            section_id = f"{scope.id}#{made}"
            children = scope.children[start : start + _SECTION_SIZE]
            scopes[section_id] = Scope(section_id, f"{first} … {last}", True, children)
            sections.append(section_id)
        scope.children = sections


def child_label(child: str | int, scopes: dict[str, Scope], graph: Graph) -> str:
    return scopes[child].label if isinstance(child, str) else graph.names[child].rpartition("/")[2]


def _ranked(scopes: dict[str, Scope], nodes: int) -> Hierarchy:
    rank, holder, next_rank = np.zeros(nodes, np.int64), [""] * nodes, 0
    stack = [(scopes[""], iter(scopes[""].children))]
    while stack:
        scope, children = stack[-1]
        for child in children:
            if isinstance(child, str):
                inner = scopes[child]
                inner.parent, inner.first_rank = scope.id, next_rank
                stack.append((inner, iter(inner.children)))
                break
            rank[child], holder[child] = next_rank, scope.id
            next_rank += 1
        else:
            scope.end_rank = next_rank
            stack.pop()
    return Hierarchy(scopes, rank, holder)


def links_within(graph: Graph, hierarchy: Hierarchy, scope: Scope) -> list[Link]:
    """The links between a scope's children, which are numbered by their position in `scope.children`."""
    firsts = [hierarchy.scopes[c].first_rank if isinstance(c, str) else hierarchy.rank[c] for c in scope.children]
    source, target = hierarchy.rank[graph.edge_source], hierarchy.rank[graph.edge_target]
    edges = np.flatnonzero(
        (np.minimum(source, target) >= scope.first_rank) & (np.maximum(source, target) < scope.end_rank)
    )
    source, target = (np.searchsorted(firsts, ranks[edges], "right") - 1 for ranks in (source, target))
    control = graph.edge_slot[edges] == CONTROL
    crossing = np.flatnonzero(source != target)
    crossing = crossing[np.argsort(control[crossing], kind="stable")]
    _, sample, pair, counts = np.unique(
        source[crossing] * len(firsts) + target[crossing], return_index=True, return_inverse=True, return_counts=True
    )
    controls = np.bincount(pair[control[crossing]], minlength=len(counts))
    sample = crossing[sample]
    columns = (source[sample], target[sample], counts - controls, controls, edges[sample])
    return [Link(*row) for row in zip(*(column.tolist() for column in columns), strict=True)]
