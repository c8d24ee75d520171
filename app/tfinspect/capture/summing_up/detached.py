"""Starts a process that the training script does not see as its child."""

import os
import signal
import subprocess
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO

import tfinspect


def start(command: list[str], stdin: IO[bytes] | None = None) -> IO[bytes]:
    """Starts a command in the background, and returns its output. Its stderr is dropped.

    A shell starts it and ends at once, so the script's `os.wait` never finds it. It has a session of its own, so the
    terminal's Ctrl-C does not reach it.
    """
    if sys.platform == "win32":
        flags = subprocess.CREATE_NEW_PROCESS_GROUP
    else:
        flags = 0
        # A shell gives a background job no stdin, so ours is passed on by way of descriptor 3.
        command = ["/bin/sh", "-c", 'exec 3<&0; "$@" <&3 3<&- &', "sh", *command]
    with _without_sigchld():
        process = subprocess.Popen(
            command,
            stdin=stdin or subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            start_new_session=True,
            creationflags=flags,
        )
        if sys.platform != "win32":
            process.wait()
    assert process.stdout
    return process.stdout


def start_beside(command: list[str], environment: dict[str, str], descriptors: list[int], has_stderr: bool) -> int:
    """Starts a command as `start` does, and returns its process id. It is for POSIX only.

    The command inherits these descriptors, and our stderr if it is to have one.
    """
    with _without_sigchld():
        shell = subprocess.run(
            ["/bin/sh", "-c", '"$@" >/dev/null & echo $!', "sh", *command],
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=None if has_stderr else subprocess.DEVNULL,
            env=environment,
            pass_fds=descriptors,
            start_new_session=True,
        )
    return int(shell.stdout)


def above_streams(descriptor: int) -> int:
    """Moves a descriptor away from 0, 1 and 2, which it gets if the script has closed one of its streams."""
    import fcntl

    try:
        return fcntl.fcntl(descriptor, fcntl.F_DUPFD_CLOEXEC, 3)
    finally:
        os.close(descriptor)


def package_folders() -> list[str]:
    """Our `sys.path` without the script's folder and the current one, whose modules could hide a library's."""
    script = getattr(sys.modules.get("__main__"), "__file__", None) or "."
    users = {os.path.realpath("."), os.path.dirname(os.path.realpath(script))}
    folders = [os.path.abspath(entry) for entry in sys.path if os.path.realpath(entry) not in users]
    return [*folders, str(Path(tfinspect.__file__).parent.parent)]


@contextmanager
def _without_sigchld() -> Iterator[None]:
    """Keeps the shell's end from the script's handler, which still hears of its own children that end meanwhile."""
    handler = signal.getsignal(signal.SIGCHLD) if hasattr(os, "waitid") else None
    if not callable(handler) or threading.current_thread() is not threading.main_thread():
        yield
        return
    signal.signal(signal.SIGCHLD, signal.SIG_DFL)
    try:
        yield
    finally:
        signal.signal(signal.SIGCHLD, handler)
        with suppress(ChildProcessError):
            if os.waitid(os.P_ALL, 0, os.WEXITED | os.WNOHANG | os.WNOWAIT):
                signal.raise_signal(signal.SIGCHLD)
