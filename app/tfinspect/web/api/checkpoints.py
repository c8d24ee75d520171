"""The routes for checkpoints: their variables and values, how they change, and whether they restore."""

from typing import Annotated

from fastapi import Body, Response
from fastapi.responses import StreamingResponse

from tfinspect.queries.checkpoints import difference, history, restoring, variables
from tfinspect.queries.checkpoints.values import TensorDetails, ValueGrid
from tfinspect.web.api.routing import CurrentWorkspace, Routes
from tfinspect.web.responses import as_download

routes = Routes()
#: On its way to JSON each value is a Python object, and these come to several hundred megabytes.
_MOST_SHOWN_VALUES = 10_000_000
ErrorText = Annotated[str, Body(embed=True, max_length=1 << 20)]


@routes.get("checkpoint")
def listing(
    workspace: CurrentWorkspace, run: str | None = None, checkpoint: str | None = None, stats: bool = False
) -> variables.CheckpointListing:
    """What `tfinspect ckpt ls --json` prints."""
    return variables.listing(workspace, run, checkpoint, stats)


@routes.get("checkpoint/show")
def show(
    workspace: CurrentWorkspace, key: str, index: str = "", run: str | None = None, checkpoint: str | None = None
) -> variables.ShownTensor:
    """What `tfinspect ckpt show --json` prints."""
    return variables.show(workspace, run, checkpoint, key, index, _MOST_SHOWN_VALUES)


@routes.get("checkpoint/tensor")
def tensor(
    workspace: CurrentWorkspace, key: str, run: str | None = None, checkpoint: str | None = None
) -> TensorDetails:
    """One tensor with its statistics and histogram."""
    return variables.details(workspace, run, checkpoint, key)


@routes.get("checkpoint/values")
def values(
    workspace: CurrentWorkspace, key: str, index: str = "", run: str | None = None, checkpoint: str | None = None
) -> ValueGrid:
    """A table of values and a heatmap, chosen by a NumPy-style index."""
    return variables.grid(workspace, run, checkpoint, key, index)


@routes.get("checkpoint/npy")
def npy(
    workspace: CurrentWorkspace, key: str, index: str = "", run: str | None = None, checkpoint: str | None = None
) -> Response:
    """What `tfinspect ckpt show -o` writes."""
    file = variables.npy(workspace, run, checkpoint, key, index)
    return StreamingResponse(file.pieces, media_type="application/octet-stream", headers=as_download(file.name))


@routes.get("checkpoint/diff")
def diff(
    workspace: CurrentWorkspace,
    before: str,
    before_run: str | None = None,
    run: str | None = None,
    checkpoint: str | None = None,
) -> difference.CheckpointDiff:
    """What `tfinspect ckpt diff --json` prints."""
    return difference.diff(workspace, run, checkpoint, before_run, before)


@routes.get("checkpoint/history")
def model_history(
    workspace: CurrentWorkspace, run: str | None = None, checkpoint: str | None = None
) -> history.CheckpointHistory:
    """Each variable's norm in the run's checkpoints, its change from one to the next, and the first that went bad."""
    return history.history(workspace, run, checkpoint)


@routes.get("checkpoint/match")
def match(
    workspace: CurrentWorkspace,
    model: str,
    kind: restoring.ModelKind,
    model_run: str | None = None,
    run: str | None = None,
    checkpoint: str | None = None,
) -> restoring.CheckpointMatch:
    """What `tfinspect ckpt match --json` prints. `model` is a graph or a checkpoint of any run."""
    return restoring.match_in_runs(workspace, run, checkpoint, kind, model_run, model)


@routes.get("checkpoint/failed")
def failed(workspace: CurrentWorkspace, run: str | None = None, restore: str | None = None) -> restoring.FailedMatch:
    """The doctor's answer for a restore that failed under `tfinspect run`."""
    return restoring.failed_in_run(workspace, run, restore)


@routes.post("checkpoint/nearest")
def nearest_keys(
    workspace: CurrentWorkspace, text: ErrorText, run: str | None = None, checkpoint: str | None = None
) -> restoring.ErrorReading:
    """For each variable that an error message names, the keys that are most like it; and advice on the error."""
    return restoring.nearest_keys(workspace, run, checkpoint, text)
