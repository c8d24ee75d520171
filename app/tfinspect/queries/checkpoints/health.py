"""Which checkpoints hold NaN or Inf, and which is the last good one. Every command and page asks here."""

import math
import os
import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np

from tfinspect.analysis.names import is_optimizer_state
from tfinspect.formats.checkpoints.tensor_values import fetching_threads, value_chunks
from tfinspect.formats.io.threads import map_in_threads
from tfinspect.logdir.checkpoint_order import families, in_order
from tfinspect.logdir.choose import default_source
from tfinspect.logdir.library import State
from tfinspect.logdir.run import Run
from tfinspect.logdir.store import Store
from tfinspect.model.checkpoint import Checkpoint, Tensor
from tfinspect.model.problem import InputError, UnreachableError
from tfinspect.model.source import Source

Status = Literal["good", "bad", "unknown"]
#: A single number with such a name keeps score, and training does not depend on it.
_KEEPS_SCORE = re.compile(r"metric|best|loss|total|count|score|acc", re.IGNORECASE)
#: A single number that has no name, or that is the least or the most so far, may begin as Inf.
_MAY_BEGIN_AS_INF = re.compile(r"(^|/)(Variable(_\d+)?|(\w+_)?(min|max|lowest|highest)(_\w*)?)$")
#: The names of folders that hold the checkpoints of the run beside them. Any other is more likely another experiment.
_HOLDS_CHECKPOINTS = re.compile(
    r"((saved|model|train(ing)?)[_-]?)?(checkpoint|ckpt|model|weight|save)s?", re.IGNORECASE
)


@dataclass(frozen=True)
class BadTensor:
    """A weight, or a part of the optimizer's state, with the number of its values that are not finite."""

    tensor: Tensor
    nan: int
    positive_inf: int
    negative_inf: int

    @property
    def may_be_meant(self) -> bool:
        """Whether it has only some -Inf, as a table of forbidden choices would."""
        return not self.nan and not self.positive_inf and self.negative_inf < self.tensor.elements


@dataclass(frozen=True)
class Health:
    """What reading all of a checkpoint's floating-point values showed."""

    bad: tuple[BadTensor, ...]
    #: The tensors whose values could not be read, and the first reason why.
    unread: tuple[Tensor, ...]
    error: InputError | None
    #: Whether the checkpoint has all its shards.
    is_whole: bool

    @property
    def status(self) -> Status:
        if self.bad:
            return "bad"
        return "good" if self.is_whole and not self.unread else "unknown"


@dataclass(frozen=True)
class LastGood:
    """The newest checkpoint of a run whose values are all finite, and the first bad one after it."""

    run: str
    last_good: str | None
    first_bad: str | None


def health_of(checkpoint: Checkpoint) -> Health:
    """Searches all of a checkpoint's floating-point values for NaN and Inf."""

    def search(tensor: Tensor) -> BadTensor | InputError | None:
        try:
            return _as_bad(tensor)
        except UnreachableError:
            raise
        except InputError as error:
            return error

    tensors = [tensor for tensor in checkpoint.tensors if "float" in tensor.dtype or "complex" in tensor.dtype]
    found = map_in_threads(search, tensors, fetching_threads(tensors))
    bad = tuple(each for each in found if isinstance(each, BadTensor))
    unread = tuple(tensor for tensor, each in zip(tensors, found, strict=True) if isinstance(each, InputError))
    first_error = next((each for each in found if isinstance(each, InputError)), None)
    return Health(bad, unread, first_error, checkpoint.is_whole)


def _as_bad(tensor: Tensor) -> BadTensor | None:
    """Counts a tensor's NaN and Inf. None if it has none, or they do no harm: a mask, a best loss so far, a metric."""
    is_plain_number = not tensor.shape and not is_optimizer_state(tensor.name, tensor.key)
    if is_plain_number and _KEEPS_SCORE.search(f"{tensor.name} {tensor.key}"):
        return None
    if all(np.isfinite(chunk).all() for chunk in value_chunks(tensor)):
        return None
    nan = positive_inf = negative_inf = zeros = 0
    for chunk in value_chunks(tensor):
        nan += int(np.isnan(chunk).sum())
        infinite = chunk[np.isinf(chunk)]
        negative = int((infinite == -math.inf).sum())
        negative_inf += negative
        positive_inf += len(infinite) - negative
        zeros += int((chunk == 0).sum())
    is_mask = zeros > 0 and zeros + negative_inf == tensor.elements
    is_unset = is_plain_number and not nan and _MAY_BEGIN_AS_INF.search(tensor.name)
    if is_mask or is_unset:
        return None
    return BadTensor(tensor, nan, positive_inf, negative_inf)


def status_of(store: Store, source: Source) -> Status:
    """Whether a checkpoint is good. One that can't be read is `unknown`, and so never the last good one."""
    try:
        return store.derived(source, health_of).status
    except InputError:
        return "unknown"


def series_of(store: Store, run: Run, source: Source) -> list[Source]:
    """The checkpoints of the same model as `source`, oldest first.

    These are the ones that are named like it, and others with weights of the same shapes, such as `final.keras` beside
    `epoch_3.keras`. Two numbered families that were saved side by side are two models, however alike.
    """
    ordered = in_order(run)
    places = {other.name: place for place, other in enumerate(ordered)}
    all_families = families(run)
    own = next(family for family in all_families if source in family)
    largest_first = sorted((family for family in all_families if family is not own), key=len, reverse=True)
    chosen = [own]
    shapes = _weight_shapes(store, source)
    for family in largest_first:
        is_alike = shapes is not None and _weight_shapes(store, family[-1]) == shapes
        if is_alike and not any(_are_side_by_side(family, other, places) for other in chosen):
            chosen.append(family)
    names = {member.name for family in chosen for member in family}
    return [other for other in ordered if other.name in names]


def _are_side_by_side(first: list[Source], second: list[Source], places: dict[str, int]) -> bool:
    """Whether each of two families began before the other ended. A single checkpoint, such as `best`, never counts."""
    if len(first) == 1 or len(second) == 1:
        return False
    return places[first[0].name] < places[second[-1].name] and places[second[0].name] < places[first[-1].name]


def _weight_shapes(store: Store, source: Source) -> list[tuple[int, ...]] | None:
    """What tells one model's checkpoints from another's in any format. None if it can't be read."""
    try:
        tensors = store.checkpoint(source).tensors
    except InputError:
        return None
    arrays = (tensor for tensor in tensors if tensor.shape and "float" in tensor.dtype)
    return sorted(tensor.shape for tensor in arrays if not is_optimizer_state(tensor.name, tensor.key))


def last_good(store: Store, run: Run, series: Sequence[Source]) -> LastGood:
    """Reads one model's checkpoints from the newest back, until one is good."""
    first_bad = None
    for source in reversed(series):
        status = status_of(store, source)
        if status == "good":
            return LastGood(run.name, source.name, first_bad)
        if status == "bad":
            first_bad = source.name
    return LastGood(run.name, None, first_bad)


def last_good_near(store: Store, state: State, run: Run) -> LastGood | None:
    """The last good checkpoint of a training, whose checkpoints often lie above or beside its scalars' folder."""
    holder = run if run.of_kind("checkpoint") else _relative_with_checkpoints(state, run)
    if holder is None:
        return None
    return last_good(store, holder, series_of(store, holder, default_source(holder, "checkpoint")))


def _relative_with_checkpoints(state: State, run: Run) -> Run | None:
    """The run with checkpoints just above or below this one, or else one beside it that is named for holding them."""
    above = os.path.dirname(run.path)
    holders = [other for other in state.runs.values() if other.of_kind("checkpoint")]
    for other in holders:
        if other.path == above or os.path.dirname(other.path) == run.path:
            return other
    for other in holders:
        folder, name = os.path.split(other.path)
        if folder == above and _HOLDS_CHECKPOINTS.fullmatch(name) and not other.scalars:
            return other
    return None
