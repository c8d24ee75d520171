"""Questions about what is selected on a page: the time of a layer, and where a kernel comes from."""

from collections import defaultdict
from dataclasses import dataclass

from tfinspect.analysis.names import Phase, is_in_layer, layer_named
from tfinspect.analysis.profiles.kernel_calls import KernelCall, KernelOp, kernel_ops, longest_call
from tfinspect.analysis.profiles.op_table import Basis, op_places, op_totals
from tfinspect.queries.profiles.opening import ALL_THE_TIME, TimeChoice, open_profile
from tfinspect.queries.workspace import Workspace


@dataclass(frozen=True)
class LayerTime:
    """The summed time of a layer and of the layers inside it, in a mean step or without steps in the chosen time."""

    name: str
    #: How many layers inside it have any of that time.
    sublayers: int
    basis: Basis
    #: How many steps it is the mean of.
    step_count: int
    total_us: float
    forward_us: float
    backward_us: float
    #: The part of `total_us` that is in none of the layers inside it, which is its row in the table by layer.
    own_us: float
    #: Its part of all the time of such a step.
    share: float


@dataclass(frozen=True)
class FoundLayer:
    #: Null if the name stands for no layer that ran.
    layer: LayerTime | None


@dataclass(frozen=True)
class KernelOrigin:
    #: The ops that launched it, the slowest first. Calls that name no op are left out.
    ops: list[KernelOp]
    #: Null if it did not run in the chosen time.
    longest: KernelCall | None


def layer_time(
    workspace: Workspace, node: str, run: str | None = None, profile: str | None = None, time: TimeChoice = ALL_THE_TIME
) -> FoundLayer:
    """The time of the layer or block that `node` is, or that this op, scope or gradient's scope belongs to."""
    opened = open_profile(workspace, run, profile)
    totals = opened.derived(op_totals, time.window(opened.profile))
    places = opened.derived(op_places)
    name = layer_named(node, places)
    if name is None:
        return FoundLayer(None)
    by_layer, by_phase = defaultdict[str, float](float), defaultdict[Phase, float](float)
    for op, time_us in totals.time_us.items():
        if time_us and is_in_layer(places[op].layer, name):
            by_layer[places[op].layer] += time_us
            by_phase[places[op].phase] += time_us
    if not by_layer:
        return FoundLayer(None)
    total_us = sum(by_layer.values())
    found = LayerTime(
        name=name,
        sublayers=len(by_layer.keys() - {name}),
        basis=totals.basis,
        step_count=totals.step_count,
        total_us=total_us,
        forward_us=by_phase[Phase.FORWARD],
        backward_us=by_phase[Phase.BACKWARD],
        own_us=by_layer[name],
        share=total_us / totals.all_us,
    )
    return FoundLayer(found)


def kernel_origin(
    workspace: Workspace, name: str, run: str | None = None, profile: str | None = None, time: TimeChoice = ALL_THE_TIME
) -> KernelOrigin:
    """For a row of the table by kernel, its ops and its longest call."""
    opened = open_profile(workspace, run, profile)
    window = time.window(opened.profile)
    return KernelOrigin(opened.derived(kernel_ops, window, name), opened.derived(longest_call, window, name))
