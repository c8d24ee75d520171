"""Where the watcher's process begins."""

import os
import signal
from contextlib import suppress

from tfinspect.capture.watcher.voice import Voice

#: A scheduler sends these to every process of a job. The watcher ends when its process has.
JOB_SIGNALS = ("SIGINT", "SIGQUIT", "SIGTERM", "SIGHUP", "SIGUSR1", "SIGUSR2", "SIGALRM", "SIGXCPU", "SIGTSTP")


def stand_aside() -> None:
    """Makes this process deaf to the job's signals, and has it yield to the training."""
    for name in JOB_SIGNALS:
        signal.signal(signal.Signals[name], signal.SIG_IGN)
    with suppress(AttributeError, OSError):  # On Linux, waking up then takes no core away in the middle of a step.
        os.sched_setscheduler(0, os.SCHED_BATCH, os.sched_param(0))


def main(pipe: int, pidfd: int) -> None:
    stand_aside()
    voice = Voice()
    try:
        from tfinspect.capture.watcher.watch import Watch

        Watch(pipe, pidfd, voice).run()
    except Exception as error:
        voice.say([f"warning: the watcher has failed, so a stall or a kill may go untold: {error!r}"])
