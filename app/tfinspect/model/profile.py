"""The one shape that every trace format is read into."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from enum import IntEnum
from functools import cached_property
from typing import NamedTuple

import numpy as np

from tfinspect.model.columns import Array
from tfinspect.model.hlo import Arena, HloModule
from tfinspect.model.memory import MemoryProfile
from tfinspect.model.problem import Problem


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


class Lane(NamedTuple):
    host: str
    device: str
    name: str
    role: Role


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


class Step(NamedTuple):
    """Steps never overlap. Where the host runs ahead of the device, their bounds follow the device."""

    name: str
    start_ns: int
    end_ns: int
    #: How long before `start_ns` the host began this step.
    lead_ns: int = 0


@dataclass(frozen=True)
class Profile:
    """Slices as columns, in no particular order. Times count from the first event."""

    lanes: tuple[Lane, ...]
    labels: tuple[Label, ...]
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
    modules: Mapping[str, HloModule] = field(default_factory=dict)
    arenas: Mapping[str, tuple[Arena, ...]] = field(default_factory=dict)
    #: Whether this is a step that was run again for its memory, and so says nothing about time.
    replayed: bool = False

    def __len__(self) -> int:
        return len(self.lane)

    def labelled(self, test: Callable[[Label], object]) -> Array:
        """The counted slices whose label passes a test."""
        wanted = np.array([bool(test(label)) for label in self.labels], bool)
        found = np.flatnonzero(wanted[self.label]) if wanted.any() else np.empty(0, np.int64)
        return found[np.array([lane.role != Role.REPEAT for lane in self.lanes], bool)[self.lane[found]]]

    @cached_property
    def work(self) -> Array:
        """Each slice's Work, with OTHER for everything on a lane that only repeats."""
        work = np.array([label.work for label in self.labels], np.int8)[self.label]
        repeats = np.array([lane.role == Role.REPEAT for lane in self.lanes], bool)
        if repeats.any():
            work[repeats[self.lane]] = Work.OTHER
        return work
