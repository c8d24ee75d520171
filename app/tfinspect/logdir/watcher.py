"""Keeps a library up to date: at once where the system announces changes, and by a slow poll everywhere."""

import logging
import os
import threading
import time

from tfinspect.logdir.library import Library
from tfinspect.model.problem import Problem

POLL_SECONDS = 5.0
_MISSING_ROOT_POLL_SECONDS = 0.5
_READ_SLICE_SECONDS = 0.25
_log = logging.getLogger(__name__)


class Watcher:
    """NFS and Docker Desktop mounts announce nothing, which is why the poll is always on."""

    def __init__(self, library: Library, poll_seconds: float = POLL_SECONDS, use_events: bool = True) -> None:
        self._library = library
        self._poll_seconds = poll_seconds
        self._use_events = use_events
        self._wake = threading.Event()
        self._stopping = threading.Event()
        self._lock = threading.Lock()
        self._changed: set[str] = set()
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

    def _run(self) -> None:
        next_poll = 0.0
        while not self._stopping.is_set():
            self._wake.clear()
            with self._lock:
                changed, self._changed = self._changed, set()
            behind = False
            try:
                if time.monotonic() >= next_poll:
                    next_poll = time.monotonic() + self._poll_seconds
                    self._library.scan()
                    if self._library.state.missing_roots:
                        next_poll = min(next_poll, time.monotonic() + _MISSING_ROOT_POLL_SECONDS)
                elif changed:
                    self._library.scan(changed)
                self._listen_to(self._library.real_folders())
                behind = self._library.read_events(_READ_SLICE_SECONDS)
            except Exception:  # One bad moment must not end live updates for good.
                _log.exception("Reading the log directory failed; trying again at the next poll")
            if not behind:
                self._wake.wait(next_poll - time.monotonic())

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
                if unseen := unseen | {os.path.dirname(path) for _, path in batch}:
                    self._announce(unseen)
                if any(change == watchfiles.Change.deleted and path in folders for change, path in batch):
                    self._watched = set()  # A folder that is made again under the same name needs a new watch.
                unseen = set()
        except FileNotFoundError:
            self._watched = set()
        except (OSError, RuntimeError) as error:
            self._use_events = False
            message = (
                f"The system doesn't announce changes here ({error}), so new data shows every "
                f"{self._poll_seconds:g} s. On Linux, raise fs.inotify.max_user_watches."
            )
            self._library.notices = [Problem(self._library.roots[0].path, message, "note")]

    def _announce(self, folders: set[str]) -> None:
        with self._lock:
            self._changed |= folders
        self._wake.set()
