"""What a run's numbers say: a loss or weights that are not finite, and weights that don't move."""

import re
from pathlib import PureWindowsPath
from typing import Any

import numpy as np

from tfinspect.analysis.names import is_optimizer_state
from tfinspect.analysis.scalar_chart import find_breaks
from tfinspect.analysis.units import count, some
from tfinspect.formats.tensor_values import value_chunks
from tfinspect.logdir.checkpoint_changes import MOST_CHECKPOINTS, difference
from tfinspect.logdir.findings.subject import Subject
from tfinspect.logdir.numerics import LOSS_TAG, bad_scalars, verdict_of
from tfinspect.model.checkpoint import Checkpoint, Tensor
from tfinspect.model.finding import Evidence, Finding, Severity
from tfinspect.model.source import Source
from tfinspect.model.statistics import statistics

_NUMERICS = Evidence("Numerics", "numerics", {})
_FIND_IT = "Run it again with `tfinspect run --nan`, or with tfinspect.NanGuard, to get the op and the source line."
_NOT_TRAINED = re.compile(r"metric|moving_|(^|/)(normalization|rescaling)(_\d+)?/|seed|(true|false)_(posi|nega)tives")


def recorded_nan(subject: Subject) -> Finding | None:
    """From a guard's report or a tfdbg dump. A dump's bad tensor may be a mask that does no harm."""
    source = subject.default("recording")
    if not source or not (recording := subject.attempt(subject.store.recording, source)):
        return None
    if not (verdict := verdict_of(subject.store, source))["found"]:
        return None
    message, origin, alarm = verdict["headline"], verdict["origin"], recording.alarm
    if origin and origin["file"] and not origin["is_built_in"]:
        message = f"{message.removesuffix('.')}, from {PureWindowsPath(origin['file']).name}:{origin['line']}."
    advice = f"{verdict['cause']['title']}. {verdict['cause']['remedy']}" if origin else " ".join(verdict["remarks"])
    if alarm and alarm.loss is None:
        return Finding("non-finite-weights", "error", "NaN or Inf in the weights", message, advice, _NUMERICS)
    if alarm or _bad_loss(subject):
        return Finding("non-finite-loss", "error", "The loss is NaN or Inf", message, advice, _NUMERICS)
    severity: Severity = "info" if any("harmless" in warning for warning in verdict["warnings"]) else "error"
    return Finding("non-finite-loss", severity, "A tensor is NaN or Inf", message, advice, _NUMERICS)


def _bad_loss(subject: Subject) -> dict[str, Any] | None:
    """The first that stays bad, or else the first. A metric may be NaN for reasons of its own."""
    losses = (bad for bad in bad_scalars(subject.run) if LOSS_TAG.search(bad["tag"]))
    return min(losses, key=lambda bad: bool(np.isfinite(subject.run.points(bad["tag"]).value[-1])), default=None)


def non_finite_loss(subject: Subject) -> Finding | None:
    if not (bad := _bad_loss(subject)):
        return None
    points = subject.run.points(bad["tag"])
    message = f"{bad['tag']} first became {bad['value'].replace('Infinity', 'Inf')} at step {bad['step']:,}"
    if not np.isfinite(points.value[-1]):
        return Finding("non-finite-loss", "error", "The loss is NaN or Inf", f"{message}.", _FIND_IT, _NUMERICS)
    is_restarted = np.any(find_breaks(points) > np.flatnonzero(~np.isfinite(points.value))[-1])
    message += f", at {bad['points']:,} of {count(len(points), 'point')} in all; it is finite again"
    message += " since a restart." if is_restarted else " at the end."
    return Finding("non-finite-loss", "warning", "The loss was NaN or Inf", message, _FIND_IT, _NUMERICS)


def _is_weight(tensor: Tensor) -> bool:
    """A scalar is a counter, a rate or a metric."""
    is_numbers = "float" in tensor.dtype and bool(tensor.shape) and tensor.elements > 0
    return is_numbers and not tensor.obstacle and not is_optimizer_state(tensor.name, tensor.key)


def _with_nan(checkpoint: Checkpoint) -> list[Tensor]:
    """Inf may be meant, as in a mask."""
    return [tensor for tensor in filter(_is_weight, checkpoint.tensors) if statistics(value_chunks(tensor)).nan]


def _readable(subject: Subject, source: Source | None) -> Checkpoint | None:
    checkpoint = subject.attempt(subject.store.checkpoint, source)
    if not source or not checkpoint or any(problem.code for problem in checkpoint.problems):
        return None
    if sum(tensor.size_bytes for tensor in filter(_is_weight, checkpoint.tensors)) > subject.most_bytes:
        subject.skipped.append("The checkpoint is large, so its values are read only by `tfinspect check`.")
        return None
    return checkpoint


def non_finite_weights(subject: Subject) -> Finding | None:
    def bad_in(source: Source | None) -> list[Tensor] | None:
        if not _readable(subject, source):
            return None
        return subject.attempt(lambda source: subject.store.derived(source, _with_nan), source)

    if not (current := subject.default("checkpoint")) or not (bad := bad_in(current)):
        return None
    weights = list(filter(_is_weight, subject.store.checkpoint(current).tensors))
    message = (
        f"The checkpoint {current.name} has NaN in {len(bad):,} of {count(len(weights), 'weight')}: "
        f"{some([tensor.name for tensor in bad])}."
    )
    earlier = subject.earlier_checkpoints[:-MOST_CHECKPOINTS:-1]
    good = next((source.name for source in earlier if bad_in(source) == []), None)
    advice = f"Don't resume from it: the last one without NaN is {good}. " if good else "Don't resume from it. "
    evidence = Evidence("Checkpoint", "checkpoints", {"checkpoint": current.name, "node": bad[0].name})
    share = sum(tensor.elements for tensor in bad) / sum(tensor.elements for tensor in weights)
    return Finding("non-finite-weights", "error", "NaN in a checkpoint", message, advice + _FIND_IT, evidence, share)


def frozen_weights(subject: Subject) -> Finding | None:
    """Freezing is often meant. It is not, where the optimizer has the variable or where nothing moves at all."""
    current, first = subject.default("checkpoint"), next(iter(subject.earlier_checkpoints), None)
    if not current or not first or not _readable(subject, first) or not (checkpoint := _readable(subject, current)):
        return None
    rows = difference(subject.store, first, current)["tensors"]
    moved = [row for row in rows if row["change"] == "moved" and "save_counter" not in row["key"]]
    same = {row["key"] for row in rows if row["change"] == "same"}
    weights = [t for t in checkpoint.tensors if _is_weight(t) and not _NOT_TRAINED.search(f"{t.name} {t.key}")]
    frozen = [tensor for tensor in weights if tensor.key in same]
    if not frozen or not moved or any(row.get("non_finite") for row in rows):
        return None
    optimised = _known_to_optimizer(checkpoint, frozen)
    if is_meant := not optimised and len(frozen) < len(weights):
        advice = "That is right if you froze them. If not, check `trainable`, and that the loss depends on them."
    elif len(frozen) == len(weights):
        advice = "Training goes on but changes nothing. Check the learning rate, and that the gradients are applied."
    else:
        frozen = optimised
        advice = (
            "The optimizer has them, but they get no gradient. Look for stop_gradient, a cast to an integer, a layer "
            "that is not called, or ReLUs that are all off."
        )
    message = (
        f"{len(frozen):,} of {count(len(weights), 'weight')} did not change from {first.name} to {current.name}: "
        f"{some([tensor.name for tensor in frozen])}."
    )
    evidence = Evidence("History", "checkpoints", {"tab": "history", "checkpoint": current.name})
    share = sum(tensor.elements for tensor in frozen) / sum(tensor.elements for tensor in weights)
    severity: Severity = "info" if is_meant else "warning"
    return Finding("frozen-weights", severity, "Weights that don't train", message, advice, evidence, share)


def _known_to_optimizer(checkpoint: Checkpoint, weights: list[Tensor]) -> list[Tensor]:
    """By a slot, `dense/kernel/Adam` or `…/kernel/.OPTIMIZER_SLOT/…`, or by Keras 3's list in the optimizer."""
    states = (tensor.key for tensor in checkpoint.tensors if is_optimizer_state(tensor.name, tensor.key))
    owners = {key.partition("/.OPTIMIZER_SLOT")[0] if "SLOT" in key else key.rpartition("/")[0] for key in states}
    return [
        tensor
        for tensor in weights
        if tensor.key.partition("/.ATTRIBUTES")[0] in owners or "optimizer/_trainable_variables" in tensor.key
    ]
