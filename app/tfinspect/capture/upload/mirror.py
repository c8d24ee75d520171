"""Keeps a bucket's copy of a staging folder up to date: it decides when each file is uploaded.

No object is ever deleted: if something clears the staging folder, the bucket has the only copy.
"""

import math
import os
import re
import shutil
import tempfile
import time
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass

from tfinspect.capture.console import reason_of
from tfinspect.capture.upload import claims
from tfinspect.capture.upload.places import Places
from tfinspect.capture.upload.staging import Staging
from tfinspect.formats.io import folders, remote_writing
from tfinspect.formats.io.folders import Stamp
from tfinspect.model.problem import InputError

#: The files that are only appended to, and can be read however far they have come.
_GROWING = re.compile(r".*tfevents.*|.*\.(journal|numerics|log)")
#: What is written under another name and then moved into place, by us or by TensorFlow.
_UNFINISHED = re.compile(r"\..*|.*\.tempstate\d+")
#: Any other file is taken to be whole once it has stayed so for this long.
_SETTLING_SECONDS = 1.5
_LEAST_PAUSE_SECONDS = 2.0
_BYTES_A_SECOND = 128 << 10
_GROWTH_WORTH_SENDING = 1.25
_LONGEST_RETRY_SECONDS = 30


def is_worth_sending(size: int, sent_size: int, seconds_since: float) -> bool:
    """Whether a file that has changed is uploaded again, which means all of it, since nothing can be appended.

    The uploads for growth add up to at most five times the file's last size, and the others to `_BYTES_A_SECOND`.
    """
    if seconds_since < _LEAST_PAUSE_SECONDS:
        return False
    return size >= sent_size * _GROWTH_WORTH_SENDING or seconds_since >= size / _BYTES_A_SECOND


@dataclass
class _File:
    #: Its path in the run.
    path: str
    #: What it is like here, and since when.
    stamp: Stamp
    changed_at: float
    #: What it was like when it was last uploaded, and when that was.
    sent: Stamp | None = None
    sent_at: float = -math.inf
    work: Future[Stamp] | None = None
    #: Why the last try has failed, and when the next is due.
    failure: str = ""
    retry_at: float = 0.0
    retry_seconds: float = 1.0

    @property
    def is_behind(self) -> bool:
        return self.stamp != self.sent

    @property
    def is_growing(self) -> bool:
        return bool(_GROWING.fullmatch(os.path.basename(self.path)))

    @property
    def turn(self) -> int:
        """A checkpoint is found by its index, and that by the file `checkpoint`, so these come after the data."""
        if os.path.basename(self.path) == "checkpoint":
            return 2
        return 1 if self.path.endswith(".index") else 0


class Mirror:
    """`look` never waits for a request. Large files have threads of their own, so they hold no small one up."""

    def __init__(self, staging: Staging, say: Callable[[str], None]) -> None:
        self._staging, self._say = staging, say
        self.places = Places(staging, say)
        self._files: dict[str, _File] = {}
        self._small, self._large = ThreadPoolExecutor(4), ThreadPoolExecutor(2)
        self._has_warned = False
        self._progress_at = 0.0
        self._renewal: Future[None] | None = None
        self._renewed_at = time.monotonic()
        #: Why the upload is not complete, after `finish` has given up.
        self.failure = ""

    def look(self, is_final: bool = False) -> None:
        """Starts whatever is due. With `is_final` nothing is written any more, so nothing needs to settle."""
        now = time.monotonic()
        self._take_results(now)
        stamps = dict(self._stamps())
        self._files = {path: file for path, file in self._files.items() if file.work or path in stamps}
        for path, stamp in sorted(stamps.items()):
            file = self._files.setdefault(path, _File(path, stamp, now))
            if stamp != file.stamp:
                file.stamp, file.changed_at = stamp, now
        for file in self._files.values():
            if file.is_behind and not file.work and now >= file.retry_at and self._is_due(file, now, is_final):
                threads = self._large if file.stamp.size > remote_writing.PART_BYTES else self._small
                file.work = threads.submit(self._upload, file, file.stamp)
        if self._renewal_is_due(now):
            self._renewal, self._renewed_at = self._small.submit(self.places.claims.renew), now

    def hurry(self) -> None:
        """Has the next look send every file that is behind, since the machine may be about to go."""
        for file in self._files.values():
            file.sent_at, file.retry_at, file.retry_seconds = -math.inf, 0.0, 1.0

    def finish(self, patience_seconds: float) -> bool:
        """Sends the rest, and returns whether all is there. It gives up when nothing but failures came for so long."""
        self.hurry()
        self._progress_at = time.monotonic()
        self.look(is_final=True)
        while any(file.work or file.is_behind for file in self._files.values()):
            time.sleep(0.05)
            self._take_results(time.monotonic())
            if not self._failures() or time.monotonic() - self._progress_at <= patience_seconds:
                self.look(is_final=True)
            elif not any(file.work for file in self._files.values()):  # A large file's last try may take long.
                self.failure = self._failures()[0]
                return False
        self.close()
        self.places.claims.release()
        return True

    def close(self) -> None:
        """Waits for the requests that are under way, and starts no others."""
        for threads in (self._small, self._large):
            threads.shutdown(cancel_futures=True)

    def _stamps(self) -> Iterator[tuple[str, Stamp]]:
        """Raises if a folder can't be read, since its files would otherwise be taken for uploaded."""
        unvisited = [self.places.folder]
        while unvisited:
            for entry in folders.entries_in(unvisited.pop()):
                if _UNFINISHED.fullmatch(entry.name):
                    continue
                if entry.is_folder():
                    unvisited.append(entry.path)
                elif stamp := entry.stamp():
                    yield os.path.relpath(entry.path, self.places.folder), stamp

    def _is_due(self, file: _File, now: float, is_final: bool) -> bool:
        if not (is_final or file.is_growing or now - file.changed_at >= _SETTLING_SECONDS):
            return False
        beside = [other for other in self._files.values() if os.path.dirname(other.path) == os.path.dirname(file.path)]
        if any(other.is_behind and other.turn < file.turn and not other.is_growing for other in beside):
            return False
        return is_final or not file.sent or is_worth_sending(file.stamp.size, file.sent.size, now - file.sent_at)

    def _renewal_is_due(self, now: float) -> bool:
        return now - self._renewed_at >= claims.RENEWAL_SECONDS and (self._renewal is None or self._renewal.done())

    def _upload(self, file: _File, stamp: Stamp) -> Stamp:
        """Uploads a file, and returns the stamp again. It runs in a thread."""
        url, path = self.places.url_for(file.path), os.path.join(self.places.folder, file.path)
        if stamp.size <= remote_writing.PART_BYTES:
            with open(path, "rb") as opened:
                remote_writing.put_bytes(url, opened.read(stamp.size))
        elif file.is_growing:  # A driver announces the size first, and fails if the file then grows.
            with tempfile.NamedTemporaryFile(prefix=".copy-", dir=self._staging.root) as copy:
                shutil.copyfile(path, copy.name)
                remote_writing.put_file(url, copy.name)
        else:
            remote_writing.put_file(url, path)
        return stamp

    def _take_results(self, now: float) -> None:
        for file in self._files.values():
            if file.work and file.work.done():
                self._note_result(file, file.work, now)

    def _note_result(self, file: _File, work: Future[Stamp], now: float) -> None:
        file.work = None
        try:
            file.sent = work.result()
        except (InputError, OSError) as error:
            file.failure = error.cause if isinstance(error, InputError) else reason_of(error)
            if not isinstance(error, InputError) and not os.path.exists(os.path.join(self.places.folder, file.path)):
                file.failure = ""  # It was deleted since it was seen.
                return
            file.retry_at = now + file.retry_seconds
            file.retry_seconds = min(2 * file.retry_seconds, _LONGEST_RETRY_SECONDS)
            self._warn(file.failure)
            return
        file.sent_at = self._progress_at = now
        file.failure, file.retry_seconds = "", 1.0
        if self._has_warned and not self._failures():
            self._has_warned = False
            self._say(f"uploading to {self.places.plan.url} works again.")

    def _warn(self, failure: str) -> None:
        if not self._has_warned:
            self._has_warned = True
            kept = f"It is tried again, and the run is kept in {self._staging.root} meanwhile."
            self._say(f"warning: an upload to {self.places.plan.url} has failed: {failure}. {kept}")

    def _failures(self) -> list[str]:
        return [file.failure for file in self._files.values() if file.failure]
