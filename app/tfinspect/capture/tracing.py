"""One run of TensorFlow's profiler, saved under a name that no other capture has."""

import glob
import os
import shutil
import tempfile
import time
from contextlib import suppress
from itertools import count

import tensorflow as tf


class Trace:
    """Starts the profiler. It writes into a hidden folder, so that a reader never sees half a capture."""

    def __init__(self, logdir: str) -> None:
        self._logdir = logdir
        self._scratch = tempfile.mkdtemp(prefix=".tracing-", dir=logdir)
        try:
            tf.profiler.experimental.start(self._scratch)
        except BaseException:
            shutil.rmtree(self._scratch, ignore_errors=True)
            raise

    def discard(self) -> None:
        with suppress(tf.errors.OpError):
            tf.profiler.experimental.stop(save=False)
        shutil.rmtree(self._scratch, ignore_errors=True)

    def save(self, kind: str) -> str:
        """Stops the profiler, and returns the capture's folder."""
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
