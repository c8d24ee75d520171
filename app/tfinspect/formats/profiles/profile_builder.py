"""Collects what the reader of any trace format finds, and makes a `Profile` of it.

A slice is one bar of a timeline: something that ran from one time to another. It lies on a lane, such as a thread or a
GPU stream, and has a label, which says what ran. A reader numbers those two and adds the slice:

    builder = ProfileBuilder()
    builder.add(builder.lane(lane), builder.label(label), start_ns, duration_ns)
    profile = builder.build()
"""

from array import array
from dataclasses import dataclass, fields

import numpy as np

from tfinspect.formats.profiles.memory_builder import MemoryBuilder
from tfinspect.model.columns import Array, Interner
from tfinspect.model.hlo import Arena, HloModule
from tfinspect.model.memory import MemoryProfile
from tfinspect.model.problem import Problem
from tfinspect.model.profile import ON_DEVICE, Label, Lane, Profile, Role, Step

#: Readers keep times below this, so that the sum of two still fits into 64 bits.
LATEST_NS = 1 << 62
#: A correlation id has at most this many bits. The host's number goes above them.
CORRELATION_BITS = 52
#: The types of the columns: lane, label, start and duration.
_COLUMN_TYPES = (np.int32, np.int32, np.int64, np.int64)


@dataclass(frozen=True, kw_only=True)
class HostProfile(Profile):
    """One of several hosts, with what it takes to join it to the others. Its times count from its own first event."""

    #: When that event was, and when its first slice began, on the clock of its file. None if it has none.
    origin_ns: int | None
    first_slice_ns: int | None
    peaks: frozenset[float | None]
    #: False if what its events mean depends on the files of the other hosts.
    stands_alone: bool


def agreed_peak(peaks: set[float | None]) -> float | None:
    """The accelerators' peak, if it is the same for all."""
    return next(iter(peaks)) if len(peaks) == 1 else None


class ProfileBuilder:
    """A profile in the making. Times are nanoseconds on any clock; `build` shifts them so that the first is 0."""

    def __init__(self) -> None:
        self.lane: Interner[Lane] = Interner()
        self.label: Interner[Label] = Interner()
        self.memory = MemoryBuilder()
        self.modules: dict[str, HloModule] = {}
        self.arenas: dict[str, tuple[Arena, ...]] = {}
        self.problems: list[Problem] = []
        #: The accelerators' peaks in floating-point operations a second.
        self.peaks: set[float | None] = set()
        #: The slices that came one by one, as four numbers each.
        self._single_slices = array("q")
        #: The slices that came as columns: the parts of each column, and how many slices they hold.
        self._column_parts: list[list[Array]] = [[np.empty(0, dtype)] for dtype in _COLUMN_TYPES]
        self._slice_count = 0
        #: The parts of two more columns: the slices that have a correlation id, and those ids.
        self._correlated_slices = [np.empty(0, np.int64)]
        self._correlation_ids = [np.empty(0, np.int64)]

    def add(self, lane: int, label: int, start_ns: int, duration_ns: int) -> None:
        """Adds one slice."""
        self._single_slices.extend((lane, label, start_ns, duration_ns))

    def add_columns(
        self, lane: Array, label: Array, start_ns: Array, duration_ns: Array, correlation: Array | None = None
    ) -> None:
        """Adds many slices. A kernel and its launch share a positive `correlation`, which is unique in their host."""
        if correlation is not None:
            rows = np.flatnonzero(correlation > 0)
            self._correlated_slices.append(rows + self._slice_count)
            self._correlation_ids.append(correlation[rows])
        columns = (lane, label, start_ns, np.maximum(duration_ns, 0))
        for parts, column, dtype in zip(self._column_parts, columns, _COLUMN_TYPES, strict=True):
            parts.append(column.astype(dtype, copy=False))
        self._slice_count += len(lane)

    def note_cut(self, path: str) -> None:
        """Lists, once for each file, the problem that only a part of it could be read."""
        cause = "This profile is partial: the file is cut short or damaged, and only what could be read is shown."
        remedy = "If it is still being written, wait; otherwise copy it again."
        problem = Problem(path, cause, code="damaged", remedy=remedy)
        if problem not in self.problems:
            self.problems.append(problem)

    def build(self, one_step: str | None = None) -> Profile:
        """The finished profile. `one_step` names its step, for formats that hold exactly one."""
        columns = self._columns()
        first_slice_ns = _first_ns(columns)
        origin_ns = min(self._first_memory_times_ns(), default=0) if first_slice_ns is None else first_slice_ns
        return self._profile(columns, origin_ns, one_step)

    def build_host(self, stands_alone: bool = True) -> HostProfile:
        """The same for one of several hosts. Another may have begun earlier, so no allocation's time is cut off."""
        columns = self._columns()
        first_slice_ns = _first_ns(columns)
        times_ns = self._first_memory_times_ns() + ([] if first_slice_ns is None else [first_slice_ns])
        origin_ns = min(times_ns, default=None)
        profile = self._profile(columns, origin_ns or 0, one_step=None)
        return HostProfile(
            **{field.name: getattr(profile, field.name) for field in fields(profile)},
            origin_ns=origin_ns,
            first_slice_ns=first_slice_ns,
            peaks=frozenset(self.peaks),
            stands_alone=stands_alone,
        )

    def _columns(self) -> list[Array]:
        single_slices = np.frombuffer(self._single_slices, np.int64).reshape(-1, len(_COLUMN_TYPES))
        self.add_columns(*single_slices.T)
        return list(map(_join_and_clear, self._column_parts))

    def _profile(self, columns: list[Array], origin_ns: int, one_step: str | None) -> Profile:
        lane, label, start_ns, duration_ns = columns
        start_ns -= origin_ns
        memory = self.memory.build(origin_ns)
        end_ns = max(int((start_ns + duration_ns).max(initial=0)), _last_memory_ns(memory))
        launched, launcher = self._match_launches(lane, label)
        return Profile(
            lanes=self.lane.values(),
            labels=self.label.values(),
            lane=lane,
            label=label,
            start_ns=start_ns,
            duration_ns=duration_ns,
            end_ns=end_ns,
            steps=() if one_step is None else (Step(one_step, 0, end_ns),),
            memory=memory,
            launched=launched,
            launcher=launcher,
            problems=tuple(self.problems),
            modules=self.modules,
            arenas=self.arenas,
            peak_flops_per_second=agreed_peak(self.peaks),
        )

    def _first_memory_times_ns(self) -> list[int]:
        return [time for allocator in self.memory.allocators.values() for time in allocator.first_ns()]

    def _match_launches(self, lane: Array, label: Array) -> tuple[Array, Array]:
        """The slices of device work whose launch is known, and those launches. It equals this, with a sort for a dict:

        launch_of = {(its host, its correlation id): slice for each slice on a host thread, the first one winning}
        [(work, launch_of[its host, its correlation id]) for each kernel or copy that has an entry]
        """
        slices = np.concatenate(self._correlated_slices)
        lanes, hosts = self.lane.values(), Interner[str]()
        host_of_lane = np.array([hosts(item.host) for item in lanes], np.int64)
        lane_is_thread = np.array([item.role == Role.THREAD for item in lanes], bool)
        label_is_work = np.array([item.work in ON_DEVICE for item in self.label.values()], bool)

        keys = np.concatenate(self._correlation_ids) ^ (host_of_lane[lane[slices]] << CORRELATION_BITS)
        is_work = label_is_work[label[slices]]
        is_launch = ~is_work & lane_is_thread[lane[slices]]
        if not is_launch.any():
            return np.empty(0, np.int64), np.empty(0, np.int64)
        order = np.argsort(keys[is_launch], kind="stable")
        launches, launch_keys = slices[is_launch][order], keys[is_launch][order]
        nearest = np.minimum(np.searchsorted(launch_keys, keys[is_work]), len(launches) - 1)
        has_launch = launch_keys[nearest] == keys[is_work]
        return slices[is_work][has_launch], launches[nearest[has_launch]]


def _first_ns(columns: list[Array]) -> int | None:
    _, _, start_ns, _ = columns
    return int(start_ns.min()) if len(start_ns) else None


def _last_memory_ns(memory: MemoryProfile) -> int:
    columns = [times for allocator in memory.allocators for times in (allocator.time_ns, allocator.reported_ns)]
    return max((int(times.max(initial=0)) for times in columns), default=0)


def _join_and_clear(parts: list[Array]) -> Array:
    """Joins a column and lets go of its parts, so that only one column at a time is held twice."""
    whole = np.concatenate(parts)
    parts.clear()
    return whole
