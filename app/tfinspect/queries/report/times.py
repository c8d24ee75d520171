"""The report's section on where a step's time goes. `templates/report/time.html` shows it."""

from dataclasses import dataclass, replace
from typing import Literal

from tfinspect.analysis.names import INPUT, NO_LAYER, OWN, Phase, within_function
from tfinspect.analysis.profiles.op_table import COLLECTIVES, op_table
from tfinspect.analysis.profiles.steady_steps import SteadySteps
from tfinspect.analysis.profiles.step_times import DeviceTime, device_times, short_list
from tfinspect.model.profile import Profile, Step
from tfinspect.queries.findings.subject import Subject
from tfinspect.queries.workspace import Workspace

_MOST_ROWS = 12


@dataclass(frozen=True)
class TimeSectionRow:
    """One layer's or op's summed time in a step, and the part of it in the backward pass."""

    name: str
    total_us: float
    backward_us: float


@dataclass(frozen=True)
class StepBreakdown:
    """What the mean ordinary step goes on."""

    #: How many steps the means are of. It is 0 if the profile has none, and all of it stands for one.
    steps: int
    step_us: float
    #: Input wait, compute, collectives, copies and idle, by their titles, as the mean of the devices.
    parts_us: dict[str, float]
    #: The devices that are worth a line, and how many there are in all.
    devices: list[DeviceTime]
    device_count: int
    by: Literal["Layer", "Op"]
    #: Whose time the rows have, such as `GPU` or `host`.
    basis: str
    #: The time of all rows, also those that are left out.
    total_us: float
    rows: list[TimeSectionRow]
    rows_left_out: int
    #: Whether the input pipeline has a row. Its time may lie beside the step's, on other threads.
    has_input: bool


@dataclass(frozen=True)
class TimeSection:
    profile: str
    #: The messages of the profile's problems.
    notes: list[str]
    #: None if no op took any time.
    breakdown: StepBreakdown | None


def time_section(workspace: Workspace, subject: Subject) -> TimeSection | None:
    """The section for a run, or None if it has no profile that says anything about time."""
    source = subject.profile
    if source is None:
        return None
    profile = workspace.store.profile(source)
    if profile.replayed:
        return None
    notes = [problem.message for problem in profile.problems]
    return TimeSection(source.name, notes, _breakdown(profile))


def _breakdown(profile: Profile) -> StepBreakdown | None:
    has_steps = bool(profile.steps)
    if not has_steps:
        profile = replace(profile, steps=(Step("", 0, profile.end_ns),))
    steps = SteadySteps(profile)
    if not steps:
        return None
    by, rows = _rows_by_layer_or_op(steps)
    if not rows:
        return None
    slowest = sorted(rows, key=lambda row: -row.total_us)[:_MOST_ROWS]
    return StepBreakdown(
        steps=len(steps) if has_steps else 0,
        step_us=steps.step_us,
        parts_us={title: float(each_us.mean()) for title, each_us in steps.parts_us().items()},
        devices=short_list(device_times(steps.devices, steps.parts)),
        device_count=len(steps.devices),
        by=by,
        basis=steps.device_kind if steps.on_device else "host",
        total_us=sum(row.total_us for row in rows),
        rows=slowest,
        rows_left_out=len(rows) - len(slowest),
        has_input=any(row.name == INPUT for row in slowest),
    )


def _rows_by_layer_or_op(steps: SteadySteps) -> tuple[Literal["Layer", "Op"], list[TimeSectionRow]]:
    """The op table's rows that have any time: by layer or, if most of the model's time is in no layer, by op."""
    layers = [
        TimeSectionRow(row.name, row.per_step_us, row.backward_us / len(steps))
        for row in op_table(steps.profile, steps.window, "layer").rows
        if row.per_step_us
    ]
    no_layer_us = sum(row.total_us for row in layers if row.name == NO_LAYER)
    if no_layer_us <= sum(row.total_us for row in layers if row.name not in (COLLECTIVES, INPUT, OWN)) / 2:
        return "Layer", layers
    return "Op", _rows_by_op(steps)


def _rows_by_op(steps: SteadySteps) -> list[TimeSectionRow]:
    """Work that names no op goes by its kernel."""
    rows = []
    for name, each_us in steps.times_us(lambda label: label.op or label.kernel or NO_LAYER).items():
        mean_us = float(each_us.mean())
        is_backward = name in steps.places and steps.places[name].phase == Phase.BACKWARD
        rows.append(TimeSectionRow(within_function(name), mean_us, mean_us if is_backward else 0))
    return rows
