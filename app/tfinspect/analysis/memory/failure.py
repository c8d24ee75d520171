"""Says why an allocation failed, from the figures that a log has."""

from typing import Literal

from tfinspect.display import units
from tfinspect.model.allocators import is_pinned, is_placeholder_limit
from tfinspect.model.frames import is_users_file
from tfinspect.model.out_of_memory import Buffer, Failure, Program

Cause = Literal["full", "fragmented", "too_large"]
_NAMED_PARTS = 4
#: With less than this share of its limit free, an allocator is full. Closing its gaps would only put the failure off.
_USUAL_GAPS_SHARE = 0.05


def real_limit(failure: Failure) -> int | None:
    """The allocator's limit, unless that is only a default."""
    return None if _has_placeholder_limit(failure) else failure.limit_bytes


def _has_placeholder_limit(failure: Failure) -> bool:
    """Whether it was the machine's own memory that ran out, under a limit that is only a default."""
    return bool(failure.limit_bytes and is_placeholder_limit(failure.allocator or "", failure.limit_bytes))


def cause_of(failure: Failure) -> Cause | None:
    """Why the request failed, or None if the log lacks the figures to tell."""
    if failure.is_whole_program:
        return "too_large"
    if failure.memory == "tpu" and failure.requested_bytes and failure.device_free_bytes is not None:
        return "fragmented" if failure.device_free_bytes >= failure.requested_bytes else "full"
    if failure.requested_bytes is None or failure.limit_bytes is None:
        return None
    if failure.requested_bytes > failure.limit_bytes:
        return "too_large"
    if _has_placeholder_limit(failure):
        return "full"
    if _is_devices_pool(failure):
        return "full"  # CUDA's own pool needs no memory in one piece.
    if failure.in_use_bytes is None:
        return None
    least_bytes = max(failure.requested_bytes, failure.limit_bytes * _USUAL_GAPS_SHARE)
    return "fragmented" if _free_bytes(failure) >= least_bytes else "full"


def _is_devices_pool(failure: Failure) -> bool:
    """Whether the device's own pool was asked, as with `cuda_malloc_async`, and not TensorFlow's allocator."""
    return failure.device_free_bytes is not None or "async" in (failure.allocator or "")


def is_denied_by_device(failure: Failure) -> bool:
    """Whether the limit left room for the request, but the device didn't."""
    limit = real_limit(failure)
    taken = failure.in_use_bytes if cause_of(failure) == "full" and _is_devices_pool(failure) else failure.pool_bytes
    return bool(failure.requested_bytes and limit and taken and limit - taken >= failure.requested_bytes)


def sentence(failure: Failure) -> str:
    """What happened, with its figures."""
    if failure.by_driver:
        return (
            f"The driver refused {units.size(failure.requested_bytes or 0)} for the allocator's pool: something else "
            "holds that memory, or the GPU has less. The allocator then tries with less, and the log shows no op that "
            "failed."
        )
    text = _on_tpu(failure) if failure.memory == "tpu" and cause_of(failure) else _from_allocator(failure)
    return " ".join([text, *_about_buffers(failure.program)]) if failure.program else text


def users_buffer(program: Program | None) -> Buffer | None:
    """The largest buffer whose op was made in the user's own code."""
    buffers = program.largest_first() if program else []
    return next((buffer for buffer in buffers if buffer.file and is_users_file(buffer.file)), None)


def tensor_text(buffer: Buffer) -> str:
    """Such as `the float32 [512, 1000] from net/MatMul`."""
    text = "a tensor" if buffer.shape is None else f"the {buffer.dtype} {units.shape(buffer.shape)}"
    if buffer.is_argument:
        return f"{text} that is given to the program"
    return f"{text} from {_short_name(buffer.op)}" if buffer.op else text


def _short_name(op: str) -> str:
    """An op's name with only its last few scopes, which say most. The table of buffers has all of it."""
    parts = op.split("/")
    return op if len(parts) <= _NAMED_PARTS else "/".join(["…", *parts[-_NAMED_PARTS:]])


def _about_buffers(program: Program) -> list[str]:
    """Sentences on the largest buffer, and on the user's largest if that is another."""
    if not program.buffers:
        return []
    largest = program.largest_first()[0]
    found = [f"The largest buffer, {units.size(largest.bytes)}, is {tensor_text(largest)}."]
    users = users_buffer(program)
    if users and users is not largest:
        found.append(f"The largest with a line of yours, {units.size(users.bytes)}, is {tensor_text(users)}.")
    return found


def _on_tpu(failure: Failure) -> str:
    asked = units.size(failure.requested_bytes or 0)
    if not failure.is_whole_program:
        free = units.size(_free_bytes(failure))
        if cause_of(failure) == "fragmented":
            pieces = _about_pieces(failure)
            return f"The TPU's memory was fragmented: {asked} were asked for; {free} were free, but {pieces}."
        return f"The TPU's memory was full: {asked} were asked for, and only {free} were free."
    what = (
        f"An op does not fit in the TPU's {failure.allocator}"
        if failure.is_on_chip
        else "The program does not fit in the TPU's memory"
    )
    if not failure.requested_bytes or not failure.limit_bytes:
        return f"{what}; the log doesn't say by how much."
    return f"{what}: it needs {asked} of {units.size(failure.limit_bytes)}."


def _from_allocator(failure: Failure) -> str:
    cause = cause_of(failure)
    asked = _who_asked_for_what(failure)
    is_host = failure.memory == "host"
    limit = units.size(failure.limit_bytes or 0)
    if is_host and not real_limit(failure):
        used = f", with {units.size(failure.in_use_bytes)} in use" if failure.in_use_bytes else ""
        needed_bytes = (failure.in_use_bytes or 0) + (failure.requested_bytes or 0)
        if is_pinned(failure.allocator or "") and failure.limit_bytes and needed_bytes > failure.limit_bytes:
            return f"The pinned part of the machine's own memory reached its limit of {limit}: {asked}{used}."
        if cause == "too_large":
            return f"One request is too large for the machine's own memory: {asked}{used}."
        return f"The machine's own memory ran out: {asked}{used}."
    if is_denied_by_device(failure):
        held = units.size(failure.pool_bytes or failure.in_use_bytes or 0)
        giver = "machine" if is_host else "device"
        return f"The {giver} had no more to give: {asked}, and the allocator got only {held} of its limit of {limit}."
    free = units.size(_free_bytes(failure))
    if cause == "too_large":
        what = "request" if failure.by_xla else "tensor"
        room = "what may be used of the machine's own memory" if is_host else "the device"
        return f"One {what} is larger than {room}: {asked}, and the allocator's limit is {limit}."
    if cause == "fragmented":
        return f"Memory was fragmented: {asked}; {free} of {limit} were free, but {_about_pieces(failure)}."
    if cause == "full":
        has_only_gaps = not _is_devices_pool(failure) and _free_bytes(failure) >= (failure.requested_bytes or 0)
        in_gaps = ", in smaller pieces" if has_only_gaps else ""
        return f"Memory was full: {asked}, and only {free} of {limit} were free{in_gaps}."
    if not failure.requested_bytes and failure.in_use_bytes:
        return f"Memory ran out with {units.size(failure.in_use_bytes)} of {limit} in use; the log lacks the request."
    if failure.program and failure.program.total_bytes:
        return f"Memory ran out when {asked}, of {units.size(failure.program.total_bytes)} that it needs in all."
    lacking = "is cut short" if failure.has_dump else "has no dump of the allocator"
    return f"Memory ran out when {asked}; the log {lacking}, so it doesn't say how much was in use."


def _who_asked_for_what(failure: Failure) -> str:
    """Such as `dense/MatMul asked for 2.00 GiB for a float32 [512, 1048576] tensor`."""
    who = "a program compiled by XLA" if failure.by_xla else failure.op or "an op"
    amount = units.size(failure.requested_bytes) if failure.requested_bytes else "memory"
    if failure.shape is None:
        return f"{who} asked for {amount}"
    tensor = f"{failure.dtype or ''} {units.shape(failure.shape)}".strip()
    return f"{who} asked for {amount} for a {tensor} tensor"


def _free_bytes(failure: Failure) -> int:
    if failure.device_free_bytes is not None:
        return failure.device_free_bytes
    return max((failure.limit_bytes or 0) - (failure.in_use_bytes or 0), 0)


def _about_pieces(failure: Failure) -> str:
    largest = failure.largest_free_bytes
    if largest and largest < (failure.requested_bytes or 0):
        return f"the largest piece is {units.size(largest)}"
    return "not in one piece"


def sizes_by_total(failure: Failure) -> list[tuple[int, int]]:
    """Each size of chunk that was in use, with their number. The size that holds most comes first."""
    return sorted(failure.sizes.items(), key=lambda item: -item[0] * item[1])
