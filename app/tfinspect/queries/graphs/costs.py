"""What a profile says that a graph's nodes cost, in microseconds or in bytes a step."""

from collections import defaultdict
from dataclasses import dataclass
from typing import Literal

import numpy as np

from tfinspect.analysis.graphs.costs import GraphCosts, memory_costs, time_costs
from tfinspect.analysis.graphs.levels import Level
from tfinspect.analysis.graphs.nested_graph import NestedGraph
from tfinspect.analysis.names import Phase
from tfinspect.analysis.profiles.op_rows import PhaseName
from tfinspect.analysis.profiles.op_table import op_places
from tfinspect.analysis.profiles.steps import step_window
from tfinspect.model.columns import Array
from tfinspect.queries.graphs.chosen import ChosenGraph

#: How many nodes a list of the costliest has.
LISTED_NODES = 15
#: A forward loop runs a few ops for its gradient. Up to this part of its own time, they don't make it both passes.
_STRAY_PART = 0.2
CostKind = Literal["time", "memory"]


@dataclass(frozen=True)
class CostlyNode:
    """A node in a list of the costliest."""

    name: str
    value: float
    #: The profile's name for the node's costliest op, and for a time, the type that the op ran as.
    op: str
    type: str | None


@dataclass(frozen=True)
class CostShare:
    """The cost of a node or a scope, beside that of the whole step."""

    value: float
    total: float
    #: What was measured: for a time, which device's or the host's; for memory, which allocator's bytes.
    basis: str
    #: The costliest of its nodes.
    nodes: list[CostlyNode]


@dataclass(frozen=True)
class NodeCosts:
    time: CostShare
    memory: CostShare
    #: For a scope, the name that the profile has for it.
    scope: str | None
    #: For a scope of a training step, the one pass that it holds, if it has not both.
    only_pass: PhaseName | None
    #: For such a scope, the part of its time that is not in that pass, as that of summaries and an optimizer's state.
    other_us: float


def node_costs(chosen: ChosenGraph, name: str, profile: str | None = None, steps: str | None = None) -> NodeCosts:
    """The time and memory of a node or a scope, in the mean of some steps. What is not in the graph costs nothing."""
    nested = chosen.nested
    found = nested.find(name)
    part = found.part if found else None  # A node's number, or a scope's Level.
    times = load_costs(chosen, "time", profile, steps)
    phase_us = _by_phase(chosen, profile, times.ops_in(nested, part)) if isinstance(part, Level) else {}
    only_pass = _only_pass(phase_us)
    return NodeCosts(
        time=_share(nested, times, part),
        memory=_share(nested, load_costs(chosen, "memory", profile, steps), part),
        scope=nested.names.without_calls(part.id).removesuffix("/") if isinstance(part, Level) else None,
        only_pass=only_pass.value if only_pass else None,
        other_us=sum(time_us for phase, time_us in phase_us.items() if phase != only_pass) if only_pass else 0.0,
    )


def _only_pass(phase_us: dict[Phase, float]) -> Phase | None:
    lesser, greater = sorted((Phase.FORWARD, Phase.BACKWARD), key=lambda phase: phase_us.get(phase, 0))
    return greater if phase_us.get(lesser, 0) < _STRAY_PART * phase_us.get(greater, 0) else None


def _by_phase(chosen: ChosenGraph, profile: str | None, ops_us: dict[str, float]) -> dict[Phase, float]:
    """The time of some ops in each phase. It is empty for a profile without gradients, where passes mean nothing."""
    places = chosen.workspace.store.derived(chosen.source_in_run("profile", profile), op_places)
    phase_us = defaultdict[Phase, float](float)
    if any(place.phase == Phase.BACKWARD for place in places.values()):
        for op, time_us in ops_us.items():
            phase_us[places[op].phase] += time_us
    return phase_us


def load_costs(chosen: ChosenGraph, kind: CostKind, profile_name: str | None, steps: str | None) -> GraphCosts:
    """Joins the graph with a profile of its run, and keeps the result.

    Memory comes from the profile's replay if it has one: a step that was run again to record its allocations.
    """
    store = chosen.workspace.store
    source = chosen.source_in_run("profile", profile_name)
    if kind == "memory" and source.replay:
        source = source.replay
    profile = store.profile(source)
    window = step_window(profile, steps)
    join = time_costs if kind == "time" else memory_costs
    return store.remember(chosen.source, (kind, source.extents, window), lambda _: join(chosen.nested, profile, window))


def costliest(nested: NestedGraph, costs: GraphCosts, nodes: Array) -> list[CostlyNode]:
    """The costliest of some nodes, in that order."""
    order = np.argsort(-costs.of_nodes[nodes], kind="stable")
    return with_costs(nested, costs, nodes[order[:LISTED_NODES]].tolist())


def with_costs(nested: NestedGraph, costs: GraphCosts, nodes: list[int]) -> list[CostlyNode]:
    """Those of some nodes that the profile has an op for."""
    rows = []
    for node in nodes:
        if node in costs.ops:
            op = costs.ops[node][0]
            rows.append(CostlyNode(nested.graph.names[node], float(costs.of_nodes[node]), op, costs.op_types.get(op)))
    return rows


def _share(nested: NestedGraph, costs: GraphCosts, part: int | Level | None) -> CostShare:
    if part is None:
        return CostShare(0.0, costs.total, costs.basis, [])
    nodes = costliest(nested, costs, nested.nodes_of(part))
    return CostShare(costs.of_part(nested, part), costs.total, costs.basis, nodes)
