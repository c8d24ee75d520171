"""Runs in the script's process before the script: watches its imports and its end."""

import atexit
import importlib.util
import io
import json
import os
import select
import sys
import time
from collections.abc import Callable
from importlib import import_module
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any

from tfinspect.capture.launch.relay import LOG_NAME, keep

_WATCHED = ("tensorflow", "keras", "tf_keras")
_DRAIN_SECONDS = 0.25


def install() -> None:
    settings = json.loads(os.environ.pop("TFINSPECT_RUN"))
    del os.environ["PYTHONPATH"]
    if settings["pythonpath"] is not None:
        os.environ["PYTHONPATH"] = settings["pythonpath"]
    script = Script(settings)
    sys.meta_path.insert(0, _AfterImport(script.patch))
    atexit.register(script.end)  # Registered first, so it runs last.


class Script:
    def __init__(self, settings: dict[str, Any]) -> None:
        self.settings, self.logdir = settings, settings["logdir"]
        #: Whether the script did anything that we record, or explained not recording.
        self.was_seen = False
        self._pid = os.getpid()
        self._log = os.path.join(self.logdir, LOG_NAME)
        self._log_size = self._size_of_log()
        self._kept_error, self._began = "", time.time()
        if settings["relay"]:
            self._stderr = _Stderr(settings["relay"][0])
            os.set_inheritable(settings["relay"][1], False)

    def patch(self, module: ModuleType) -> None:
        try:
            import_module("tfinspect.capture.launch.patches").patch(module, self)
        except Exception as error:
            self.was_seen = True
            _say(f"warning: nothing of {module.__name__} is recorded: {error}. The script goes on.")

    def note_error(self, error: BaseException | None) -> None:
        """TF_CPP_MIN_LOG_LEVEL can hide the allocator's dump, but not this."""
        if type(error).__name__ == "ResourceExhaustedError" and (text := str(error)) != self._kept_error:
            self._kept_error = text
            keep(self._log, f"ResourceExhaustedError: {text}\n".encode(errors="replace"))

    def end(self) -> None:
        if os.getpid() != self._pid:
            return
        error = getattr(sys, "last_value", None)
        if self.settings["relay"]:
            self._stderr.end_diversion()
            select.select([self.settings["relay"][1]], [], [], _DRAIN_SECONDS)
        self.note_error(error)
        if self._size_of_log() > self._log_size:
            _say(f"the script ran out of memory. What TensorFlow said about it is in {self._log}")
        elif not (self.was_seen or "tfinspect.capture.recorder" in sys.modules or self._has_grown()):
            _say(f"nothing was captured: {_why_nothing(error, self.settings['nan'])}")

    def _has_grown(self) -> bool:
        """A forked process may have recorded."""
        return os.path.isdir(self.logdir) and os.path.getmtime(self.logdir) >= self._began

    def _size_of_log(self) -> int:
        return os.path.getsize(self._log) if os.path.exists(self._log) else 0


def _why_nothing(error: BaseException | None, wants_guard: bool) -> str:
    if error is not None:
        return "the script ended before it called Keras's fit or a Session's run."
    if "tensorflow" not in sys.modules:
        return "the script never imported TensorFlow. The processes that it spawns are not followed."
    tool = "tfinspect.NanGuard(logdir).wrap(step)" if wants_guard else "tfinspect.profile()"
    return f"the script called neither Keras's fit nor a Session's run. For a loop of your own, use {tool}."


def _say(text: str) -> None:
    print(f"tfinspect: {text}\n", end="", file=sys.__stderr__, flush=True)


class _Stderr(io.FileIO):
    """Descriptor 2 goes through the relay. Python's stderr does not, so it keeps its terminal and its order."""

    def __init__(self, to_relay: int) -> None:
        super().__init__(os.dup(2), "w", closefd=False)
        self.name, self._relay = "<stderr>", os.fstat(to_relay)
        os.dup2(to_relay, 2)
        os.close(to_relay)
        # Buffered as Python's own is, so that what the relay passes on doesn't land inside a line.
        buffering = {name: getattr(sys.stderr, name) for name in ("line_buffering", "write_through")}
        stream = io.TextIOWrapper(self, sys.stderr.encoding, "backslashreplace", **buffering)
        sys.stderr = sys.__stderr__ = stream  # type: ignore[misc]

    def _is_diverted(self) -> bool:
        """False once the script has pointed descriptor 2 somewhere itself."""
        return os.path.samestat(os.fstat(2), self._relay)

    def write(self, data: Any) -> int:
        descriptor, rest = self.fileno() if self._is_diverted() else 2, memoryview(data)
        while rest:
            rest = rest[os.write(descriptor, rest) :]
        return len(data)

    def end_diversion(self) -> None:
        if self._is_diverted():
            os.dup2(self.fileno(), 2)


class _AfterImport:
    """A finder that lets the usual one find a watched package, and calls back once that has run."""

    def __init__(self, callback: Callable[[ModuleType], None]) -> None:
        self._callback = callback
        self._finding: set[str] = set()

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> ModuleSpec | None:
        if name not in _WATCHED or name in self._finding:
            return None
        self._finding.add(name)
        try:
            spec = importlib.util.find_spec(name)
        finally:
            self._finding.discard(name)
        if spec and spec.loader:
            loader: Any = spec.loader
            execute = loader.exec_module

            def execute_then_call(module: ModuleType) -> None:
                del loader.exec_module
                execute(module)
                self._callback(sys.modules[name])

            loader.exec_module = execute_then_call
        return spec
