"""Joins a profile with a graph: what each node cost in time or in memory, as the mean of some steps.

Each op of the profile is matched to a node by its name. What XLA or Grappler made often has no node, but a known scope,
and counts for that scope as a whole. What is left is reported as unmatched.
"""

import re
from collections import defaultdict
from dataclasses import dataclass, field, replace

import numpy as np

from tfinspect.analysis.graphs.levels import Level
from tfinspect.analysis.graphs.nested_graph import NestedGraph
from tfinspect.analysis.graphs.scopes import Scope
from tfinspect.analysis.memory.summary import summarise
from tfinspect.analysis.names import before_rewriting, forward_path, is_in_layer, within_function
from tfinspect.analysis.profiles.op_table import op_places, op_totals
from tfinspect.analysis.profiles.steps import Window, positions_in, window_of
from tfinspect.model.columns import Array
from tfinspect.model.profile import Profile

_LISTED_UNMATCHED = 10
#: The end of a name such as `dense/fusion.12`: an instruction of XLA's, in the scope that was worked out for it.
_XLA_INSTRUCTION = re.compile(r"/[a-z][a-z_-]*(\.\d+|\.clone)*$")


@dataclass(frozen=True)
class ScopeCost:
    """The cost of work that is known to lie in a scope, but not at which of its nodes."""

    scope: Scope
    nodes: Array
    cost: float
    ops: list[str]


@dataclass(frozen=True)
class GraphCosts:
    """Microseconds or bytes a step. The costs of the nodes, those of the scopes and `unmatched` add up to `total`."""

    of_nodes: Array
    of_scopes: list[ScopeCost]
    unmatched: float
    total: float
    #: The profile's names for the ops of each node that has any, the costliest first.
    ops: dict[int, list[str]]
    #: The cost of every op, by that name.
    of_ops: dict[str, float]
    #: The costliest of the unmatched ops, each with its cost.
    unmatched_ops: list[tuple[str, float]]
    #: Whose time, or which allocator's bytes.
    basis: str
    #: The type that each op ran as, which fusion changes. It is known only with times.
    op_types: dict[str, str] = field(default_factory=dict)
    #: The part of `unmatched` that is in copies and kernels which name no op.
    nameless: float = 0.0

    def of_boxes(self, nested: NestedGraph, level: Level) -> Array:
        """The cost of each of a level's boxes."""
        return level.sums(self.of_nodes[nested.tree.by_rank]) + self._scope_costs_of_boxes(level)

    def of_part(self, nested: NestedGraph, part: int | Level) -> float:
        """The cost of a node, or of all that is in a level."""
        cost = float(self.of_nodes[nested.nodes_of(part)].sum())
        if isinstance(part, Level):
            cost += float(self._scope_costs_of_boxes(part).sum())
            cost += sum(item.cost for item in self.of_scopes if item.scope.id == part.id)
        return cost

    def ops_in(self, nested: NestedGraph, level: Level) -> dict[str, float]:
        """The costs of the ops that make up a level's."""
        ops = [op for node in nested.nodes_of(level).tolist() for op in self.ops.get(node, ())]
        ops += [op for item in self.of_scopes if item.scope.id.startswith(level.id) for op in item.ops]
        return {op: self.of_ops[op] for op in ops}

    def spread_over_nodes(self) -> Array:
        """Each node's cost, with an even share of the costs of the scopes around it."""
        values = self.of_nodes.copy()
        for item in self.of_scopes:
            values[item.nodes] += item.cost / len(item.nodes)
        return values

    def _scope_costs_of_boxes(self, level: Level) -> Array:
        """Sums the scopes' costs by box. A scope that is the level itself, or lies around it, is in none of them."""
        inner = [item for item in self.of_scopes if not level.id.startswith(item.scope.id)]
        ranks = np.array([item.scope.first_rank for item in inner], np.int64)
        return level.sums_at(ranks, np.array([item.cost for item in inner], np.float64))


def time_costs(nested: NestedGraph, profile: Profile, window: Window) -> GraphCosts:
    """The microseconds that each node ran for."""
    totals = op_totals(profile, window)
    costs = _join(nested, profile, totals.time_us, totals.basis)
    unmatched = costs.unmatched + totals.nameless_us
    return replace(costs, unmatched=unmatched, total=totals.all_us, op_types=totals.types, nameless=totals.nameless_us)


def memory_costs(nested: NestedGraph, profile: Profile, window: Window) -> GraphCosts:
    """The bytes that each node allocated from the fullest allocator, from the first chosen step to the last."""
    steps = 1
    if not profile.replayed and (positions := positions_in(profile, window).tolist()):
        window, steps = window_of(profile, positions), positions[-1] - positions[0] + 1
    allocators = summarise(profile, window, most=1)
    if not allocators:
        return _join(nested, profile, {}, basis="")
    fullest = allocators[0]
    return _join(nested, profile, {op.op: op.allocated_bytes / steps for op in fullest.ops}, fullest.name)


def _join(nested: NestedGraph, profile: Profile, op_costs: dict[str, float], basis: str) -> GraphCosts:
    """Gives each op's cost in a step to a node, to a scope or to neither."""
    places = op_places(profile)
    of_nodes = np.zeros(len(nested.graph.names))
    of_scopes = defaultdict[str, dict[str, float]](dict)
    ops: dict[int, list[str]] = {}
    unmatched = []
    for name, cost in sorted(op_costs.items(), key=lambda item: -item[1]):
        layer = places[name].layer if name in places else ""
        if match := nested.names.node(name, layer):
            of_nodes[match.node] += cost
            ops.setdefault(match.node, []).append(name)
        elif scope_id := _scope_around(nested, name, layer):
            of_scopes[scope_id][name] = cost
        elif cost:
            unmatched.append((name, cost))

    scopes = [(nested.tree.scopes[scope_id], own) for scope_id, own in of_scopes.items()]
    return GraphCosts(
        of_nodes=of_nodes,
        of_scopes=[
            ScopeCost(scope, nested.tree.nodes_in(scope), sum(own.values()), list(own)) for scope, own in scopes
        ],
        unmatched=sum(cost for _, cost in unmatched),
        total=sum(op_costs.values()),
        ops=ops,
        of_ops=op_costs,
        unmatched_ops=unmatched[:_LISTED_UNMATCHED],
        basis=basis,
    )


def _scope_around(nested: NestedGraph, name: str, layer: str) -> str | None:
    """The scope of an instruction of XLA's, or else the innermost around an op that still lies in the op's layer."""
    if _XLA_INSTRUCTION.search(name) and (scope_id := nested.names.scope(name.rpartition("/")[0])):
        return scope_id
    scope = within_function(before_rewriting(name)).rpartition("/")[0]
    while scope and is_in_layer("/".join(forward_path(f"{scope}/op")[:-1]), layer):
        if scope_id := nested.names.scope(scope):
            return scope_id
        scope = scope.rpartition("/")[0]
    return None
