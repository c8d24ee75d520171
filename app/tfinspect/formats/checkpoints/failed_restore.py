"""Our record of a restore that failed: a first line with the version, and then one JSON object."""

from dataclasses import replace

from pydantic import TypeAdapter, ValidationError

from tfinspect.formats.checkpoints.signatures import FAILED_RESTORE_MAGIC
from tfinspect.formats.io.files import read_extent
from tfinspect.model.checkpoint import Checkpoint, Objects
from tfinspect.model.limits import MOST_SCOPES, is_possible_shape
from tfinspect.model.problem import InputError
from tfinspect.model.restore import FailedRestore
from tfinspect.model.source import Source

VERSION = 1
_MOST_BYTES = 256 << 20
_JSON = TypeAdapter(FailedRestore)


def encode(failed: FailedRestore) -> bytes:
    listed = replace(failed, checkpoint=_without_checksums(failed.checkpoint))
    return b"%s %d\n%s\n" % (FAILED_RESTORE_MAGIC, VERSION, _JSON.dump_json(listed))


def _without_checksums(checkpoint: Checkpoint) -> Checkpoint:
    """A checksum would give away a single number. Of a V1 table's key, which is no text, there is no need either."""
    tensors = (
        replace(tensor, pieces=tuple(replace(piece, checksum=None, table_key=b"") for piece in tensor.pieces))
        for tensor in checkpoint.tensors
    )
    return replace(checkpoint, tensors=tuple(tensors))


def load_failed_restore(source: Source) -> FailedRestore:
    if source.size_bytes > _MOST_BYTES:
        raise ValueError("it is far larger than any that tfinspect writes")
    first_line, _, body = read_extent(source.extents[0]).partition(b"\n")
    if first_line.split()[1:] != [b"%d" % VERSION]:
        raise InputError(source.path, f"it is no failed restore of version {VERSION}", "Upgrade tfinspect to read it.")
    try:
        failed = _JSON.validate_json(body)
    except ValidationError as error:
        raise ValueError("it is cut short, or its fields are not those that tfinspect writes") from error
    if not _is_sound(failed):
        raise ValueError("its parts don't agree")
    return failed


def _is_sound(failed: FailedRestore) -> bool:
    """Whether it holds what the doctor counts on, as everything does that comes from a real model and file."""
    model, checkpoint = failed.model, failed.checkpoint
    keys = {variable.key for variable in model.variables}
    shapes = [each.shape or () for each in model.variables] + [each.shape for each in checkpoint.tensors]
    names = [*keys, *checkpoint.by_key, *(each.name for each in model.variables), *(t.name for t in checkpoint.tensors)]
    return (
        0 < len(keys) == len(model.variables)
        and len(checkpoint.by_key) == len(checkpoint.tensors)
        and all(map(is_possible_shape, shapes))
        and all(name and name.count("/") <= MOST_SCOPES for name in names)
        and all(key in keys for layer in model.layers for key in layer)
        and all(key in checkpoint.by_key for layer in checkpoint.layers for key in layer)
        and _is_a_graph(model.objects)
        and _is_a_graph(checkpoint.objects)
    )


def _is_a_graph(objects: Objects) -> bool:
    numbers = [*objects.keys, *(number for children in objects.children for number in children.values())]
    return all(0 <= number < len(objects.children) for number in numbers)
