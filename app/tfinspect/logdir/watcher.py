"""Keeps a library up to date: at once where the system announces changes, and by a slow poll everywhere."""

import logging
import os
import threading
import time

from tfinspect.formats.io.folders import exists
from tfinspect.formats.io.urls import is_url
from tfinspect.logdir.library import Library, State
from tfinspect.model.problem import Problem

#: Nothing announces a log directory that doesn't exist yet, and looking for it costs next to nothing.
_MISSING_ROOT_SECONDS = 0.5
_READ_SLICE_SECONDS = 0.25
#: Polls that find nothing may take this share of a core. To keep to it, the wait is stretched, by this factor at most.
_IDLE_SHARE, _MOST_STRETCH = 0.005, 3
_log = logging.getLogger(__name__)


def poll_wait(poll_seconds: float, wasted_seconds: float) -> float:
    """The wait until the next poll, after one that took this much CPU time to find nothing."""
    return min(max(poll_seconds, wasted_seconds / _IDLE_SHARE), poll_seconds * _MOST_STRETCH)


class Watcher:
    """Runs the thread that updates a library. It always polls too, since NFS and Docker Desktop announce nothing."""

    def __init__(self, library: Library, poll_seconds: float, use_events: bool = True) -> None:
        self._library = library
        self._poll_seconds = poll_seconds
        self._use_events = use_events
        self._wake = threading.Event()
        self._stopping = threading.Event()
        self._lock = threading.Lock()
        #: The folders that the system has announced a change in.
        self._changed: set[str] = set()
        #: The event files that a request has found to be other than what was read.
        self._distrusted: set[str] = set()
        self._next_poll = 0.0
        self._state_after_poll: State | None = None
        self._watched: set[str] = set()
        self._listeners: list[tuple[threading.Thread, threading.Event]] = []
        self._thread = threading.Thread(target=self._run, name="tfinspect-loader", daemon=True)

    def start(self) -> None:
        self._thread.start()

    def stop(self) -> None:
        self._stopping.set()
        self._wake.set()
        self._thread.join(2)
        for thread, stop in self._listeners:
            stop.set()
            thread.join(1)

    def read_again(self, path: str) -> None:
        """Has an event file read afresh. Any thread may call this."""
        with self._lock:
            self._distrusted.add(path)
        self._wake.set()

    def _run(self) -> None:
        while not self._stopping.is_set():
            self._wake.clear()
            is_behind = False
            try:
                is_behind = self._catch_up()
            except Exception:  # One bad moment must not end live updates for good.
                _log.exception("Reading the log directory failed; trying again at the next poll")
            if not is_behind:
                seconds = self._next_poll - time.monotonic()
                self._wake.wait(min(seconds, _MISSING_ROOT_SECONDS) if self._missing_folders() else seconds)

    def _catch_up(self) -> bool:
        """Lists what has changed and reads for a moment. Returns whether there is more to read."""
        with self._lock:
            changed, self._changed = self._changed, set()
            distrusted, self._distrusted = self._distrusted, set()
        for path in distrusted:
            self._library.read_again(path)
        if time.monotonic() >= self._next_poll:
            self._poll()
        elif changed:
            self._library.scan(changed)
        if any(map(exists, self._missing_folders())):
            self._library.scan()
        is_behind = self._library.read_events(_READ_SLICE_SECONDS)
        # A new watch lists every folder once more, which would hold up the first reading of a large sweep.
        if self._watched or not is_behind:
            self._listen_to(self._library.real_folders())
        return is_behind

    def _missing_folders(self) -> list[str]:
        """The local log directories that don't exist yet. To look for one in a bucket costs as much as a poll."""
        return [path for path in self._library.state.missing_roots if not is_url(path)]

    def _poll(self) -> None:
        began = time.thread_time()
        try:
            self._library.scan()
        finally:
            found_nothing = self._library.state is self._state_after_poll
            wasted_seconds = time.thread_time() - began if found_nothing else 0
            self._next_poll = time.monotonic() + poll_wait(self._poll_seconds, wasted_seconds)
            self._state_after_poll = self._library.state

    def _listen_to(self, folders: set[str]) -> None:
        # Each folder is watched by itself: a recursive watch would follow symlinks without our guard against loops.
        if not self._use_events or folders == self._watched:
            return
        for _, stop in self._listeners:
            stop.set()
        self._listeners = [listener for listener in self._listeners if listener[0].is_alive()]
        self._watched = folders
        if folders:
            stop = threading.Event()
            thread = threading.Thread(target=self._listen, args=(folders, stop), name="tfinspect-watch", daemon=True)
            self._listeners.append((thread, stop))
            thread.start()

    def _listen(self, folders: set[str], stop: threading.Event) -> None:
        import watchfiles

        changes = watchfiles.watch(
            *folders,
            watch_filter=None,
            debounce=200,
            step=50,
            stop_event=stop,
            rust_timeout=500,
            yield_on_timeout=True,
            force_polling=False,
            recursive=False,
            ignore_permission_denied=True,
        )
        unseen = folders  # Whatever happened between the listing and the start of this watch.
        try:
            for batch in changes:
                if any(change == watchfiles.Change.deleted and path in folders for change, path in batch):
                    # A folder that is made again under the same name needs a new watch.
                    self._watched, unseen = set(), folders
                changed = unseen | {os.path.dirname(path) for _, path in batch}
                if changed:
                    self._announce(changed)
                unseen = set()
        except (FileNotFoundError, RuntimeError):  # A folder went away, or a name that isn't UTF-8 appeared.
            if not stop.wait(_MISSING_ROOT_SECONDS):
                self._watched = set()
                self._announce(folders)
        except OSError as error:
            self._use_events = False
            message = (
                f"The system doesn't announce changes here ({error}), so new data shows only when it is polled "
                f"for, every {self._poll_seconds:g} s or more."
            )
            remedy = "On Linux, raise fs.inotify.max_user_watches."
            self._library.notices = [Problem(self._library.roots[0].path, message, "note", remedy=remedy)]

    def _announce(self, folders: set[str]) -> None:
        with self._lock:
            self._changed |= folders
        self._wake.set()
