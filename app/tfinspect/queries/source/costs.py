"""What each line and file of the user's code costs: the time of its ops, its Python's time, and memory at the peak.

The files and what has no line add up to the total, whose time is that of the op table.
"""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import astuple, dataclass, replace
from itertools import islice

from tfinspect.analysis.journal.columns import sample_columns
from tfinspect.analysis.journal.flame import by_users_line, sampled_stacks
from tfinspect.analysis.profiles.op_table import Basis, op_totals
from tfinspect.analysis.profiles.steps import steps_in
from tfinspect.model.frames import Frame
from tfinspect.queries.profiles.opening import ALL_THE_TIME, TimeChoice
from tfinspect.queries.profiles.ops import RowChoice, TimeByLine, time_table
from tfinspect.queries.source.calls import timed_calls
from tfinspect.queries.source.chosen import ChosenCode, ProfiledCode, recorded_files
from tfinspect.queries.source.peak import Peak, peak_of
from tfinspect.queries.whole_run.chosen import ChosenJournal

_LISTED_OPS = 15
_NO_PROFILE = (
    "This run has no profile, so there is only Python's time. "
    "`tfinspect run` traces a few steps once the loop has warmed up, which gives each line's ops and memory."
)


@dataclass(frozen=True)
class Costs:
    #: The summed time of ops, and its part in each phase.
    total_us: float = 0.0
    forward_us: float = 0.0
    backward_us: float = 0.0
    update_us: float = 0.0
    other_us: float = 0.0
    #: Sampled time: of as many mean steps as the ops' time is of, or in a run without a profile that of the whole run.
    python_us: float = 0.0
    #: What its ops held at the peak.
    peak_bytes: int = 0
    #: `total_us` in the mean step, without what ran outside the steps. It is 0 without steps, and in a range of time.
    per_step_us: float = 0.0


@dataclass(frozen=True, kw_only=True)
class FileCosts(Costs):
    file: str


@dataclass(frozen=True, kw_only=True)
class LineCosts(Costs):
    file: str
    line: int
    function: str
    #: Its text without the indentation, or empty if that was not recorded.
    code: str


@dataclass(frozen=True)
class SourceCosts:
    run: str
    #: Every file that has a cost or any recorded text, and every line that has a cost.
    files: list[FileCosts]
    lines: list[LineCosts]
    total: Costs
    without_line: Costs
    #: What the answer leaves unsaid, if anything.
    remark: str
    #: Both are null in a run without a profile.
    profile: str | None = None
    basis: Basis | None = None
    step_count: int = 0
    #: Whose peak it is, and whether it is that of a replayed step. Null if the profile has no allocations.
    allocator: str | None = None
    replayed: bool = False
    #: The part of the total's `peak_bytes` that was allocated before the profile, and so is in no other figure.
    earlier_bytes: int = 0
    #: The slowest of the ops that have no line, each with its time.
    ops_without_line: tuple[tuple[str, float], ...] = ()


def source_costs(chosen: ChosenCode, time: TimeChoice = ALL_THE_TIME) -> SourceCosts:
    return _of_profile(chosen, time) if isinstance(chosen, ProfiledCode) else _of_journal(chosen)


def _of_profile(chosen: ProfiledCode, time: TimeChoice) -> SourceCosts:
    opened = chosen.opened
    table = time_table(chosen.workspace, opened.run_name, opened.source.name, time, RowChoice("line"))
    assert isinstance(table, TimeByLine)
    placed, unplaced = [], []
    for row in table.lines:
        costs = Costs(row.total_us, row.forward_us, row.backward_us, row.update_us, row.other_us, row.python_us or 0.0)
        costs = replace(costs, per_step_us=row.per_step_us or 0.0)
        if row.file is None or row.line is None:
            unplaced.append(costs)
        else:
            placed.append((Frame(row.file, row.line, row.function or ""), costs))
    unplaced.append(_of_no_op(chosen, time, table))
    peak = peak_of(chosen, time)
    if peak:
        placed += [(line.where, Costs(peak_bytes=op.at_peak_bytes)) for op, line in peak.ops if op.at_peak_bytes]
        unplaced.append(Costs(peak_bytes=_bytes_without_line(peak)))
    answer = _summed_up(opened.run_name, recorded_files(chosen), placed, _sum(unplaced), table.remark)
    step_count = len(steps_in(opened.profile, time.window(opened.profile)))
    answer = replace(answer, profile=opened.source.name, basis=table.basis, step_count=step_count)
    answer = replace(answer, ops_without_line=_slowest_without_line(chosen, time))
    if not peak:
        return answer
    total = replace(answer.total, peak_bytes=peak.total_bytes)
    return replace(
        answer, total=total, allocator=peak.allocator, replayed=peak.replayed, earlier_bytes=peak.earlier_bytes
    )


def _of_no_op(chosen: ProfiledCode, time: TimeChoice, table: TimeByLine) -> Costs:
    """The copies and kernels that name no op. The table has no row for them, but they count in its shares."""
    if table.basis != "device":
        return Costs()
    total_us = round(table.kernel_us + table.copy_us - sum(row.total_us for row in table.lines), 3)
    totals = chosen.opened.derived(op_totals, time.window(chosen.opened.profile))
    return Costs(total_us, other_us=total_us, per_step_us=totals.nameless_us if totals.step_count else 0.0)


def _slowest_without_line(chosen: ProfiledCode, time: TimeChoice) -> tuple[tuple[str, float], ...]:
    rows = timed_calls(chosen.opened, chosen.lines, time.window(chosen.opened.profile))
    unplaced = ((row.op, row.total_us) for row in rows if row.total_us and row.line is None)
    return tuple(islice(unplaced, _LISTED_OPS))


def _bytes_without_line(peak: Peak) -> int:
    return peak.total_bytes - peak.earlier_bytes - sum(op.at_peak_bytes for op, _ in peak.ops)


def _of_journal(chosen: ChosenJournal) -> SourceCosts:
    """The samples of the loop's thread and of those that make its batches, or if there are none, of all threads."""
    samples, whole_run = chosen.derived(sample_columns), chosen.time_range(None, None)
    stacks = sampled_stacks(samples, whole_run, "loop", None) + sampled_stacks(samples, whole_run, "input", None)
    stacks = stacks or sampled_stacks(samples, whole_run, None, None)
    placed = [(where, Costs(python_us=float(parts.sum()) * 1e6)) for where, parts in by_users_line(stacks).items()]
    rest_us = sum(stack.seconds for stack in stacks) * 1e6 - sum(costs.python_us for _, costs in placed)
    rest = Costs(python_us=max(round(rest_us), 0))
    return _summed_up(chosen.run.name, recorded_files(chosen), placed, rest, _NO_PROFILE)


def _summed_up(
    run: str, texts: Mapping[str, Mapping[int, str]], placed: list[tuple[Frame, Costs]], rest: Costs, remark: str
) -> SourceCosts:
    """Sums costs by line and by file. A line that holds several functions, as with a lambda, has the first's name."""
    by_line = defaultdict[tuple[str, int], list[Costs]](list)
    by_file = defaultdict[str, list[Costs]](list, {file: [] for file in texts})
    functions: dict[tuple[str, int], str] = {}
    for (file, line, function), costs in placed:
        by_line[file, line].append(costs)
        by_file[file].append(costs)
        functions.setdefault((file, line), function)
    lines = []
    for (file, line), own in sorted(by_line.items()):
        code = texts.get(file, {}).get(line, "").strip()
        lines.append(LineCosts(**vars(_sum(own)), file=file, line=line, function=functions[file, line], code=code))
    files = [FileCosts(**vars(_sum(own)), file=file) for file, own in sorted(by_file.items())]
    return SourceCosts(run, files, lines, _sum([rest, *(costs for _, costs in placed)]), rest, remark)


def _sum(costs: Iterable[Costs]) -> Costs:
    return Costs(*map(sum, zip(*map(astuple, costs), strict=True)))
