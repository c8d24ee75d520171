"""Questions about where a profile's time went: the op table, its CSV, and the tree of name scopes.

The table's rows are in a field that is named after the grouping, such as `layers`. So there is a class for each.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal

from tfinspect.analysis.profiles.op_parts import op_parts
from tfinspect.analysis.profiles.op_rows import AnyRow, GroupRow, LayerRow, LineRow, OpRow
from tfinspect.analysis.profiles.op_table import Basis, Grouping, OpTable, op_table
from tfinspect.analysis.profiles.row_choice import choose_rows, rows_as_csv
from tfinspect.analysis.profiles.scope_tree import ScopeTime, scope_tree
from tfinspect.analysis.profiles.step_times import DeviceTime, StepTime, short_list, split_in_words, split_time
from tfinspect.logdir.kept_results import kept_on_disk
from tfinspect.model.problem import Problem
from tfinspect.queries.profiles.flops import derived_with_flops, graphs_of
from tfinspect.queries.profiles.opening import ALL_THE_TIME, OpenProfile, TimeChoice, open_profile, warn_of
from tfinspect.queries.workspace import Workspace

#: These are parts of the questions and answers, so commands and routes get them from here.
__all__ = ["AnyRow", "DeviceTime", "Grouping", "LineRow", "OpRow", "ScopeTime", "short_list"]


@dataclass(frozen=True)
class RowChoice:
    """Which rows the table has, and in what order."""

    by: Grouping = "op"
    #: Only rows with this text in their name, type or layer.
    text: str = ""
    #: A field of the rows. Without it, the slowest come first.
    sort: str | None = None
    #: Only the ops below this name scope.
    scope: str = ""
    #: Only the ops that this line of this file made, and no other line.
    file: str = ""
    line: int = 0


EVERY_OP = RowChoice()


@dataclass(frozen=True)
class _TimeSummary:
    """What the answer has whatever the grouping. `OpTable` explains the numbers."""

    run: str
    profile: str
    basis: Basis
    kernel_us: float
    copy_us: float
    host_us: float
    elapsed_us: float
    remark: str
    of_steps: bool
    #: With several devices, each part of a step is their mean.
    steps: list[StepTime]
    #: Each accelerator's mean ordinary step.
    devices: list[DeviceTime]
    problems: tuple[Problem, ...]

    def steps_in_words(self) -> str:
        """The steps' length and what it went on. There must be steps."""
        return split_in_words(self.steps)


@dataclass(frozen=True)
class TimeByOp(_TimeSummary):
    by: Literal["op"]
    ops: list[OpRow]


@dataclass(frozen=True)
class TimeByType(_TimeSummary):
    by: Literal["type"]
    types: list[GroupRow]


@dataclass(frozen=True)
class TimeByScope(_TimeSummary):
    by: Literal["scope"]
    scopes: list[GroupRow]


@dataclass(frozen=True)
class TimeByLayer(_TimeSummary):
    by: Literal["layer"]
    layers: list[LayerRow]


@dataclass(frozen=True)
class TimeByKernel(_TimeSummary):
    by: Literal["kernel"]
    kernels: list[GroupRow]


@dataclass(frozen=True)
class TimeByLine(_TimeSummary):
    by: Literal["line"]
    lines: list[LineRow]


TimeTable = TimeByOp | TimeByType | TimeByScope | TimeByLayer | TimeByKernel | TimeByLine


def time_table(
    workspace: Workspace,
    run: str | None = None,
    profile: str | None = None,
    time: TimeChoice = ALL_THE_TIME,
    rows: RowChoice = EVERY_OP,
) -> TimeTable:
    """A profile's time by op, type, scope, layer, kernel or line, and the parts of each step."""
    opened = open_profile(workspace, run, profile)
    table = _table(workspace, opened, time, rows)
    split = opened.derived(split_time, time.window(opened.profile))
    summary = _TimeSummary(
        run=opened.run_name,
        profile=opened.source.name,
        basis=table.basis,
        kernel_us=table.kernel_us,
        copy_us=table.copy_us,
        host_us=table.host_us,
        elapsed_us=table.elapsed_us,
        remark=table.remark,
        of_steps=table.of_steps,
        steps=split.steps,
        devices=split.devices,
        problems=opened.profile.problems,
    )
    match table.by:
        case "op":
            return TimeByOp(**vars(summary), by="op", ops=table.rows)
        case "type":
            return TimeByType(**vars(summary), by="type", types=table.rows)
        case "scope":
            return TimeByScope(**vars(summary), by="scope", scopes=table.rows)
        case "layer":
            return TimeByLayer(**vars(summary), by="layer", layers=table.rows)
        case "kernel":
            return TimeByKernel(**vars(summary), by="kernel", kernels=table.rows)
        case "line":
            return TimeByLine(**vars(summary), by="line", lines=table.rows)


def kept_time_table(
    workspace: Workspace, run: str | None, profile: str | None, time: TimeChoice, rows: RowChoice
) -> TimeTable:
    """`time_table` for a command, which ends before it is asked again. So its answer is kept in the cache on disk."""
    if rows.by == "line" or rows.line:  # That also rests on the journal, which grows.
        return time_table(workspace, run, profile, time, rows)
    chosen_run, source = workspace.source("profile", run, profile)
    question = "time table", chosen_run.name, time, rows, graphs_of(chosen_run, source)
    quiet = replace(workspace, warn=lambda problems: None)
    table = kept_on_disk(source, question, lambda: time_table(quiet, chosen_run.name, profile, time, rows))
    warn_of(workspace, table.problems)
    return table


def rows_of(table: TimeTable) -> Sequence[AnyRow]:
    """A table's rows, whatever its grouping calls them."""
    match table:
        case TimeByOp():
            return table.ops
        case TimeByType():
            return table.types
        case TimeByScope():
            return table.scopes
        case TimeByLayer():
            return table.layers
        case TimeByKernel():
            return table.kernels
        case TimeByLine():
            return table.lines


def time_table_csv(
    workspace: Workspace,
    run: str | None = None,
    profile: str | None = None,
    time: TimeChoice = ALL_THE_TIME,
    rows: RowChoice = EVERY_OP,
) -> str:
    """The rows of `time_table` as CSV."""
    return rows_as_csv(_table(workspace, open_profile(workspace, run, profile), time, rows).rows)


def time_by_scope_tree(
    workspace: Workspace,
    run: str | None = None,
    profile: str | None = None,
    time: TimeChoice = ALL_THE_TIME,
    scope: str = "",
) -> ScopeTime:
    """Summed time by name scope, a few levels down from `scope`."""
    opened = open_profile(workspace, run, profile)
    return scope_tree(_table(workspace, opened, time, EVERY_OP).rows, scope, opened.derived(op_parts))


def _table(workspace: Workspace, opened: OpenProfile, time: TimeChoice, rows: RowChoice) -> OpTable[Any]:
    window = time.window(opened.profile)
    if rows.by == "line":
        from tfinspect.queries.profiles.lines import table_by_line  # No other grouping needs the journal.

        every_row: OpTable[Any] = table_by_line(workspace, opened, window)
    else:
        every_row = derived_with_flops(opened, op_table, window, rows.by)
    if rows.by == "op" and rows.line:
        from tfinspect.queries.profiles.lines import profile_lines

        lines = profile_lines(workspace, opened).ops.of_ops
        own = {op for op, found in lines.items() if found.where[:2] == (rows.file, rows.line)}
        every_row = replace(every_row, rows=[row for row in every_row.rows if row.name in own])
    return choose_rows(every_row, rows.text, rows.sort, rows.scope)
