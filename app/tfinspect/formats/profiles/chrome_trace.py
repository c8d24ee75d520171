"""Reads Chrome traces: from `timeline.Timeline`, TensorFlow's and PyTorch's profilers, our export, or anything else.

A trace is a JSON list of events, with times in microseconds. An event's phase, `ph`, says what kind it is:

    {"ph": "X", "name": "MatMul", "pid": 1, "tid": 2, "ts": 100, "dur": 40}    a whole slice
    {"ph": "B", "name": "MatMul", "pid": 1, "tid": 2, "ts": 100}               a slice begins, and "E" ends it
    {"ph": "M", "name": "thread_name", "pid": 1, "tid": 2, "args": {"name": "main"}}

This module turns events into slices and names. `raw_trace.py` works out what they mean, and `chrome_memory.py` reads
the events about memory.
"""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterator
from typing import Any, get_args

from tfinspect.formats.io import text
from tfinspect.formats.profiles.captures import has_several_hosts
from tfinspect.formats.profiles.chrome_memory import ChromeMemoryReader
from tfinspect.formats.profiles.json_text import ArrayReader
from tfinspect.formats.profiles.profile_builder import LATEST_NS
from tfinspect.formats.profiles.raw_trace import RawTrace
from tfinspect.model.problem import Problem, ProblemCode
from tfinspect.model.profile import Lane, Profile, Role
from tfinspect.model.source import Source

#: An event as the file has it. Any key may be missing, or may hold a value of the wrong type.
_Event = dict[str, Any]
#: What using such an event may raise.
_MALFORMED = (AttributeError, KeyError, TypeError, ValueError, OverflowError)
_BEGINNING_PHASES = ("B", "b", "S")
_LATEST_US = LATEST_NS // 1000
_EXPORT_VERSION = 1


def load_chrome_trace(source: Source) -> Profile:
    raw = RawTrace()
    for extent in source.extents:
        raw.begin_file(extent.path, has_several_hosts(source))
        _FileReader(raw, extent.path).read()
    return raw.build(source)


class _FileReader:
    """Adds the events of one file to a trace. Those that are malformed are counted and left out."""

    def __init__(self, raw: RawTrace, path: str) -> None:
        self._raw = raw
        self._path = path
        self._memory = ChromeMemoryReader(raw.builder.memory)
        #: The beginnings and ends on each thread, or of each asynchronous operation. They may come in any order.
        self._edges: defaultdict[Hashable, list[tuple[int, _Event]]] = defaultdict(list)
        self._latest_ns = 0
        self._unusable_count = 0
        self._unended_count = 0

    def read(self) -> None:
        reader = ArrayReader(self._text_pieces(), "traceEvents")
        handlers = self._handlers()
        for batch in reader.batches():
            for event in batch:
                try:
                    if handler := handlers.get(event.get("ph")):
                        handler(event)
                except _MALFORMED:
                    self._unusable_count += 1
        for edges in self._edges.values():
            self._pair_edges(edges)
        self._memory.finish()
        if reader.damaged:
            self._raw.builder.note_cut(self._path)
        self._note_odd_events()

    def _handlers(self) -> dict[str, Callable[[_Event], None]]:
        """The method for each phase. Events of other phases, such as the arrows of a flow, are not needed."""
        return {
            "X": self._on_slice,
            **dict.fromkeys(("i", "I"), self._on_instant),
            **dict.fromkeys(("B", "E"), self._on_edge),
            **dict.fromkeys(("b", "e", "S", "F"), self._on_async_edge),
            "M": self._on_metadata,
            "C": self._on_counter,
            **dict.fromkeys(("N", "O", "D"), self._on_object),
        }

    def _text_pieces(self) -> Iterator[str]:
        """The file's text, as far as it can be unpacked."""
        has_begun = False
        try:
            for piece in text.text_pieces(self._path):
                has_begun = True
                yield piece
        except text.DamagedGzipError:
            if not has_begun:
                raise
            self._raw.builder.note_cut(self._path)

    def _on_slice(self, event: _Event) -> None:
        self._add_slice(event, _nanoseconds(event["ts"]), _nanoseconds(event.get("dur", 0)))

    def _on_instant(self, event: _Event) -> None:
        if event.get("name") == "[memory]":
            self._memory.add_pytorch_event(event["args"], _nanoseconds(event["ts"]))
        else:
            self._on_slice(event)

    def _on_edge(self, event: _Event, operation: Hashable = None) -> None:
        """Keeps a beginning or an end until all are known."""
        time_ns = _nanoseconds(event["ts"])
        # `dict` raises now, while this event can still be left out, if its arguments are no mapping.
        checked = {**event, "args": dict(event.get("args") or {})}
        self._edges[event.get("pid", 0), event.get("tid", 0), operation].append((time_ns, checked))
        self._latest_ns = max(self._latest_ns, time_ns)

    def _on_async_edge(self, event: _Event) -> None:
        """An asynchronous operation may end on another thread than it began on, so its category stands for a thread."""
        thread = f"async {event.get('cat', '')}".strip()
        operation = (str(event.get("id", event.get("id2"))), str(event.get("name")))
        self._on_edge({**event, "tid": thread}, operation)

    def _on_metadata(self, event: _Event) -> None:
        kind = event.get("name")
        if kind == "process_name":
            self._raw.name_process(event.get("pid", 0), str(event["args"]["name"]))
        elif kind == "thread_name":
            lane = _exported_lane(event["args"])
            self._raw.name_thread(event.get("pid", 0), event.get("tid", 0), str(event["args"]["name"]), lane)
        elif kind == "tfinspect_problem":
            self._raw.builder.problems.append(_exported_problem(self._path, event["args"]))

    def _on_counter(self, event: _Event) -> None:
        if event.get("cat") == "Memory":
            self._memory.add_counter(event["args"], _nanoseconds(event["ts"]))

    def _on_object(self, event: _Event) -> None:
        if event.get("cat") != "Tensor":
            return
        if event["ph"] == "N":
            self._memory.create_tensor(event, _nanoseconds(event["ts"]))
        elif event["ph"] == "D":
            self._memory.delete_tensor(event, _nanoseconds(event["ts"]))
        else:
            self._memory.describe_tensor(event)

    def _add_slice(self, event: _Event, start_ns: int, duration_ns: int) -> None:
        name = str(event.get("name", ""))
        category = str(event.get("cat", ""))
        arguments = event.get("args") or {}
        self._raw.add(event.get("pid", 0), event.get("tid", 0), name, category, arguments, start_ns, duration_ns)
        self._latest_ns = max(self._latest_ns, start_ns + duration_ns)

    def _pair_edges(self, edges: list[tuple[int, _Event]]) -> None:
        """Makes slices of the beginnings and ends on one thread. An end belongs to the latest open beginning."""
        still_open = []
        for time_ns, event in sorted(edges, key=lambda edge: edge[0]):
            if event["ph"] in _BEGINNING_PHASES:
                still_open.append((time_ns, event))
            elif still_open:
                start_ns, beginning = still_open.pop()
                self._add_slice({**beginning, "args": beginning["args"] | event["args"]}, start_ns, time_ns - start_ns)
            else:
                self._unusable_count += 1
        for start_ns, beginning in still_open:
            self._add_slice(beginning, start_ns, self._latest_ns - start_ns)
        self._unended_count += len(still_open)

    def _note_odd_events(self) -> None:
        problems = self._raw.builder.problems
        if self._unusable_count:
            cause = f"Left out {self._unusable_count:,} events that lack a usable time or thread."
            problems.append(Problem(self._path, cause))
        if self._unended_count:
            cause = f"{self._unended_count:,} events begin but never end, and are drawn to the end of the trace."
            problems.append(Problem(self._path, cause, "note"))


def _nanoseconds(microseconds: Any) -> int:
    """Converts a time. Its fraction is scaled apart from the rest, as a time since 1970 fills a float's digits."""
    number = float(microseconds) if isinstance(microseconds, str) else microseconds
    whole = int(number)
    if abs(whole) > _LATEST_US:
        raise ValueError("an impossible time")
    return whole * 1000 + round((number - whole) * 1000)


def _exported_lane(arguments: dict[str, Any]) -> Lane | None:
    """The lane that our own export wrote beside a thread's name, if there is one."""
    ours = arguments.get("tfinspect")
    if not ours or int(ours["version"]) != _EXPORT_VERSION:
        return None
    return Lane(str(ours["host"]), str(ours["device"]), str(ours["lane"]), Role[ours["role"].upper()])


def _exported_problem(path: str, arguments: dict[str, Any]) -> Problem:
    """A problem that our own export wrote into the trace. `code` and `remedy` are optional."""
    remedy = str(arguments.get("remedy") or "")
    cause = str(arguments["message"]).removesuffix(f" {remedy}")  # A message may end with its remedy.
    code = arguments.get("code", "")
    return Problem(
        path,
        cause,
        severity="note" if arguments["severity"] == "note" else "warning",
        code=code if code in get_args(ProblemCode) else "",
        remedy=remedy,
    )
