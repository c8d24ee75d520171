"""What a training's first batches held, and the same in lines for the page, the command and the report."""

from collections.abc import Iterator
from dataclasses import dataclass

from tfinspect.analysis.learning.faults import layer_name
from tfinspect.display.units import percent, shape, some
from tfinspect.model.frames import Frame, is_users_file
from tfinspect.model.learning import CutGradient, FirstBatches, Input, LearningOptimizer, LossTerm, Values

#: A model may have a thousand columns of features.
_MOST_INPUTS = 20
#: Above this every float32 is a whole number.
_LARGEST_WITH_FRACTION = 2**23
_WHY_CUT = {
    "no-derivative": "behind an op that has no derivative",
    "stopped": "behind a stop_gradient",
    "left-tape": "whose values leave the tape",
    "unused": "on which the loss does not depend",
    "not-applied": "which no optimizer is given",
}


@dataclass(frozen=True)
class BatchFact:
    title: str
    #: Code stands between backticks.
    text: str
    #: The user's line behind it.
    file: str | None
    line: int | None


@dataclass(frozen=True)
class SeenBatches:
    #: The first step that was looked at, and the number of examples.
    step: int
    examples: int
    inputs: tuple[Input, ...]
    losses: tuple[LossTerm, ...]
    optimizers: tuple[LearningOptimizer, ...]
    cut_gradients: tuple[CutGradient, ...]
    compute_dtype: str
    #: All that in words, from the inputs to the optimizers.
    facts: list[BatchFact]


def seen_batches(entry: FirstBatches) -> SeenBatches:
    return SeenBatches(
        step=entry.step,
        examples=entry.examples,
        inputs=entry.inputs,
        losses=entry.losses,
        optimizers=entry.optimizers,
        cut_gradients=entry.cut_gradients,
        compute_dtype=entry.compute_dtype,
        facts=list(_facts(entry)),
    )


def users_place(where: Frame | None) -> tuple[str | None, int | None]:
    """A frame's file and line, if it is in the user's own code."""
    return (where.file, where.line) if where and is_users_file(where.file) else (None, None)


def _facts(entry: FirstBatches) -> Iterator[BatchFact]:
    for each in entry.inputs[:_MOST_INPUTS]:
        yield _fact(
            "Input", f"`{each.name}`, as it reaches `{layer_name(each.layer)}`: {_values(each.values)}", entry.fed_at
        )
    if len(entry.inputs) > _MOST_INPUTS:
        yield _fact("Inputs", f"{len(entry.inputs) - _MOST_INPUTS:,} more", None)
    for term in entry.losses:
        yield from _facts_of_loss(term, entry)
    for cut in entry.cut_gradients:
        names = some([f"`{name}`" for name in cut.layers])
        op = f" ({cut.op_type})" if cut.cause == "no-derivative" and cut.op_type else ""
        yield _fact("No gradient", f"{names}, {_WHY_CUT[cut.cause]}{op}", cut.where)
    for optimizer in entry.optimizers:
        yield _fact("Optimizer", _optimizer(optimizer), optimizer.made_at)
    if entry.compute_dtype != "float32":
        yield _fact("Computes in", entry.compute_dtype, None)


def _facts_of_loss(term: LossTerm, entry: FirstBatches) -> Iterator[BatchFact]:
    layer = next((layer for layer in entry.layers if layer.name == term.layer), None)
    names = [activation.name for activation in term.activations]
    ending = f"then {' and '.join(names)}" if names else "with no activation"
    if term.has_inner_squashing and not names:
        ending = "then a softmax or sigmoid and further ops"
    if term.bypassed and not names:
        ending = f"before its {term.bypassed.name}"
    where = next((each.where for each in reversed(term.activations) if each.where), layer.made_at if layer else None)
    source = f"`{layer_name(term.layer)}`, {ending}: " if term.layer else ""
    yield _fact("Output", source + _values(term.outputs), where)

    if term.labels:
        several = term.share_with_several_labels
        more = f"; {percent(several)} of the rows have several true labels" if several else ""
        yield _fact("Labels", _values(term.labels) + more, entry.fed_at)
    if term.broadcast_shape:
        yield _fact("Broadcast", f"Outputs and labels become {shape(term.broadcast_shape)}", term.broadcast_at)

    text = f"`{term.name}`" if term.takes == "values" else f"`{term.name}`, which takes {term.takes}"
    if term.loss is not None:
        text += f": {_number(term.loss)}"
    if term.constant_loss is not None:
        text += f"; a constant guess gets {_number(term.constant_loss)}"
    yield _fact("Loss", text, term.where)


def _optimizer(optimizer: LearningOptimizer) -> str:
    parts = [optimizer.kind]
    if optimizer.learning_rate is not None:
        schedule = " at first, on a schedule" if optimizer.has_schedule else ""
        parts.append(f"learning rate {_number(optimizer.learning_rate)}{schedule}")
    if optimizer.clips_gradients:
        parts.append("clips gradients")
    if optimizer.scales_loss:
        parts.append("scales the loss")
    return ", ".join(parts)


def _values(values: Values) -> str:
    if values.least == values.most:
        return f"{shape(values.shape)}, always {_number(values.least)}"
    if values.are_whole_numbers and max(-values.least, values.most) < _LARGEST_WITH_FRACTION:
        return f"{shape(values.shape)}, whole numbers from {values.least:,.0f} to {values.most:,.0f}"
    extent = f"{_number(values.least)} to {_number(values.most)}"
    return f"{shape(values.shape)}, {extent}, mean {_number(values.mean)}, std {_number(values.std)}"


def _number(value: float) -> str:
    return f"{value:,.0f}" if 100 <= abs(value) < 1e7 else f"{value:.3g}"


def _fact(title: str, text: str, where: Frame | None) -> BatchFact:
    return BatchFact(title, text, *users_place(where))
