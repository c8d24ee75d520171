"""Questions about the allocations in a profile: what each allocator held, over time and at a moment."""

from contextlib import suppress
from dataclasses import dataclass, replace

from tfinspect.analysis.memory.batch import BatchEstimate, estimate_batch
from tfinspect.analysis.memory.curves import MemoryCurves, MemoryStack, busy_stretch, curves, stack
from tfinspect.analysis.memory.growth import growth
from tfinspect.analysis.memory.history import AllocatorHistory, histories
from tfinspect.analysis.memory.layer_bands import layer_bands
from tfinspect.analysis.memory.moment import EARLIER, LiveBlock, MemoryMoment, moment, row_at
from tfinspect.analysis.memory.summary import AllocatorSummary, summarise
from tfinspect.analysis.profiles.steps import Window
from tfinspect.display.units import parse_number, parse_size
from tfinspect.logdir.choose import not_found
from tfinspect.model.problem import InputError
from tfinspect.queries.profiles.opening import OpenProfile, TimeChoice, open_profile
from tfinspect.queries.workspace import Workspace

#: The parts of the answers that commands and routes name, which may not import them from `analysis`.
__all__ = ["EARLIER", "AllocatorSummary", "BatchEstimate", "LiveBlock", "MemoryCurves", "MemoryMoment", "MemoryStack"]

#: A page lists this many blocks one by one, and sums the smaller ones.
PAGE_BLOCKS = 2000
#: From here on, a number without a unit could as well be the MiB that nvidia-smi prints.
_MOST_BARE_GIB = 1000


@dataclass(frozen=True)
class AllocatorChoice:
    """Names an allocator. A run or a profile that is left out means the newest."""

    allocator: str
    run: str | None = None
    profile: str | None = None


@dataclass(frozen=True)
class BatchQuestion:
    """What an estimate of the batch is for."""

    #: The memory that the batch must fit in, such as `16GiB`. Without it, the allocator's limit.
    fit: str | None = None
    #: The profile's own batch, if its shapes mislead.
    batch_size: int | None = None

    def memory_bytes(self) -> int | None:
        try:
            return parse_memory(self.fit) if self.fit else None
        except ValueError as error:
            raise InputError("The memory", "it can't be read", str(error)) from error


def parse_memory(text: str) -> int:
    """The bytes of a device's memory. A small number without a unit, such as `24`, means GiB. Raises ValueError."""
    is_in_gib = False
    with suppress(ValueError):
        is_in_gib = 0 < parse_number(text) < _MOST_BARE_GIB
    memory_bytes = parse_size(f"{text}GiB" if is_in_gib else text)
    if not memory_bytes:
        raise ValueError(f"Nothing fits in “{text}”. Write a size like 16GiB.")
    return memory_bytes


def allocator_summaries(
    opened: OpenProfile, window: Window, most_blocks: int | None, batch: BatchQuestion | None
) -> list[AllocatorSummary]:
    """Every allocator, the fullest first. Each has an estimate of the batch if `batch` asks for one."""
    known = opened.derived(histories)

    def summarise_all(_: object) -> list[AllocatorSummary]:
        summaries = summarise(opened.profile, window, known.values(), most_blocks)
        return [replace(summary, busy_ns=busy_stretch(known[summary.name], window)) for summary in summaries]

    summaries = opened.store.remember(opened.source, (summarise, window, most_blocks), summarise_all)
    if batch is None:
        return summaries
    memory_bytes = batch.memory_bytes()

    def estimate(summary: AllocatorSummary) -> BatchEstimate:
        return estimate_batch(known[summary.name], window, memory_bytes, batch.batch_size, bool(summary.growth.leaks))

    return [replace(summary, batch=estimate(summary)) for summary in summaries]


def use_over_time(
    workspace: Workspace, choice: AllocatorChoice, start_ns: int, end_ns: int, width: int
) -> MemoryCurves:
    """An allocator's traced and reported use, thinned for a chart that is `width` points wide."""
    _, history = _open_allocator(workspace, choice)
    return curves(history, Window(start_ns, max(end_ns, start_ns)), width)


def use_by_layer(workspace: Workspace, choice: AllocatorChoice, start_ns: int, end_ns: int, width: int) -> MemoryStack:
    """The same, split by layer. The layers are chosen over the whole profile, so that zooming keeps their colours."""
    opened, history = _open_allocator(workspace, choice)
    bands = opened.store.remember(opened.source, (layer_bands, choice.allocator), lambda _: layer_bands(history))
    return stack(history, bands, Window(start_ns, max(end_ns, start_ns)), width)


def alive_at(workspace: Workspace, choice: AllocatorChoice, time_ns: int) -> MemoryMoment:
    _, history = _open_allocator(workspace, choice)
    return moment(history, row_at(history, time_ns), time_ns, PAGE_BLOCKS)


def batch_estimate(
    workspace: Workspace, choice: AllocatorChoice, time: TimeChoice, batch: BatchQuestion
) -> BatchEstimate:
    opened, history = _open_allocator(workspace, choice)
    leaks = bool(growth(opened.profile, history).leaks)
    return estimate_batch(history, time.window(opened.profile), batch.memory_bytes(), batch.batch_size, leaks)


def _open_allocator(workspace: Workspace, choice: AllocatorChoice) -> tuple[OpenProfile, AllocatorHistory]:
    opened = open_profile(workspace, choice.run, choice.profile, memory=True)
    known = opened.derived(histories)
    if choice.allocator not in known:
        raise not_found("The profile", "allocator", choice.allocator, known)
    return opened, known[choice.allocator]
