"""The routes about a profile's memory, and about logs of running out of it."""

from typing import Annotated

from fastapi import Body, Depends, Query

from tfinspect.queries.memory import out_of_memory, profile_memory
from tfinspect.queries.memory.out_of_memory import OutOfMemory
from tfinspect.queries.memory.overview import MemoryOverview, memory_overview
from tfinspect.queries.memory.profile_memory import (
    PAGE_BLOCKS,
    AllocatorChoice,
    BatchEstimate,
    BatchQuestion,
    MemoryCurves,
    MemoryMoment,
    MemoryStack,
)
from tfinspect.queries.profiles.opening import TimeChoice
from tfinspect.web.api.routing import CurrentWorkspace, Routes
from tfinspect.web.api.time_parameters import Time

routes = Routes()
_Width = Annotated[int, Query(ge=16, le=8000)]
_BatchSize = Annotated[int | None, Query(ge=1, le=1 << 40)]
_PastedLog = Annotated[str, Body(embed=True, max_length=1 << 25)]


async def _allocator_choice(allocator: str, run: str | None = None, profile: str | None = None) -> AllocatorChoice:
    return AllocatorChoice(allocator, run, profile)


async def _batch_question(fit: str | None = None, batch_size: _BatchSize = None) -> BatchQuestion:
    return BatchQuestion(fit, batch_size)


_Allocator = Annotated[AllocatorChoice, Depends(_allocator_choice)]
_Batch = Annotated[BatchQuestion, Depends(_batch_question)]


@routes.get("memory")
def memory(
    workspace: CurrentWorkspace,
    batch: _Batch,
    run: str | None = None,
    profile: str | None = None,
    steps: str | None = None,
    brief: bool = False,
) -> MemoryOverview:
    """What `tfinspect memory --json` prints. `brief` is quicker: it sums the smallest blocks and estimates no batch."""
    if brief:
        return memory_overview(workspace, run, profile, TimeChoice(steps), most_blocks=PAGE_BLOCKS)
    return memory_overview(workspace, run, profile, TimeChoice(steps), batch)


@routes.get("memory/curves")
def use_over_time(
    workspace: CurrentWorkspace, allocator: _Allocator, start_ns: Time, end_ns: Time, width: _Width = 1000
) -> MemoryCurves:
    """An allocator's traced and reported use, thinned to a chart's width without losing a peak."""
    return profile_memory.use_over_time(workspace, allocator, start_ns, end_ns, width)


@routes.get("memory/stack")
def use_by_layer(
    workspace: CurrentWorkspace, allocator: _Allocator, start_ns: Time, end_ns: Time, width: _Width = 1000
) -> MemoryStack:
    """An allocator's use split by layer, with the reported use and the fragmentation."""
    return profile_memory.use_by_layer(workspace, allocator, start_ns, end_ns, width)


@routes.get("memory/alive")
def alive(workspace: CurrentWorkspace, allocator: _Allocator, time_ns: Time) -> MemoryMoment:
    """What was alive at a moment."""
    return profile_memory.alive_at(workspace, allocator, time_ns)


@routes.get("memory/batch")
def batch_that_fits(
    workspace: CurrentWorkspace, allocator: _Allocator, batch: _Batch, steps: str | None = None
) -> BatchEstimate:
    """An estimate of a batch that fits in a memory of the size `fit`, by default the allocator's limit."""
    return profile_memory.batch_estimate(workspace, allocator, TimeChoice(steps), batch)


@routes.get("memory/oom")
def failure_in_run(
    workspace: CurrentWorkspace, run: str | None = None, log: str | None = None, failure: int | None = None
) -> OutOfMemory:
    """The `oom` of `tfinspect memory --json`, for a log that lies in a run."""
    return out_of_memory.failure_in_run(workspace, run, log, failure)


@routes.post("memory/oom")
def failure_in_text(
    workspace: CurrentWorkspace, text: _PastedLog, run: str | None = None, failure: int | None = None, name: str = ""
) -> OutOfMemory:
    """The same for a pasted log. `run` is the run that it is from, for candidates; `name` is what errors call it."""
    return out_of_memory.failure_in_text(workspace, text, run, failure, name)
