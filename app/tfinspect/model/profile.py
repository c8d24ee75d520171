"""A profile: the one shape that every trace format is read into.

A profile is a set of slices. A slice is one thing that ran, such as an op or a kernel: it has a start, a duration, a
lane (where it ran) and a label (what it was). There can be millions, so a slice is no object but an index into the
profile's columns. Slice 7 began at `profile.start_ns[7]`, and its label is `profile.labels[profile.label[7]]`.

The slices of many hosts don't fit into memory. The columns of such a profile are `StoredColumn`s, and it is divided
into shards of whole hosts. `analysis/profiles/shards.py` works through those.
"""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from enum import IntEnum
from functools import cached_property
from typing import NamedTuple

import numpy as np

from tfinspect.model.columns import Array
from tfinspect.model.hlo import Arena, HloModule, InstructionSource
from tfinspect.model.memory import MemoryProfile
from tfinspect.model.problem import Problem
from tfinspect.model.stored_columns import join, keeper


class Role(IntEnum):
    """What a lane holds."""

    THREAD = 0  #: One host thread: a slice inside another was called by it.
    EXECUTOR = 1  #: All calls on one device's executor: parallel ops overlap without nesting.
    STREAM = 2  #: Kernels and copies on an accelerator.
    REPEAT = 3  #: Work that another lane already holds. Never counted.


class Work(IntEnum):
    """What a slice is."""

    OP = 0  #: One call of an op on the host; for a GPU op, only its launch.
    KERNEL = 1
    COPY = 2
    OTHER = 3  #: The runtime, Python, an input pipeline stage.
    NOISE = 4  #: Thread pool bookkeeping.


ON_DEVICE = (Work.KERNEL, Work.COPY)
#: The names of a TPU's lanes: the instructions that it runs, and the transfers that go on beside them.
TPU_OPS, ASYNC_OPS = "XLA Ops", "Async XLA Ops"


class Lane(NamedTuple):
    """Where slices ran: a thread, a device's executor or a GPU's stream."""

    host: str
    device: str
    name: str
    role: Role

    @property
    def nests_work(self) -> bool:
        """Whether this is a TPU's lane of instructions, on which a loop lasts while those of its body run."""
        return self.role == Role.STREAM and self.name == TPU_OPS


class Device(NamedTuple):
    """An accelerator, such as `GPU:0`. Its host has no name if the profile is of only one."""

    host: str
    name: str

    @classmethod
    def of(cls, lane: Lane) -> "Device":
        return cls(lane.host, lane.device)

    @property
    def kind(self) -> str:
        """Such as `GPU` or `TPU`."""
        return self.name.partition(":")[0]

    @property
    def title(self) -> str:
        return f"{self.host} {self.name}".lstrip()


class Label(NamedTuple):
    """What the slices with this label have in common."""

    work: Work
    title: str  #: The text on the slice.
    op: str = ""  #: The node that the time belongs to, or empty.
    op_type: str = ""
    kernel: str = ""
    detail: str = ""
    #: For work compiled by XLA, its key in `Profile.modules` and its instruction there.
    module: str = ""
    instruction: str = ""
    #: Whether `op` was worked out rather than recorded.
    inferred: bool = False
    #: For a step marker, the step's name.
    step: str = ""
    #: Whether this is a call of a compiled function or a session, from which steps can be inferred.
    is_call: bool = False
    #: Whether this call of a tf.function had to trace it.
    is_traced: bool = False
    #: For an instruction of a TPU, XLA's word for its kind, such as `all-reduce` or `loop fusion`.
    category: str = ""
    #: For a matrix product or a convolution, the floating-point operations of one call, or None if they are unknown.
    flops: int | None = 0


class Step(NamedTuple):
    """The time of one training step.

    Steps never overlap. Where the host runs ahead of the device, their bounds follow the device.
    """

    name: str
    start_ns: int
    end_ns: int
    #: How long before `start_ns` the host began this step.
    lead_ns: int = 0

    @property
    def host_start_ns(self) -> int:
        return self.start_ns - self.lead_ns


class Shard(NamedTuple):
    """The rows that some hosts have: in the columns of the slices, and in `launched` and `launcher`."""

    slices: slice
    links: slice


@dataclass(frozen=True)
class Profile:
    """Slices as columns, in no particular order. Times count from the first event."""

    lanes: tuple[Lane, ...]
    labels: tuple[Label, ...]
    #: For each slice, the position of its lane in `lanes`, and of its label in `labels`.
    lane: Array
    label: Array
    start_ns: Array
    duration_ns: Array
    end_ns: int
    steps: tuple[Step, ...]
    memory: MemoryProfile
    #: Each slice of device work that has a known launch, ascending, and the host slice that launched it.
    launched: Array
    launcher: Array
    problems: tuple[Problem, ...] = ()
    #: The programs that XLA compiled, and the memory that it laid out for each, by the program's name.
    modules: Mapping[str, HloModule] = field(default_factory=dict)
    arenas: Mapping[str, tuple[Arena, ...]] = field(default_factory=dict)
    #: Where their instructions come from, by a label's module and instruction.
    instruction_sources: Mapping[tuple[str, str], InstructionSource] = field(default_factory=dict)
    #: Whether this is a step that was run again for its memory, and so says nothing about time.
    replayed: bool = False
    #: Whether it was joined from single traced steps, so that the gaps between its steps are made up.
    merged: bool = False
    #: The steps of each device that has its own, by its own host's clock. They go by the same names as `steps`.
    device_steps: Mapping[Device, tuple[Step, ...]] = field(default_factory=dict)
    #: The slices of device work that have other such work inside them, ascending.
    containers: Array = field(default_factory=lambda: np.empty(0, np.int64))
    #: The most that one of its accelerators can compute, if that is recorded and the same for all.
    peak_flops_per_second: float | None = None
    #: Empty unless the profile is too large to be worked on in one piece.
    shards: tuple[Shard, ...] = ()
    #: In a shard, the index that its first slice has in the whole profile.
    first_slice: int = 0

    def __len__(self) -> int:
        return len(self.lane)

    def shard(self, number: int) -> "Profile":
        """Just one shard's slices, in memory and counted from 0. Its lanes, labels and steps are those of all hosts."""
        slices, links = self.shards[number]
        first = slices.start
        return replace(
            self,
            lane=self.lane[slices],
            label=self.label[slices],
            start_ns=self.start_ns[slices],
            duration_ns=self.duration_ns[slices],
            launched=self.launched[links] - first,
            launcher=self.launcher[links] - first,
            containers=self.containers[(self.containers >= first) & (self.containers < slices.stop)] - first,
            shards=(),
            first_slice=first,
        )

    def shard_with(self, index: int) -> "Profile":
        """The shard that has this slice, which is the profile itself if it has no shards."""
        having = [number for number, shard in enumerate(self.shards) if index < shard.slices.stop]
        return self.shard(having[0]) if having else self

    def lanes_and_labels(self) -> Iterator[tuple[int, Array, Array]]:
        """For each shard its first slice, and its part of `lane` and of `label`. That reads far less than `shard`."""
        for slices in [shard.slices for shard in self.shards] or [slice(0, len(self))]:
            yield slices.start, self.lane[slices], self.label[slices]

    def with_problem(self, problem: Problem) -> "Profile":
        return replace(self, problems=(*self.problems, problem))

    def steps_of(self, device: Device) -> tuple[Step, ...]:
        return self.device_steps.get(device, self.steps)

    def label_of(self, index: int) -> Label:
        """The label of one slice."""
        return self.labels[self.label[index]]

    def ends_ns(self, slices: Array) -> Array:
        """When each of these slices ended."""
        return self.start_ns[slices] + self.duration_ns[slices]

    def labelled(self, test: Callable[[Label], object]) -> Array:
        """The slices whose label passes a test, but for those on a lane that only repeats others."""
        passes = np.array([bool(test(label)) for label in self.labels], bool)
        if not passes.any():
            return np.empty(0, np.int64)
        repeats = self.repeating_lanes()
        pieces = []
        for first, lane, label in self.lanes_and_labels():
            found = np.flatnonzero(passes.take(label))
            pieces.append(found[~repeats[lane[found]]] + first)
        return join(pieces)

    def slices_of(self, work: Work) -> Array:
        """The slices of one kind, but for those on a lane that only repeats others."""
        return np.flatnonzero(self.work == work)

    def repeating_lanes(self) -> Array:
        """For each lane, whether it only repeats what another holds."""
        return np.array([lane.role == Role.REPEAT for lane in self.lanes], bool)

    @cached_property
    def work(self) -> Array:
        """Each slice's Work, with OTHER for everything on a lane that only repeats."""
        keep = keeper(on_shelf=bool(self.shards))
        return join([keep(self._work_of(lane, label)) for _, lane, label in self.lanes_and_labels()])

    @cached_property
    def kernel_lanes(self) -> Array:
        """The lanes on which any kernel ran."""
        counts = np.zeros(len(self.lanes), np.int64)
        if any(label.work == Work.KERNEL for label in self.labels):
            for _, lane, label in self.lanes_and_labels():
                counts += np.bincount(lane[self._work_of(lane, label) == Work.KERNEL], minlength=len(counts))
        return np.flatnonzero(counts)

    def _work_of(self, lane: Array, label: Array) -> Array:
        work = np.array([each.work for each in self.labels], np.int8).take(label)
        repeats = self.repeating_lanes()
        if repeats.any():
            work[repeats[lane]] = Work.OTHER
        return work
