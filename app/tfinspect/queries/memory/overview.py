"""Answers `tfinspect memory` and the route `memory`: what fills a run's memory, and why it ran out."""

import os
from collections.abc import Iterable
from dataclasses import dataclass
from typing import BinaryIO

from tfinspect.analysis.memory.summary import AllocatorSummary
from tfinspect.formats.io import folders, text
from tfinspect.formats.oom.oom_log import read_log
from tfinspect.formats.packed import refuse_archive
from tfinspect.formats.registry import identify
from tfinspect.logdir.choose import choose_run, default_source
from tfinspect.queries.memory.out_of_memory import OutOfMemory, describe_failure
from tfinspect.queries.memory.profile_memory import BatchQuestion, allocator_summaries
from tfinspect.queries.memory.same_size import tensors_of_run
from tfinspect.queries.profiles.opening import ALL_THE_TIME, TimeChoice, open_profile
from tfinspect.queries.workspace import Workspace


@dataclass(frozen=True)
class MemoryOverview:
    """The allocators of a profile, the failure in a log, or both."""

    #: The names of what was read. A log that was given by itself has no run.
    run: str | None
    log: str | None
    profile: str | None
    #: Whether the allocations are those of a step that was run again for them.
    replayed: bool
    #: How many steps the allocators' figures cover.
    step_count: int
    allocators: list[AllocatorSummary]
    oom: OutOfMemory | None


def memory_overview(
    workspace: Workspace,
    run: str | None = None,
    profile: str | None = None,
    time: TimeChoice = ALL_THE_TIME,
    batch: BatchQuestion | None = None,
    most_blocks: int | None = None,
) -> MemoryOverview:
    """A run's newest profile and its newest log. Naming a `profile` leaves the log out.

    Without `batch` there is no estimate, which saves most of the time. Past the `most_blocks` largest blocks at a peak,
    the rest are summed.
    """
    log_name = None
    failure = None
    chosen = choose_run(workspace.state, run, workspace.where, lambda run: run.of_kind("profile") or run.of_kind("log"))
    if chosen and profile is None:
        run = chosen.name
        if chosen.of_kind("log"):
            log = default_source(chosen, "log")
            log_name = log.name
            failure = describe_failure(workspace.store.log(log), log.path, tensors_of_run(workspace.store, chosen))
            if not chosen.of_kind("profile"):
                return _of_failure_alone(run, log_name, failure)
    opened = open_profile(workspace, run, profile, memory=True)
    window = time.window(opened.profile)
    return MemoryOverview(
        run=opened.run_name,
        log=log_name,
        profile=opened.source.name,
        replayed=opened.profile.replayed,
        step_count=sum(window.start_ns <= step.start_ns < window.end_ns for step in opened.profile.steps),
        allocators=allocator_summaries(opened, window, most_blocks, batch),
        oom=failure,
    )


def is_log_file(path: str) -> bool:
    """Whether a path is to be read as a job's log: any file of no other format is. An archive is refused."""
    refuse_archive(path)
    return folders.is_file(path) and identify(path) is None


def overview_of_log_file(path: str) -> MemoryOverview:
    return _of_text(text.text_pieces(path), path)


def overview_of_log_stream(stream: BinaryIO) -> MemoryOverview:
    return _of_text(text.stream_pieces(stream), "The input")


def _of_text(pieces: Iterable[str], where: str) -> MemoryOverview:
    return _of_failure_alone(None, os.path.basename(where), describe_failure(read_log(pieces), where))


def _of_failure_alone(run: str | None, log: str, failure: OutOfMemory) -> MemoryOverview:
    return MemoryOverview(run, log, profile=None, replayed=False, step_count=0, allocators=[], oom=failure)
