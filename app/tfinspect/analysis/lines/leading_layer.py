"""Finds the layer with the most of a step's time, counting its gradient and update. Other code goes by its lines.

Embedding tables count together, since a recommender spreads the same cost over several.
"""

import math
from collections import defaultdict
from collections.abc import Mapping, Set
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from tfinspect.analysis.lines.op_lines import OpLine, OpLines
from tfinspect.analysis.names import is_transfer
from tfinspect.analysis.profiles.activity import runs_other_ops, waits_for_input
from tfinspect.analysis.profiles.devices import is_collective
from tfinspect.analysis.profiles.group_times import GroupTimes
from tfinspect.analysis.profiles.intervals import Cover
from tfinspect.analysis.profiles.op_rows import RowTimes
from tfinspect.analysis.profiles.steady_steps import SteadySteps
from tfinspect.model.frames import Frame
from tfinspect.model.lines import LINE_PHASES, LinePhase, RecordedLayer, RecordedOptimizer, Weight
from tfinspect.model.profile import Label, Work

#: A table counts with the costliest one if it has this part of that one's time.
_PART_OF_COSTLIEST = 0.1


class Table(NamedTuple):
    """A weight of which a batch looks up some rows."""

    layer: RecordedLayer | None
    where: Frame
    weight: Weight


@dataclass(frozen=True)
class LeadingLayer:
    """It is judged by the sums of each op's median time in a step, so that one hiccup of the machine doesn't count."""

    #: None if its ops lie in no Keras layer.
    layer: RecordedLayer | None
    #: Its costliest line.
    where: Frame
    phase_us: dict[LinePhase, float]
    #: What depends on the size of its weights and not on the batch: updating them, and copying them to read them.
    weights_us: float
    #: The weight with the most of that, and its optimizer.
    weight: Weight | None
    optimizer: RecordedOptimizer | None
    #: The time of all of the model's ops, of the costliest one of this layer, and the number of layers with weights.
    model_us: float
    largest_op_us: float
    trained_count: int
    #: The part of a step that goes on it alone, and the same for `weights_us`.
    step_share: float
    weights_share: float
    #: What the op table says of it: its time in each phase of the mean step, and for what part of a step it runs.
    mean_us: dict[LinePhase, float]
    running_share: float
    #: If it is a table: that and the others which these times include, the costliest first.
    tables: tuple[Table, ...] = ()

    @property
    def total_us(self) -> float:
        return sum(self.phase_us.values())


def leading_layer(steps: SteadySteps, lines: OpLines) -> LeadingLayer | None:
    labels = {str(number): label for number, label in enumerate(steps.profile.labels) if _is_of_model(label, steps)}
    names = {label: name for name, label in labels.items()}
    each_us = steps.times_us(lambda label: names.get(label, ""))
    times_us = {labels[name]: median_us for name in each_us if (median_us := float(np.median(each_us[name])))}
    members = defaultdict[int | Frame, dict[Label, OpLine]](dict)
    for label in times_us:
        if (line := lines.of_label(label)) and line.phase != "other":
            members[_owner_of(line)][label] = line
    if not members:
        return None
    own, tables = _costliest(list(members.values()), times_us)
    on_weights = {label for label, line in own.items() if line.phase == "update" or label.op_type == "ReadVariableOp"}
    phase_us = defaultdict[LinePhase, float](float)
    line_us, op_us = defaultdict[Frame, float](float), defaultdict[str, float](float)
    for label, line in own.items():
        phase_us[line.phase] += times_us[label]
        line_us[line.where] += times_us[label]
        op_us[label.op] += times_us[label]
    update = _longest_update(own, times_us)
    mean_us, running_share = _in_op_table(steps, lines, {_owner_of(line) for line in own.values()})
    return LeadingLayer(
        layer=next(iter(own.values())).layer,
        where=max(line_us, key=lambda where: line_us[where]),
        phase_us=dict(phase_us),
        weights_us=math.fsum(times_us[label] for label in on_weights),
        weight=update.weight if update else None,
        optimizer=update.optimizer if update else None,
        model_us=sum(times_us.values()),
        largest_op_us=max(op_us.values()),
        trained_count=sum(any(line.weight for line in of_one.values()) for of_one in members.values()),
        step_share=_share_of_step(steps, set(own), times_us),
        weights_share=_share_of_step(steps, on_weights, times_us),
        mean_us=mean_us,
        running_share=running_share,
        tables=tables,
    )


def _owner_of(line: OpLine) -> int | Frame:
    """What an op counts for: its layer, or else its line. Two layers may have one name."""
    return id(line.layer) if line.layer else line.where


def _in_op_table(steps: SteadySteps, lines: OpLines, owners: set[int | Frame]) -> tuple[dict[LinePhase, float], float]:
    """The time in each phase of a step that the ops of some layers or lines have together, and their `step_share`."""
    found = ((label, lines.of_label(label)) for label in steps.profile.labels)
    phase_of = {label: line.phase for label, line in found if line and _owner_of(line) in owners}
    grouped = GroupTimes(steps.profile, steps.window, lambda label: "own" if label in phase_of else "")
    ((number, _, times),) = (group for group in grouped.slowest_first() if group.name)

    def mean_us(phase: LinePhase) -> float:
        return float(grouped.part_us(lambda label: phase_of.get(label) == phase)[number]) / len(steps)

    return {phase: time_us for phase in LINE_PHASES if (time_us := mean_us(phase))}, RowTimes(*times).step_share


def _costliest(
    layers: list[dict[Label, OpLine]], times_us: Mapping[Label, float]
) -> tuple[dict[Label, OpLine], tuple[Table, ...]]:
    """The ops of the costliest layer, or those of the tables if they cost as much together; and those tables."""

    def time_us(ops: dict[Label, OpLine]) -> float:
        return sum(times_us[label] for label in ops)

    layers = sorted(layers, key=time_us, reverse=True)
    tables = [(table, ops) for ops in layers if (table := _table_of(_longest_update(ops, times_us)))]
    tables = [(table, ops) for table, ops in tables if time_us(ops) >= _PART_OF_COSTLIEST * time_us(tables[0][1])]
    of_tables = {label: line for _, ops in tables for label, line in ops.items()}
    if time_us(of_tables) < time_us(layers[0]):
        return layers[0], ()
    return of_tables, tuple(table for table, _ in tables)


def _longest_update(ops: dict[Label, OpLine], times_us: Mapping[Label, float]) -> OpLine | None:
    updates = [label for label, line in ops.items() if line.weight]
    return ops[max(updates, key=lambda label: times_us[label])] if updates else None


def _table_of(update: OpLine | None) -> Table | None:
    if not (update and update.weight and update.weight.shape):
        return None
    is_embedding = update.layer is not None and update.layer.kind.endswith("Embedding")
    return (
        Table(update.layer, update.where, update.weight) if is_embedding or update.weight.has_sparse_gradient else None
    )


def _is_of_model(label: Label, steps: SteadySteps) -> bool:
    """Whether these slices compute for the model, rather than move data or wait for it."""
    if label.work != (Work.KERNEL if steps.on_device else Work.OP) or not steps.layer_of(label):
        return False
    return not (waits_for_input(label) or is_transfer(label.op_type) or is_collective(label))


def _share_of_step(steps: SteadySteps, chosen: set[Label], times_us: dict[Label, float]) -> float:
    """The part of a step in which the chosen slices run and no others of the model, with their part of the gaps.

    A CPU spends the gaps between a function's ops on handing out and freeing their memory, so those go with the ops.
    """

    def covered(labels: Set[Label]) -> Cover:
        return steps.cover_of(lambda label: label in labels and not runs_other_ops(label.op_type))

    alone = steps.share(covered(chosen), besides=covered(times_us.keys() - chosen))
    gaps = 0.0 if steps.on_device else steps.share(steps.cover_of(lambda label: label.is_call), besides=steps.busy)
    # A set's order differs between processes, and only an exact sum is the same in each.
    return alone + gaps * math.fsum(times_us[label] for label in chosen) / sum(times_us.values())
