"""What a run's checkpoints say: weights that are NaN or Inf, and weights that don't move."""

import re

from tfinspect.analysis.names import is_optimizer_state
from tfinspect.display.units import count, size, some
from tfinspect.formats.io.urls import is_url
from tfinspect.logdir.checkpoint_order import families, in_order
from tfinspect.model.checkpoint import Checkpoint, Tensor
from tfinspect.model.finding import Evidence, Finding, Severity
from tfinspect.model.source import Source
from tfinspect.queries.checkpoints.difference import difference
from tfinspect.queries.checkpoints.health import BadTensor, Health, health_of, last_good, series_of
from tfinspect.queries.findings.losses import FIND_THE_ORIGIN
from tfinspect.queries.findings.subject import Subject

#: The names of weights that no optimizer moves.
_NOT_TRAINED = re.compile(r"metric|moving_|(^|/)(normalization|rescaling)(_\d+)?/|seed|(true|false)_(posi|nega)tives")
#: The findings that say why weights don't move.
_WHY_WEIGHTS_STAY = ("no-gradient", "vanishing-gradients", "dead-units", "learning-rate", "unscaled-data")
#: The newest checkpoint of each name pattern is always read. Earlier ones are read until they come to this much.
EARLIER_BYTES = 256 << 20
#: A checkpoint in a bucket is read without a reason only up to this size.
FETCHED_BYTES = 256 << 20
#: Opening a small tensor takes about as long as reading this much.
_BYTES_PER_TENSOR = 64 << 10


def non_finite_weights(subject: Subject) -> Finding | None:
    """Finds NaN or Inf in a checkpoint: an error in the one that the run would resume from, less grave in others."""
    current = subject.default("checkpoint")
    if not current:
        return None
    ordered = in_order(subject.run)
    # The checkpoints to read, the gravest first.
    candidates: dict[Source, Severity] = {current: "error", ordered[-1]: "error"}
    for family in families(subject.run):
        candidates.setdefault(family[-1], "warning")
    earlier = [source for source in reversed(ordered) if source not in candidates]
    affordable = _affordable(subject, earlier)
    for source in affordable:
        candidates[source] = "info"
    for source, severity in candidates.items():
        health = _health(subject, source)
        if health and health.bad:
            return _bad_checkpoint(subject, source, health, severity)
    if len(affordable) < len(earlier):
        unread = count(len(earlier) - len(affordable), "earlier checkpoint")
        subject.skipped.append(f"The values of {unread} were not read. The Checkpoints page's History reads them all.")
    return None


def _affordable(subject: Subject, sources: list[Source]) -> list[Source]:
    """The first of these checkpoints, as many as `EARLIER_BYTES` allows to be read."""
    spent_bytes = 0
    for place, source in enumerate(sources):
        if checkpoint := subject.attempt(subject.store.checkpoint, source):
            spent_bytes += sum(tensor.size_bytes + _BYTES_PER_TENSOR for tensor in checkpoint.tensors)
        if spent_bytes > EARLIER_BYTES:
            return sources[:place]
    return sources


def _health(subject: Subject, source: Source) -> Health | None:
    """Reads the checkpoint's values, and notes those that can't be read."""
    if not _may_be_fetched(subject, source):
        return None
    health = subject.attempt(lambda source: subject.store.derived(source, health_of), source)
    if health and health.error and health.is_whole:  # Missing shards have a finding of their own.
        if all(tensor.obstacle for tensor in health.unread):
            unread = count(len(health.unread), "tensor")
            subject.skipped.append(f"{unread} of {source.name} could not be searched for NaN: {health.error.cause}.")
        else:
            subject.problems.append(health.error.as_problem())
    return health


def _may_be_fetched(subject: Subject, source: Source) -> bool:
    """Whether to read a checkpoint's values. From a bucket that costs money, so a large one needs a NaN loss."""
    if not is_url(source.path) or "non-finite-loss" in subject.findings:
        return True
    checkpoint = subject.attempt(subject.store.checkpoint, source)
    size_bytes = sum(tensor.size_bytes for tensor in checkpoint.tensors) if checkpoint else 0
    if size_bytes > FETCHED_BYTES:
        note = f"The {size(size_bytes)} of values in {source.name} were not fetched. `ckpt ls --stats` reads them."
        subject.skipped.append(note)
    return size_bytes <= FETCHED_BYTES


def _bad_checkpoint(subject: Subject, source: Source, health: Health, severity: Severity) -> Finding:
    store, run = subject.store, subject.run
    bad_weights = [bad for bad in health.bad if not is_optimizer_state(bad.tensor.name, bad.tensor.key)]
    bad_keys = {bad.tensor.key for bad in bad_weights}
    weights = [tensor for tensor in store.checkpoint(source).tensors if _is_weight(tensor) or tensor.key in bad_keys]
    named = bad_weights or list(health.bad)
    what = _nan_or_inf(named)
    where = f"{len(named):,} of {count(len(weights), 'weight')}" if bad_weights else "the optimizer's state"
    message = f"The checkpoint {source.name} has {what} in {where}: {some([bad.tensor.name for bad in named])}."

    good = last_good(store, run, series_of(store, run, source)).last_good
    advice = f"Don't resume from it: the last good one is {good}." if good else "Don't resume from it."
    if all(bad.may_be_meant for bad in health.bad):
        advice = f"That is fine if you put the -Inf there, as in a mask. If not: {advice}"
        if severity == "error":
            severity = "warning"
    return Finding(
        id="non-finite-weights",
        severity=severity,
        title=f"{what} in an earlier checkpoint" if severity == "info" else f"{what} in a checkpoint",
        message=message,
        advice=f"{advice} {FIND_THE_ORIGIN}",
        evidence=Evidence("Checkpoint", "checkpoints", {"checkpoint": source.name, "node": named[0].tensor.name}),
        share=_share([bad.tensor for bad in bad_weights], weights),
        last_good=good,
    )


def _nan_or_inf(tensors: list[BadTensor]) -> str:
    has_nan = any(bad.nan for bad in tensors)
    has_inf = any(bad.positive_inf or bad.negative_inf for bad in tensors)
    if has_nan and has_inf:
        return "NaN and Inf"
    return "NaN" if has_nan else "Inf"


def _share(part: list[Tensor], whole: list[Tensor]) -> float:
    """The share of all these values that lies in some of the tensors."""
    return sum(tensor.elements for tensor in part) / max(sum(tensor.elements for tensor in whole), 1)


def _is_weight(tensor: Tensor) -> bool:
    """Whether it is a weight whose values can be read. A scalar is taken for a counter, a rate or a metric."""
    is_numbers = "float" in tensor.dtype and bool(tensor.shape) and tensor.elements > 0
    return is_numbers and not tensor.obstacle and not is_optimizer_state(tensor.name, tensor.key)


def frozen_weights(subject: Subject) -> Finding | None:
    """Finds weights that are the same in the first checkpoint and the current one, though training went on."""
    current = subject.default("checkpoint")
    if not current or not subject.earlier_checkpoints:
        return None
    if any(found.id in _WHY_WEIGHTS_STAY and found.severity != "info" for found in subject.findings.values()):
        return None
    first = subject.earlier_checkpoints[0]
    checkpoint = _if_whole(subject, current)
    if not checkpoint or not _if_whole(subject, first):
        return None
    rows = difference(subject.store, first, current).tensors
    has_trained = any(row.change == "moved" and "save_counter" not in row.key for row in rows)
    if not has_trained or any(row.non_finite for row in rows):
        return None
    unchanged = {row.key for row in rows if row.change == "same"}
    weights = [tensor for tensor in checkpoint.tensors if is_trainable(tensor)]
    frozen = [weight for weight in weights if weight.key in unchanged]
    if not frozen:
        return None
    named, severity, advice = _judge_frozen(checkpoint, frozen, weights)
    message = (
        f"{len(named):,} of {count(len(weights), 'weight')} did not change from {first.name} to {current.name}: "
        f"{some([weight.name for weight in named])}."
    )
    evidence = Evidence("History", "checkpoints", {"tab": "history", "checkpoint": current.name})
    share = _share(named, weights)
    return Finding("frozen-weights", severity, "Weights that don't train", message, advice, evidence, share)


def _if_whole(subject: Subject, source: Source) -> Checkpoint | None:
    checkpoint = subject.attempt(subject.store.checkpoint, source)
    return checkpoint if checkpoint and checkpoint.is_whole and _may_be_fetched(subject, source) else None


def is_trainable(tensor: Tensor) -> bool:
    return _is_weight(tensor) and not _NOT_TRAINED.search(f"{tensor.name} {tensor.key}")


def _judge_frozen(
    checkpoint: Checkpoint, frozen: list[Tensor], weights: list[Tensor]
) -> tuple[list[Tensor], Severity, str]:
    """The frozen weights to name, how grave that is, and what to do.

    Freezing is often meant. It is not where nothing moves at all, or where the optimizer has the variable.
    """
    if len(frozen) == len(weights):
        advice = "Training goes on but changes nothing. Check the learning rate, and that the gradients are applied."
        return frozen, "warning", advice
    optimised = _known_to_optimizer(checkpoint, frozen)
    if optimised:
        advice = (
            "The optimizer has them, but they get no gradient. Look for stop_gradient, a cast to an integer, a layer "
            "that is not called, or ReLUs that are all off."
        )
        return optimised, "warning", advice
    advice = "That is right if you froze them. If not, check `trainable`, and that the loss depends on them."
    return frozen, "info", advice


def _known_to_optimizer(checkpoint: Checkpoint, weights: list[Tensor]) -> list[Tensor]:
    """The weights that have a slot, or that lie in the list which Keras 3's optimizer keeps."""
    states = (tensor for tensor in checkpoint.tensors if is_optimizer_state(tensor.name, tensor.key))
    with_slots = {_weight_of_slot(state.key) for state in states}
    return [
        weight
        for weight in weights
        if weight.key.partition("/.ATTRIBUTES")[0] in with_slots or "optimizer/_trainable_variables" in weight.key
    ]


def _weight_of_slot(key: str) -> str:
    """`dense/kernel`, for both `dense/kernel/Adam` and `dense/kernel/.OPTIMIZER_SLOT/optimizer/m/…`."""
    if "/.OPTIMIZER_SLOT" in key:
        return key.partition("/.OPTIMIZER_SLOT")[0]
    return key.rpartition("/")[0]
