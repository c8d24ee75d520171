"""Checks the loss and the weights as a training runs, and on a NaN has its origin found and reported."""

import atexit
import math
import os
import time
from collections import defaultdict, deque
from collections.abc import Hashable
from dataclasses import replace
from typing import Any

import tensorflow as tf

from tfinspect.capture import private
from tfinspect.capture.cluster import workers_in_step
from tfinspect.capture.console import Console
from tfinspect.capture.numerics.investigation import GuardedCall, alarm_at, investigate
from tfinspect.capture.numerics.kept_step import CopyAmount, KeptStep, RunAndKeep, Weights
from tfinspect.capture.numerics.losses import mean_loss
from tfinspect.capture.numerics.own_work import own_work
from tfinspect.capture.numerics.report import Reporter
from tfinspect.capture.step_count import Call
from tfinspect.display import units
from tfinspect.model.numerics import Coverage, HistoryPoint, ValidationAlarm

#: The share of the time that copying and checking the weights may take, and the most calls between two copies.
_SHARE_OF_TIME = 0.005
_LONGEST_PERIOD = 32
#: The share for steps whose random numbers are drawn anew when they run again. Weights that are made again then drift
#: from the real ones with each step, so their windows are kept short.
_SHARE_OF_TIME_IF_RANDOM = 0.025
#: A copy is made inside the step, where it can't be timed. With the check it takes about this many checks' time.
_COST_IN_CHECKS = 3
#: Up to this many variables and bytes, a copy at every step costs too little to matter.
_FEW_VARIABLES = 100
_FEW_BYTES = 2 << 20
#: The most that the batches of a window may take, at an assumed size of each value.
_MOST_BATCH_BYTES = 256 << 20
_BYTES_PER_VALUE = 4
_HISTORY_POINTS = 60
_WEIGHTS_UNCHECKED = "the weights are not checked"
_ALL_STOP = (
    "tfinspect: the weights that all workers share are broken, so each worker with a guard stops at this step. "
    "One without a guard would wait for the others in its next collective: end it."
)
_NONE_STOPS = (
    "tfinspect: the weights that all workers share are still finite. Training goes on until they are not, since the "
    "other workers would wait for this one if it stopped alone."
)


class NonFiniteError(FloatingPointError):
    """Raised by a guarded step of your own, or a guarded Session, once the loss or a weight is NaN or Inf."""


class Guard:
    """Looks at the loss after every step, and at the weights after every *window* of steps.

    To copy large weights at every step would take too long. So they are copied only at the start of a window, and its
    batches are kept, from which the guilty step and the weights before it can be made again. The length of a window is
    the *period*, which is 1 for small models. On a NaN the guard *trips*: it reports, and looks no further.

    A step may have several *parts*, like a GAN's two updates. Each is checked as it ends, and has its own history.
    """

    def __init__(self, reporter: Reporter, console: Console, replay: bool, copy_every: int | None) -> None:
        #: Whether the weights are checked after every step, or only at the end of a window. Only a caller who
        #: knows that nothing saves them before it calls `settle` may turn this off.
        self.checks_every_step = True
        self.is_tripped = False
        self.has_validation_alarm = False
        #: The first line of the report on this training, if there is one.
        self.finding = ""

        self._reporter = reporter
        self._console = console
        self._wants_replay = replay
        self._why_no_replay = "" if replay else "replay=False was given"
        self._process_id = os.getpid()
        #: Whether steps have run since `finish` last wrote their count.
        self._is_running = False
        self._checked_steps = 0
        self._coverage = Coverage()
        self._histories = defaultdict[Hashable, deque[HistoryPoint]](lambda: deque(maxlen=_HISTORY_POINTS))
        #: That of the part which ran last.
        self._history = self._histories[None]
        #: The step that was counted last, and whether its loss and its weights have been seen in any of its parts.
        self._last_counted: tuple[int, bool, bool] | None = None

        self._window: list[GuardedCall] = []
        self._fixed_period = copy_every
        self._period = copy_every or 1
        #: The quickest so far, since the first ones compile.
        self._check_seconds = math.inf
        self._step_seconds = math.inf
        #: The weights that the last window left, and their norm, while nothing is known to have happened since.
        self._last_checked: tuple[Weights, float] | None = None
        self._has_other_writer = False
        #: For one of several workers that has tripped, the weights that must go bad before it may stop.
        self._awaited_weights: Weights | None = None
        self._has_told_of_waiting = False

    def may_stop(self) -> bool:
        """Whether it has tripped, and the training can end here without leaving other workers in a collective.

        They may not have seen this worker's loss. But all have the same trainable weights, and see those go bad in the
        same step, so that is when each one stops.
        """
        if not self.is_tripped or self._awaited_weights is None:
            return self.is_tripped
        with own_work(), self._console.shield(_WEIGHTS_UNCHECKED):
            if self._awaited_weights.has_bad_trainable():
                self._awaited_weights = None
                self._console.say([_ALL_STOP])
            elif not self._has_told_of_waiting:
                self._has_told_of_waiting = True
                self._console.say([_NONE_STOPS])
        return self._awaited_weights is None

    def start_over(self) -> None:
        """For when the weights may be good again. The next report gets a file of its own."""
        if self.is_tripped:
            self.is_tripped = False
            self.has_validation_alarm = False
            self._checked_steps = 0
            self._coverage = Coverage()
            self._histories.clear()
            self._last_counted = None

    def step(self, run_and_keep: RunAndKeep, call: Call, part: Hashable = None) -> Any:
        """Runs one call of the step function, and returns its result. `part` is given if a step may have several."""
        with own_work():
            self._note_running()
            # Under a profiler nothing is held from one step to the next, since the kept batches would look like a leak.
            was_profiled = private.is_profiler_running()
            if was_profiled:
                self.settle()
            self._look_for_other_writer()
        began = time.perf_counter()
        try:
            kept = run_and_keep(self._amount_to_copy())
        except tf.errors.InvalidArgumentError:  # A histogram or a check may have met the NaN first.
            self.settle()
            raise
        step_count = call.end()
        is_profiled = was_profiled or private.is_profiler_running()  # The call itself may have started a profiler.
        if self.is_tripped:  # By the steps before.
            return kept.result

        has_loss = has_weights = False
        with self._console.shield("a step is not checked"):
            # On a GPU this waits for the step, so its time is not ours.
            guarded = GuardedCall(call.first_step, step_count, kept, mean_loss(kept.losses))
            self._step_seconds = min(self._step_seconds, time.perf_counter() - began)
            has_loss = bool(kept.losses)
            has_weights = kept.weights is not None and kept.weights.checks_any
            with own_work():
                self._add_to_window(guarded, part)
                if is_profiled or self._ends_window(guarded):
                    self._close_window()
        self._count(call.first_step, step_count, part, has_loss, has_weights)
        result = kept.result
        kept.result = None  # It may be large, and a replay doesn't need it.
        return result

    def check(self, kept: KeptStep, step: int, part: Hashable) -> None:
        """Checks a part of a step that has already run. The caller has settled before it began."""
        self._note_running()
        self._count(step, 1, part, bool(kept.losses), kept.weights is not None and kept.weights.checks_any)
        self._add_to_window(GuardedCall(step, 1, kept, mean_loss(kept.losses)), part)
        self.settle()

    def _count(self, first_step: int, step_count: int, part: Hashable, has_loss: bool, has_weights: bool) -> None:
        """Counts steps, and those in which something was not seen. A further part replaces its step's last count."""
        if part is not None and self._last_counted and self._last_counted[0] == first_step:
            _, had_loss, had_weights = self._last_counted
            self._checked_steps -= 1
            self._note_unchecked(0 if had_loss else -1, 0 if had_weights else -1)
            has_loss, has_weights = has_loss or had_loss, has_weights or had_weights
        self._last_counted = first_step, has_loss, has_weights
        self._checked_steps += step_count
        if not has_loss or not has_weights:
            self._note_unchecked(0 if has_loss else step_count, 0 if has_weights else step_count)

    def settle(self) -> None:
        """Checks the weights now, so that nothing is left to find in the steps so far."""
        if self._window:
            with own_work():
                self._close_window()
        self._last_checked = None

    def note_validation(self, alarm: ValidationAlarm | None) -> None:
        """Counts a validation, and reports the first whose loss was not finite. That does not trip the guard."""
        self._coverage = replace(self._coverage, validations=self._coverage.validations + 1)
        if alarm and not self.has_validation_alarm:
            self.has_validation_alarm = True
            self.finding = self._reporter.report_validation(alarm, self._checked_steps, self._coverage)

    def finish(self) -> None:
        """Checks the last steps, and writes how many were sound. It may be called again, and steps may follow."""
        if os.getpid() != self._process_id or not self._is_running:
            return
        self._is_running = False
        atexit.unregister(self.finish)
        self.settle()
        if self._checked_steps and not self.is_tripped:
            self._reporter.note_count(self._checked_steps, self._coverage)

    def _note_running(self) -> None:
        """Before a step: begins a recording for a new training, or notes that a finished one goes on after all."""
        if not self._checked_steps:
            self.finding = ""
            self._reporter.begin()
        elif not self._is_running:
            self._reporter.note_count(None, self._coverage)
        if not self._is_running:
            self._is_running = True
            atexit.register(self.finish)

    def _note_unchecked(self, without_loss: int, without_weights: int) -> None:
        self._coverage = replace(
            self._coverage,
            steps_without_loss=self._coverage.steps_without_loss + without_loss,
            steps_without_weights=self._coverage.steps_without_weights + without_weights,
        )

    def _look_for_other_writer(self) -> None:
        """Sets the period to 1 if the weights have changed between two steps, as by clipping.

        Such weights can't be made again from an earlier copy. One look before each window costs little, and finds
        a regular writer at once.
        """
        last_checked = self._last_checked
        self._last_checked = None
        if last_checked and self._period > 1 and not self._fixed_period:
            weights, norm_then = last_checked
            with self._console.shield(_WEIGHTS_UNCHECKED):
                norm_now, _ = weights.check()
                if norm_now != norm_then:
                    self._has_other_writer = True
                    self._period = 1

    def _amount_to_copy(self) -> CopyAmount:
        if self._why_no_replay:
            return CopyAmount.NOTHING
        return CopyAmount.SMALL if self._window else CopyAmount.ALL

    def _add_to_window(self, guarded: GuardedCall, part: Hashable) -> None:
        kept = guarded.kept
        self._window.append(guarded)
        self._history = self._histories[part]
        if part is not None and self._history and self._history[-1].step == guarded.last_step:
            self._history.pop()
        self._history.append(HistoryPoint(guarded.last_step, guarded.loss if kept.losses else math.nan, math.nan))
        if kept.weights:
            kept.weights.has_whole_copy = True
            if kept.lacks_room and not self._why_no_replay:
                size = units.size(kept.weights.size_bytes)
                self._why_no_replay = f"there is no room for a copy of {size} of variables"
        reason = self._why_no_replay or kept.obstacle
        if self._wants_replay and reason:
            self._console.warn("a NaN will be detected, but not traced to its op", reason)

    def _ends_window(self, guarded: GuardedCall) -> bool:
        """Whether the window is full, could not be run again past this call, or is known to have gone wrong."""
        kept = guarded.kept
        if len(self._window) >= self._period or not math.isfinite(guarded.loss):
            return True
        if not kept.run_on_copy or kept.weights is not self._window[0].kept.weights:
            return True
        if (self.checks_every_step or workers_in_step() > 1) and kept.weights:
            _, bad_names = kept.weights.check()
            return bool(bad_names)
        return False

    def _close_window(self) -> None:
        """Checks the weights that the window's steps have left, and either trips or lets the steps go."""
        window = self._window
        if not window:
            return
        self._window = []
        all_weights = list({id(call.kept.weights): call.kept.weights for call in window if call.kept.weights}.values())
        for weights in all_weights:
            weights.has_whole_copy = False
        checks = self._check_weights(all_weights)
        if checks is None:
            self._note_unchecked(0, sum(call.step_count for call in window))
        elif checks:
            last_norm, _ = checks[-1]
            self._history[-1] = self._history[-1]._replace(weights_norm=last_norm)

        bad_names = [name for _, names in checks or () for name in names]
        if bad_names or not math.isfinite(window[-1].loss):
            self._trip(window, bad_names)
        elif checks is not None:
            with self._console.shield(_WEIGHTS_UNCHECKED):
                self._plan_next_window(window[-1].kept, [norm for norm, _ in checks])

    def _check_weights(self, all_weights: list[Weights]) -> list[tuple[float, list[str]]] | None:
        """What `check` says of each. None if that has failed, which must not hide a bad loss."""
        checks = None
        with self._console.shield(_WEIGHTS_UNCHECKED):
            began = time.perf_counter()
            checks = [weights.check() for weights in all_weights]
            self._check_seconds = min(self._check_seconds, time.perf_counter() - began)
        return checks

    def _trip(self, window: list[GuardedCall], bad_names: list[str]) -> None:
        self.is_tripped = True
        self._awaited_weights = window[-1].kept.weights if workers_in_step() > 1 else None
        self._has_told_of_waiting = False
        self.finding = f"The loss or a weight was not finite at step {window[-1].first_step:,}."
        history = tuple(self._history)
        with self._console.shield("the NaN is not traced to its op"):
            self._reporter.note_alarm(alarm_at(window[-1], bad_names, history))
            self.finding = self._reporter.report(investigate(window, bad_names, history, self._why_no_replay))

    def _plan_next_window(self, last: KeptStep, norms: list[float]) -> None:
        """A window can be longer than one call only while a single step function alone writes the weights."""
        if len(norms) == 1 and not self._has_other_writer:
            self._period = self._fixed_period or self._affordable_period(last)
            self._last_checked = (last.weights, norms[0]) if last.weights else None
        else:
            self._period = self._fixed_period or 1
            self._last_checked = None

    def _affordable_period(self, kept: KeptStep) -> int:
        """The shortest period at which copies and checks take their share of the time, if its batches fit."""
        weights = kept.weights
        if not weights or (len(weights.names) <= _FEW_VARIABLES and weights.size_bytes <= _FEW_BYTES):
            return 1
        tensors = [tensor for batch in kept.batches for tensor in batch.values()]
        batch_bytes = _BYTES_PER_VALUE * sum(math.prod(tensor.shape) for tensor in tensors)
        share = _SHARE_OF_TIME_IF_RANDOM if kept.is_random else _SHARE_OF_TIME
        by_time = math.ceil(_COST_IN_CHECKS * self._check_seconds / (share * self._step_seconds))
        by_memory = _MOST_BATCH_BYTES // max(batch_bytes, 1)
        return max(min(by_time, by_memory, _LONGEST_PERIOD), 1)
