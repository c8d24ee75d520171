"""The training process's side of the watcher: it starts that process, and sends it messages.

No method raises or waits for long. Where no watcher can be started, they all do nothing.
"""

import os
import re
import sys
import threading
import time
from contextlib import suppress
from pathlib import Path

from tfinspect.capture.launch.folder import RunFolder
from tfinspect.capture.summing_up import detached
from tfinspect.capture.upload import staging
from tfinspect.capture.watcher.beat import Beat
from tfinspect.capture.watcher.messages import Closing, JournalPath, Message, Opening, VisibleGpus, encode
from tfinspect.model.journal import Start

#: Its arguments are the pipe's descriptor, the pidfd or -1, and the folders to find packages in.
_PROGRAM = """# tfinspect's watcher
import sys
pipe, pidfd, *folders = sys.argv[1:]
sys.path[:] = [*filter(None, sys.path), *folders]
sys.modules["tensorflow"] = None
from tfinspect.capture.watcher.main import main
main(int(pipe), int(pidfd))
"""
_MOST_WAIT_SECONDS = 0.2
_PR_SET_PTRACER = 0x59616D61
#: These libraries name a tracer themselves, so that their processes can copy each other's memory.
_NAMES_A_TRACER = re.compile(rb"/lib(mpi|uc[st]|fabric|psm)")


class WatcherLink:
    """Starts a watcher for this process.

    `folder` is where it writes if the process is killed before it has a journal. With `is_loud`, it tells of a stall
    or a death on this process's stderr.
    """

    def __init__(self, start: Start, folder: RunFolder | None, is_loud: bool) -> None:
        self._lock = threading.Lock()
        #: The pipe's ends. We keep the one for reading too, so that writing to a dead watcher brings no SIGPIPE.
        self._ends: tuple[int, ...] = ()
        self._identity: tuple[int, int] | None = None
        #: What the pipe had no room for.
        self._unsent = b""
        self._visible_gpus = os.environ.get(VisibleGpus.VARIABLE)
        #: The watcher's process id, if there is one.
        self.pid: int | None = None
        if os.name != "posix" or getattr(sys, "frozen", False):  # A frozen program would start the training again.
            return
        try:
            read_end = self._open_pipe()
            self._send(Opening(start, folder, is_loud))
            self.pid = _start_watcher(read_end, is_loud)
        except Exception:
            self.forget()
            return
        with suppress(Exception):
            _allow_tracing_by(self.pid)

    def tell_path(self, path: str) -> None:
        """Says that the journal's file exists now. Until then the watcher keeps its entries, and creates nothing."""
        self._send(JournalPath(path))

    def beat(self, beat: Beat) -> None:
        """The beat is dropped if the watcher is not keeping up."""
        if (visible := os.environ.get(VisibleGpus.VARIABLE)) != self._visible_gpus:
            self._visible_gpus = visible
            self._send(VisibleGpus(visible))
        self._send(beat)

    def close(self, is_process_ending: bool) -> None:
        """If the process is ending, the watcher stays to record its exit code. Otherwise it leaves at once."""
        self._send(Closing(is_process_ending))
        if self._lock.acquire(timeout=_MOST_WAIT_SECONDS):
            try:
                deadline = time.monotonic() + _MOST_WAIT_SECONDS
                while self._unsent and time.monotonic() < deadline:
                    time.sleep(0.01)
                    self._flush()
                self.forget()
            finally:
                self._lock.release()

    def forget(self) -> None:
        """Closes the descriptors and says nothing, as a forked child must."""
        ends, self._ends = self._ends, ()
        for end in ends:
            if self._is_ours(end):
                with suppress(OSError):
                    os.close(end)

    def _open_pipe(self) -> int:
        """Returns the end for reading."""
        self._ends = tuple(map(detached.above_streams, os.pipe()))
        self._identity = _identity_of(self._ends[0])
        os.set_blocking(self._ends[1], False)
        return self._ends[0]

    def _is_ours(self, descriptor: int) -> bool:
        """The script may have closed a descriptor, and opened a file of its own under that number."""
        try:
            return _identity_of(descriptor) == self._identity
        except OSError:
            return False

    def _send(self, message: Message) -> None:
        if not self._ends or not self._lock.acquire(timeout=_MOST_WAIT_SECONDS):
            return
        try:
            with suppress(Exception):
                if not (self._unsent and isinstance(message, Beat)):
                    self._unsent += encode(message)
                self._flush()
        finally:
            self._lock.release()

    def _flush(self) -> None:
        ends = self._ends
        if not (ends and all(map(self._is_ours, ends))):
            self._unsent = b""
            self.forget()
            return
        with suppress(OSError):  # The pipe is full.
            self._unsent = self._unsent[os.write(ends[1], self._unsent) :]


def _identity_of(descriptor: int) -> tuple[int, int]:
    status = os.fstat(descriptor)
    return status.st_dev, status.st_ino


def _start_watcher(pipe: int, is_loud: bool) -> int:
    """Returns its id. Python gets `-S` and none of its usual variables, so no sitecustomize or .pth file runs."""
    pidfd = -1
    with suppress(AttributeError, OSError):  # Only Linux has them. Opened here, it serves even if we die at once.
        pidfd = detached.above_streams(os.pidfd_open(os.getpid()))
    command = [sys.executable, "-S", "-c", _PROGRAM, str(pipe), str(pidfd), *detached.package_folders()]
    environment = {
        name: value
        for name, value in os.environ.items()
        if not name.startswith("PYTHON") or name in ("PYTHONHOME", "PYTHONDONTWRITEBYTECODE", "PYTHONPYCACHEPREFIX")
    }
    # An upload waits for the watcher to close this, and so gets the record of our death.
    upload_lock = staging.lock_for_watcher()
    handed_over = [descriptor for descriptor in (pidfd, upload_lock) if descriptor is not None and descriptor >= 0]
    try:
        return detached.start_beside(command, environment, [pipe, *handed_over], is_loud)
    finally:
        for descriptor in handed_over:
            os.close(descriptor)


def _allow_tracing_by(pid: int) -> None:
    """Lets the watcher read our stacks with py-spy. Yama may allow that only to ancestors and one named process."""
    if Path("/proc/sys/kernel/yama/ptrace_scope").read_text().strip() != "1":
        return
    if not _NAMES_A_TRACER.search(Path("/proc/self/maps").read_bytes()):
        import ctypes

        ctypes.CDLL(None).prctl(_PR_SET_PTRACER, *map(ctypes.c_ulong, (pid, 0, 0, 0)))
