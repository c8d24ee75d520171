"""Explains the failed allocation in a job's log: its cause, what to try, and what held the memory."""

from collections.abc import Iterable
from dataclasses import asdict, dataclass
from typing import Literal

from tfinspect.analysis.memory.failure import Cause, cause_of, real_limit, sentence, sizes_by_total
from tfinspect.analysis.memory.remedies import remedies
from tfinspect.analysis.memory.what_is_large import Large, what_is_large
from tfinspect.display.units import count
from tfinspect.formats.oom.oom_log import read_log
from tfinspect.model.allocators import Memory
from tfinspect.model.frames import is_users_file
from tfinspect.model.out_of_memory import Buffer, ChunkRun, Framework, Log, Program
from tfinspect.model.problem import InputError, NotFoundError
from tfinspect.queries.memory.same_size import RunTensor, SameSizeTensor, by_size, tensors_of_run
from tfinspect.queries.workspace import Workspace

_LISTED_SIZES = 12


@dataclass(frozen=True)
class ChunkSize:
    """The chunks of one size that were in use."""

    bytes: int
    count: int
    total_bytes: int
    candidates: list[SameSizeTensor]


@dataclass(frozen=True)
class ListedFailure:
    """Enough of a failure to choose it among others."""

    line: int
    op: str | None
    requested_bytes: int | None


@dataclass(frozen=True)
class PeakBuffer:
    """One of the largest tensors of a compiled program. model.out_of_memory.Buffer describes the fields."""

    bytes: int
    padding_bytes: int | None
    dtype: str | None
    shape: tuple[int, ...] | None
    op: str | None
    op_type: str | None
    file: str | None
    line: int | None
    is_argument: bool
    #: Whether `file` is the user's own code, and not a library's.
    is_users: bool


@dataclass(frozen=True)
class ProgramPart:
    """One of the totals that XLA reports for a compiled program."""

    name: Literal["total", "arguments", "results", "constants", "temporary", "padding"]
    bytes: int


@dataclass(frozen=True)
class OutOfMemory:
    """One failed allocation, explained. Whatever the log doesn't say is null."""

    # The fields up to `chunk_map` are those of model.out_of_memory.Failure, which describes them.
    line: int
    allocator: str | None
    memory: Memory | None
    framework: Framework | None
    op: str | None
    dtype: str | None
    shape: tuple[int, ...] | None
    requested_bytes: int | None
    limit_bytes: int | None
    in_use_bytes: int | None
    largest_free_bytes: int | None
    pool_bytes: int | None
    device_free_bytes: int | None
    by_driver: bool
    lacks_chunks: bool
    has_dump: bool
    by_xla: bool
    #: The sizes that hold most.
    sizes: list[ChunkSize]
    chunk_map: list[ChunkRun]
    #: From XLA's report: the totals that are not 0, and the buffers, the largest first.
    program: list[ProgramPart]
    buffers: list[PeakBuffer]
    cause: Cause | None
    large: Large | None
    message: str
    remedies: list[str]
    #: Tensors of the request's size, if the log has no shape for it.
    candidates: list[SameSizeTensor]
    #: This one's position in `failures`, which are all that were kept; `left_out` counts the others.
    failure: int
    failures: list[ListedFailure]
    left_out: int


def failure_in_run(workspace: Workspace, run: str | None, log: str | None, number: int | None = None) -> OutOfMemory:
    """A failure in a log that lies in a run."""
    chosen, source = workspace.source("log", run, log)
    return describe_failure(workspace.store.log(source), source.name, tensors_of_run(workspace.store, chosen), number)


def failure_in_text(
    workspace: Workspace, text: str, run: str | None, number: int | None = None, name: str = ""
) -> OutOfMemory:
    """A failure in a pasted log, or in the text of the file `name`. The candidates come from `run`, if there is one."""
    chosen = workspace.state.runs.get(run or "")
    tensors = tensors_of_run(workspace.store, chosen) if chosen else []
    return describe_failure(read_log([text]), name or "The text", tensors, number)


def describe_failure(log: Log, where: str, tensors: Iterable[RunTensor] = (), number: int | None = None) -> OutOfMemory:
    """Explains the failure at position `number`, or else the one that ended the job. An error calls the log `where`."""
    if not log.failures:
        raise _no_failure(log, where)
    if number is None:
        number = log.fatal
    if not 0 <= number < len(log.failures):
        raise NotFoundError(where, f"it has no failure {number}", f"They go from 0 to {len(log.failures) - 1}.")
    failure = log.failures[number]
    candidates = by_size(tensors, batch=failure.shape[0] if failure.shape else None)
    sizes = sizes_by_total(failure)[:_LISTED_SIZES]
    program = failure.program or Program()
    return OutOfMemory(
        line=failure.line,
        allocator=failure.allocator,
        memory=failure.memory,
        framework=failure.framework,
        op=failure.op,
        dtype=failure.dtype,
        shape=failure.shape,
        requested_bytes=failure.requested_bytes,
        limit_bytes=real_limit(failure),
        in_use_bytes=failure.in_use_bytes,
        largest_free_bytes=failure.largest_free_bytes,
        pool_bytes=failure.pool_bytes,
        device_free_bytes=failure.device_free_bytes,
        by_driver=failure.by_driver,
        lacks_chunks=failure.lacks_chunks,
        has_dump=failure.has_dump,
        by_xla=failure.by_xla,
        sizes=[ChunkSize(size, chunks, size * chunks, candidates.get(size, [])) for size, chunks in sizes],
        chunk_map=failure.chunk_map,
        program=_parts(program),
        buffers=[_peak_buffer(buffer) for buffer in program.largest_first()],
        cause=cause_of(failure),
        large=what_is_large(failure, real_limit(failure)),
        message=sentence(failure),
        remedies=remedies(failure),
        candidates=candidates.get(failure.requested_bytes or 0, []) if failure.shape is None else [],
        failure=number,
        failures=[ListedFailure(other.line, other.op, other.requested_bytes) for other in log.failures],
        left_out=log.left_out,
    )


def _parts(program: Program) -> list[ProgramPart]:
    parts = [
        ProgramPart("total", program.total_bytes or 0),
        ProgramPart("arguments", program.argument_bytes or 0),
        ProgramPart("results", program.output_bytes or 0),
        ProgramPart("constants", program.constant_bytes or 0),
        ProgramPart("temporary", program.temporary_bytes or 0),
        ProgramPart("padding", program.padding_bytes or 0),
    ]
    return [part for part in parts if part.bytes]


def _peak_buffer(buffer: Buffer) -> PeakBuffer:
    return PeakBuffer(**asdict(buffer), is_users=bool(buffer.file and is_users_file(buffer.file)))


def _no_failure(log: Log, where: str) -> InputError:
    if log.harmless:
        cause = f"it has only {count(log.harmless, 'warning')} that an op did without a larger workspace"
        remedy = "That is no failure: the op used a slower algorithm."
    else:
        cause = "it tells of no allocation that failed"
        remedy = "Give the job's standard error, which has the dump."
    killed = "If the job ended with just “Killed”, the machine's own memory ran out, and only `dmesg` says so."
    return InputError(where, cause, f"{remedy} {killed}")
