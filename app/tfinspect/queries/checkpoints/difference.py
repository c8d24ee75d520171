"""The difference between two checkpoints: which tensors were added, removed, renamed or reshaped, and which moved."""

from dataclasses import dataclass, replace
from typing import Literal

from tfinspect.analysis.checkpoints.changes import Movement, movement
from tfinspect.analysis.names import is_optimizer_state
from tfinspect.analysis.restore.diagnosis import counterparts
from tfinspect.analysis.restore.wanted import of_checkpoint
from tfinspect.display.plain_numbers import PlainNumber, plain_number
from tfinspect.formats.checkpoints.tensor_values import fetching_threads, paired_blocks
from tfinspect.formats.io.threads import map_in_threads
from tfinspect.logdir.store import Store
from tfinspect.model.checkpoint import Checkpoint, Tensor
from tfinspect.model.names import natural_key
from tfinspect.model.problem import InputError, Problem, UnreachableError
from tfinspect.model.source import Source
from tfinspect.queries.workspace import Workspace

Change = Literal["same", "renamed", "moved", "reshaped", "added", "removed", "unreadable"]
#: How two tensors of one shape differ: how the numbers moved, whether any string changed, or why they can't be read.
ValueDifference = Movement | bool | InputError
_TOLD_ERRORS = 5


@dataclass(frozen=True)
class TensorChange:
    """What became of one tensor. A removed one has the key and the name that it had before."""

    key: str
    name: str
    change: Change
    optimizer: bool
    dtype: str | None = None
    shape: tuple[int, ...] | None = None
    name_before: str | None = None
    dtype_before: str | None = None
    shape_before: tuple[int, ...] | None = None
    #: From here on as in `Movement`, where both checkpoints have it as numbers of one shape.
    norm_before: PlainNumber | None = None
    norm: PlainNumber | None = None
    distance: PlainNumber | None = None
    relative: PlainNumber | None = None
    largest_change: PlainNumber | None = None
    changed_values: int | None = None
    non_finite_before: int | None = None
    non_finite: int | None = None
    #: Why it is `unreadable`.
    error: str | None = None


@dataclass(frozen=True)
class CheckpointDiff:
    before: str
    after: str
    same: bool
    #: By name, the weights first.
    tensors: list[TensorChange]


def diff(
    workspace: Workspace, run: str | None, checkpoint: str | None, before_run: str | None, before: str
) -> CheckpointDiff:
    """What changed since the checkpoint `before`, which is of the same run unless `before_run` names another."""
    chosen, later = workspace.source("checkpoint", run, checkpoint)
    _, earlier = workspace.source("checkpoint", before_run or chosen.name, before)
    return difference(workspace.store, earlier, later)


def diff_of_paths(before: Workspace, after: Workspace) -> CheckpointDiff:
    """What changed between the current checkpoints of two paths."""
    _, earlier = before.source("checkpoint", None, None)
    _, later = after.source("checkpoint", None, None)
    answer = difference(after.store, earlier, later)
    unreadable = [Problem(row.name, row.error) for row in answer.tensors if row.error]
    after.warn(unreadable[:_TOLD_ERRORS])
    return answer


def difference(store: Store, earlier: Source, later: Source) -> CheckpointDiff:
    """Compares two checkpoints, reading every tensor that both have with one shape."""
    before, after = store.checkpoint(earlier), store.checkpoint(later)
    old_tensors = _old_tensors(before, after)
    differences = value_differences(store, earlier, later)
    rows = [_row(tensor, old_tensors.get(tensor.key), differences.get(tensor.key)) for tensor in after.tensors]
    kept = {tensor.key for tensor in old_tensors.values()}
    rows += [_removed_row(tensor) for tensor in before.tensors if tensor.key not in kept]
    rows.sort(key=lambda row: (row.optimizer, natural_key(row.name)))
    return CheckpointDiff(earlier.name, later.name, all(row.change == "same" for row in rows), rows)


def value_differences(store: Store, earlier: Source, later: Source) -> dict[str, ValueDifference]:
    """By the later checkpoint's keys, how each tensor that kept its shape differs."""

    def compare_all(after: Checkpoint) -> dict[str, ValueDifference]:
        before = store.checkpoint(earlier)
        old_tensors = _old_tensors(before, after)
        keys = [key for key, old in old_tensors.items() if old.shape == after.by_key[key].shape]
        threads = max(fetching_threads(before.tensors), fetching_threads(after.tensors))
        differences = map_in_threads(lambda key: _compare_values(old_tensors[key], after.by_key[key]), keys, threads)
        return dict(zip(keys, differences, strict=True))

    return store.remember(later, ("value differences", earlier.extents), compare_all)


def _old_tensors(before: Checkpoint, after: Checkpoint) -> dict[str, Tensor]:
    """By the later checkpoint's keys, what each tensor was before.

    They are paired by the restore doctor, which sees through a new layer, another scope or another format.
    """
    if _keys_and_names(before) == _keys_and_names(after):
        return before.by_key
    old_keys = counterparts(before, of_checkpoint(after))
    taken = set(old_keys.values())
    for key in after.by_key:  # What the doctor leaves undecided goes by its key.
        if key in before.by_key and key not in taken:
            old_keys.setdefault(key, key)
    return {key: before.by_key[old_key] for key, old_key in old_keys.items()}


def _keys_and_names(checkpoint: Checkpoint) -> list[tuple[str, str]]:
    return [(tensor.key, tensor.name) for tensor in checkpoint.tensors]


def _compare_values(before: Tensor, after: Tensor) -> ValueDifference:
    try:
        blocks = paired_blocks(before, after)
        if "string" in (before.dtype, after.dtype):
            return any(old.tolist() != new.tolist() for old, new in blocks)
        return movement(blocks)
    except UnreachableError:
        raise
    except InputError as error:
        return error


def _row(tensor: Tensor, old: Tensor | None, values: ValueDifference | None) -> TensorChange:
    row = TensorChange(
        key=tensor.key,
        name=tensor.name,
        change=_change(tensor, old, values),
        optimizer=is_optimizer_state(tensor.name, tensor.key),
        dtype=tensor.dtype,
        shape=tensor.shape,
        name_before=old.name if old else None,
        dtype_before=old.dtype if old else None,
        shape_before=old.shape if old else None,
        error=str(values) if isinstance(values, InputError) else None,
    )
    if not isinstance(values, Movement):
        return row
    return replace(
        row,
        norm_before=plain_number(values.norm_before),
        norm=plain_number(values.norm),
        distance=plain_number(values.distance),
        relative=None if values.relative is None else plain_number(values.relative),
        largest_change=plain_number(values.largest_change),
        changed_values=values.changed_values,
        non_finite_before=values.non_finite_before,
        non_finite=values.non_finite,
    )


def _change(tensor: Tensor, old: Tensor | None, values: ValueDifference | None) -> Change:
    if old is None:
        return "added"
    if values is None:
        return "reshaped"
    if isinstance(values, InputError):
        return "unreadable"
    has_other_values = values.changed_values > 0 if isinstance(values, Movement) else values
    if has_other_values or old.dtype != tensor.dtype:
        return "moved"
    return "renamed" if old.key != tensor.key and old.name != tensor.name else "same"


def _removed_row(old: Tensor) -> TensorChange:
    is_state = is_optimizer_state(old.name, old.key)
    return TensorChange(old.key, old.name, "removed", is_state, dtype_before=old.dtype, shape_before=old.shape)
