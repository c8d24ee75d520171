"""Loads a Source by its format, and applies the limits that hold for every format."""

from collections.abc import Iterable
from contextlib import suppress
from dataclasses import replace
from itertools import chain
from typing import Any

from google.protobuf.message import DecodeError

from tfinspect.formats.io import remote
from tfinspect.formats.io.files import until_unreplaced
from tfinspect.formats.io.urls import is_url
from tfinspect.formats.registry import FORMATS
from tfinspect.model.checkpoint import Checkpoint, Tensor
from tfinspect.model.graph import Graph
from tfinspect.model.limits import MOST_SCOPES, is_possible_shape
from tfinspect.model.problem import InputError, Problem
from tfinspect.model.profile import Profile
from tfinspect.model.source import Source


def load(source: Source) -> Any:
    """The model of the source's kind. A loader tells of damage by raising ValueError or protobuf's DecodeError."""
    try:
        model = until_unreplaced(lambda: FORMATS[source.format].load(_as_last_seen(source)))
    except RecursionError as error:
        raise _too_deep(source) from error
    except (DecodeError, ValueError) as error:
        cause = f"the {source.kind} “{source.name}” is damaged ({error})"
        raise InputError(source.path, cause, "Copy or record it again.") from error
    if any(name.count("/") > MOST_SCOPES for name in _names_in(model)):
        raise _too_deep(source)
    return _without_impossible_shapes(model, source.path) if isinstance(model, Checkpoint) else model


def _as_last_seen(source: Source) -> Source:
    """The source with each object as long as it was last seen to be. One that was replaced is then read in full."""
    # A journal and a log are read only as far as they reached, and what lies in an event file has its own checksum.
    if not is_url(source.path) or source.kind in ("journal", "log") or source.extents[0].offset:
        return source
    extents = []
    for extent in source.extents:
        with suppress(FileNotFoundError):  # The loader says so.
            seen = remote.last_seen(extent.path)
            extent = replace(extent, length=seen.size) if seen else extent
        extents.append(extent)
    return replace(source, extents=tuple(extents))


def _too_deep(source: Source) -> InputError:
    cause = f"the {source.kind} “{source.name}” is nested far more deeply than any real one"
    return InputError(source.path, cause, "Check what wrote it.")


def _names_in(model: Any) -> Iterable[str]:
    """The names of its nodes, ops or variables."""
    if isinstance(model, Graph):
        return chain(model.names, *(function.graph.names for function in model.functions.values()))
    if isinstance(model, Profile):
        return (part for label in model.labels for part in label.op.split(";"))  # Fused ops join their names.
    if isinstance(model, Checkpoint):
        return (tensor.name for tensor in model.tensors)
    return ()


def _without_impossible_shapes(checkpoint: Checkpoint, path: str) -> Checkpoint:
    def is_possible(tensor: Tensor) -> bool:
        return is_possible_shape(tensor.shape) and all(is_possible_shape(piece.shape) for piece in tensor.pieces)

    keys = [tensor.key for tensor in checkpoint.tensors if not is_possible(tensor)]
    if not keys:
        return checkpoint
    cause = f"{len(keys):,} of its variables, from {keys[0]} on, claim a shape that no tensor has, and are left out."
    problem = Problem(path, cause, code="damaged", remedy="Copy it again, or use an earlier one.")
    possible = tuple(filter(is_possible, checkpoint.tensors))
    return replace(checkpoint, tensors=possible, problems=(*checkpoint.problems, problem))
