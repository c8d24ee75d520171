"""Collects slices from any trace format and puts them on one time axis."""

from array import array

import numpy as np

from tfinspect.formats.memory_builder import MemoryBuilder
from tfinspect.model.columns import Interner
from tfinspect.model.problem import Problem
from tfinspect.model.profile import Label, Lane, Profile, Step


class ProfileBuilder:
    """Times are nanoseconds on any clock; `build` shifts them so that the first event is at 0."""

    def __init__(self) -> None:
        self.lane: Interner[Lane] = Interner()
        self.label: Interner[Label] = Interner()
        self.memory = MemoryBuilder()
        self.problems: list[Problem] = []
        self._rows = array("q")

    def add(self, lane: int, label: int, start_ns: int, duration_ns: int) -> None:
        self._rows.extend((lane, label, start_ns, max(duration_ns, 0)))

    def build(self, step_name: str) -> Profile:
        lane, label, start_ns, duration_ns = np.frombuffer(self._rows, np.int64).reshape(-1, 4).T
        origin_ns = int(start_ns.min()) if len(lane) else 0
        memory = self.memory.build(origin_ns)
        ends = [start_ns + duration_ns - origin_ns, *(allocator.time_ns for allocator in memory.allocators)]
        end_ns = max(int(times.max(initial=0)) for times in ends)
        return Profile(
            self.lane.values(),
            self.label.values(),
            lane.astype(np.int32),
            label.astype(np.int32),
            start_ns - origin_ns,
            duration_ns.copy(),
            end_ns,
            (Step(step_name, 0, end_ns),),
            memory,
            tuple(self.problems),
        )
