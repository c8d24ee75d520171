"""The routes for numerics: where a NaN was born, and the recorded tensors around it."""

from typing import Annotated

from fastapi import Depends, Response
from fastapi.responses import StreamingResponse

from tfinspect.queries.checkpoints.values import ValueGrid
from tfinspect.queries.numerics import tensors
from tfinspect.queries.numerics.verdict import RunVerdict, find_nan
from tfinspect.web.api.routing import CurrentWorkspace, Routes
from tfinspect.web.responses import as_download

routes = Routes()


def _recording(
    workspace: CurrentWorkspace, run: str | None = None, recording: str | None = None
) -> tensors.ChosenRecording:
    return tensors.choose_recording(workspace, run, recording)


def _filter(
    name: str = "",
    type: str = "",
    bad: bool = False,
    on_path: bool = False,
    above: float | None = None,
    below: float | None = None,
) -> tensors.TensorFilter:
    return tensors.TensorFilter(name.strip(), type, bad, on_path, above, below)


Chosen = Annotated[tensors.ChosenRecording, Depends(_recording)]
Wanted = Annotated[tensors.TensorFilter, Depends(_filter)]


@routes.get("numerics")
def verdict(workspace: CurrentWorkspace, run: str | None = None, recording: str | None = None) -> RunVerdict:
    """What `tfinspect nan --json` prints."""
    return find_nan(workspace, run, recording)


@routes.get("numerics/tensors")
def tensors_of_step(
    chosen: Chosen, wanted: Wanted, turn: int | None = None, row: int | None = None
) -> tensors.TensorsOfStep:
    """The tensors of one step that pass a filter, in order: those around `row`, or else around the origin."""
    return tensors.tensors_of_step(chosen, wanted, turn, row)


@routes.get("numerics/next")
def next_tensor(
    chosen: Chosen, wanted: Wanted, row: int | None = None, turn: int = 0, back: bool = False
) -> tensors.NextTensor:
    """The row after this one, or from this turn on, that passes the filter; with no filter, that is bad."""
    return tensors.next_tensor(chosen, wanted, row, turn, back)


@routes.get("numerics/tensor")
def tensor(chosen: Chosen, row: int | None = None, node: str = "") -> tensors.InspectedTensor | tensors.UnrecordedNode:
    """A row with its source, inputs and recipients. For a `node` it is its first bad row, or else its first."""
    return tensors.inspect_tensor(chosen, row, node)


@routes.get("numerics/values")
def values(chosen: Chosen, row: int, index: str = "") -> ValueGrid:
    """A table of values and a heatmap, chosen by a NumPy-style index."""
    return tensors.tensor_values(chosen, row, index)


@routes.get("numerics/npy")
def npy(chosen: Chosen, row: int, index: str = "") -> Response:
    """The same values as a NumPy file."""
    file = tensors.tensor_as_npy(chosen, row, index)
    return StreamingResponse(file.pieces, media_type="application/octet-stream", headers=as_download(file.name))
