"""What the ops of each line held at the peak of a profile's fullest allocator."""

from dataclasses import dataclass

from tfinspect.analysis.memory.by_op import OpMemory
from tfinspect.queries.memory.profile_memory import PAGE_BLOCKS, allocator_summaries
from tfinspect.queries.profiles.lines import OpLine
from tfinspect.queries.profiles.opening import TimeChoice, open_profile
from tfinspect.queries.source.chosen import ProfiledCode


@dataclass(frozen=True)
class Peak:
    allocator: str
    #: Whether it is that of a step that was run again for its memory.
    replayed: bool
    #: All that was in use, and the part of it that is from before the profile.
    total_bytes: int
    earlier_bytes: int
    #: The ops that allocated and have a line.
    ops: list[tuple[OpMemory, OpLine]]


def peak_of(chosen: ProfiledCode, time: TimeChoice) -> Peak | None:
    """The peak that the Memory page opens on, or None for a profile that has no allocations."""
    opened = open_profile(chosen.workspace, chosen.opened.run_name, chosen.opened.source.name, memory=True)
    if opened.profile.replayed:  # It has a clock of its own.
        time = TimeChoice()
    summaries = allocator_summaries(opened, time.window(opened.profile), PAGE_BLOCKS, batch=None)
    if not summaries:
        return None
    fullest = summaries[0]
    lines = chosen.lines.of_source(opened.source)
    ops = [(op, line) for op in fullest.ops if (line := lines.line_of_allocation(op.op))]
    return Peak(fullest.name, opened.profile.replayed, sum(fullest.kinds.values()), fullest.earlier_bytes or 0, ops)
