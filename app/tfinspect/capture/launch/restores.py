"""Hears of every restore that fails under `tfinspect run`, prints the doctor's answer, and keeps both sides in the run.

The doctor is not even imported until a restore raises an error. That error then passes on as it is.
"""

import functools
import os
import sys
import threading
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from types import ModuleType
from typing import TYPE_CHECKING, Any, NamedTuple

from tfinspect.capture.launch import restore_attempts as attempts
from tfinspect.capture.launch.script import Script, say
from tfinspect.capture.whole_run.stacks import users_line

if TYPE_CHECKING:
    from tfinspect.capture.taps.late_restores import DeferredRestore
    from tfinspect.model.restore import FailedRestore

#: A script that tries a whole folder of checkpoints gets the answer for this many. The one that ends it is kept too.
_MOST_TOLD = 3
_STATUS_METHODS = ("assert_consumed", "assert_existing_objects_matched", "assert_nontrivial_match", "run_restore_ops")


def patch(module: ModuleType, script: Script) -> None:
    """Patches `tensorflow`, `keras` or `tf_keras`."""
    failures = _failures_of(script)
    if module.__name__ != "tensorflow":
        failures.watch(module.Model, "load_weights", attempts.of_keras)
        return
    failures.watch(module.compat.v1.train.Saver, "restore", attempts.of_saver)
    failures.watch(module.compat.v1.train.Checkpoint, "restore", attempts.of_checkpoint)
    # A CheckpointManager calls these.
    failures.watch(module.compat.v2.train.Checkpoint, "restore", attempts.of_checkpoint)
    failures.watch(module.compat.v2.train.Checkpoint, "read", attempts.of_checkpoint)


class _Failure(NamedTuple):
    #: What tells the exception from others. Holding it would keep all of its frames' variables alive.
    error: tuple[int, int]
    pid: int
    record: "FailedRestore"
    #: None if it has not been told of.
    file: str | None


class _Failures:
    """The script's failed restores."""

    def __init__(self, script: Script) -> None:
        self._script = script
        self._thread = threading.local()
        self._watches_later_failures = False
        self._told: list[_Failure] = []
        self._last: _Failure | None = None
        script.before_closing.append(self._note_ending)

    def watch(self, cls: Any, method: str, describe: Callable[..., attempts.Attempt]) -> None:
        """Wraps a method. `describe` takes the same arguments."""
        original = getattr(cls, method)

        @functools.wraps(original)
        def watched_restore(*arguments: Any, **named: Any) -> Any:
            # One restore calls another, and the outermost is the one that the script asked for.
            if getattr(self._thread, "is_restoring", False):
                return original(*arguments, **named)
            self._thread.is_restoring = True
            try:
                result = original(*arguments, **named)
            except Exception as error:
                self._diagnose(error, lambda: describe(*arguments, **named))
                raise
            finally:
                self._thread.is_restoring = False
            if result is not None and not self._watches_later_failures:
                self._watch_later_failures()
            return result

        setattr(cls, method, watched_restore)

    def _watch_later_failures(self) -> None:
        """A restore that returns a status can still fail: in its checks, or when a variable that it awaits is made."""
        self._watches_later_failures = True
        with suppress(Exception):
            from tfinspect.capture.taps import late_restores

            for status in late_restores.restore_status_classes():
                for method in _STATUS_METHODS:
                    self.watch(status, method, attempts.of_status)
            late_restores.observe_deferred_restores(self._diagnose_deferred)

    def _diagnose_deferred(self, error: Exception, deferred: "DeferredRestore") -> None:
        if not getattr(self._thread, "is_restoring", False):
            self._diagnose(error, lambda: attempts.Attempt(deferred.path, deferred.root, late=deferred))

    def _diagnose(self, error: Exception, describe: Callable[[], attempts.Attempt]) -> None:
        if "tensorflow" not in sys.modules:
            return
        try:
            from tfinspect.capture.launch.restore_diagnosis import diagnose

            if record := diagnose(describe(), error, users_line()):
                self._keep(_Failure(_identity(error), os.getpid(), record, None))
        except Exception as problem:
            say(f"warning: the restore that failed could not be explained: {problem}")

    def _keep(self, failure: _Failure) -> None:
        self._script.was_seen = True
        self._last = failure
        same = [told for told in self._told if replace(told.record, time=failure.record.time) == failure.record]
        if same:
            self._last = failure._replace(file=same[0].file)
        elif len(self._told) < _MOST_TOLD:
            self._last = self._tell(failure)

    def _tell(self, failure: _Failure) -> _Failure:
        from tfinspect.capture.launch.restore_diagnosis import answer_in_words

        say(answer_in_words(failure.record))
        name = f"{int(failure.record.time)}.{failure.pid}.{len(self._told) + 1}.restore"
        self._told.append(failure._replace(file=os.path.join(self._script.logdir, name)))
        _write(self._told[-1])
        return self._told[-1]

    def _note_ending(self) -> None:
        """If a restore's error has ended the script, its record now says so."""
        error = getattr(sys, "last_value", None)
        errors = [_identity(each) for each in (error, getattr(error, "__cause__", None)) if each is not None]
        for failure in [self._last, *self._told] if self._last else []:
            if failure.pid == os.getpid() and failure.error in errors:
                failure = failure._replace(record=replace(failure.record, ended_script=True))
                if failure.file:
                    _write(failure)
                else:
                    self._tell(failure)
                return


_failures_of = functools.cache(_Failures)


def _identity(error: BaseException) -> tuple[int, int]:
    """Another exception may get the same id later, but hardly with the same arguments too."""
    texts = [argument for argument in error.args if type(argument) is str]
    return id(error), hash((type(error).__name__, *texts))


def _write(failure: _Failure) -> None:
    """Replaces the file in one go, since the dashboard may be reading it."""
    from tfinspect.formats.checkpoints.failed_restore import encode

    assert failure.file
    folder, name = os.path.split(failure.file)
    unfinished = os.path.join(folder, f".{name}.tmp")
    try:
        os.makedirs(folder, exist_ok=True)
        with open(unfinished, "wb") as file:
            file.write(encode(failure.record))
        os.replace(unfinished, failure.file)
    except OSError as error:
        say(f"warning: the failed restore is not kept in {folder}: {error.strerror}.")
        with suppress(OSError):
            os.remove(unfinished)
