"""Following edges. Cycles are fine, and nothing recurses."""

from collections.abc import Iterable
from itertools import pairwise

import numpy as np

from tfinspect.model.columns import Array


class Adjacency:
    """For each node, the other ends of its edges."""

    def __init__(self, size: int, own_end: Array, other_end: Array) -> None:
        order = np.argsort(own_end, kind="stable")
        self.size = size
        self._starts: list[int] = np.searchsorted(own_end[order], np.arange(size + 1)).tolist()
        self._others: list[int] = other_end[order].tolist()

    def __getitem__(self, node: int) -> list[int]:
        return self._others[self._starts[node] : self._starts[node + 1]]


def distances(neighbours: Adjacency, origins: Iterable[int], limit: int | None = None) -> Array:
    """Each node's number of edges from the nearest origin, or -1 if that is over the limit or there is no way."""
    distance, frontier, steps = [-1] * neighbours.size, list(origins), 0
    for node in frontier:
        distance[node] = 0
    while frontier and steps != limit:
        steps, reached = steps + 1, []
        for node in frontier:
            for other in neighbours[node]:
                if distance[other] < 0:
                    distance[other] = steps
                    reached.append(other)
        frontier = reached
    return np.array(distance, np.int64)


def inputs_first(inputs: Adjacency) -> list[int]:
    """Every node after its inputs, except round a cycle, and otherwise in the order they are numbered."""
    order, seen = [], [False] * inputs.size
    for root in range(inputs.size):
        stack = [] if seen[root] else [(root, iter(inputs[root]))]
        seen[root] = True
        while stack:
            for other in stack[-1][1]:
                if not seen[other]:
                    seen[other] = True
                    stack.append((other, iter(inputs[other])))
                    break
            else:
                order.append(stack.pop()[0])
    return order


def heaviest_path(inputs: Adjacency, weights: Array) -> list[int]:
    """The chain of nodes with the greatest summed weight. A cycle is gone round once."""
    own, total, previous = weights.tolist(), [-1.0] * inputs.size, [-1] * inputs.size
    for node in inputs_first(inputs):
        best = max(inputs[node], key=total.__getitem__, default=-1)
        if best >= 0 and total[best] > 0:
            previous[node] = best
        total[node] = own[node] + (total[best] if previous[node] >= 0 else 0)
    path, node = [], max(range(inputs.size), key=total.__getitem__, default=-1)
    while node >= 0 and total[node] > 0:
        path.append(node)
        node = previous[node]
    return path[::-1]


def edges_along(path: list[int], size: int, source: Array, target: Array) -> Array:
    """For each edge, whether it joins two nodes that follow each other on the path."""
    following = np.full(size, -1)
    for node, after in pairwise(path):
        following[node] = after
    return following[source] == target
