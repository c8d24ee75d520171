"""Capture for Keras's `fit`, `evaluate` and `predict`."""

import os
from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

from tfinspect.capture import keras_hooks as hooks
from tfinspect.capture.console import Console
from tfinspect.capture.recorder import Options, Recorder
from tfinspect.capture.replay import StepFacts
from tfinspect.capture.schedule import Length, Steps, plan

_METHODS = {"train": "fit", "evaluate": "evaluate", "predict": "predict"}


class ProfileCallback(hooks.Callback):
    """Traces a few steps, and records the step's graph, its memory, and every step's loss and time.

    Args:
        logdir: The run's folder.
        steps: The first step to trace and the one after the last, counted from 0 over all epochs. By default, a few
            after warm-up.
        timeline: Also write `timeline.ctf.json`, for Perfetto.
        replay: On a CPU, which records no allocations, run one step again on copied variables to get them.
    """

    def __init__(
        self,
        logdir: str | os.PathLike[str],
        steps: Steps | None = None,
        *,
        timeline: bool = False,
        replay: bool = True,
    ) -> None:
        super().__init__()
        self._options = Options.of(logdir, steps, timeline, replay)
        self._loop: _Loop | None = None

    def _plan(self, length: Length) -> tuple[Length, range]:
        return length, plan(self._options.steps, length)

    def _begin(self, kind: str) -> None:
        if self._loop:
            self._loop.finish(failed=True)
        self._loop = None
        with (console := Console()).shield("nothing is recorded"):
            if obstacle := hooks.obstacle(self.model):
                console.warn("nothing is recorded", obstacle)
                return
            length, planned = self._plan(hooks.length(self.model, self.params or {}))
            self._loop = _Loop(self.model, kind, length, Recorder(self._options, kind, length, planned))

    def _end(self, kind: str) -> None:
        if loop := self._running(kind):
            self._loop = None
            loop.finish()

    def _running(self, kind: str) -> "_Loop | None":
        return self._loop if self._loop and self._loop.kind == kind else None

    def on_train_begin(self, logs: Any = None) -> None:
        self._begin("train")

    def on_test_begin(self, logs: Any = None) -> None:
        if not hooks.keras_frame("fit"):  # Validation is part of the training run.
            self._begin("evaluate")

    def on_predict_begin(self, logs: Any = None) -> None:
        if not hooks.keras_frame("fit"):
            self._begin("predict")

    def on_epoch_begin(self, epoch: int, logs: Any = None) -> None:
        if self._loop:
            self._loop.recorder.note_epoch_start()

    def on_train_batch_begin(self, batch: int, logs: Any = None) -> None:
        if loop := self._running("train"):
            loop.wrap("train_function", batch)

    def on_predict_batch_begin(self, batch: int, logs: Any = None) -> None:
        if loop := self._running("predict"):
            loop.wrap("predict_function", batch)

    def on_test_batch_begin(self, batch: int, logs: Any = None) -> None:
        if loop := self._running("evaluate"):
            if hooks.is_keras_3(self.model):
                loop.wrap("test_function", batch)
            else:  # Keras 2 takes hold of this function before any callback runs.
                loop.recorder.begin_step(loop.size_at(batch))
                loop.watch()

    def on_test_batch_end(self, batch: int, logs: Any = None) -> None:
        if (loop := self._running("evaluate")) and not hooks.is_keras_3(self.model):
            loop.end_step(logs)

    def on_train_end(self, logs: Any = None) -> None:
        self._end("train")

    def on_test_end(self, logs: Any = None) -> None:
        self._end("evaluate")

    def on_predict_end(self, logs: Any = None) -> None:
        self._end("predict")


class _Loop:
    """One call of `fit`, `evaluate` or `predict`."""

    def __init__(self, model: Any, kind: str, length: Length, recorder: Recorder) -> None:
        self._model, self.kind, self._length, self.recorder = model, kind, length, recorder
        self._exit = hooks.ExitWatch(partial(self.finish, failed=True))
        self._size = 1
        self._is_first = True

    def size_at(self, batch: int) -> int:
        per_epoch, _, per_call, _ = self._length
        self._size = max(min(per_call, per_epoch - batch), 1) if per_epoch else per_call
        return self._size

    def wrap(self, attribute: str, batch: int) -> None:
        if self.recorder.harvest:
            try:
                hooks.around_next_call(self._model, attribute, partial(self._run, self.size_at(batch)))
            except KeyError:
                self.recorder.console.warn("nothing is recorded", f"this model has no {attribute}")

    def _run(self, size: int, function: Callable[..., Any], *arguments: Any) -> Any:
        self._exit.pause()
        self.recorder.begin_step(size)
        try:
            result = function(*arguments)
        except hooks.END_OF_DATA:
            self.recorder.end_step(ran=False)
            self.watch()
            raise
        except BaseException:
            self.finish(failed=True)
            raise
        self.end_step(None if self.kind == "predict" else result)
        return result

    def end_step(self, logs: Any) -> None:
        self._exit.pause()
        if self._is_first and self.recorder.harvest:
            self._is_first = False
            with self.recorder.console.shield("the batch size is not known"):
                self.recorder.harvest.facts = StepFacts(batch_rows=hooks.batch_rows(self._model, self._size))
        logs = logs if isinstance(logs, Mapping) else {}
        self.recorder.end_step({name: value for name, value in logs.items() if "loss" in str(name)})
        self.watch()

    def watch(self) -> None:
        if self.recorder.is_tracing:
            self._exit.start(hooks.keras_frame(_METHODS[self.kind]))
        else:
            self._exit.stop()

    def finish(self, failed: bool = False) -> None:
        self._exit.stop()
        self.recorder.finish(failed)
