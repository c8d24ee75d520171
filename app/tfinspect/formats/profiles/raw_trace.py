"""Collects slices on processes and threads, as Chrome traces and `local.trace` have them, and makes a profile of them.

What an event means depends on who wrote the trace, and that shows only in the names of its processes and threads. Those
may come after the events. So the events are kept as they are, and get their lanes and labels at the end.
"""

import os
import re
from array import array
from collections.abc import Hashable, Mapping
from typing import Any, NamedTuple

import numpy as np

from tfinspect.formats.profiles.captures import HostSource
from tfinspect.formats.profiles.profile_builder import CORRELATION_BITS, ProfileBuilder
from tfinspect.formats.profiles.profiler_labels import device_role, is_stream
from tfinspect.formats.profiles.raw_trace_labels import (
    DEVICE_CATEGORIES,
    LABEL_ARGUMENTS,
    RawEvent,
    exported_label,
    profiler_label,
    timeline_label,
)
from tfinspect.formats.profiles.step_stats_labels import classify_lanes
from tfinspect.model.columns import Array, Interner, distinct_rows
from tfinspect.model.profile import Label, Lane, Profile, Role, Work
from tfinspect.model.source import Source

# Names of processes.
_OF_TENSORFLOW = re.compile(r"/(host|device|job):")
_OF_TIMELINE = re.compile("/.* Compute")
_OF_STEP_STATS = re.compile(r"/job:|/(device:)?[cg]pu:\d+(/| \()|/[cg]pu:\d+$", re.IGNORECASE)
_OF_ACCELERATOR = re.compile(r"/device:((?!CPU|CUSTOM)\S+)")
_CORRELATION_LIMIT = 1 << CORRELATION_BITS
_NUMBERS_A_SLICE = 5


class _Thread(NamedTuple):
    """A thread of the trace. Its ids are text here, since one file may give them both as numbers and as text."""

    host: str
    pid: str
    tid: str

    @property
    def process(self) -> tuple[str, str]:
        return self.host, self.pid


class RawTrace:
    """The events and the names of one trace, which may have a file for each host."""

    def __init__(self) -> None:
        self.builder = ProfileBuilder()
        self._host = ""
        # These hold the fields of `_Thread` and of `RawEvent` as plain tuples, which are quicker to make.
        self._threads: Interner[tuple[str, Hashable, Hashable]] = Interner()
        self._events: Interner[tuple[str, str, tuple[tuple[str, str], ...], bool]] = Interner()
        #: For each slice: its thread, event, start, duration and correlation id.
        self._slices = array("q")
        self._process_names: dict[tuple[str, str], str] = {}
        self._thread_names: dict[_Thread, str] = {}
        self._exported_lanes: dict[_Thread, Lane] = {}

    def begin_file(self, path: str, several: bool) -> None:
        """Says which file the next events come from. If there are `several`, each is a host and is named after it."""
        self._host = os.path.basename(path).partition(".trace")[0] if several else ""

    def name_process(self, pid: Hashable, name: str) -> None:
        self._process_names[self._host, str(pid)] = name

    def name_thread(self, pid: Hashable, tid: Hashable, name: str, exported: Lane | None = None) -> None:
        """Names a thread. Our own export also says which lane it was `exported` from."""
        thread = _Thread(self._host, str(pid), str(tid))
        self._thread_names[thread] = name.strip()
        if exported:
            self._exported_lanes[thread] = exported

    def add(
        self,
        pid: Hashable,
        tid: Hashable,
        name: str,
        category: str,
        arguments: Mapping[str, Any],
        start_ns: int,
        duration_ns: int,
    ) -> None:
        """Adds one slice."""
        kept_arguments = tuple([(key, str(value)) for key, value in arguments.items() if key in LABEL_ARGUMENTS])
        correlation = arguments.get("correlation") or arguments.get("correlation_id") or 0
        if not isinstance(correlation, int):
            correlation = int(correlation) if str(correlation).isdecimal() else 0
        thread = self._threads((self._host, pid, tid))
        event = self._events((name, category, kept_arguments, correlation != 0))
        self._slices.fromlist([thread, event, start_ns, duration_ns, correlation % _CORRELATION_LIMIT])

    def build(self, source: Source) -> Profile:
        """The profile. A trace that was made from step stats holds one step, which gets the source's name."""
        slices = np.frombuffer(self._slices, np.int64).reshape(-1, _NUMBERS_A_SLICE)
        thread_id, event_id, start_ns, duration_ns, correlation = slices.T
        threads = [_Thread(host, str(pid), str(tid)) for host, pid, tid in self._threads.values()]
        events = [RawEvent(*fields) for fields in self._events.values()]
        # A label depends only on the thread and the event, so it is worked out once for each distinct pair.
        pair_table = np.column_stack([thread_id, event_id])
        pair_id, examples = distinct_rows(pair_table)
        pairs = [(threads[thread], events[event]) for thread, event in pair_table[examples].tolist()]

        step_stats_lanes = self._step_stats_lanes(threads)
        lanes = self._thread_lanes(threads, pairs) | step_stats_lanes | self._exported_lanes
        labels = [self._label(thread, event, lanes[thread], thread in step_stats_lanes) for thread, event in pairs]
        is_unknown = self._is_from_unknown_program(threads, labels)
        if is_unknown:
            labels = [_as_op(label) for label in labels]

        lane_column = np.array([self.builder.lane(lanes[thread]) for thread in threads], np.int32)[thread_id]
        label_column = np.array([self.builder.label(label) for label in labels], np.int32)[pair_id]
        if step_stats_lanes:
            self._relabel_peer_copies(lane_column, label_column, start_ns, duration_ns)
        self.builder.add_columns(lane_column, label_column, start_ns, duration_ns, correlation)
        if isinstance(source, HostSource):
            is_plain = not (step_stats_lanes or self._exported_lanes or (is_unknown and labels))
            return self.builder.build_host(stands_alone=is_plain)
        return self.builder.build(one_step=source.name if step_stats_lanes else None)

    def _process_name(self, thread: _Thread) -> str:
        return self._process_names.get(thread.process, "")

    def _thread_name(self, thread: _Thread) -> str:
        return self._thread_names.get(thread) or f"thread {thread.tid}"

    def _step_stats_lanes(self, threads: list[_Thread]) -> dict[_Thread, Lane]:
        """The lanes of the threads that stem from step stats.

        `timeline.Timeline` makes a process of each of their lanes, and spreads its slices over several threads.
        """
        processes = {thread: self._process_name(thread) for thread in threads}
        lane_names = {
            thread: name.removesuffix(" Compute") for thread, name in processes.items() if _OF_TIMELINE.fullmatch(name)
        }
        if not lane_names:  # TensorFlow 2.0's profiler keeps the names of step stats for its GPU lanes.
            lane_names = {
                thread: name
                for thread, name in processes.items()
                if _OF_STEP_STATS.match(name) and "/host:" not in name
            }
        lanes = classify_lanes(lane_names.values())
        return {thread: lanes[name] for thread, name in lane_names.items()}

    def _thread_lanes(self, threads: list[_Thread], pairs: list[tuple[_Thread, RawEvent]]) -> dict[_Thread, Lane]:
        """A lane for each thread. Where two would be the same, the later one gets its ids added to its name."""
        with_device_work = {thread for thread, event in pairs if event.category.lower() in DEVICE_CATEGORIES}
        with_streams = {thread.process for thread in threads if is_stream(self._thread_name(thread))}
        lanes: dict[_Thread, Lane] = {}
        taken: set[Lane] = set()
        for thread in threads:
            lane = self._thread_lane(thread, thread in with_device_work, thread.process in with_streams)
            if lane in taken:
                lane = lane._replace(name=f"{lane.name} ({thread.pid}/{thread.tid})")
            else:
                taken.add(lane)
            lanes[thread] = lane
        return lanes

    def _thread_lane(self, thread: _Thread, has_device_work: bool, process_has_streams: bool) -> Lane:
        process, name = self._process_name(thread), self._thread_name(thread)
        if has_device_work:  # PyTorch's process id is the number of the GPU.
            return Lane(thread.host, f"GPU:{thread.pid}", name, Role.STREAM)
        if accelerator := _OF_ACCELERATOR.search(process):
            return Lane(thread.host, accelerator[1], name, device_role(process, name, process_has_streams))
        if "/host:" in process:
            return Lane(thread.host, "Host", name, Role.THREAD)
        return Lane(thread.host, process or f"process {thread.pid}", name, Role.THREAD)

    def _label(self, thread: _Thread, event: RawEvent, lane: Lane, is_from_step_stats: bool) -> Label:
        if thread in self._exported_lanes:
            return exported_label(event)
        if is_from_step_stats:
            return timeline_label(lane, event)
        return profiler_label(lane, event)

    def _is_from_unknown_program(self, threads: list[_Thread], labels: list[Label]) -> bool:
        """Whether the trace is neither ours nor TensorFlow's, and has nothing that we know to be an op."""
        is_from_tensorflow = any(_OF_TENSORFLOW.search(self._process_name(thread)) for thread in threads)
        has_ops = any(label.work == Work.OP for label in labels)
        return not (self._exported_lanes or is_from_tensorflow or has_ops)

    def _relabel_peer_copies(self, lane: Array, label: Array, start_ns: Array, duration_ns: Array) -> None:
        """Changes `label` for the copies from one device to another.

        In Timeline's traces they lose their `:MEMCPYDtoD` and look like kernels. But only a copy has a twin on its
        device's `memcpy` lane, with the same name and times.
        """
        lanes, labels = self.builder.lane.values(), self.builder.label.values()

        def identity(row: int) -> tuple[object, ...]:
            own_lane = lanes[lane[row]]
            return own_lane.host, own_lane.device, labels[label[row]].title, start_ns[row], duration_ns[row]

        on_memcpy_lane = np.array([item.name == "memcpy" for item in lanes])[lane]
        copies = {identity(row) for row in np.flatnonzero(on_memcpy_lane).tolist()}
        is_kernel = np.array([item.work == Work.KERNEL for item in labels])[label]
        starts_with_a_copy = np.isin(start_ns, start_ns[on_memcpy_lane])
        for row in np.flatnonzero(is_kernel & starts_with_a_copy).tolist():
            if identity(row) in copies:
                label[row] = self.builder.label(labels[label[row]]._replace(work=Work.COPY, kernel="MEMCPYDtoD"))


def _as_op(label: Label) -> Label:
    """Counts a slice of an unknown program as an op, so that the table of ops has something to show."""
    if label.work == Work.OTHER and not label.step:
        return label._replace(work=Work.OP, op=label.title)
    return label
