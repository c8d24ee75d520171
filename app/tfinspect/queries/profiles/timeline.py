"""Questions that the timeline asks: its tracks, what to draw on the screen, one slice's details, and the next match.

A slice is known by its index in the profile, and a row by its number, counted from the top through all tracks.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np

from tfinspect.analysis.names import ops_of
from tfinspect.analysis.profiles import timeline_search
from tfinspect.analysis.profiles.activity import BusyShares, busy_shares
from tfinspect.analysis.profiles.devices import is_collective
from tfinspect.analysis.profiles.launches import launched_from, launches_of
from tfinspect.analysis.profiles.op_rows import PhaseName
from tfinspect.analysis.profiles.op_table import op_places
from tfinspect.analysis.profiles.timeline import (
    RowView,
    Timeline,
    Track,
    count_hidden,
    lay_out,
    only_labels,
    viewport,
)
from tfinspect.model.columns import Integers
from tfinspect.model.profile import Label, Profile, Role, Work
from tfinspect.queries.profiles.lines import profile_lines
from tfinspect.queries.profiles.opening import ALL_THE_TIME, OpenProfile, TimeChoice, open_profile
from tfinspect.queries.source.calls import calls_of
from tfinspect.queries.workspace import Workspace

RoleName = Literal["thread", "executor", "stream", "repeat"]
WorkName = Literal["op", "kernel", "copy", "other", "noise"]
_ROLE_NAMES: dict[Role, RoleName] = {
    Role.THREAD: "thread",
    Role.EXECUTOR: "executor",
    Role.STREAM: "stream",
    Role.REPEAT: "repeat",
}
_WORK_NAMES: dict[Work, WorkName] = {
    Work.OP: "op",
    Work.KERNEL: "kernel",
    Work.COPY: "copy",
    Work.OTHER: "other",
    Work.NOISE: "noise",
}
#: The overview strip cuts the profile into this many stretches.
_STRIP_STRETCHES = 1200
_MOST_LAUNCHES = 50


@dataclass(frozen=True)
class TimelineChoice:
    """Which timeline a question is about. Rows are numbered differently in each."""

    run: str | None = None
    profile: str | None = None
    #: Whether it also has the lanes that repeat others, and thread pool noise.
    everything: bool = False


@dataclass(frozen=True)
class Search:
    """The slices that match the first of these that is given."""

    #: A part of their name, type or kernel.
    text: str = ""
    #: Their op, layer or scope.
    node: str = ""
    #: The line of the user's code that made their op.
    file: str = ""
    line: int = 0


NO_SEARCH = Search()


@dataclass(frozen=True)
class Screen:
    """What there is room to draw: these rows, in so many pixels of `pixel_ns` each, from a time on."""

    rows: Sequence[int]
    start_ns: int
    pixel_ns: int
    pixels: int


@dataclass(frozen=True)
class TimelineTrack(Track):
    """The rows of one lane, and what the lane is."""

    host: str
    device: str
    name: str
    role: RoleName


@dataclass(frozen=True)
class TimelineTracks:
    tracks: list[TimelineTrack]
    #: How many slices are shown only with `everything`.
    hidden_slices: int
    busy: BusyShares


@dataclass(frozen=True)
class SliceLabel:
    """What a slice is."""

    title: str
    #: The op that it belongs to and that op's type, or empty.
    op: str
    type: str
    work: WorkName
    is_collective: bool


@dataclass(frozen=True)
class RowSlices:
    """What to draw of one row. Each column has a value for each pixel in which slices start, about the longest."""

    row: int
    slice: Integers
    #: How many slices start in the pixel.
    count: Integers
    start_ns: Integers
    duration_ns: Integers
    #: A key of the answer's `labels`.
    label: Integers


@dataclass(frozen=True)
class ScreenSlices:
    rows: list[RowSlices]
    #: The same for just the matches of the search.
    marked: list[RowSlices]
    labels: dict[int, SliceLabel]
    #: How many matches the whole profile has, or null without a search.
    matches: int | None


@dataclass(frozen=True)
class LocatedSlice(SliceLabel):
    """A slice, and where the timeline has it."""

    index: int
    start_ns: int
    duration_ns: int
    #: Null if it is hidden.
    row: int | None


@dataclass(frozen=True)
class SliceDetails(LocatedSlice):
    """All that is known of a slice."""

    kernel: str
    #: Whatever else the profiler recorded about it.
    detail: str
    #: Whether its op was worked out, because XLA dropped the name.
    inferred: bool
    layer: str | None
    phase: PhaseName | None
    host: str
    device: str
    lane: str
    role: RoleName
    launched_by: list[LocatedSlice]
    launches: list[LocatedSlice]


@dataclass(frozen=True)
class ChosenSlice:
    #: Null if there is no such slice.
    slice: SliceDetails | None
    #: Its position among the matches of the search's text, in time order. Null without a text, or if it is no match.
    place: int | None
    #: Whether it begins in the chosen steps or range.
    is_in_chosen_time: bool


@dataclass(frozen=True)
class NextSlice:
    """A match of a search, and its place among all the matches in time order. All is null if there are none."""

    index: int | None
    place: int | None
    #: The op that it belongs to, or empty.
    op: str | None


def tracks(workspace: Workspace, chosen: TimelineChoice) -> TimelineTracks:
    """The lanes and their rows, and how busy the host and the devices were over time."""
    opened, timeline = _open(workspace, chosen)
    described = []
    for track in timeline.tracks:
        lane = opened.profile.lanes[track.lane]
        role = _ROLE_NAMES[lane.role]
        described.append(TimelineTrack(**vars(track), host=lane.host, device=lane.device, name=lane.name, role=role))
    hidden_slices = opened.derived(count_hidden)
    return TimelineTracks(described, hidden_slices, opened.derived(busy_shares, _STRIP_STRETCHES))


def slices_on_screen(
    workspace: Workspace, chosen: TimelineChoice, screen: Screen, search: Search = NO_SEARCH
) -> ScreenSlices:
    """For each row and pixel of a screen, the longest slice and a count."""
    opened, timeline = _open(workspace, chosen)
    profile = opened.profile
    matches = _matches(workspace, opened, chosen, search)
    rows = _rows_on_screen(profile, timeline, screen)
    marked = _rows_on_screen(profile, matches, screen) if matches else []
    is_used = np.zeros(len(profile.labels), bool)
    for row in rows + marked:
        is_used[row.label] = True
    labels = {number: _slice_label(profile.labels[number]) for number in np.flatnonzero(is_used).tolist()}
    return ScreenSlices(rows, marked, labels, len(matches.slice) if matches else None)


def one_slice(
    workspace: Workspace,
    chosen: TimelineChoice,
    index: int | None = None,
    search: Search = NO_SEARCH,
    time: TimeChoice = ALL_THE_TIME,
) -> ChosenSlice:
    """The slice with this index. Without one, the longest match of the search, if possible in the chosen time."""
    opened, timeline = _open(workspace, chosen)
    window = time.window(opened.profile)
    if index is None:
        matches = _matches(workspace, opened, chosen, search)
        index = timeline_search.most_telling(opened.profile, matches, window) if matches else None
    if index is None or index >= len(opened.profile):
        return ChosenSlice(None, None, False)
    with_text = _matches(workspace, opened, chosen, search) if search.text else None
    place = timeline_search.place_of(with_text, index) if with_text else None
    is_in_chosen_time = timeline_search.begins_in(opened.profile, index, window)
    return ChosenSlice(_details(opened, timeline, index), place, is_in_chosen_time)


def next_match(
    workspace: Workspace,
    chosen: TimelineChoice,
    search: Search,
    current: int | None = None,
    time_ns: int = 0,
    forward: bool = True,
) -> NextSlice:
    """The match after or before the slice `current`, or if that is no match, after or before a time."""
    opened = open_profile(workspace, chosen.run, chosen.profile)
    matches = _matches(workspace, opened, chosen, search)
    found = timeline_search.neighbour(matches, current, time_ns, forward) if matches else None
    if not found:
        return NextSlice(None, None, None)
    return NextSlice(found.slice, found.place, opened.profile.label_of(found.slice).op)


def _open(workspace: Workspace, chosen: TimelineChoice) -> tuple[OpenProfile, Timeline]:
    opened = open_profile(workspace, chosen.run, chosen.profile)
    return opened, opened.derived(lay_out, chosen.everything)


def _matches(workspace: Workspace, opened: OpenProfile, chosen: TimelineChoice, search: Search) -> Timeline | None:
    """The timeline with just a search's matches, or None without a search. It is kept, since each pan asks again."""
    if not (search.text or search.node or search.line):
        return None
    timeline = opened.derived(lay_out, chosen.everything)
    lines = None if search.text or search.node else profile_lines(workspace, opened)

    def find(profile: Profile) -> Timeline:
        if lines:
            calls = calls_of(opened, lines)
            return only_labels(calls.profile, timeline, calls.labels_at(search.file, search.line))
        if search.text:
            return timeline_search.with_text(profile, timeline, search.text)
        return timeline_search.of_ops(profile, timeline, ops_of(search.node, opened.derived(op_places)))

    return opened.store.remember(opened.source, (search, chosen.everything, lines and lines.key), find)


def _rows_on_screen(profile: Profile, timeline: Timeline, screen: Screen) -> list[RowSlices]:
    views = viewport(timeline, screen.rows, screen.start_ns, screen.pixel_ns, screen.pixels)
    return [_row_slices(profile, view) for view in views]


def _row_slices(profile: Profile, view: RowView) -> RowSlices:
    return RowSlices(
        row=view.row,
        slice=view.slice,
        count=view.count,
        start_ns=profile.start_ns[view.slice],
        duration_ns=profile.duration_ns[view.slice],
        label=profile.label[view.slice],
    )


def _slice_label(label: Label) -> SliceLabel:
    return SliceLabel(label.title, label.op, label.op_type, _WORK_NAMES[label.work], is_collective(label))


def _located(profile: Profile, timeline: Timeline, index: int) -> LocatedSlice:
    return LocatedSlice(
        **vars(_slice_label(profile.label_of(index))),
        index=index,
        start_ns=int(profile.start_ns[index]),
        duration_ns=int(profile.duration_ns[index]),
        row=timeline_search.row_of(profile, timeline, index),
    )


def _details(opened: OpenProfile, timeline: Timeline, index: int) -> SliceDetails:
    profile = opened.profile
    label = profile.label_of(index)
    lane = profile.lanes[profile.lane[index]]
    place = opened.derived(op_places).get(label.op)
    launched = launched_from(profile, index)[:_MOST_LAUNCHES]
    return SliceDetails(
        **vars(_located(profile, timeline, index)),
        kernel=label.kernel,
        detail=label.detail,
        inferred=label.inferred,
        layer=place.layer if place else None,
        phase=place.phase.value if place else None,
        host=lane.host,
        device=lane.device,
        lane=lane.name,
        role=_ROLE_NAMES[lane.role],
        launched_by=[_located(profile, timeline, launch) for launch in launches_of(profile, index).tolist()],
        launches=[_located(profile, timeline, work) for work in launched.tolist()],
    )
