from collections import Counter
from itertools import pairwise

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from tfinspect.analysis.scopes import MAX_CHILDREN, build_hierarchy, links_within
from tfinspect.model.graph import Graph


def graph_of(names, edges=()):
    source, target, slot = np.array(list(edges), np.int32).reshape(-1, 3).T
    return Graph(tuple(names), ("Op",) * len(names), ("",) * len(names), source, target, slot, (b"",) * len(names))


def nodes_in(hierarchy, child):
    if isinstance(child, int):
        return [child]
    return [node for inner in hierarchy.scopes[child].children for node in nodes_in(hierarchy, inner)]


@given(st.lists(st.text("ab/", max_size=6), min_size=1, max_size=25, unique=True), st.data())
def test_every_node_is_held_once_and_every_edge_is_in_one_link(names, data):
    node = st.integers(0, len(names) - 1)
    edges = data.draw(st.lists(st.tuples(node, node, st.sampled_from([-1, 0])), max_size=40))
    graph = graph_of(names, edges)
    hierarchy = build_hierarchy(graph)
    assert sorted(nodes_in(hierarchy, "")) == list(range(len(names)))
    for scope in hierarchy.scopes.values():
        child_of = {n: place for place, child in enumerate(scope.children) for n in nodes_in(hierarchy, child)}
        inside = [(child_of[a], child_of[b], slot) for a, b, slot in edges if a in child_of and b in child_of]
        got = Counter()
        for link in links_within(graph, hierarchy, scope):
            got.update(
                {(link.source, link.target, 0): link.data_edges, (link.source, link.target, -1): link.control_edges}
            )
        assert +got == Counter(edge for edge in inside if edge[0] != edge[1])


def test_a_variable_goes_inside_the_scope_of_its_name():
    hierarchy = build_hierarchy(graph_of(["a/w", "a/w/read", "b"]))
    assert hierarchy.holder == ["a/w/", "a/w/", ""]


def test_a_flat_chain_is_cut_into_sections():
    names = [f"op_{number}" for number in range(20_000)]
    hierarchy = build_hierarchy(graph_of(names, [(a, b, 0) for a, b in pairwise(range(len(names)))]))
    assert max(len(scope.children) for scope in hierarchy.scopes.values()) <= MAX_CHILDREN
    assert nodes_in(hierarchy, "") == list(range(len(names)))


def test_depth_is_no_limit():
    hierarchy = build_hierarchy(graph_of(["a/" * 3000 + "op"]))
    assert len(hierarchy.path_to(hierarchy.holder[0])) == 3000
