"""Feeds TensorBoard's Python loader, in the child process, with the event files that tfinspect itself finds.

TensorBoard's fast loader is a server that answers every user of the machine, so the Python loader takes its place. Left
alone, that one follows no links, stops reading a file once a later one appears, and checks CRCs in pure Python. So its
search for runs, its reading of their files and its way to keep a point are replaced here.
"""

import inspect
import os
from collections.abc import Generator, Iterator, Sequence
from typing import Any

from tensorboard import data_compat, dataclass_compat
from tensorboard.backend.event_processing import directory_watcher, io_wrapper, plugin_event_accumulator
from tensorboard.compat.proto import event_pb2, tensor_pb2

from tfinspect.logdir.for_tensorboard import EventRecords, find_event_files, named_folders
from tfinspect.logdir.local_copies import ProjectorCopies
from tfinspect.logdir.roots import Root
from tfinspect.model.problem import UnreachableError


def feed_python_loader(roots: Sequence[Root], logdir: str) -> None:
    """Makes every TensorBoard of this process load the runs below these roots, under the names that we give them."""
    finder = _RunFinder(roots, logdir)
    io_wrapper.GetLogdirSubdirectories = finder.find_runs
    plugin_event_accumulator._GeneratorFromPath = lambda run, *options: _RunEvents(finder, run)
    plugin_event_accumulator.TensorEvent = _Point


class _Point:
    """A point that TensorBoard keeps. Its tensor is held as bytes, since a parsed one holds on to 1.5 KB."""

    __slots__ = ("_tensor", "step", "wall_time")

    def __init__(self, wall_time: float, step: int, tensor_proto: Any) -> None:
        self.wall_time = wall_time
        self.step = step
        self._tensor = tensor_proto.SerializeToString()

    @property
    def tensor_proto(self) -> Any:
        return tensor_pb2.TensorProto.FromString(self._tensor)


class _RunFinder:
    """Takes the place of TensorBoard's search for runs, and remembers the files that it saw."""

    def __init__(self, roots: Sequence[Root], logdir: str) -> None:
        self._roots = roots
        self._projector_copies = ProjectorCopies(logdir)
        #: For each run of the last search, the sizes of its event files by their paths.
        self.event_files: dict[str, dict[str, int]] = {}

    def find_runs(self, logdir: str) -> list[str]:
        """Each run as `logdir/NAME`, from which TensorBoard takes its name."""
        try:
            folders = list(named_folders(self._roots))
        except UnreachableError:  # The dashboard says so, and the runs stay as they were.
            return list(self.event_files)
        self._projector_copies.refresh(folders)
        runs = find_event_files(folders)
        self.event_files = {os.path.join(logdir, name): sizes for name, sizes in runs.items()}
        return list(self.event_files)


class _RunEvents:
    """The events of one run, from all of its files."""

    def __init__(self, finder: _RunFinder, run: str) -> None:
        self._finder = finder
        self._run = run
        self._records = EventRecords()
        #: Each tag's first metadata, which TensorFlow leaves out of later events.
        self._metadata: dict[str, Any] = {}
        self._unread = self._new_events()

    def Load(self) -> Iterator[Any]:
        """The events that have not been given yet. TensorBoard may take only the first, and come back for the rest."""
        if inspect.getgeneratorstate(self._unread) == inspect.GEN_CLOSED:
            self._unread = self._new_events()
        return self._unread

    def _new_events(self) -> Generator[Any, None, None]:
        """The events that were written since the last call, in the form that TensorBoard's plugins expect."""
        sizes = self._finder.event_files.get(self._run)
        if sizes is None:
            raise directory_watcher.DirectoryDeletedError(self._run)
        for path, size in sorted(sizes.items()):
            for record in self._records.read_new(path, size):
                try:
                    event = data_compat.migrate_event(event_pb2.Event.FromString(record))
                    events = dataclass_compat.migrate_event(event, self._metadata)
                except Exception:  # Any error would end the one thread that loads all runs.
                    continue
                yield from events
