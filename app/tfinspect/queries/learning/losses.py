"""A training's losses as lines on one axis, with the bar of a constant guess and the best validation."""

from dataclasses import dataclass, replace
from typing import Literal

import numpy as np

from tfinspect.analysis.learning.training import Curve, Training
from tfinspect.analysis.scalars.chart import Line, chart_line
from tfinspect.display.plain_numbers import PlainNumber, plain_number
from tfinspect.model.columns import Array
from tfinspect.model.scalars import Scalars
from tfinspect.queries.findings.learning.overfitting import epoch_of, when_of
from tfinspect.queries.learning.chosen import Span

_BUCKETS = 250
#: A loss by step is drawn as the means of so many stretches, if those have several points each.
_STRETCHES = 60
#: Losses are best seen on a log scale if they rise to so many times their start, or span the larger factor.
_HIGH_RISE, _WIDE_SPAN = 10, 300
#: Without a total, as in a GAN, so many losses are shown.
_MOST_LOSSES = 4


@dataclass(frozen=True)
class LossLine(Line):
    run: str
    tag: str
    is_smoothed: bool
    #: Where the line begins and ends. The end is smoothed if the line is.
    first: PlainNumber
    last: PlainNumber


@dataclass(frozen=True)
class BestValidation:
    """The lowest validation loss."""

    #: Where it lies on the axis, and in which epoch if that is known, counted from 1.
    step: int
    epoch: int | None
    loss: float
    #: Such as `after epoch 3`.
    when: str


@dataclass(frozen=True)
class Losses:
    #: What the lines' steps count. Epochs count from 1.
    unit: Literal["step", "epoch"]
    #: The loss that is minimised, or if none is known to be the total, the first few.
    training: list[LossLine]
    validation: LossLine | None
    #: What always giving the same answer would score.
    constant_loss: float | None
    best: BestValidation | None
    #: Whether a linear scale would flatten most of the lines.
    wants_log_scale: bool


def losses_of(training: Training, span: Span | None = None) -> Losses | None:
    """None if no loss was logged."""
    curves = [training.loss] if training.loss else list(training.losses[:_MOST_LOSSES])
    if not curves:
        return None
    validation = training.validation_loss
    placed = _on_axis_of(curves[0], validation) if validation else None
    lines = [_line(_on_axis_of(curves[0], curve), span, may_smooth=True) for curve in curves]
    validation_line = _line(placed, span, may_smooth=False) if placed else None
    return Losses(
        unit="epoch" if curves[0].counts_epochs else "step",
        training=lines,
        validation=validation_line,
        constant_loss=training.batches.constant_loss if training.batches and training.loss else None,
        best=_best(validation, placed, training) if validation and placed else None,
        wants_log_scale=_wants_log_scale([*lines, *filter(None, [validation_line])]),
    )


def _wants_log_scale(lines: list[LossLine]) -> bool:
    values = np.concatenate([line.smoothed for line in lines])
    values = values[np.isfinite(values)]
    if not len(values) or values.min() <= 0:
        return False
    start = max(line.value[0] for line in lines if len(line.value))
    # The real values are drawn too, so a single spike flattens the rest.
    highest = max(line.value[np.isfinite(line.value)].max(initial=0) for line in lines)
    return bool(highest / _HIGH_RISE > start or values.max() / _WIDE_SPAN > values.min())


def _on_axis_of(leader: Curve, curve: Curve) -> Curve:
    """A curve with its steps in the unit of another. If they count different things, the clock says where each lies."""
    steps = curve.step
    if leader.counts_epochs and not curve.counts_epochs:
        # An epoch's validation may be logged just before its loss or just after.
        steps = np.rint(np.interp(curve.wall_time, leader.wall_time, leader.step)).astype(np.int64)
    elif curve.counts_epochs != leader.counts_epochs:
        steps = leader.steps_at(curve.wall_time)
    return replace(curve, step=steps + 1 if leader.counts_epochs else steps)


def _line(curve: Curve, span: Span | None, *, may_smooth: bool) -> LossLine:
    line = chart_line(Scalars(curve.step, curve.wall_time, curve.value), _BUCKETS, steps=span)
    is_averaged = np.isfinite(curve.value)
    if span:
        is_averaged &= (curve.step >= span[0]) & (curve.step <= span[1])
    is_smoothed = may_smooth and not curve.counts_epochs and int(is_averaged.sum()) >= 2 * _STRETCHES
    if is_smoothed:
        # Unlike a moving average, these leave no tail behind a spike, which would look like a loss that falls.
        steps, means = (_means(column[is_averaged]) for column in (curve.step, curve.value))
        line = replace(line, smoothed=np.where(np.isfinite(line.value), np.interp(line.step, steps, means), line.value))
    first, last = (line.value[0], line.smoothed[-1]) if len(line.step) else curve.value[[0, -1]]
    return LossLine(
        **vars(line),
        run=curve.run,
        tag=curve.tag,
        is_smoothed=is_smoothed,
        first=plain_number(float(first)),
        last=plain_number(float(last)),
    )


def _means(column: Array) -> Array:
    return np.array([stretch.mean() for stretch in np.array_split(column, _STRETCHES)])


def _best(validation: Curve, placed: Curve, training: Training) -> BestValidation | None:
    is_finite = np.isfinite(validation.value)
    if np.count_nonzero(is_finite) < 2:
        return None
    at = int(np.argmin(np.where(is_finite, validation.value, np.inf)))
    epoch = epoch_of(training, validation, at)
    when = f"after {when_of(training, validation, at)}"
    return BestValidation(int(placed.step[at]), epoch, float(validation.value[at]), when)
