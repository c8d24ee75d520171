"""One run of TensorFlow's profiler, saved under a name that no other capture has."""

import glob
import os
import shutil
import tempfile
import time
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from itertools import count
from typing import Any

import tensorflow as tf

from tfinspect.capture import private


class Trace:
    """Starts the profiler. It writes into a hidden folder, so that a reader never sees half a capture."""

    def __init__(self, logdir: str, give_way: Callable[[], None]) -> None:
        """A process has one profiler, so `give_way` must end this trace when the program starts its own."""
        self._logdir = logdir
        self._scratch = tempfile.mkdtemp(prefix=".tracing-", dir=logdir)
        try:
            tf.profiler.experimental.start(self._scratch)
        except BaseException:
            shutil.rmtree(self._scratch, ignore_errors=True)
            raise
        self._starts = {module: module.start for module in private.profiler_modules()}

        def after_ours(start: Callable[..., None], *arguments: Any, **named: Any) -> None:
            give_way()
            start(*arguments, **named)

        for module, start in self._starts.items():
            module.start = partial(after_ours, start)

    def _step_back(self) -> None:
        for module, start in self._starts.items():
            module.start = start

    def discard(self) -> None:
        self._step_back()
        with suppress(tf.errors.OpError):
            tf.profiler.experimental.stop(save=False)
        shutil.rmtree(self._scratch, ignore_errors=True)

    def save(self, kind: str) -> str:
        """Stops the profiler, and returns the capture's folder."""
        self._step_back()
        try:
            tf.profiler.experimental.stop()
            found = glob.glob(os.path.join(glob.escape(self._scratch), "plugins", "profile", "*", "*.xplane.pb"))
            if not found or not os.path.getsize(found[0]):
                raise OSError("the profiler could not write its file")
            base = os.path.join(self._logdir, "plugins", "profile", f"{time.strftime('%Y_%m_%d_%H_%M_%S')}_{kind}")
            os.makedirs(os.path.dirname(base), exist_ok=True)
            folder = next(path for n in count(1) if not os.path.exists(path := base if n == 1 else f"{base}_{n}"))
            os.rename(os.path.dirname(found[0]), folder)
            return folder
        finally:
            shutil.rmtree(self._scratch, ignore_errors=True)
