"""A profile's ordinary steps, and what their time goes on. Findings, the report and comparisons are all made from them.

The first steps of a profile are often a warm-up, and an epoch's last step may hold a validation or a checkpoint. They
say little about how the rest of the training runs, so they are left out.
"""

from collections.abc import Callable
from functools import cached_property

import numpy as np

from tfinspect.analysis.names import INPUT, NO_LAYER, OWN, Place
from tfinspect.analysis.profiles.activity import cover_of_chosen, cover_of_labelled, host_compute, waits_for_input
from tfinspect.analysis.profiles.framework import Framework, framework_of
from tfinspect.analysis.profiles.intervals import Cover
from tfinspect.analysis.profiles.op_table import op_places, op_types
from tfinspect.analysis.profiles.shards import Choice, sum_of_shards
from tfinspect.analysis.profiles.step_bounds import StepBounds, judged_steps, step_of_slices
from tfinspect.analysis.profiles.step_parts import DeviceSteps, StepParts, known_mean
from tfinspect.analysis.profiles.steps import Window, window_of
from tfinspect.analysis.profiles.timing import time_slices
from tfinspect.model.columns import Array, Interner, sum_by
from tfinspect.model.profile import Device, Label, Profile, Work


class SteadySteps:
    """The ordinary steps of a profile. Its length is their number, so it is false if there are none.

    Here a step lasts until the next begins, so that the time between two counts as well. That is not so if the profile
    is merged from single steps, whose gaps are made up. With `keeps_all` no step is left out, as in a trace that
    was made to see a stall.
    """

    def __init__(self, profile: Profile, keeps_all: bool = False) -> None:
        self.profile = profile
        self._bounds = StepBounds.of(profile.steps)
        self._with_gaps = not profile.merged
        #: The positions of the steady steps among all of the profile's.
        self.positions = judged_steps(profile, keeps_all)
        self.start_ns = self._bounds.start_ns[self.positions]
        self.end_ns = self._bounds.ends_ns(self._with_gaps)[self.positions]
        self.durations_us = (self.end_ns - self.start_ns) / 1e3
        #: The mean of `durations_us`.
        self.step_us = float(self.durations_us.mean()) if len(self.positions) else 0.0
        #: Whether the model runs on an accelerator.
        self.on_device = len(profile.kernel_lanes) > 0

    def __len__(self) -> int:
        return len(self.positions)

    @cached_property
    def window(self) -> Window:
        """The window that gives an op table of just these steps. There must be some."""
        return window_of(self.profile, self.positions.tolist(), self._with_gaps)

    @cached_property
    def types(self) -> dict[str, str]:
        return op_types(self.profile)

    @cached_property
    def places(self) -> dict[str, Place]:
        return op_places(self.profile)

    @cached_property
    def framework(self) -> Framework:
        return framework_of(self.profile)

    @cached_property
    def device_steps(self) -> DeviceSteps:
        return DeviceSteps(self.profile)

    @property
    def devices(self) -> list[Device]:
        return self.device_steps.devices

    @property
    def device_kind(self) -> str:
        """Such as `GPU` or `TPU`, and `CPU` if there is no accelerator."""
        return self.devices[0].kind if self.on_device else "CPU"

    @cached_property
    def parts(self) -> StepParts:
        """What each device spent each of these steps on."""
        return self.device_steps.parts(self._with_gaps).of_steps(self.positions)

    def exposed_us(self, test: Callable[[Label], object], part: str) -> Array:
        """For each device and step, the time that slices whose label passes a test have in a part, such as `copy`."""
        return self.device_steps.exposed_us(test, part, self._with_gaps)[:, self.positions]

    def all_idle_us(self) -> Array:
        """For each device and step, the time in which all devices of its host were idle."""
        return self.parts.duration_us - self.device_steps.any_busy_us(self._with_gaps)[:, self.positions]

    def share_of_devices(self, table_us: Array) -> float:
        """The part of a step that a time for each device and step makes up, on average."""
        return float(known_mean(table_us) / (known_mean(self.parts.duration_us) or 1))

    def compute_slices(self, shard: Profile) -> Array:
        """A shard's slices in which the model computes: the kernels if there are any, else the host's ops."""
        return shard.slices_of(Work.KERNEL) if self.on_device else host_compute(shard)

    @cached_property
    def computing(self) -> Cover:
        """When the model computes, on any device."""
        return cover_of_chosen(self.profile, self.compute_slices)

    @cached_property
    def waiting(self) -> Cover:
        """When the host waits for a batch."""
        return self.cover_of(waits_for_input)

    @cached_property
    def busy(self) -> Cover:
        """When there is compute, a wait for a batch or a copy. The rest of a step is idle."""
        return self.computing | self.waiting | self.cover_of(lambda label: label.work == Work.COPY)

    def cover_of(self, test: Callable[[Label], object]) -> Cover:
        """When any slice runs whose label passes a test."""
        return cover_of_labelled(self.profile, test)

    def each_us(self, covered: Cover, besides: Cover | None = None) -> Array:
        """In each step, the time that is `covered` while `besides` is not."""
        if besides is not None:
            return self.each_us(covered | besides) - self.each_us(besides)
        return covered.within(self.start_ns, self.end_ns) / 1e3

    def share(self, covered: Cover, besides: Cover | None = None) -> float:
        """The part of the steps' time that is `covered` while `besides` is not."""
        return float(self.each_us(covered, besides).mean()) / self.step_us

    @cached_property
    def input_us(self) -> Array:
        """In each step, the time lost to waiting for a batch. A wait costs nothing while the device is at work."""
        return known_mean(self.parts.input_us, axis=0)

    def parts_us(self) -> dict[str, Array]:
        """The parts of each step by their titles, as the mean of the devices."""
        tables_us = {
            "Input wait": self.parts.input_us,
            "Compute": self.parts.compute_us,
            "Collectives": self.parts.collective_us,
            "Copies": self.parts.copy_us,
            "Idle": self.parts.idle_us,
        }
        # Rounding to nanoseconds removes what the subtractions left over, and adding zero turns -0.0 into 0.0.
        return {title: known_mean(table_us, axis=0).round(3) + 0.0 for title, table_us in tables_us.items()}

    def layer_of(self, label: Label) -> str:
        """A label's layer. It is empty for our own ops, and for input, which counts only if the steps wait for it."""
        layer = self.places[label.op].layer if label.op else NO_LAYER
        return "" if layer in (INPUT, OWN) else layer

    def step_of(self, time_ns: Array, on_host: bool = True) -> Array:
        """For each time, the position of its step among the steady ones, or -1.

        The host may begin a step earlier than the device does, so it matters whose times these are.
        """
        return self._among_steady(self._bounds.step_of(time_ns, on_host))

    def _step_of_slices(self, shard: Profile, slices: Array, on_host: bool) -> Array:
        return self._among_steady(step_of_slices(shard, slices, on_host))

    def _among_steady(self, step: Array) -> Array:
        """Turns positions among all steps into those among the steady ones. -1 stays, as the extra last entry."""
        position = np.full(len(self.profile.steps) + 1, -1)
        position[self.positions] = np.arange(len(self))
        return position[step]

    def per_step(self, choose: Choice, on_host: bool = True) -> float:
        """How many of the chosen slices a step has, on average."""

        def in_steps(shard: Profile) -> int:
            return int(np.count_nonzero(self._step_of_slices(shard, choose(shard), on_host) >= 0))

        return sum_of_shards(self.profile, in_steps) / len(self)

    def times_us(self, name_of: Callable[[Label], str]) -> dict[str, Array]:
        """For each name, its summed time in each step: the device's if there are kernels, else the host's self time.

        A label whose name is empty is left out, and so is a name without any time.
        """
        interned = Interner[str]()
        group_of_label = np.array([interned(name_of(label)) for label in self.profile.labels], np.int64)
        names = interned.values()
        label, step, time_ns = self._times_of_labels
        # The sums make a table with a row for each name, and a column for each step.
        cell = group_of_label[label] * len(self) + step
        table_us = sum_by(cell, time_ns, len(names) * len(self)).reshape(-1, len(self)) / 1e3
        return {name: row for name, row in zip(names, table_us, strict=True) if name and row.any()}

    @cached_property
    def _times_of_labels(self) -> tuple[Array, Array, Array]:
        """Each label that has any time in a step, that step, and that time."""

        def table_ns(shard: Profile) -> Array:
            slices, time_ns = time_slices(shard, self.window).counted(self.on_device)
            step = self._step_of_slices(shard, slices.index, on_host=not self.on_device)
            return sum_by(slices.label.astype(np.int64) * len(self) + step, time_ns, len(shard.labels) * len(self))

        cells_ns = sum_of_shards(self.profile, table_ns)
        cells = np.flatnonzero(cells_ns)
        return cells // len(self), cells % len(self), cells_ns[cells]
