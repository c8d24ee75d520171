"""One local worker: a fresh Python that takes pickled calls on its standard input, and answers on its output.

It is not started by `multiprocessing`, which would run the user's main script again, and refuses a daemonic parent.
"""

import gc
import os
import pickle
import queue
import signal
import subprocess
import sys
import threading
import traceback
from collections.abc import Callable
from contextlib import suppress
from typing import IO, Any, TypeVar

from tfinspect.model.problem import InputError

T = TypeVar("T")
_Call = tuple[Callable[..., Any], tuple[Any, ...]]
#: The worker looks for modules where its parent does, and so not in the current folder unless that does.
_PROGRAM = f"import sys; sys.path[:] = sys.argv[1:]; from {__name__} import serve_calls; serve_calls()"
#: With Python's default, garbage collections take a tenth of the imports' time.
_OBJECTS_BETWEEN_COLLECTIONS = 100_000


class WorkerProcess:
    """The parent's end of a worker. One thread at a time may `call`, and any may `kill`."""

    def __init__(self) -> None:
        # In a session of its own, it doesn't get the terminal's Ctrl-C. We do, and end it.
        self._process = subprocess.Popen(
            [sys.executable, "-c", _PROGRAM, *map(str, sys.path)],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            start_new_session=True,
        )
        assert self._process.stdin and self._process.stdout
        self._calls, self._answers = self._process.stdin, self._process.stdout

    def call(self, file: str, function: Callable[..., T], arguments: tuple[Any, ...]) -> T:
        """`function(*arguments)` in the worker. `file` is named if that dies."""
        try:
            _send((function, arguments), self._calls)
            error, result = pickle.load(self._answers)
        except (EOFError, OSError, pickle.UnpicklingError):
            cause = "the process that was reading it was killed, most likely for lack of memory"
            raise InputError(file, cause, "Free some memory, or record a shorter profile.") from None
        if error:
            raise error
        return result

    def kill(self) -> None:
        self._process.kill()

    def close(self) -> None:
        """Ends the process, and waits until it is gone."""
        self.kill()
        self._process.wait()
        self._answers.close()
        with suppress(OSError):  # Closing sends what is left of a call, which nobody reads any more.
            self._calls.close()


def outcome_of(function: Callable[..., T], arguments: tuple[Any, ...]) -> tuple[Exception | None, T | None]:
    """A call's error and its result, of which one is None. The error is of a kind that is sure to pickle."""
    try:
        return None, function(*arguments)
    except (InputError, ValueError) as error:
        return error, None
    except Exception:
        return RuntimeError(traceback.format_exc()), None


def serve_calls() -> None:
    """The worker's main function."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Windows has no sessions.
    gc.set_threshold(_OBJECTS_BETWEEN_COLLECTIONS)
    answers = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)  # What a library prints must not get among the answers.
    calls: queue.SimpleQueue[_Call] = queue.SimpleQueue()
    threading.Thread(target=_receive, args=(calls,), daemon=True).start()
    try:
        while True:
            _send(outcome_of(*calls.get()), answers)
    except BrokenPipeError:
        pass
    except Exception:
        traceback.print_exc()
    os._exit(1)


def _receive(calls: queue.SimpleQueue[_Call]) -> None:
    """Reads calls until the pipe ends, as it does however the parent dies. Then it ends the process, even in a call."""
    try:
        while True:
            calls.put(pickle.load(sys.stdin.buffer))
    except (EOFError, pickle.UnpicklingError):
        pass
    except Exception:
        traceback.print_exc()
    os._exit(1)


def _send(message: object, pipe: IO[bytes]) -> None:
    pickle.dump(message, pipe, pickle.HIGHEST_PROTOCOL)
    pipe.flush()
