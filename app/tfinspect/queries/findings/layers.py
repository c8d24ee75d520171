"""The rule about one layer that takes most of the step.

Some layer always leads, and one that computes the most is just the model, so that is at most an `info`. It is a warning
when the step goes on the layer's weights rather than on the batch, since such a model can be trained much faster.
"""

import math
from dataclasses import replace

from tfinspect.analysis.lines.leading_layer import LeadingLayer, Table, leading_layer
from tfinspect.analysis.profiles.steady_steps import SteadySteps
from tfinspect.display.units import duration, percent
from tfinspect.model.finding import Evidence, Finding
from tfinspect.model.lines import RecordedOptimizer, Weight
from tfinspect.queries.findings.adapters import of_judged_steps
from tfinspect.queries.findings.speed import is_compiled_by_xla
from tfinspect.queries.findings.subject import Subject
from tfinspect.queries.findings.wording import file_and_line, gain_of, of_step, severity_for

#: A layer that costs a step less than this is cheap, whatever its share.
_LEAST_US = 5000
#: Work on a layer's weights is a warning from this part of the ops' summed time on, and this share of a step.
_WEIGHTS_PART, _WEIGHTS_SHARE = 0.6, 0.25
#: With fewer weights than this, as in a usual vocabulary's embedding, that only says how little the model computes.
_LEAST_WEIGHTS = 3_000_000
#: A layer that computes is worth a note from this part and share on, if so many have weights.
_COMPUTE_PART, _COMPUTE_SHARE, _LEAST_TRAINED = 0.8, 0.6, 3
#: From this part on, one op has the time, and `dominant-op` says more about it.
_PART_OF_ONE_OP = 0.5
_MOST_NAMED = 3


def dominant_layer(subject: Subject) -> Finding | None:
    source, lines = subject.timed_profile, subject.lines
    if source is None or lines is None or lines.key is None or not subject.steps:
        return None
    key = dominant_layer, lines.key
    found = subject.store.remember(source, key, lambda _: judge(subject.steps, leading_layer(subject.steps, lines.ops)))
    return found and of_judged_steps(found, source, subject)


def judge(steps: SteadySteps, leading: LeadingLayer | None) -> Finding | None:
    if leading is None:
        return None
    is_on_weights = leading.weights_us >= _WEIGHTS_PART * leading.model_us and leading.weights_share >= _WEIGHTS_SHARE
    weight = leading.weight
    if weight and is_on_weights and leading.weights_us >= _LEAST_US and _weight_count(leading) >= _LEAST_WEIGHTS:
        return _costly_weights(steps, leading, weight)
    is_large = leading.total_us >= _COMPUTE_PART * leading.model_us and leading.step_share >= _COMPUTE_SHARE
    is_one_op = leading.largest_op_us >= _PART_OF_ONE_OP * leading.model_us
    is_among_several = leading.trained_count >= _LEAST_TRAINED
    computes = leading.weights_us < leading.total_us / 2
    if is_large and computes and is_among_several and not is_one_op and leading.total_us >= _LEAST_US:
        advice = f"Speed-ups have to come from here: {_how_to_compute_less(leading)}."
        return _finding(steps, leading, "", advice, leading.step_share)
    return None


def _weight_count(leading: LeadingLayer) -> int:
    if leading.tables:
        return sum(math.prod(table.weight.shape) for table in leading.tables)
    return math.prod(leading.weight.shape) if leading.weight else 0


def _costly_weights(steps: SteadySteps, leading: LeadingLayer, weight: Weight) -> Finding:
    optimizer = leading.optimizer
    name = optimizer.kind if optimizer else "The optimizer"
    is_update = leading.phase_us.get("update", 0) > leading.weights_us / 2
    it, table = ("them", "their tables") if len(leading.tables) > 1 else ("it", "its table")
    if leading.tables:
        rows = sum(each.weight.shape[0] for each in leading.tables)
        work = f"{name} updates" if is_update else "Each step copies"
        cause = f" {work} all {rows:,} rows of {table}, however few a batch looks up."
        remedies = [f"Give {it} fewer rows: keep only the frequent ids, or hash them into fewer with a Hashing layer."]
        remedies += _optimizers_for_table(optimizer, weight, it) if is_update else []
    else:
        cause = f" Updating its {math.prod(weight.shape):,} weights costs more than all that a batch computes."
        how = ": fewer units, or a smaller input, as by pooling before any Flatten" if _kind(leading) == "Dense" else ""
        remedies = [f"Give it fewer weights{how}."]
    can_compile = not is_compiled_by_xla(steps) and any(label.is_call for label in steps.profile.labels)
    fuse = ", and jit_compile=True makes fewer passes over the weights" if can_compile and leading.layer else ""
    remedies.append(f"A larger batch spreads this cost over more examples{fuse}.")
    finding = _finding(steps, leading, cause, " ".join(remedies), leading.weights_share)
    measurements = {**finding.measurements, "weights": _weight_count(leading)}
    return replace(finding, severity=severity_for(steps), measurements=measurements)


def _optimizers_for_table(optimizer: RecordedOptimizer | None, weight: Weight, it: str) -> list[str]:
    """Which optimizers touch only the rows that were looked up differs between Keras 3 and what came before it."""
    if not weight.has_sparse_gradient:
        return ["Its gradient has every row, as with a regularizer, or a table that is also the output's kernel."]
    if optimizer is None:
        return []
    sparing = "SGD" if optimizer.is_of_keras_3 else "Adagrad"
    if not optimizer.kind.startswith(sparing):
        plain = "SGD without momentum" if optimizer.is_of_keras_3 else "Adagrad"
        return [f"Or train {it} with {plain}, which updates only the rows that were looked up."]
    settings = " and ".join(optimizer.uses)
    return [f"Or do without {settings}, so that only the rows that were looked up are updated."] if settings else []


def _how_to_compute_less(leading: LeadingLayer) -> str:
    kind = _kind(leading)
    if "Conv" in kind:
        return "give it fewer filters, a smaller kernel or a stride, or pool its input first"
    if "Attention" in kind:
        return "its time grows with the square of the sequence's length, so shorten that, or use fewer heads"
    if kind.endswith(("LSTM", "GRU", "RNN", "Bidirectional")):
        return "shorten the sequences, or give it fewer units"
    if kind.endswith("Dense"):
        return "give it fewer units or a smaller input"
    return "check its shapes for an unintended broadcast or an oversized input"


def _kind(leading: LeadingLayer) -> str:
    return leading.layer.kind if leading.layer else ""


def _names_of(tables: tuple[Table, ...]) -> str:
    """Such as `users at train.py:4 and items at train.py:5`."""
    names = [f"{table.layer.name if table.layer else ''} at {file_and_line(table.where)}".strip() for table in tables]
    if len(names) > _MOST_NAMED:
        names[_MOST_NAMED:] = [f"{len(names) - _MOST_NAMED} more"]
    return f"{', '.join(names[:-1])} and {names[-1]}"


def _finding(steps: SteadySteps, leading: LeadingLayer, cause: str, advice: str, share_at_stake: float) -> Finding:
    layer, where = leading.layer, leading.where
    title, runs, its = "One layer dominates", "runs", "its"
    name = f"The layer {layer.name} ({layer.kind})" if layer else f"The line {file_and_line(where)}"
    if len(leading.tables) > 1:
        title, runs, its = "Embedding tables dominate", "run", "their"
        name = f"The tables {_names_of(leading.tables)}"
    mean_us = leading.mean_us
    forward, backward, update = (
        percent(mean_us.get(phase, 0) / sum(mean_us.values())) for phase in ("forward", "backward", "update")
    )
    message = (
        f"{name} {runs} for {of_step(steps, leading.running_share)}. "
        f"{its.capitalize()} ops add up to {duration(sum(mean_us.values()))} a step; "
        f"of that, {forward} is forward, {backward} {its} gradient and {update} {its} update.{cause}"
    )
    measurements: dict[str, float | str] = {f"{phase}_us": time_us for phase, time_us in mean_us.items()}
    return Finding(
        "dominant-layer",
        "info",
        title,
        message,
        advice,
        Evidence("Ops by line", "ops", {"by": "line"}),
        leading.running_share,
        where=where,
        measurements=measurements | ({"layer": layer.name} if layer else {}),
        gain=gain_of(steps, share_at_stake),
    )
