"""Questions about what one checkpoint holds: its list of tensors, and one tensor's statistics and values."""

import math
import sys
from collections.abc import Iterator
from dataclasses import dataclass

from tfinspect.analysis.checkpoints.tensors import parse_selection
from tfinspect.logdir.choose import not_found
from tfinspect.model.checkpoint import Tensor
from tfinspect.model.problem import InputError
from tfinspect.model.source import Source
from tfinspect.queries.checkpoints import values
from tfinspect.queries.checkpoints.values import NestedValues
from tfinspect.queries.workspace import Workspace

#: What a page's errors call the checkpoint, whose name the page already shows.
_ON_A_PAGE = "The checkpoint"
_PREVIEW_COLUMNS = 8


@dataclass(frozen=True)
class CheckpointListing(values.CheckpointContents):
    run: str
    checkpoint: str


@dataclass(frozen=True, kw_only=True)
class CheckpointTensor(values.MeasuredTensor):
    """A tensor and its checkpoint's name. It has no statistics if only a part of it was asked for."""

    checkpoint: str


@dataclass(frozen=True, kw_only=True)
class ShownTensor(CheckpointTensor):
    values: NestedValues


@dataclass(frozen=True, kw_only=True)
class WrittenTensor(CheckpointTensor):
    #: The `.npy` file that has its values.
    output: str


@dataclass(frozen=True)
class TensorPreview:
    """As much of a tensor as fits a terminal."""

    tensor: CheckpointTensor
    grid: values.ValueGrid


@dataclass(frozen=True)
class TensorExport:
    tensor: WrittenTensor
    #: What to write to the file, or None if it has these very values already.
    pieces: Iterator[bytes] | None


def listing(workspace: Workspace, run: str | None, checkpoint: str | None, with_statistics: bool) -> CheckpointListing:
    """Every tensor of a checkpoint."""
    chosen, source = workspace.source("checkpoint", run, checkpoint)
    workspace.warn(workspace.store.checkpoint(source).problems)
    contents = workspace.store.derived(source, values.describe_checkpoint, with_statistics)
    return CheckpointListing(**vars(contents), run=chosen.name, checkpoint=source.name)


def details(workspace: Workspace, run: str | None, checkpoint: str | None, key: str) -> values.TensorDetails:
    """One tensor with its statistics and histogram."""
    source, tensor = _find(workspace, run, checkpoint, key, _ON_A_PAGE)
    return workspace.store.remember(source, ("details", tensor.key), lambda _: values.describe_fully(tensor))


def grid(workspace: Workspace, run: str | None, checkpoint: str | None, key: str, index: str) -> values.ValueGrid:
    """A table and a heatmap of the values at a NumPy-style index."""
    _, tensor = _find(workspace, run, checkpoint, key, _ON_A_PAGE)
    return values.value_grid(tensor, index)


def npy(workspace: Workspace, run: str | None, checkpoint: str | None, key: str, index: str) -> values.NpyFile:
    """The values at a NumPy-style index, as a `.npy` file."""
    _, tensor = _find(workspace, run, checkpoint, key, _ON_A_PAGE)
    return values.npy_file(tensor, tensor.name, index)


def show(
    workspace: Workspace, run: str | None, checkpoint: str | None, key: str, index: str, most_values: float = math.inf
) -> ShownTensor:
    """One tensor with all its values at an index. Each becomes a Python object, so a server sets `most_values`."""
    source, tensor = _find(workspace, run, checkpoint, key, workspace.where)
    selected = math.prod(parse_selection(index, tensor.shape).shape)
    if selected > most_values:
        cause = f"{selected:,} values are more than the {most_values:,} that one answer holds"
        raise InputError(tensor.name, cause, "Give an index such as `:100`, or ask checkpoint/npy for them.")
    described = _describe(workspace, source, tensor, index)
    return ShownTensor(**vars(described), values=values.all_values(tensor, index))


def preview(
    workspace: Workspace, run: str | None, checkpoint: str | None, key: str, index: str, rows: int
) -> TensorPreview:
    """One tensor with a corner of its values at an index: so many `rows`, or all of them for 0."""
    source, tensor = _find(workspace, run, checkpoint, key, workspace.where)
    described = _describe(workspace, source, tensor, index)
    return TensorPreview(described, values.value_grid(tensor, index, rows or sys.maxsize, _PREVIEW_COLUMNS))


def export(
    workspace: Workspace, run: str | None, checkpoint: str | None, key: str, index: str, output: str
) -> TensorExport:
    """Prepares a `.npy` file of the values at an index, and refuses an `output` that must not be replaced."""
    from tfinspect.queries import outputs  # It brings in the profiles' code, which a listing should not wait for.

    source, tensor = _find(workspace, run, checkpoint, key, workspace.where)
    # A file that we did not sign is never replaced, and needn't be if it has these very values.
    is_written = outputs.holds_exactly(output, lambda: values.as_npy(tensor, index))
    if not is_written:
        outputs.check_output(output, outputs.TENSOR, workspace.where)
    written = WrittenTensor(**vars(_describe(workspace, source, tensor, index)), output=output)
    return TensorExport(written, None if is_written else outputs.signed_npy(values.as_npy(tensor, index)))


def _find(workspace: Workspace, run: str | None, checkpoint: str | None, key: str, where: str) -> tuple[Source, Tensor]:
    """A checkpoint, and its tensor with this key or readable name. `where` is what an error calls the checkpoint."""
    _, source = workspace.source("checkpoint", run, checkpoint)
    loaded = workspace.store.checkpoint(source)
    if key in loaded.by_key:
        return source, loaded.by_key[key]
    name = key.removesuffix(":0")
    for tensor in loaded.tensors:
        if name in (tensor.name, tensor.key):
            return source, tensor
    raise not_found(where, "tensor", key, (tensor.name for tensor in loaded.tensors))


def _describe(workspace: Workspace, source: Source, tensor: Tensor, index: str) -> CheckpointTensor:
    if index:  # A part is asked for to read less, so it goes without the statistics of the whole.
        return CheckpointTensor(**vars(values.list_tensor(tensor)), checkpoint=source.name)
    measured = values.measure_tensor(tensor)
    if measured.error:
        raise InputError(workspace.where, "its values can't be read", measured.error)
    return CheckpointTensor(**vars(measured), checkpoint=source.name)
