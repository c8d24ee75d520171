"""Runs the script as a child, for a command that has work left when the script has ended. For POSIX only.

A container ends with its command, so the upload of a script that was killed needs a command that is still there.
To whoever started it, the command still stands for the script: it passes signals on, and ends as the script did.
"""

import os
import resource
import signal
import subprocess
import sys
import traceback
from collections.abc import Callable
from contextlib import suppress
from typing import NoReturn

from tfinspect.capture.watcher.main import JOB_SIGNALS

#: Ctrl-Z stops the whole job by itself.
_PASSED_ON = {signal.Signals[name] for name in JOB_SIGNALS} - {signal.SIGTSTP}
#: A terminal or a scheduler signals every process of a job, and the script must not get such a signal twice. So this
#: bystander is asked whether it has got the signal too. It inherits them blocked. If the command is killed, which
#: can't be passed on, the bystander kills the script. It carries our arguments, so that `pkill -f train.py` finds
#: it too.
_BYSTANDER = """
import os, signal, sys, time
while asked := os.read(0, 1):
    time.sleep(0.05)
    has_it = asked[0] in signal.sigpending()
    if has_it:
        signal.sigwait([asked[0]])
    os.write(1, bytes([has_it]))
os.kill(int(sys.argv[1]), signal.SIGKILL)
"""


def run_as_child(become_script: Callable[[], NoReturn], on_signal: Callable[[], None]) -> int:
    """Returns the script's exit code, or its signal's number negated. After that, only Ctrl-C interrupts us."""
    awaited = _PASSED_ON | {signal.SIGCHLD}
    signal.signal(signal.SIGCHLD, lambda *_: None)  # Without a handler, a system may drop it.
    mask = signal.pthread_sigmask(signal.SIG_BLOCK, awaited)
    script = os.fork()
    if script == 0:
        try:
            signal.pthread_sigmask(signal.SIG_SETMASK, mask)
            become_script()
        except Exception:
            traceback.print_exc()
        finally:
            os._exit(1)
    command = [sys.executable, "-I", "-S", "-c", _BYSTANDER, str(script), *sys.argv[1:]]
    pipe = subprocess.PIPE
    with subprocess.Popen(command, bufsize=0, stdin=pipe, stdout=pipe, stderr=subprocess.DEVNULL) as bystander:
        while (code := _code_if_ended(script)) is None:
            number = signal.sigwait(awaited)
            if number != signal.SIGCHLD:
                if not _has_got(bystander, number) or os.getpgid(script) != os.getpgrp():
                    os.kill(script, number)
                on_signal()
        bystander.kill()
    if signal.SIGINT in signal.sigpending():  # This one was meant for the script.
        signal.sigwait([signal.SIGINT])
    signal.pthread_sigmask(signal.SIG_UNBLOCK, [signal.SIGINT])
    return code


def end_like(code: int) -> NoReturn:
    """Ends this process with that exit code, or by that signal."""
    if code >= 0:
        sys.exit(code)
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))  # Ours would replace the script's core dump.
    if -code != signal.SIGKILL:
        signal.signal(-code, signal.SIG_DFL)
    signal.pthread_sigmask(signal.SIG_UNBLOCK, [-code])
    signal.raise_signal(-code)
    sys.exit(128 - code)  # A container's first process can't be ended by its own signal.


def _code_if_ended(script: int) -> int | None:
    """It collects every child that has ended, since a container's first process inherits the orphans."""
    while True:
        pid, status = os.waitpid(-1, os.WNOHANG)
        if pid == script:
            return os.waitstatus_to_exitcode(status)
        if pid == 0:
            return None


def _has_got(bystander: "subprocess.Popen[bytes]", number: int) -> bool:
    assert bystander.stdin
    assert bystander.stdout
    with suppress(OSError):
        bystander.stdin.write(bytes([number]))
        return bystander.stdout.read(1) == b"\x01"
    return False
