"""The op table: a window's time by op, type, scope, layer or kernel.

This module says what each grouping means. `group_times` does the arithmetic, and `op_rows` describes the numbers.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Generic, Literal, TypeVar

import numpy as np

from tfinspect.analysis.names import INPUT, LOSS, NO_LAYER, OPTIMIZER, OWN, Phase, Place, Placer, scope_path
from tfinspect.analysis.profiles.devices import is_collective, is_in_cuda_graph
from tfinspect.analysis.profiles.framework import Framework, framework_of
from tfinspect.analysis.profiles.gpu_notes import CUDA_GRAPHS_REMEDY
from tfinspect.analysis.profiles.group_times import GroupTimes, shares_are_of_steps
from tfinspect.analysis.profiles.input_ops import ops_of_input
from tfinspect.analysis.profiles.op_rows import AnyRow, GroupRow, LayerRow, OpRow
from tfinspect.analysis.profiles.steps import Window
from tfinspect.model.profile import ON_DEVICE, Label, Profile, Work

Grouping = Literal["op", "type", "scope", "layer", "kernel", "line"]
Basis = Literal["device", "host"]
Row = TypeVar("Row", bound=AnyRow)

#: The row of the collectives that belong to no layer.
COLLECTIVES = "(collectives)"
#: The rows of the table by layer that are no layer. They come last, in this order.
_NOT_LAYERS = (LOSS, OPTIMIZER, COLLECTIVES, INPUT, OWN, NO_LAYER)
_NOWHERE = Place(NO_LAYER, Phase.OTHER)
#: From this share on, the table by op remarks on the time that it can't show.
_NOTABLE_SHARE = 0.03
_UNNAMED_KERNEL = "(unnamed kernel)"
_NO_KERNELS = "This profile has no GPU kernels."
_NO_LAYERS = "No op here has a layer's scope in its name, so group by op or type."
_HOW_TO_SCOPE: dict[Framework, str] = {
    "TensorFlow": "Keras layers in a tf.function get scopes; other code gets them from tf.name_scope.",
    "JAX": "Flax's modules get scopes; other code gets them from jax.named_scope.",
    "PyTorch": "",
}


@dataclass(frozen=True)
class OpTable(Generic[Row]):
    """The rows of one grouping, the slowest first, and the totals of their window."""

    by: Grouping
    #: "device" if the profile has kernels, else "host": whose time is in `total_us`, `share` and `elapsed_us`.
    basis: Basis
    #: The summed time of all kernels, of all copies, and of all ops on the host.
    kernel_us: float
    copy_us: float
    host_us: float
    #: The length of the window.
    elapsed_us: float
    rows: list[Row]
    #: What this grouping leaves unsaid about this profile, if anything.
    remark: str
    #: Whether `step_share` is a part of the steps' length. If not, it is one of the window's.
    of_steps: bool


@dataclass(frozen=True)
class OpTotals:
    """Each op's time in the mean step of a window. Without steps, and in a range of time, it is that of all of it."""

    #: Whether the times are the device's or the host's.
    basis: Basis
    step_count: int
    #: By the op's name, its time and the type that it ran as.
    time_us: dict[str, float]
    types: dict[str, str]
    #: The time of the copies and kernels that name no op.
    nameless_us: float

    @property
    def all_us(self) -> float:
        return sum(self.time_us.values()) + self.nameless_us


def op_types(profile: Profile) -> dict[str, str]:
    """The type of each op that has one. Where the host's slice and a kernel disagree, the host's wins."""
    typed = [label for label in profile.labels if label.op and label.op_type]
    of_others = {label.op: label.op_type for label in typed if label.work != Work.OP}
    of_host = {label.op: label.op_type for label in typed if label.work == Work.OP}
    return of_others | of_host


def op_places(profile: Profile) -> dict[str, Place]:
    """The layer and phase of each op. One that ran only on tf.data's threads makes batches, whatever it is called."""
    types = {label.op: "" for label in profile.labels if label.op} | op_types(profile)
    placer = Placer(types)
    places = {op: placer.place(op, op_type) for op, op_type in types.items()}
    for label in filter(is_collective, profile.labels):
        if label.op and places[label.op].layer == NO_LAYER:
            places[label.op] = Place(COLLECTIVES, Phase.OTHER)
    for op in ops_of_input(profile):
        places[op] = Place(INPUT, Phase.OTHER)
    return places


def op_table(profile: Profile, window: Window, by: Grouping = "op") -> OpTable[Any]:
    """The table for any grouping but by line. Its rows are OpRows by op, LayerRows by layer, and else GroupRows."""
    tables: dict[Grouping, Callable[[Profile, Window], OpTable[Any]]] = {
        "op": _by_op,
        "type": _by_type,
        "scope": _by_scope,
        "layer": _by_layer,
        "kernel": _by_kernel,
    }
    return tables[by](profile, window)


def op_totals(profile: Profile, window: Window) -> OpTotals:
    grouped = GroupTimes(profile, window, lambda label: label.op)
    rows = _group_rows(grouped, unnamed="")
    time_us = {row.name: row.total_us if row.per_step_us is None else row.per_step_us for row in rows}
    nameless_us = time_us.pop("", 0.0)
    types = dict.fromkeys(time_us, "") | op_types(profile)
    return OpTotals("device" if grouped.on_device else "host", grouped.step_count, time_us, types, nameless_us)


def _by_op(profile: Profile, window: Window) -> OpTable[OpRow]:
    types = op_types(profile)
    places = op_places(profile)
    grouped = GroupTimes(profile, window, lambda label: label.op)
    rows = [
        OpRow(op, types.get(op, ""), _scope_of(op), places[op].layer, places[op].phase.value, *times)
        for _, op, times in grouped.slowest_first()
        if op
    ]
    return with_totals(profile, window, "op", grouped, rows, remark_on_nameless(grouped))


def remark_on_nameless(grouped: GroupTimes) -> str:
    """For a table that leaves out the group without a name, since that work belongs to no op."""
    share = grouped.share_of("")
    if share < _NOTABLE_SHARE:
        return ""
    return f"{share:.0%} of the device's time is copies and kernels that name no op. Group by kernel to see them."


def _by_type(profile: Profile, window: Window) -> OpTable[GroupRow]:
    types = op_types(profile)

    def type_of(label: Label) -> str:
        """A copy that belongs to no op goes by its own kind, such as `MemcpyH2D`."""
        if label.op in types:
            return types[label.op]
        return label.kernel if label.work == Work.COPY else ""

    grouped = GroupTimes(profile, window, type_of)
    return with_totals(profile, window, "type", grouped, _group_rows(grouped, "(no type)"))


def _by_scope(profile: Profile, window: Window) -> OpTable[GroupRow]:
    grouped = GroupTimes(profile, window, lambda label: _scope_of(label.op))
    return with_totals(profile, window, "scope", grouped, _group_rows(grouped, "(no scope)"))


def _by_kernel(profile: Profile, window: Window) -> OpTable[GroupRow]:
    grouped = GroupTimes(profile, window, kernel_row_name, each_kernel=True)
    rows = [row for row in _group_rows(grouped, _UNNAMED_KERNEL) if row.name != _UNNAMED_KERNEL or row.device_us]
    return with_totals(profile, window, "kernel", grouped, rows, "" if grouped.on_device else _NO_KERNELS)


def _by_layer(profile: Profile, window: Window) -> OpTable[LayerRow]:
    places = op_places(profile)
    grouped = GroupTimes(profile, window, lambda label: places.get(label.op, _NOWHERE).layer)

    def phase_us(phase: Phase) -> list[float]:
        return grouped.part_us(lambda label: places.get(label.op, _NOWHERE).phase == phase).tolist()

    forward_us = phase_us(Phase.FORWARD)
    backward_us = phase_us(Phase.BACKWARD)
    other_us = phase_us(Phase.OTHER)
    rows = {
        layer: LayerRow(layer, forward_us[number], backward_us[number], other_us[number], *times)
        for number, layer, times in grouped.slowest_first()
    }
    layers = [row for row in rows.values() if row.name not in _NOT_LAYERS]
    others = [rows[name] for name in _NOT_LAYERS if name in rows and (rows[name].total_us or name == NO_LAYER)]
    has_no_layers = places and all(place.layer in _NOT_LAYERS for place in places.values())
    return with_totals(
        profile, window, "layer", grouped, layers + others, _why_no_layers(profile) if has_no_layers else ""
    )


def _why_no_layers(profile: Profile) -> str:
    if any(map(is_in_cuda_graph, profile.labels)):
        return f"These kernels ran in CUDA graphs, so group by kernel. {CUDA_GRAPHS_REMEDY}"
    return f"{_NO_LAYERS} {_HOW_TO_SCOPE[framework_of(profile)]}".rstrip()


def _scope_of(op: str) -> str:
    return "/".join(scope_path(op)[:-1])


def kernel_row_name(label: Label) -> str:
    """The name of a kernel or copy, and empty for all else. Step stats often don't name one, only its op's type."""
    if label.work not in ON_DEVICE:
        return ""
    if label.kernel:
        return label.kernel
    return f"{label.op_type} kernels" if label.op_type else _UNNAMED_KERNEL


def _group_rows(grouped: GroupTimes, unnamed: str) -> list[GroupRow]:
    """A row for each group. The group whose name is empty is called `unnamed`."""
    return [GroupRow(name or unnamed, *times) for _, name, times in grouped.slowest_first()]


def with_totals(
    profile: Profile, window: Window, by: Grouping, grouped: GroupTimes, rows: list[Row], remark: str = ""
) -> OpTable[Row]:
    """Adds the window's totals to a grouping's rows."""
    device_ns = grouped.sums.device_ns
    is_kernel = np.array([label.work == Work.KERNEL for label in profile.labels], bool)
    window_ns = min(window.end_ns, profile.end_ns) - max(window.start_ns, 0)
    return OpTable(
        by=by,
        basis="device" if grouped.on_device else "host",
        kernel_us=int(device_ns[is_kernel].sum()) / 1e3,
        copy_us=int(device_ns[~is_kernel].sum()) / 1e3,
        host_us=int(grouped.sums.self_ns.sum()) / 1e3,
        elapsed_us=max(window_ns, 0) / 1e3,
        rows=rows,
        remark=remark,
        of_steps=shares_are_of_steps(profile, window),
    )
