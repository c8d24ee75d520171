"""Reads the failed allocations out of a job's log, whatever else it holds.

A failure shows in two ways, and a log may have either or both. The allocator writes a *dump*: the request, its chunks,
and last its figures. Then an *error* reaches Python, often several times over, with the tensor's shape and the op. The
reader matches each error to its dump by size. If XLA asked, a *report* on its program may follow, which xla_report.py
reads. log_lines.py has the lines themselves.
"""

import math
import re
from collections.abc import Callable, Iterable

from tfinspect.formats.io import text
from tfinspect.formats.oom import log_lines
from tfinspect.formats.oom.log_lines import LARGEST_NUMBER, LineKind, parse_bytes
from tfinspect.formats.oom.oom_chunks import Chunks
from tfinspect.formats.oom.xla_report import GAP_LINES, ReportReader
from tfinspect.formats.protobuf.dtypes import dtype_of_spelling, numpy_dtype
from tfinspect.model.allocators import memory_of
from tfinspect.model.out_of_memory import (
    COPY_BETWEEN_DEVICES,
    COPY_TO_DEVICE,
    GRAIN_BYTES,
    Failure,
    Framework,
    Log,
    Program,
    rounded,
)
from tfinspect.model.problem import InputError, UnreachableError
from tfinspect.model.source import Source

#: Of more failures than the second figure, the first few and the latest are kept.
_FIRST_KEPT = 10
_MOST_KEPT = 50
_LONGEST_LINE = 1 << 16
#: An error names its node within this many lines.
_NODE_LINES = 2
#: A size with a unit has two decimals, so it is off by at most this share.
_ROUNDING_SHARE = 0.005
#: Whatever a log says, numbers are cut to these, so that they and their products stay within 64 bits.
_MOST_DIGITS = 18
_MOST_HEX_DIGITS = 16
_CHUNK_SIZE_DIGITS = 12
_CHUNK_COUNT_DIGITS = 6
_MOST_SIZES = 1 << 16

_Match = re.Match[str]


def load_oom_log(source: Source) -> Log:
    return read_log(text.text_pieces(source.path, source.extents[0].length))


def read_log(pieces: Iterable[str]) -> Log:
    """The failures in a log, whose text may be cut into pieces anywhere.

    Lines end at LF, since a progress bar redraws its line with CR. Only in a log that has no LF do they end at CR.
    """
    reader = _Reader()
    open_line = ""
    line_end = "\r"
    try:
        for piece in pieces:
            if line_end == "\r" and "\n" in piece:
                line_end = "\n"
                reader.go_back_to_first_line()
            whole_lines, has_lines, open_line = (open_line + piece).rpartition(line_end)
            if has_lines:
                reader.read(whole_lines.replace(line_end, "\n"))
            if len(open_line) > _LONGEST_LINE:
                open_line = _read_start_of_line(reader, open_line)
    except UnreachableError:
        raise
    except InputError:  # A failure is still one if the file is damaged further on.
        reader.read(open_line)
        log = reader.finish()
        if not log.failures:
            raise
        return log
    reader.read(open_line)
    return reader.finish()


def _read_start_of_line(reader: "_Reader", line: str) -> str:
    """Reads a very long line up to its last CR, or else all but its end, and returns the rest."""
    cut = line.rfind("\r") + 1 if "\r" in line else len(line) - _LONGEST_LINE
    reader.read(line[:cut])
    reader.line -= 1  # The rest is the same line.
    return line[cut:]


def _is_near(exact: int | None, shown: int | None) -> bool:
    """Whether a size could have been shown as `shown`, after the allocator and the log have rounded it."""
    if exact is None or shown is None:
        return False
    return abs(rounded(exact) - shown) <= shown * _ROUNDING_SHARE + GRAIN_BYTES


def _add_chunks(failure: Failure, chunks: Chunks) -> None:
    """Completes a dump with what its list of chunks tells."""
    failure.chunk_map = chunks.as_map()
    failure.sizes = failure.sizes or chunks.sizes_in_use()
    listed_bytes = sum(size * count for size, count in failure.sizes.items())
    if _is_near(listed_bytes, failure.in_use_bytes):  # The figures are rounded in newer versions.
        failure.in_use_bytes = listed_bytes
    if not len(chunks):
        return
    failure.lacks_chunks = not _is_near(sum(run.used_bytes for run in failure.chunk_map), failure.in_use_bytes)
    if not failure.lacks_chunks:  # `LargestFreeBlock` is often 0 in spite of free chunks, so a whole list is surer.
        failure.largest_free_bytes = chunks.largest_free_bytes
        failure.pool_bytes = failure.pool_bytes or sum(run.bytes for run in failure.chunk_map)


def _framework_by_names(failure: Failure) -> Framework | None:
    """The framework that names its ops as this failure's are named. JAX's allocator names none."""
    if failure.op:
        return "tensorflow"
    for buffer in failure.program.largest_first() if failure.program else ():
        if re.fullmatch(r"[A-Z]\w+", buffer.op_type or ""):
            return "tensorflow"
        if re.match(r"(p?jit|pmap)\(", buffer.op or ""):
            return "jax"
    return None


class _Reader:
    """Takes a log's lines in order. Each `_on_…` method handles one kind of line."""

    def __init__(self) -> None:
        #: The number of the line that was read last.
        self.line = 0
        self._failures: list[Failure] = []
        self._left_out = 0
        self._harmless = 0
        self._limit_of_device: dict[str, int] = {}
        #: The failure whose dump is being read, and its chunks.
        self._open: Failure | None = None
        self._chunks = Chunks()
        #: The failure that the latest error was about, and the last line on which that error may name its node.
        self._blamed: Failure | None = None
        self._node_deadline = -1
        #: The figure after `Limit:`. Any program may print that word, so it counts only once `InUse:` follows.
        self._stated_limit: int | None = None
        #: The driver's first refusal.
        self._refusal: Failure | None = None
        #: The frameworks whose errors the log has.
        self._frameworks: set[Framework] = set()
        #: What reads the latest of XLA's reports, and the last line that may still belong to it.
        self._report: ReportReader | None = None
        self._report_deadline = -1
        self._handlers: dict[LineKind, Callable[[_Match], None]] = {
            log_lines.REQUEST: self._on_request,
            log_lines.CHUNK: self._on_chunk,
            log_lines.CHUNKS_OF_SIZE: self._on_chunks_of_size,
            log_lines.BIN: self._on_bin,
            log_lines.POOL_SIZE: self._on_pool_size,
            log_lines.ASYNC_REQUEST: self._on_async_request,
            log_lines.CUDA_FIGURES: self._on_cuda_figures,
            log_lines.DRIVER_REFUSAL: self._on_driver_refusal,
            log_lines.POOL_LIMIT: self._on_pool_limit,
            log_lines.LIMIT: self._on_limit,
            log_lines.IN_USE: self._on_in_use,
            log_lines.LARGEST_FREE: self._on_largest_free,
            log_lines.DEVICE_CREATED: self._on_device_created,
            log_lines.TENSOR_ERROR: self._on_tensor_error,
            log_lines.XLA_ERROR: self._on_xla_error,
            log_lines.COPY_ERROR: self._on_copy_error,
            log_lines.BARE_ERROR: self._on_bare_error,
            log_lines.ORDINAL_ERROR: self._on_ordinal_error,
            log_lines.SCRATCH_ERROR: self._on_scratch_error,
            log_lines.RECEIVE_ERROR: self._on_receive_error,
            log_lines.REPORT: self._on_report,
            log_lines.TPU_PROGRAM: self._on_tpu_program,
            log_lines.TPU_TEMPORARIES: self._on_tpu_temporaries,
            log_lines.TPU_KERNEL: self._on_tpu_kernel,
            log_lines.TPU_REQUEST: self._on_tpu_request,
            log_lines.JAX_ERROR: lambda _: self._frameworks.add("jax"),
            log_lines.TENSORFLOW_ERROR: lambda _: self._frameworks.add("tensorflow"),
        }

    def go_back_to_first_line(self) -> None:
        """Counts all that was read so far as a part of the first line."""
        for failure in self._failures:
            failure.line = 1
        if self._refusal:
            self._refusal.line = 1
        self.line = 0
        self._node_deadline = min(self._node_deadline, 1 + _NODE_LINES)
        self._report_deadline = min(self._report_deadline, 1 + GAP_LINES)

    def read(self, lines: str) -> None:
        """Tries every kind on every line. For speed, it first drops the kinds and the lines that lack the words."""
        lines = log_lines.cleaned(lines)
        handlers = [(kind, handle) for kind, handle in self._handlers.items() if kind.words in lines]
        if not handlers and not self._awaits_more():
            self.line += lines.count("\n") + 1
            return
        any_words = re.compile("|".join(re.escape(kind.words) for kind, _ in handlers))
        for whole_line in lines.split("\n"):
            self.line += 1
            if not self._awaits_more() and not (handlers and any_words.search(whole_line)):
                continue
            for line in log_lines.unescaped_lines(whole_line):
                for kind, handle in handlers:
                    if kind.words in line and (found := kind.pattern.search(line)):
                        handle(found)
                self._look_for_node(line)
                if self._report and self.line <= self._report_deadline and self._report.read(line):
                    self._report_deadline = self.line + GAP_LINES

    def finish(self) -> Log:
        self._close_dump()
        if self._refusal and not self._failures:  # The allocator tries again with less, so any other failure says more.
            self._failures.append(self._refusal)
        only_framework = next(iter(self._frameworks)) if len(self._frameworks) == 1 else None
        for failure in self._failures:
            failure.memory = memory_of(failure.allocator or "") or failure.memory
            failure.framework = failure.framework or _framework_by_names(failure) or only_framework
            if failure.program == Program():
                failure.program = None
        blamed = (position for position, failure in enumerate(self._failures) if failure is self._blamed)
        fatal = next(blamed, len(self._failures) - 1)
        return Log(tuple(self._failures), fatal, self._left_out, self._harmless)

    def _awaits_more(self) -> bool:
        """Whether this line may go on with an error, by naming its node or as a part of its report."""
        return self.line <= self._node_deadline or self.line <= self._report_deadline

    def _look_for_node(self, line: str) -> None:
        if self._blamed and self.line <= self._node_deadline and (found := log_lines.NODE.search(line)):
            self._blamed.op = found["node"] or found["op"]
            self._node_deadline = -1

    def _add_failure(self) -> Failure:
        failure = Failure(self.line)
        self._report = None
        self._failures.append(failure)
        if len(self._failures) > _MOST_KEPT:
            del self._failures[_FIRST_KEPT]
            self._left_out += 1
        return failure

    def _open_dump(self) -> Failure:
        """Begins a new failure, which the lines of a dump then belong to."""
        self._close_dump()
        self._open = self._add_failure()
        self._blamed = None
        return self._open

    def _current_dump(self) -> Failure:
        """The failure that a line of a dump belongs to. A dump's figures come last, so after them a new one begins."""
        failure = self._open
        if failure is None or failure.in_use_bytes is not None:
            failure = self._open_dump()
        failure.has_dump = True
        return failure

    def _close_dump(self) -> None:
        if self._open:
            _add_chunks(self._open, self._chunks)
        self._open = None
        self._chunks = Chunks()

    def _on_request(self, found: _Match) -> None:
        if log_lines.HARMLESS.search(found["rest"]):
            self._harmless += 1
            return
        exact = re.search(r"rounded to (\d{1,19})", found["rest"])
        op = re.search(r"requested by op (\S+)", found["rest"])
        size = int(exact[1]) if exact else parse_bytes(found["size"])
        failure = self._open
        # Before 2017 this line, which then named no allocator, came after the dump.
        if found["allocator"] is not None or not failure or failure.requested_bytes not in (None, size):
            failure = self._open_dump()
        self._blamed = None
        failure.requested_bytes = size
        failure.allocator = found["allocator"]
        failure.op = op[1] if op else None
        failure.by_xla = bool(op and op[1].startswith(("__inference_", "cluster_")))

    def _on_chunk(self, found: _Match) -> None:
        self._current_dump()
        address = int(found["address"][:_MOST_HEX_DIGITS], 16)
        self._chunks.add(address, int(found["size"][:_MOST_DIGITS]), is_used=found["state"] != "Free")

    def _on_chunks_of_size(self, found: _Match) -> None:
        sizes = self._current_dump().sizes
        if len(sizes) < _MOST_SIZES:
            sizes[int(found["size"][:_CHUNK_SIZE_DIGITS])] = int(found["count"][:_CHUNK_COUNT_DIGITS])

    def _on_bin(self, found: _Match) -> None:
        failure = self._current_dump()
        failure.requested_bytes = failure.requested_bytes or parse_bytes(found["size"])

    def _on_pool_size(self, found: _Match) -> None:
        self._current_dump().pool_bytes = int(found["size"])

    def _on_pool_limit(self, found: _Match) -> None:
        self._current_dump().limit_bytes = int(found["size"][:_MOST_DIGITS])

    def _on_limit(self, found: _Match) -> None:
        self._stated_limit = parse_bytes(found["size"])

    def _on_in_use(self, found: _Match) -> None:
        in_use_bytes = parse_bytes(found["size"])
        is_repeated = self._open is not None and self._open.in_use_bytes == in_use_bytes
        if self._stated_limit is None or is_repeated:
            return
        failure = self._current_dump()
        failure.in_use_bytes = in_use_bytes
        if not failure.limit_bytes:
            failure.limit_bytes = self._stated_limit or None  # CUDA's own pool states a limit of 0.
        self._stated_limit = None

    def _on_largest_free(self, found: _Match) -> None:
        if self._open:
            self._open.largest_free_bytes = parse_bytes(found["size"]) or None

    def _on_async_request(self, found: _Match) -> None:
        failure = self._open_dump()
        failure.allocator = found["allocator"]
        failure.requested_bytes = int(found["size"])

    def _on_cuda_figures(self, found: _Match) -> None:
        if self._open:
            self._open.device_free_bytes = int(found["free"])
            self._open.limit_bytes = int(found["size"])

    def _on_driver_refusal(self, found: _Match) -> None:
        if self._refusal is None:
            self._refusal = Failure(self.line, memory="gpu", requested_bytes=int(found["size"]), by_driver=True)

    def _on_device_created(self, found: _Match) -> None:
        self._limit_of_device[found["device"]] = parse_bytes(f"{found['size']}MiB")

    def _blame(self, size: int | None, shape: tuple[int, ...] | None = None) -> Failure:
        """The failure that an error is about: the latest one of its shape or size, or else a new one."""

        def fits(failure: Failure) -> bool:
            if failure.is_whole_program:
                return False
            if shape is not None and failure.shape is not None:
                return shape == failure.shape
            return size is None or failure.requested_bytes is None or _is_near(size, failure.requested_bytes)

        failure = next(filter(fits, reversed(self._failures)), None) or self._add_failure()
        if not failure.requested_bytes:
            failure.requested_bytes = None if size is None else rounded(size)
        self._blamed = failure
        self._node_deadline = self.line + _NODE_LINES
        return failure

    def _on_tensor_error(self, found: _Match) -> None:
        shape = tuple(int(length) for length in re.findall(r"\d+", found["shape"]))
        dtype = dtype_of_spelling(found["dtype"] or "")
        stored = numpy_dtype(dtype)
        size = min(math.prod(shape) * stored.itemsize, LARGEST_NUMBER) if stored else None
        failure = self._blame(size, shape)
        failure.shape = tuple(min(length, LARGEST_NUMBER) for length in shape)
        failure.dtype = dtype or None
        failure.allocator = found["allocator"] or failure.allocator
        failure.by_xla = False
        failure.memory = memory_of(found["device"] or "") or failure.memory
        failure.framework = "tensorflow"
        failure.limit_bytes = failure.limit_bytes or self._limit_of_device.get(found["device"])

    def _on_xla_error(self, found: _Match) -> None:
        failure = self._blame(parse_bytes(found["size"]))
        failure.by_xla = True
        failure.allocator = found["allocator"] or failure.allocator

    def _on_ordinal_error(self, found: _Match) -> None:
        failure = self._blame(int(found["size"]))
        failure.by_xla = True
        if self._refusal and _is_near(self._refusal.requested_bytes, failure.requested_bytes):
            failure.memory = "gpu"

    def _on_scratch_error(self, found: _Match) -> None:
        failure = self._blame(int(found["size"]))
        failure.memory = "gpu"
        failure.framework = "tensorflow"

    def _on_receive_error(self, found: _Match) -> None:
        failure = self._blame(None)
        failure.op = failure.op or COPY_BETWEEN_DEVICES
        failure.memory = memory_of(found["device"] or "") or failure.memory

    def _on_report(self, _: _Match) -> None:
        failure = self._blamed or self._blame(None)
        failure.by_xla = True
        self._read_report_of(failure)

    def _read_report_of(self, failure: Failure) -> None:
        failure.program = failure.program or Program()
        self._report = ReportReader(failure.program, failure.allocator if failure.is_whole_program else None)
        self._report_deadline = self.line + GAP_LINES

    def _blame_tpu(self, space: str, size: int | None, is_whole_program: bool) -> Failure:
        """The failure that a TPU's error is about: the latest if this repeats its error, or else a new one."""
        failure = self._blamed
        is_repeated = (
            failure is not None
            and (failure.allocator, failure.is_whole_program) == (space, is_whole_program)
            and (size is None or failure.requested_bytes in (None, size))
        )
        if failure is None or not is_repeated:
            failure = self._blamed = self._add_failure()
        self._node_deadline = -1  # The node that it names is the whole program.
        failure.allocator = space
        failure.memory = "tpu"
        failure.by_xla = True
        failure.is_whole_program = is_whole_program
        failure.requested_bytes = size or failure.requested_bytes
        return failure

    def _on_tpu_program(self, found: _Match) -> None:
        size = parse_bytes(found["size"]) if found["size"] else None
        failure = self._blame_tpu(found["space"], size, is_whole_program=True)
        self._read_report_of(failure)
        if size and failure.program:
            failure.limit_bytes = parse_bytes(found["limit"])
            failure.program.total_bytes = size

    def _on_tpu_temporaries(self, found: _Match) -> None:
        failure = self._blame_tpu("hbm", parse_bytes(found["size"]), is_whole_program=True)
        failure.limit_bytes = parse_bytes(found["limit"])
        self._read_report_of(failure)
        if failure.program:
            failure.program.temporary_bytes = failure.requested_bytes

    def _on_tpu_kernel(self, found: _Match) -> None:
        if self._blamed and self._blamed.is_on_chip:
            self._blamed.requested_bytes = parse_bytes(found["size"])
            self._blamed.limit_bytes = parse_bytes(found["limit"])

    def _on_tpu_request(self, found: _Match) -> None:
        failure = self._blame_tpu("hbm", parse_bytes(found["size"]), is_whole_program=False)
        failure.device_free_bytes = parse_bytes(found["free"])
        failure.largest_free_bytes = parse_bytes(found["piece"]) if found["piece"] else None

    def _on_copy_error(self, _: _Match) -> None:
        failure = self._blame(None)
        failure.op = failure.op or COPY_TO_DEVICE

    def _on_bare_error(self, _: _Match) -> None:
        self._blame(None)
