"""Turns Python's frames into the short stacks that a journal holds."""

import gc
import os
import sys
import threading
import traceback
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from functools import lru_cache
from types import FrameType

from tfinspect.model.frames import Frame, is_framework_file, is_users_file
from tfinspect.model.journal import ThreadRole

_OUR_FOLDER = os.path.dirname(os.path.dirname(__file__)) + os.sep
#: Libraries wrap their functions in these, which would hide what the user has called.
_WRAPPERS = {"error_handler", "wrapper", "wrapped", "inner", "op_dispatch_handler", "new_func", "decorated"}
#: The files in which a thread begins that makes batches for tf.data or Keras.
_INPUT_FILES = ("script_ops.py", "py_dataset_adapter.py", "data_utils.py")
#: Of a deeper stack, as in a recursion, the middle is left out.
_MOST_FRAMES = 40

#: Is held while we have garbage collections off. A fork waits for it, or the child would keep them off.
_collections_off = threading.RLock()
if hasattr(os, "register_at_fork"):
    _release = _collections_off.release
    os.register_at_fork(before=_collections_off.acquire, after_in_parent=_release, after_in_child=_release)


@lru_cache(4096)
def is_users(file: str) -> bool:
    return is_users_file(file)


@lru_cache(4096)
def is_framework(file: str) -> bool:
    return is_framework_file(file)


def outwards(frame: FrameType | None) -> Iterator[FrameType]:
    """This frame, and then those that called it."""
    while frame is not None:
        yield frame
        frame = frame.f_back


@contextmanager
def collections_off() -> Iterator[None]:
    """No garbage is collected in the block, so no finalizer lets another thread in where C code doesn't expect it."""
    with _collections_off:
        was_enabled = gc.isenabled()
        gc.disable()
        try:
            yield
        finally:
            if was_enabled:
                gc.enable()


def frames_of_threads() -> dict[int, FrameType]:
    """Each thread's innermost frame, by the thread's id. Its callers can be followed safely.

    Python 3.11 makes a frame's object only when it is asked for. If that sets off a garbage collection, a finalizer may
    let the other thread return from the frame, and the process crashes or hangs. So all are made with collections off.
    """
    with collections_off():
        frames = sys._current_frames()
        frames[threading.get_ident()] = sys._getframe(1)  # Our own would be in a cycle that keeps all alive.
        for innermost in frames.values():
            frame: FrameType | None = innermost
            while frame is not None:
                frame = frame.f_back
        return frames


def frame_of(frame: FrameType) -> Frame:
    code = frame.f_code
    return Frame(_absolute(code.co_filename), frame.f_lineno or code.co_firstlineno, code.co_name)


@lru_cache(4096)
def _absolute(file: str) -> str:
    return file if file.startswith("<") else os.path.abspath(file)


def users_frame(frame: FrameType | None = None) -> FrameType | None:
    """The innermost frame of the user's own code, from this one outwards or else from the caller's."""
    return next((each for each in outwards(frame or sys._getframe(1)) if is_users(each.f_code.co_filename)), None)


def users_line(frame: FrameType | None = None) -> Frame | None:
    found = users_frame(frame or sys._getframe(1))
    return frame_of(found) if found else None


def users_line_of_error(error: BaseException) -> Frame | None:
    """The innermost line of the user's in an exception's traceback."""
    calls = [(frame.f_code, line) for frame, line in traceback.walk_tb(error.__traceback__)]
    lines = [Frame(_absolute(code.co_filename), line, code.co_name) for code, line in calls]
    return next((line for line in reversed(lines) if is_users(line.file)), None)


def stack_of(frame: FrameType) -> list[Frame]:
    """A thread's whole stack, outermost first."""
    return [frame_of(each) for each in outwards(frame)][::-1]


def shorten(stack: Iterable[Frame]) -> tuple[Frame, ...]:
    """Keeps the user's frames, and of each run of others the first and the last.

    Those say what the user called, and what that was doing. Their lines are left out, so that there are fewer stacks.
    """
    kept: list[Frame] = []
    run_length = 0
    for frame in stack:
        if is_users(frame.file):
            kept.append(frame)
            run_length = 0
        elif frame.function not in _WRAPPERS and not frame.file.startswith(_OUR_FOLDER):
            if run_length >= 2:
                kept.pop()
            kept.append(Frame(frame.file, 0, frame.function))
            run_length += 1
    if len(kept) > _MOST_FRAMES:
        del kept[_MOST_FRAMES // 2 : -_MOST_FRAMES // 2]
    return tuple(kept)


def role_of_other_thread(stack: Sequence[Frame]) -> ThreadRole:
    """The role of a thread that does not run the loop, by its whole stack."""
    return "input" if any(frame.file.endswith(_INPUT_FILES) for frame in stack) else "other"
