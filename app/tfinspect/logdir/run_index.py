"""Keeps track of the files of one run as they change, and sums them up as a Run."""

import os
from collections import Counter
from collections.abc import Iterable
from dataclasses import replace
from typing import NamedTuple

from tfinspect.formats import registry
from tfinspect.formats.checkpoints.companions import Companions, is_companion
from tfinspect.formats.events.reader import Offload
from tfinspect.formats.events.summaries import GRAPH_PLUGINS, SCALARS
from tfinspect.formats.format import Format
from tfinspect.formats.grouping import Group, RunFiles
from tfinspect.formats.io.files import until_unreplaced
from tfinspect.formats.io.folders import Stamp, threads_for
from tfinspect.formats.io.threads import map_in_threads
from tfinspect.formats.io.urls import is_url
from tfinspect.formats.layout import PROJECTOR_CONFIG
from tfinspect.formats.profiles.captures import attach_replays
from tfinspect.formats.profiles.signatures import is_named_as_profile
from tfinspect.logdir.event_file import EventFile, Series
from tfinspect.logdir.remote_event_file import RemoteEventFile
from tfinspect.logdir.run import Run
from tfinspect.logdir.run_logs import RunLogs
from tfinspect.model.names import natural_key
from tfinspect.model.problem import InputError, Problem
from tfinspect.model.source import Extent, Source


class _Identity(NamedTuple):
    """What a file is, or why it is refused. It is None for a file of no format, which may be a log."""

    found: Format | registry.Stream | Problem | None
    #: For a graph, its number of nodes.
    nodes: int | None = None


class RunIndex:
    """One folder that may be a run. Each of its files is an event file, of some format, refused, or perhaps a log."""

    def __init__(self, name: str, path: str, alone: bool, offload: Offload | None) -> None:
        """`alone` says that the user named one file, not a folder."""
        self.name = name
        self.path = path
        self.event_files: dict[str, EventFile] = {}
        self.logs = RunLogs(alone)
        #: Whether its last snapshot said that files were still being read.
        self.is_shown_as_loading = False
        self._alone = alone
        self._offload = offload
        self._stamps: dict[str, Stamp] = {}
        #: The name of each recognised file's format.
        self._formats: dict[str, str] = {}
        self._node_counts: dict[str, int] = {}
        self._refused: dict[str, Problem] = {}
        self._folder_problems: list[Problem] = []
        self._companions = Companions(path, {})

    @property
    def holds_anything(self) -> bool:
        """Whether the folder is a run."""
        if self.event_files or self._formats or self._companions.shards or self.logs.sources:
            return True
        return any(map(is_named_as_profile, self._refused))

    def update(self, stamps: dict[str, Stamp], problems: list[Problem]) -> bool:
        """Takes in a fresh listing of the run's folders, and returns whether anything that we show has changed."""
        has_changed = problems != self._folder_problems
        self._folder_problems = problems
        for path in self._stamps.keys() - stamps.keys():
            has_changed |= self._forget(path)
            has_changed |= self.logs.forget(path)
        unknown = []
        for path, stamp in stamps.items():
            if path in self.event_files:
                self.event_files[path].note(stamp)
            elif self._stamps.get(path) != stamp or self._was_unreachable(path):
                has_changed |= self._forget(path)
                if not _is_side_file(path):
                    unknown.append(path)
        for path, found in zip(unknown, map_in_threads(_identify, unknown, threads_for(self.path)), strict=True):
            has_changed |= self._take_in(path, stamps[path], found)
        self._stamps = stamps
        if has_changed:
            self._companions = Companions(self.path, stamps)
        return has_changed

    def _forget(self, path: str) -> bool:
        """Drops what was known of a file, and returns whether the run showed anything because of it."""
        mattered = _is_side_file(path) or path in self._companions.shards
        for known in (self.event_files, self._formats, self._refused, self._node_counts):
            if known.pop(path, None) is not None:
                mattered = True
        return mattered

    def _was_unreachable(self, path: str) -> bool:
        is_unanswered = path in self._refused and self._refused[path].code == "unchecked"
        return is_unanswered or self.logs.was_unreachable(path)

    def _take_in(self, path: str, stamp: Stamp, identity: _Identity) -> bool:
        """Notes what a new or changed file has turned out to be, and returns whether the run shows it."""
        if identity.found is None:
            self.logs.note(path, stamp)
            return False
        self.logs.forget(path)
        if isinstance(identity.found, Problem):
            self._refused[path] = identity.found
        elif isinstance(identity.found, Format):
            self._formats[path] = identity.found.name
        else:
            follower = RemoteEventFile if is_url(path) else EventFile
            self.event_files[path] = follower(path, stamp, self._offload)
        if identity.nodes is not None:
            self._node_counts[path] = identity.nodes
        return True

    def problems(self) -> list[Problem]:
        return [
            *self._folder_problems,
            *self._refused.values(),
            *(problem for _, file in sorted(self.event_files.items()) for problem in file.problems()),
            *self._companions.problems(listed=self._stamps, recognised=self._formats),
            *self.logs.problems(),
        ]

    def snapshot(self) -> Run:
        """The run as it is now."""
        files = sorted(self.event_files.values(), key=lambda file: (file.reader.first_time or 0, file.path))
        series, plugins = _series_and_plugins(files)
        sources = _with_unique_names([source for file in files for source in file.sources] + self._file_sources())
        projector_config = os.path.join(self.path, PROJECTOR_CONFIG)
        has_projector = projector_config in self._stamps
        if has_projector:
            plugins["projector"] += 1
        self.is_shown_as_loading = any(file.pending for file in files) or bool(self.logs.waiting)
        return Run(
            name=self.name,
            path=self.path,
            revision=os.urandom(6).hex(),
            last_write=self._last_write(sources),
            loading=self.is_shown_as_loading,
            series=series,
            scalars={tag: sum(part.count for part in parts) for tag, parts in sorted(series.items())},
            plugins=plugins,
            sources=sources,
            current_checkpoint=self._companions.current,
            projector_config=projector_config if has_projector else None,
            problems=tuple(self.problems()),
            files=(*self.event_files, *self._formats, *self.logs.sources),
            hparams=tuple(event for file in files for event in file.reader.hparams),
        )

    def _last_write(self, sources: Iterable[Source]) -> float:
        """The time in the events if there is one, since that survives a copy and a file's own time often doesn't."""
        in_events = [file.reader.last_time for file in self.event_files.values() if file.reader.last_time]
        of_sources = [source.time for source in sources]
        return max(in_events or of_sources or [stamp.time for stamp in self._stamps.values()])

    def _file_sources(self) -> list[Source]:
        """The sources that are files of their own, rather than inside an event file."""
        groups = registry.group_files(RunFiles(self._formats, self._alone))
        sources = [self._source(file_format, group) for file_format, group in groups]
        return [*attach_replays(sources), *self.logs.sources.values()]

    def _source(self, file_format: Format, group: Group) -> Source:
        extents = []
        for path in group.paths:
            stamp = self._stamps[path]
            # A checkpoint's shards are part of its version, so that it is read again when they arrive.
            version = hash((stamp, *sorted(self._companions.shards.get(path, []))))
            extents.append(Extent(path, 0, stamp.size, version))
        time = max(self._stamps[path].time for path in group.paths)
        nodes = self._node_counts.get(group.paths[0])
        return Source(file_format.kind, file_format.name, group.name, time, tuple(extents), nodes)


def _identify(path: str) -> _Identity:
    def look() -> _Identity:
        found = registry.identify(path)
        return _Identity(found, found.count_nodes(path) if isinstance(found, Format) and found.count_nodes else None)

    try:
        return until_unreplaced(look)
    except InputError as error:
        return _Identity(error.as_problem())


def _is_side_file(path: str) -> bool:
    """Whether a file matters to the run without being listed or searched."""
    return is_companion(path) or os.path.basename(path) == PROJECTOR_CONFIG


def _series_and_plugins(files: list[EventFile]) -> tuple[dict[str, tuple[Series, ...]], Counter[str]]:
    """Each scalar tag's series, and the number of tags that each other plugin has."""
    declared = {(tag, plugin) for file in files for tag, plugins in file.reader.plugins.items() for plugin in plugins}
    series: dict[str, tuple[Series, ...]] = {}
    for file in files:
        for tag, points in file.series.items():
            # In a damaged file, the one value that named the plugin may be among those lost.
            if (tag, SCALARS) in declared or file.reader.damaged:
                series[tag] = (*series.get(tag, ()), points)
            else:
                declared.add((tag, "no plugin"))
    return series, Counter(sorted(plugin for _, plugin in declared if plugin not in (SCALARS, *GRAPH_PLUGINS)))


def _with_unique_names(sources: Iterable[Source]) -> tuple[Source, ...]:
    """Sorts sources oldest first, and adds `~2` and so on to a name that is taken.

    A graph that was written again is listed once, under its first name and at its latest time.
    """
    named: dict[object, Source] = {}
    uses: Counter[tuple[str, str]] = Counter()
    for source in sorted(sources, key=lambda source: (source.time, natural_key(source.name))):
        identity = source.digest or source.extents
        if earlier := named.pop(identity, None):
            name = earlier.name
        else:
            uses[source.kind, source.name] += 1
            count = uses[source.kind, source.name]
            name = source.name if count == 1 else f"{source.name}~{count}"
        named[identity] = source if name == source.name else replace(source, name=name)
    return tuple(named.values())
