"""Finds every run below the roots, and publishes them as a State that never changes.

One thread calls `scan` and `read_events`. Any thread may read `state`, which is replaced whole.
"""

import os
import time
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

from tfinspect.formats.events.reader import Offload
from tfinspect.formats.io.folders import Stamp, is_folder, threads_for
from tfinspect.formats.io.threads import map_in_threads
from tfinspect.formats.io.urls import is_url
from tfinspect.formats.layout import run_folder
from tfinspect.logdir.indexed_runs import ReadRuns, in_run_order
from tfinspect.logdir.reading import EventReading, LogSearching
from tfinspect.logdir.roots import Root
from tfinspect.logdir.run import Run
from tfinspect.logdir.run_index import RunIndex
from tfinspect.logdir.tree import Folder, list_folder, walk
from tfinspect.model.problem import Problem, UnreachableError


@dataclass(frozen=True)
class State:
    """What the log directories held at one moment."""

    runs: Mapping[str, Run] = field(default_factory=dict)
    #: Problems in folders that hold no run.
    problems: tuple[Problem, ...] = ()
    missing_roots: tuple[str, ...] = ()
    #: False until the folders have been listed once.
    scanned: bool = False
    #: The size of the event files and of the logs being searched, and how much of that is still to be read.
    total_bytes: int = 0
    unread_bytes: int = 0
    #: Whether files are still to be searched for an out-of-memory failure, also in folders that are no run yet.
    searching: bool = False


class Library:
    def __init__(self, roots: Sequence[Root], offload: Offload | None = None) -> None:
        """`offload` runs a long parse in another process."""
        self.roots = tuple(roots)
        self.state = State()
        #: Problems with watching itself, listed beside those of the files.
        self.notices: list[Problem] = []
        #: Why a bucket could not be listed just now. Its runs stay as they were last seen.
        self.unreachable: dict[Root, UnreachableError] = {}
        self._offload = offload
        self._folders: dict[Root, list[Folder]] = {}
        #: By the name that the run has, or would have if the folder held anything.
        self._indexes: dict[str, RunIndex] = {}
        self._root_of: dict[str, Root] = {}
        #: The runs that have changed since `state` was published.
        self._changed: set[str] = set()
        self._events = EventReading()
        self._logs = LogSearching()

    def real_folders(self) -> set[str]:
        """The folders in which a change can matter to us, with symlinks resolved."""
        return {path for folders in self._folders.values() for folder in folders for path in folder.real_folders()}

    def scan(self, changed_folders: set[str] | None = None) -> None:
        """Lists everything again, or only these real folders. Event files and logs are noted but not read."""
        for root in self.roots:
            if changed_folders is None or not (is_url(root.path) or self._scan_some(root, changed_folders)):
                self._scan_all(root)
        self._publish()

    def add_folders(self, root: Root, top_folder: str, folders: list[Folder]) -> None:
        """Takes in all the folders of some runs, which were listed elsewhere. It stands in for `scan`."""
        self._folders.setdefault(root, [Folder(top_folder, top_folder, "")])
        self._update_runs(root, folders)

    def problems_in(self, name: str) -> tuple[Problem, ...]:
        """The problems of the folder that has this name as a run, or would have."""
        return self._below_root(name, self._indexes[name].problems())

    def read_again(self, path: str) -> None:
        """Forgets what was read of an event file."""
        for index in self._indexes.values():
            if path in index.event_files:
                index.event_files[path].reset()

    def read_events(self, seconds: float = float("inf"), search_logs: bool = True) -> bool:
        """Reads new events and then searches logs, for about this long, and returns whether more is waiting."""
        deadline = time.monotonic() + seconds
        has_more_events = self._events.read(self._indexes.values(), deadline, self._changed)
        has_more_logs = search_logs and self._logs.search(self._indexes.values(), deadline, self._changed)
        self._publish()
        return has_more_events or has_more_logs

    def _scan_all(self, root: Root) -> None:
        try:
            folders = self._folders[root] = walk(root.path)
        except UnreachableError as error:
            self.unreachable[root] = error
            return
        self.unreachable.pop(root, None)
        names = self._update_runs(root, folders)
        for name in [name for name, owner in self._root_of.items() if owner == root and name not in names]:
            del self._indexes[name], self._root_of[name]
            self._changed.add(name)

    def _scan_some(self, root: Root, changed_folders: set[str]) -> bool:
        """Lists just the changed folders again. It returns False, having done nothing, if one has come or gone."""
        folders = list(self._folders.get(root, ()))
        if not folders or not is_folder(root.path):
            return False
        changed_runs = set()
        for place, folder in enumerate(folders):
            if changed_folders.isdisjoint(folder.real_folders()):
                continue
            folders[place] = list_folder(folder.path, folder.real_path, folder.relative)
            if folders[place].subfolders != folder.subfolders:
                return False
            changed_runs.add(run_folder(folder.relative))
        self._folders[root] = folders
        self._update_runs(root, [folder for folder in folders if run_folder(folder.relative) in changed_runs])
        return True

    def _update_runs(self, root: Root, folders: list[Folder]) -> set[str]:
        """Gives each run the listing of all its folders, and returns the runs' names."""
        stamps: defaultdict[str, dict[str, Stamp]] = defaultdict(dict)
        problems: defaultdict[str, list[Problem]] = defaultdict(list)
        for folder in folders:
            relative = run_folder(folder.relative)
            stamps[relative] |= folder.files
            problems[relative] += folder.problems
        indexes = {relative: self._index_of(root, relative) for relative in stamps}

        def update(relative: str) -> None:
            if indexes[relative].update(stamps[relative], problems[relative]):
                self._changed.add(indexes[relative].name)

        map_in_threads(update, stamps, threads_for(root.path))
        return {index.name for index in indexes.values()}

    def _index_of(self, root: Root, relative: str) -> RunIndex:
        name = root.run_name(relative)
        if name not in self._indexes:
            path = os.path.join(self._top_folder(root), *relative.split("/")) if relative else self._top_folder(root)
            is_one_file = path == os.path.dirname(root.path)
            self._indexes[name] = RunIndex(name, path, is_one_file, self._offload)
            self._root_of[name] = root
        return self._indexes[name]

    def _top_folder(self, root: Root) -> str:
        """The root itself, or if that is a file, the folder that it lies in."""
        return self._folders[root][0].path

    def _publish(self) -> None:
        runs = self._current_runs() if self._changed else self.state.runs
        problems = [*self.notices, *(error.as_problem() for error in self.unreachable.values())]
        for name, index in self._indexes.items():
            if name not in runs:
                problems += self._below_root(name, index.problems())
        files = [file for index in self._indexes.values() for file in index.event_files.values()]
        logs = [index.logs for index in self._indexes.values() if index.logs.waiting]
        state = State(
            runs=runs,
            problems=tuple(problems),
            missing_roots=tuple(root.path for root in self.roots if self._folders.get(root) == []),
            scanned=True,
            total_bytes=sum(file.stamp.size for file in files) + sum(sum(each.waiting.values()) for each in logs),
            unread_bytes=sum(file.unread_bytes for file in files) + sum(each.unsearched_bytes() for each in logs),
            searching=bool(logs),
        )
        # A reader tells that nothing has changed by getting the very same object.
        if self._changed or state != self.state:
            self.state = state
        self._changed = set()

    def _current_runs(self) -> dict[str, Run]:
        """The published runs, with a new snapshot of each that has changed."""
        runs = ReadRuns(self.state.runs)
        for name in self._changed:
            if name in self._indexes and self._indexes[name].holds_anything:
                run = self._indexes[name].snapshot()
                runs[name] = replace(run, problems=self._below_root(name, run.problems))
            else:
                runs.pop(name, None)
        if runs.keys() == self.state.runs.keys():
            return runs
        return ReadRuns((name, runs[name]) for name in in_run_order(runs))

    def _below_root(self, run_name: str, problems: Sequence[Problem]) -> tuple[Problem, ...]:
        """Names each problem's file as runs are named: by its path below the root."""
        root = self._root_of[run_name]
        renamed = []
        for problem in problems:
            relative = os.path.relpath(problem.file, self._top_folder(root)).replace(os.sep, "/")
            renamed.append(replace(problem, file=root.run_name(relative)))
        return tuple(renamed)
