"""Counts the model's parameters in a part of a graph. The optimizer's variables are left out.

A function's variables lie outside the layers that use them. So a weight counts both where it lies and where it is first
used, though only once in a part that holds both places.
"""

import math
from dataclasses import dataclass

import numpy as np

from tfinspect.analysis.graphs.boxes import NO_BOX
from tfinspect.analysis.graphs.levels import Level
from tfinspect.analysis.graphs.purposes import Purpose
from tfinspect.analysis.graphs.scopes import ScopeTree
from tfinspect.model.columns import Array
from tfinspect.model.graph import Graph

#: The types of counters, and of the seeds that a dropout keeps.
_NOT_LEARNED = ("int32", "int64", "uint32", "uint64")


@dataclass(frozen=True)
class Parameters:
    """A table with a row for each of the model's weights."""

    own_rank: Array
    use_rank: Array
    #: The number of values. It is a float, since a file may declare shapes whose sum no int64 holds.
    size: Array

    def in_ranks(self, first_rank: int, end_rank: int) -> int:
        lies_inside = (first_rank <= self.own_rank) & (self.own_rank < end_rank)
        is_used_inside = (first_rank <= self.use_rank) & (self.use_rank < end_rank)
        return int(self.size[lies_inside | is_used_inside].sum())

    def in_level(self, level: Level) -> int:
        lies_inside = level.box_of(self.own_rank) != NO_BOX
        is_used_inside = level.box_of(self.use_rank) != NO_BOX
        return int(self.size[lies_inside | is_used_inside].sum())

    def in_each_box(self, level: Level) -> list[int]:
        is_used_elsewhere = level.box_of(self.use_rank) != level.box_of(self.own_rank)
        lying = level.sums_at(self.own_rank, self.size)
        used = level.sums_at(self.use_rank[is_used_elsewhere], self.size[is_used_elsewhere])
        return [int(count) for count in (lying + used).tolist()]


def find_parameters(graph: Graph, tree: ScopeTree, purposes: Array) -> Parameters:
    """`purposes` is in the order of the ranks."""
    shapes = {
        node: shape for node, (dtype, shape) in graph.weights.items() if shape is not None and dtype not in _NOT_LEARNED
    }
    own_rank = tree.rank[list(shapes)]
    size = np.array([math.prod(shape) for shape in shapes.values()], np.float64)
    first_user = _first_users(tree.rank[graph.edge_source], tree.rank[graph.edge_target], purposes)
    # What a variable feeds is mostly a read, and then the use is what that read feeds.
    user = first_user[own_rank]
    use_rank = np.where(purposes[user] == Purpose.MODEL, user, first_user[user])
    is_the_models = purposes[own_rank] <= Purpose.STATE
    return Parameters(own_rank[is_the_models], use_rank[is_the_models], size[is_the_models])


def _first_users(source: Array, target: Array, purposes: Array) -> Array:
    """For each variable or read: the first op of the model that it feeds, else the first read, else itself.

    All nodes are given by their ranks. Of several assignments to one item NumPy keeps the last, so the edges go in
    reverse, and those into the model after the others.
    """
    first_user = np.arange(len(purposes))
    leaves_state = purposes[source] == Purpose.STATE
    for purpose in (Purpose.STATE, Purpose.MODEL):
        edges = np.flatnonzero(leaves_state & (purposes[target] == purpose))[::-1]
        first_user[source[edges]] = target[edges]
    return first_user
