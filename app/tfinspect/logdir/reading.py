"""Shares reading time fairly among the event files and logs that have something new."""

import time
from collections import deque
from collections.abc import Collection, Iterator

from tfinspect.formats.events.records import BLOCK_BYTES
from tfinspect.formats.io.drivers import CONNECTIONS
from tfinspect.formats.io.threads import map_in_threads, repeat_in_threads
from tfinspect.formats.io.urls import is_url
from tfinspect.logdir.cores import usable_cores
from tfinspect.logdir.event_file import EventFile, read_small_files
from tfinspect.logdir.run_index import RunIndex
from tfinspect.logdir.run_logs import OTHER_TEXT_BYTES

#: The files that are read in one go, each with its run's name.
Turn = list[tuple[str, EventFile]]
_MOST_THREADS = min(usable_cores(), 4)
#: With more small files than this, and than large ones, only one thread reads.
_FEW_FILES = 50
_MOST_LARGE_FETCHES = 8


class EventReading:
    """Reads event files in rounds, a block of each, so that no large file holds up the others.

    The files that are least behind go first. After a call that ran out of time, those that have waited longest do, so
    that no crowd of small files holds up a large one either.
    """

    def __init__(self) -> None:
        self._longest_waiting_first = False

    def read(self, indexes: Collection[RunIndex], deadline: float, changed: set[str]) -> bool:
        """Reads until the deadline, adds the names of the runs it read to `changed`, and returns whether more waits."""
        queue = deque(_in_turns(self._waiting(indexes)))
        threads = _useful_threads(queue)
        repeat_in_threads(lambda: _read_next(queue, changed) and time.monotonic() <= deadline, threads)
        if queue:
            self._longest_waiting_first = not self._longest_waiting_first
        return bool(queue)

    def _waiting(self, indexes: Collection[RunIndex]) -> list[tuple[str, EventFile]]:
        files = [(index.name, file) for index in indexes for file in index.event_files.values() if file.pending]
        files.sort(key=lambda pair: pair[1].unread_bytes)
        if self._longest_waiting_first:
            files.sort(key=lambda pair: pair[1].last_read)
        return files


def _useful_threads(turns: Collection[Turn]) -> int:
    """NumPy lets go of the GIL for most of a whole block's time. Over small files, threads only hinder each other."""
    large = sum(sum(file.unread_bytes for _, file in turn) >= BLOCK_BYTES for turn in turns)
    if remote := sum(is_url(turn[0][1].path) for turn in turns):  # These mostly wait, and a large one holds much.
        return min(remote, CONNECTIONS if large <= _MOST_LARGE_FETCHES else _MOST_LARGE_FETCHES)
    small = len(turns) - large
    return min(large, _MOST_THREADS) if small <= max(large, _FEW_FILES) else 1


def _in_turns(files: list[tuple[str, EventFile]]) -> Iterator[Turn]:
    """Each file by itself, but small and new ones that follow each other together, as many as make a block."""
    together: Turn = []
    together_bytes = 0
    for run_name, file in files:
        if together and (together_bytes >= BLOCK_BYTES or not file.is_small_and_new):
            yield together
            together, together_bytes = [], 0
        if file.is_small_and_new:
            together.append((run_name, file))
            together_bytes += file.unread_bytes
        else:
            yield [(run_name, file)]
    if together:
        yield together


def _read_next(queue: deque[Turn], changed: set[str]) -> bool:
    """Reads the next turn's files, if any. They are out of the queue meanwhile, so no two threads have one."""
    try:
        turn = queue.popleft()
    except IndexError:
        return False
    changed.update(run_name for run_name, _ in turn)
    if len(turn) > 1:
        read_small_files([file for _, file in turn])
    else:
        turn[0][1].read_block()
    queue.extend([(run_name, file)] for run_name, file in turn if file.pending)
    return True


class LogSearching:
    """Searches logs for out-of-memory failures, the smallest file first."""

    def __init__(self) -> None:
        #: How much text that doesn't look like a log may still be searched, until nothing waits any more.
        self._allowed_bytes = OTHER_TEXT_BYTES

    def search(self, indexes: Collection[RunIndex], deadline: float, changed: set[str]) -> bool:
        """Searches until the deadline, adds the names of changed runs to `changed`, and returns whether more waits."""
        in_buckets = [index for index in indexes if index.logs.waiting and is_url(index.path)]
        groups = [[index for index in indexes if not is_url(index.path)], *([index] for index in in_buckets)]
        map_in_threads(lambda group: self._search_in_turn(group, deadline, changed), groups, CONNECTIONS)
        if any(index.logs.waiting for index in indexes):
            return True
        self._allowed_bytes = OTHER_TEXT_BYTES
        return False

    def _search_in_turn(self, indexes: list[RunIndex], deadline: float, changed: set[str]) -> None:
        """Searches these runs' logs one after another. Each call gets on by at least a block."""
        waiting = [(size, path, index) for index in indexes for path, size in index.logs.waiting.items()]
        for _, path, index in sorted(waiting, key=lambda item: item[:2]):
            logs = index.logs
            cost_bytes = logs.plan(path, self._allowed_bytes)
            self._allowed_bytes -= cost_bytes
            while path in logs.waiting:
                shows_otherwise = logs.search_block(path)
                if shows_otherwise or (index.is_shown_as_loading and not logs.waiting):
                    changed.add(index.name)
                if time.monotonic() > deadline:
                    return
