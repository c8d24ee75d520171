"""The callbacks that `tfinspect run` adds to each `fit`."""

from dataclasses import replace
from typing import Any

import tensorflow as tf

from tfinspect.capture.keras_callback import ProfileCallback


def unable_to_join(callbacks: Any) -> bool:
    """True if the script records this fit itself. Raises if Keras would not take one more callback."""
    if type(callbacks).__name__ == "CallbackList":
        raise TypeError("its callbacks are a CallbackList; add tfinspect.ProfileCallback to that")
    return any(isinstance(callback, ProfileCallback) for callback in tf.nest.flatten(callbacks))


class FitsOfOneModel:
    """A script may call `fit` once an epoch. The steps count on, and only the first call is traced.

    It holds no callback, which would keep the model alive.
    """

    def __init__(self, logdir: str, steps: range | None, settings: dict[str, Any]) -> None:
        self.logdir, self.steps, self.settings = logdir, steps, settings
        self.steps_done = 0

    def callbacks(self) -> list[Any]:
        return [_Continuing(self)]


class _Continuing(ProfileCallback):
    def __init__(self, fits: FitsOfOneModel) -> None:
        super().__init__(fits.logdir, fits.steps, timeline=fits.settings["timeline"])
        self._options, self._fits = replace(self._options, leave_stdout=True), fits

    def _first_step(self) -> int:
        return self._fits.steps_done

    def on_train_end(self, logs: Any = None) -> None:
        if self._loop:
            self._fits.steps_done = self._loop.recorder.next_step
        super().on_train_end(logs)
