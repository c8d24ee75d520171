"""Compares two profiles' times: by part of a step (such as input wait or compute), by layer and by op."""

from collections import Counter, defaultdict
from collections.abc import Hashable
from copy import copy
from dataclasses import dataclass

import numpy as np

from tfinspect.analysis.compare.pairing import Names, Pairer
from tfinspect.analysis.compare.spread import TimeChange, TimeSpread, time_change
from tfinspect.analysis.names import within_function
from tfinspect.analysis.profiles.steady_steps import SteadySteps
from tfinspect.analysis.profiles.step_parts import known_mean
from tfinspect.analysis.profiles.steps import steps_per_call
from tfinspect.model.columns import Array
from tfinspect.model.profile import Label

#: The part of a step in which ops run.
COMPUTE = "Compute"
#: A row matters only if it changed by more than this share of the time of all rows.
_LEAST_SHARE = 0.02


@dataclass(frozen=True)
class ComparedTime(TimeChange):
    """A part of a step, or a layer."""

    #: Its name in the second run, unless it was removed.
    name: str
    name_before: str | None
    #: Whether the change is large, and not just noise.
    matters: bool


@dataclass(frozen=True)
class ComparedOp(ComparedTime):
    type: str
    #: Its name in its own profile, which also has the function that it ran in.
    op: str


@dataclass(frozen=True)
class TimeTables:
    """The rows of a comparison. Layers and ops that matter come first, the largest change at the top."""

    parts: list[ComparedTime]
    layers: list[ComparedTime]
    ops: list[ComparedOp]
    #: Each device's compute, if either run has several.
    devices: list[ComparedTime]


class ProfileTimes:
    """One profile's times. Each is an array with a value for each steady step."""

    def __init__(self, steps: SteadySteps) -> None:
        self.steps = steps
        self._steps_per_call = 1 if steps.profile.merged else steps_per_call(steps.profile)
        self.durations_us = steps.durations_us / self._steps_per_call
        self.parts = self._per_step(steps.parts_us())
        self.devices = self._per_step(_compute_by_device(steps))
        self.layers = self._per_step(steps.times_us(steps.layer_of))
        self.ops = self._per_step(steps.times_us(self._op_name))
        #: A label of each op, by the op's name in `ops`.
        self.labels = {self._op_name(label): label for label in steps.profile.labels}
        #: For each layer, its microseconds by op type. Each op adds at least one, so that quick ops count too.
        self._layer_features: defaultdict[str, Counter[Hashable]] = defaultdict(Counter)
        for op, each_us in self.ops.items():
            layer = steps.layer_of(self.labels[op])
            self._layer_features[layer][self.type_of(op)] += int(each_us.mean()) + 1

    def _per_step(self, per_call: dict[str, Array]) -> dict[str, Array]:
        return divided(per_call, self._steps_per_call)

    def per_example(self, examples: float) -> "ProfileTimes":
        """The same times, divided by the number of examples in a step."""
        times = copy(self)
        times.durations_us = self.durations_us / examples
        tables = (self.parts, self.devices, self.layers, self.ops)
        times.parts, times.devices, times.layers, times.ops = (divided(table, examples) for table in tables)
        return times

    def _op_name(self, label: Label) -> str:
        """Empty for an op of the input pipeline, which leaves it out."""
        return within_function(label.op) if self.steps.layer_of(label) else ""

    def type_of(self, op: str) -> str:
        return self.steps.types.get(self.labels[op].op, "")

    def layer_names(self) -> Names:
        return Names(self.layers, lambda layer: self._layer_features[layer])

    def op_names(self) -> Names:
        return Names(self.ops, lambda op: {self.type_of(op): float(self.ops[op].mean())})


def divided(table: dict[str, Array], divisor: float) -> dict[str, Array]:
    return {name: each_us / divisor for name, each_us in table.items()}


def _compute_by_device(steps: SteadySteps) -> dict[str, Array]:
    """Each device's compute in each step. Its mean stands in for a step that its record lacks."""
    table_us = steps.parts.compute_us
    table_us = np.where(np.isnan(table_us), known_mean(table_us, axis=1)[:, np.newaxis], table_us)
    return {device.title: table_us[row] for row, device in enumerate(steps.devices)}


def compare_times(before: ProfileTimes, after: ProfileTimes, pairer: Pairer) -> TimeTables:
    layers = _rows(before.layers, after.layers, pairer.pair(before.layer_names(), after.layer_names()))
    ops = []
    for row in _rows(before.ops, after.ops, pairer.pair(before.op_names(), after.op_names())):
        side = after if row.after else before
        ops.append(ComparedOp(**vars(row), type=side.type_of(row.name), op=side.labels[row.name].op))
    return TimeTables(
        parts=part_rows(before.parts, after.parts),
        layers=sorted(layers, key=_weightiest_first),
        ops=sorted(ops, key=_weightiest_first),
        devices=sorted(_device_rows(before, after), key=_weightiest_first),
    )


def machine_ratio(tables: TimeTables) -> float | None:
    """How many times as long steps became through their ops alone, if the same ops clearly changed their speed.

    For runs that do the same work, this is the one sign of a machine that was busy throughout one of them.
    """
    if any(row.matters and row.verdict in ("added", "removed") for row in tables.ops):
        return None
    compute = next((row for row in tables.parts if row.name == COMPUTE), None)
    if not compute or compute.verdict not in ("slower", "faster"):
        return None
    # Waiting for input is left as it is, and so is idle time, which may be the script's own.
    step_us = sum(row.after.median_us for row in tables.parts if row.after)
    without_change_us = step_us - compute.change_us
    if not step_us or not without_change_us:
        return None
    return step_us / without_change_us


def _weightiest_first(row: ComparedTime) -> tuple[bool, float]:
    return not row.matters, -abs(row.change_us)


def part_rows(before: dict[str, Array], after: dict[str, Array]) -> list[ComparedTime]:
    """The parts of a step that took any time in either run."""
    names = [name for name in before if before[name].any() or after[name].any()]
    old = {name: before[name] for name in names}
    new = {name: after[name] for name in names}
    return _rows(old, new, {name: name for name in names})


def _device_rows(before: ProfileTimes, after: ProfileTimes) -> list[ComparedTime]:
    """Pairs devices by name or, if the second run had other hosts altogether, in order."""
    if max(len(before.devices), len(after.devices)) < 2:
        return []
    pairs = {name: name for name in after.devices if name in before.devices}
    pairs = pairs or dict(zip(after.devices, before.devices, strict=False))
    step_us = max(np.median(before.durations_us), np.median(after.durations_us))
    return _rows(before.devices, after.devices, pairs, float(step_us))


def _rows(
    before: dict[str, Array], after: dict[str, Array], pairs: dict[str, str], whole_us: float | None = None
) -> list[ComparedTime]:
    """A row for each name after, then one for each name before that has no counterpart.

    A change is weighed against `whole_us`, or else against the time of all rows.
    """
    old = TimeSpread.of_each(before)
    new = TimeSpread.of_each(after)
    least_us = _LEAST_SHARE * (whole_us or max(_total_us(old), _total_us(new)))
    rows = []
    for name, times in new.items():
        name_before = pairs.get(name)
        times_before = None if name_before is None else old[name_before]
        rows.append(_row(name, name_before, time_change(times_before, times, least_us), least_us))
    paired = set(pairs.values())
    for name, times in old.items():
        if name not in paired:
            rows.append(_row(name, name, time_change(times, None, least_us), least_us))
    return rows


def _total_us(spreads: dict[str, TimeSpread]) -> float:
    return sum(times.median_us for times in spreads.values())


def _row(name: str, name_before: str | None, change: TimeChange, least_us: float) -> ComparedTime:
    is_noise = change.noise_us is not None and change.verdict in ("same", "unknown")
    matters = not is_noise and abs(change.change_us) > least_us
    return ComparedTime(**vars(change), name=name, name_before=name_before, matters=matters)
