"""One process of a `tfinspect run`: its options and folder, and what it tells the user when it ends."""

import os
import sys
from collections.abc import Callable
from contextlib import suppress
from itertools import count
from types import FrameType

from tfinspect.capture import schedule
from tfinspect.capture.cluster import this_task
from tfinspect.capture.launch.children import child_folder
from tfinspect.capture.launch.diversion import Diversion
from tfinspect.capture.launch.dumps import LOG_NAME, keep, text_of_error
from tfinspect.capture.launch.settings import Settings
from tfinspect.capture.options import Options
from tfinspect.capture.upload import staging

#: A script that has shown no step after this long is told so, once.
_UNSEEN_SECONDS = 60


class Script:
    #: False for a notebook's cell, after which the process goes on without us.
    is_whole_process = True

    def __init__(self, settings: Settings) -> None:
        self.options = settings.options
        self.folder = settings.folder
        staging.use(self.folder.staging)
        #: Whether the script did anything that we record, or explained not recording.
        self.was_seen = False
        #: Whether the script has started this process, rather than `tfinspect run` itself.
        self.is_child = settings.is_child
        self.pid = os.getpid()
        self.diversion = Diversion(settings.relay) if settings.relay else None
        #: What must be in the run before its findings are worked out. Exit handlers would come too late for that.
        self.before_closing: list[Callable[[], None]] = []
        self._logdir: str | None = None
        self._models = count(1)
        self._earlier_log_size = _size_of_log(self.folder.wanted)
        self._kept_error = ""

    @property
    def has_failed(self) -> bool:
        """Once it ends: whether an exception has ended it."""
        return hasattr(sys, "last_value")

    def become_fork(self) -> None:
        """A fork is a run of its own."""
        self.is_child = True
        self.pid = os.getpid()
        self.diversion = self._logdir = None
        self._models = count(1)

    @property
    def logdir(self) -> str:
        """This process's folder. Asking for it claims it."""
        if self._logdir is None:
            self._logdir = child_folder(self.folder) if self.is_child else self._own_folder()
            if staging.has_ended():
                say(f"warning: the upload has ended with the script, so this process's run stays in {self._logdir}")
        return self._logdir

    def _own_folder(self) -> str:
        task = this_task()  # The script may have set TF_CONFIG itself.
        if task and task.has_peers:
            return self.folder.task_folder(task.name)
        if self.folder.path != self.folder.wanted and not self.folder.task:
            say(f"another run is using {self.folder.wanted}, so this one is recorded in {self.folder.path}")
        return self.folder.path

    def new_model_folder(self) -> str:
        """The folder for a model that begins to train. The first has the process's own."""
        number = next(self._models)
        return self.logdir if number == 1 else os.path.join(self.logdir, f"model_{number}")

    def recording_options(self, logdir: str) -> Options:
        steps = schedule.parse_steps(self.options.steps) if self.options.steps else None
        name = os.path.relpath(logdir, self.folder.path)
        return Options(
            logdir, steps, self.options.timeline, name_prefix="" if name == "." else f"{name}: ", is_launched=True
        )

    def at_end_of_child(self, end: Callable[[], None], is_last: bool = False) -> None:
        """Has `multiprocessing` call this as well, since it ends its processes without Python's exit handlers."""
        utilities = sys.modules.get("multiprocessing.util")
        if self.is_child and utilities:
            utilities.Finalize(None, end, exitpriority=-1 if is_last else 0)

    def note_error(self, error: BaseException | None) -> None:
        """Keeps an out-of-memory error in the run's log. TF_CPP_MIN_LOG_LEVEL can hide the dump, but not this."""
        if error is not None and (text := text_of_error(error)) and text != self._kept_error:
            self._kept_error = text
            keep(self.logdir, text.encode(errors="replace"))

    def note_no_steps(self, seconds: float, frame: FrameType | None) -> bool:
        """Says so if none of the script's processes has shown a step for long. Returns whether that is settled."""
        if seconds < _UNSEEN_SECONDS:
            return False
        if not self.was_seen and not self.folder.path_if_used():
            from tfinspect.capture.whole_run.stacks import users_line

            line = users_line(frame) if frame else None
            where = f", and is at {line.file}:{line.line}" if line else ""
            say(
                f"no step has been seen in {_UNSEEN_SECONDS} s{where}. If the script is already training, it does so "
                "in a way that we can't see: put each step inside tfinspect.profile()'s step()."
            )
        return True

    def end(self) -> None:
        """Ends the journal, gives the real streams back, and has the last word."""
        if os.getpid() != self.pid:
            return
        for complete in self.before_closing:
            complete()
        error = getattr(sys, "last_value", None)
        observers = sys.modules.get("tfinspect.capture.whole_run.observer")
        if observers:
            observers.the_observer().end_process(error)
        if self.diversion:
            self.diversion.end()
        self.note_error(error)
        if not self.is_child:
            self._close(error, observers.the_observer().folder if observers else None)

    def _close(self, error: BaseException | None, journal_folder: str | None) -> None:
        from tfinspect.capture.launch.closing import findings_text

        used = self.folder.path_if_used()
        earlier_size = self._earlier_log_size if used == self.folder.wanted else 0
        ran_out = used and _size_of_log(used) > earlier_size
        if used and ran_out:
            log = staging.with_urls(os.path.join(used, LOG_NAME))
            say(f"the script ran out of memory. What TensorFlow said about it is in {log}")
        if logdir := used or journal_folder:  # The second is that of a callback of the script's own.
            with suppress(KeyboardInterrupt):
                write(findings_text(logdir))
        elif not self.was_seen:
            say(f"nothing was captured: {_why_nothing(error)}")


def _size_of_log(folder: str) -> int:
    path = os.path.join(folder, LOG_NAME)
    return os.path.getsize(path) if os.path.exists(path) else 0


def _why_nothing(error: BaseException | None) -> str:
    if error is not None:
        return "the script ended before its first step."
    if "tensorflow" not in sys.modules:
        return "the script never imported TensorFlow, and no Python that it started has trained with it."
    return "the script took no gradient, and ran no model in a loop. Mark its steps with tfinspect.profile()."


def say(text: str) -> None:
    """Prints one of our own lines to stderr."""
    write(f"tfinspect: {text}\n")


def write(text: str) -> None:
    """Writes to the real stderr, unless that is closed."""
    if sys.__stderr__ is not None:
        with suppress(OSError, ValueError):
            print(text, end="", file=sys.__stderr__, flush=True)
