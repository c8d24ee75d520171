"""A checkpoint's variables and their values."""

from fastapi import APIRouter, Response

from tfinspect.logdir.checkpoints import describe_checkpoint, describe_tensor, value_grid
from tfinspect.logdir.choose import not_found
from tfinspect.model.checkpoint import Checkpoint, Tensor
from tfinspect.web.context import Shared
from tfinspect.web.responses import json_response

router = APIRouter(prefix="/checkpoint")


@router.get("")
def variables(context: Shared, run: str | None = None, checkpoint: str | None = None) -> Response:
    """What `tfinspect ckpt ls --json` prints."""
    chosen, source = context.source("checkpoint", run, checkpoint)
    described = describe_checkpoint(context.store.checkpoint(source))
    return json_response({"run": chosen.name, "checkpoint": source.name} | described)


@router.get("/tensor")
def tensor(context: Shared, key: str, run: str | None = None, checkpoint: str | None = None) -> Response:
    """One tensor with its statistics."""
    _, source = context.source("checkpoint", run, checkpoint)
    return json_response(context.store.derived(source, _with_statistics, key))


@router.get("/values")
def values(
    context: Shared, key: str, index: str = "", run: str | None = None, checkpoint: str | None = None
) -> Response:
    """A table of values, chosen by a NumPy-style index."""
    _, source = context.source("checkpoint", run, checkpoint)
    return json_response(value_grid(_find(context.store.checkpoint(source), key), index))


def _with_statistics(checkpoint: Checkpoint, key: str) -> dict[str, object]:
    return describe_tensor(_find(checkpoint, key), with_statistics=True)


def _find(checkpoint: Checkpoint, key: str) -> Tensor:
    if key not in checkpoint.by_key:
        raise not_found("The checkpoint", "tensor", key, checkpoint.by_key)
    return checkpoint.by_key[key]
