"""Lists a log directory without reading it, so that its runs can be read a batch at a time, or when asked for."""

from __future__ import annotations

import pickle
import zlib
from collections import defaultdict
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field

from tfinspect.formats.io.folders import Stamp
from tfinspect.formats.layout import run_folder
from tfinspect.formats.profiles.signatures import is_named_as_profile
from tfinspect.logdir.grouping import likely_experiment
from tfinspect.logdir.indexed_runs import IndexedRuns, in_run_order
from tfinspect.logdir.library import Library
from tfinspect.logdir.roots import Root
from tfinspect.logdir.run import Run
from tfinspect.logdir.tree import Folder, walk
from tfinspect.model.problem import Problem

#: A batch takes long enough to be worth sending, and a very large directory has no more batches than this.
_LEAST_BATCH_RUNS = 25
_MOST_BATCHES = 128


@dataclass
class Listed:
    """The folders of what may be a run. Only reading them tells whether it is one."""

    root: Root
    #: The root itself, or if that is a file, the folder that it lies in.
    top_folder: str
    folders: list[Folder] = field(default_factory=list)

    def files(self) -> dict[str, Stamp]:
        return {path: stamp for folder in self.folders for path, stamp in folder.files.items()}

    def profile_bytes(self) -> int:
        return sum(stamp.size for path, stamp in self.files().items() if is_named_as_profile(path))


def list_runs(roots: Sequence[Root]) -> dict[str, Listed]:
    """What may be a run, by the name that it would have, in the order in which a Library finds them."""
    listed: dict[str, Listed] = {}
    for root in roots:
        folders = walk(root.path)
        for folder in folders:
            name = root.run_name(run_folder(folder.relative))
            listed.setdefault(name, Listed(root, folders[0].path)).folders.append(folder)
    return {name: each for name, each in listed.items() if any(it.files or it.problems for it in each.folders)}


class Listing:
    """What `list_runs` gave, in a form that is quick to send: every worker needs all of it, but opens few entries."""

    def __init__(self, listed: Mapping[str, Listed]) -> None:
        from tfinspect.logdir.text_allowance import runs_short_of_allowance  # The search's patterns compile slowly.

        self._entries = {name: pickle.dumps(listed[name]) for name in in_run_order(listed)}
        #: These runs must be read together to come out as they do when all are read.
        self.inseparable = runs_short_of_allowance({name: each.files() for name, each in listed.items()})

    @property
    def names(self) -> Collection[str]:
        """In the order of `State.runs`."""
        return self._entries.keys()

    def entry(self, name: str) -> Listed:
        return pickle.loads(self._entries[name])

    def batches(self, names: Sequence[str]) -> list[list[str]]:
        """Divides these names among batches of whole experiments, so that few runs are read twice."""
        experiments: defaultdict[str | None, list[str]] = defaultdict(list)
        for name in names:
            experiments[None if name in self.inseparable else likely_experiment(name)].append(name)
        size = max(_LEAST_BATCH_RUNS, len(names) / _MOST_BATCHES)
        batches: list[list[str]] = []
        for members in experiments.values():
            if not batches or len(batches[-1]) >= size:
                batches.append([])
            batches[-1] += members
        return batches

    def pack(self) -> bytes:
        return zlib.compress(pickle.dumps(self), level=1)

    @staticmethod
    def unpack(packed: bytes) -> Listing:
        return pickle.loads(zlib.decompress(packed))


class RunsOnDemand(IndexedRuns):
    """The same as the runs of a Library that has read everything, but each is read when it is first asked for.

    To go through all of them reads all of them. It is for one thread.
    """

    def __init__(self, listing: Listing, before_reading: Callable[[list[Listed]], None] | None = None) -> None:
        self._listing = listing
        self._before_reading = before_reading
        self._library = Library([])
        self._read_names: set[str] = set()

    def read(self, names: Collection[str]) -> None:
        """Reads these runs in one go, which in a bucket is much quicker than one by one."""
        wanted = {name for name in names if name in self._listing.names} - self._read_names
        if not wanted:
            return
        if not wanted.isdisjoint(self._listing.inseparable):
            wanted |= self._listing.inseparable
        self._read_names |= wanted
        entries = [self._listing.entry(name) for name in sorted(wanted)]
        if self._before_reading:
            self._before_reading(entries)
        for root, top_folder in {entry.root: entry.top_folder for entry in entries}.items():
            folders = [folder for entry in entries if entry.root == root for folder in entry.folders]
            self._library.add_folders(root, top_folder, folders)
        self._library.read_events()

    def problems_in(self, name: str) -> tuple[Problem, ...]:
        """The problems of a listed folder that is no run."""
        self.read([name])
        return self._library.problems_in(name)

    def possible_names(self) -> Collection[str]:
        return self._listing.names

    def pick(self, names: list[str]) -> dict[str, Run]:
        self.read(names)
        return super().pick(names)

    def __getitem__(self, name: str) -> Run:
        if name not in self._read_names:
            self.read([name])
        return self._library.state.runs[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self.within("."))

    def __len__(self) -> int:
        return len(self.within("."))

    def __bool__(self) -> bool:
        return any(name in self for name in self._listing.names)
