"""The op table by line: a window's time at each line of the user's code."""

import os
from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import fields, replace

from tfinspect.analysis.lines.eager_calls import numbered_calls
from tfinspect.analysis.lines.op_lines import OpLines
from tfinspect.analysis.profiles.framework import framework_of
from tfinspect.analysis.profiles.group_times import GroupTimes
from tfinspect.analysis.profiles.op_rows import LineRow, RowTimes
from tfinspect.analysis.profiles.op_table import OpTable, remark_on_nameless, with_totals
from tfinspect.analysis.profiles.steps import Window, steps_per_call
from tfinspect.model.frames import Frame
from tfinspect.model.lines import LINE_PHASES, LinePhase
from tfinspect.model.profile import Label, Profile

#: The name of the one row for all the ops without a line.
NO_LINE = "(no line)"
_NOT_RECORDED = "No op here has a line of your code. `tfinspect run` records them, as do ProfileCallback and profile."
_NOT_IN_METADATA = "No op here has a line of your code. XLA's programs hold them, but this profile's name none."
_NO_TIMES = {field.name: None if "None" in str(field.type) else 0 for field in fields(RowTimes)}


def line_table(profile: Profile, window: Window, lines: OpLines) -> OpTable[LineRow]:
    """The rows have the same ops as the table by op, so their times add up to its. They lack text and Python's time."""
    profile, of_calls = numbered_calls(profile, lines)
    line_of = {label: line for label in profile.labels if (line := of_calls.get(label.op) or lines.of_label(label))}
    frames = {_key(line.where): line.where for line in line_of.values()}

    def group_of(label: Label) -> str:
        if label in line_of:
            return _key(line_of[label].where)
        return NO_LINE if label.op else ""

    def phase_us(phase: LinePhase) -> list[float]:
        return grouped.part_us(lambda label: (line_of[label].phase if label in line_of else "other") == phase).tolist()

    grouped = GroupTimes(profile, window, group_of)
    phases_us = [phase_us(phase) for phase in LINE_PHASES]
    inferred_us = grouped.part_us(lambda label: label in line_of and not line_of[label].is_exact).tolist()
    rows = []
    for number, key, times in grouped.slowest_first():
        if key:
            where = frames.get(key, (None, None, None))
            own_us = (each_us[number] for each_us in phases_us)
            row = LineRow(key, *where, None, *own_us, 0.0, *times)  # type: ignore[call-arg]
            rows.append(replace(row, inferred_us=inferred_us[number]))
    remark = remark_on_nameless(grouped)
    if rows and not line_of:
        remark = _NOT_IN_METADATA if framework_of(profile) == "JAX" else _NOT_RECORDED
    return with_totals(profile, window, "line", grouped, rows, remark)


def with_python_and_text(
    table: OpTable[LineRow], python_us: Mapping[Frame, float], files: Mapping[str, Mapping[int, str]]
) -> OpTable[LineRow]:
    """Completes the rows, and adds one for each line that only Python was at. The ops without a line come last."""
    rows = {row.name: row for row in table.rows}
    for where, time_us in python_us.items():
        empty = LineRow(_key(where), *where, None, 0.0, 0.0, 0.0, 0.0, 0.0, **_NO_TIMES)  # type: ignore[arg-type]
        row = rows.get(empty.name, empty)
        rows[row.name] = replace(row, python_us=round(row.python_us + time_us, 3))
    titles = _titles(row.file for row in rows.values() if row.file)

    def completed(row: LineRow) -> LineRow:
        if row.file is None or row.line is None:
            return row
        text = files.get(row.file, {}).get(row.line)
        return replace(row, name=f"{titles[row.file]}:{row.line}", source=None if text is None else text.strip())

    ordered = sorted(rows.values(), key=lambda row: (row.file is None, -row.total_us - row.python_us))
    return replace(table, rows=[completed(row) for row in ordered])


def steps_within(profile: Profile, window: Window) -> float:
    """How many steps a window has. One that it cuts counts by its part.

    With `steps_per_execution` each of a profile's steps stands for several, and their numbers show how many.
    """
    if window.steps is not None:
        return steps_per_call(profile) * len(window.steps)
    return steps_per_call(profile) * sum(
        max(min(step.end_ns, window.end_ns) - max(step.start_ns, window.start_ns), 0) / (step.end_ns - step.start_ns)
        for step in profile.steps
        if step.end_ns > step.start_ns
    )


def _key(where: Frame) -> str:
    return f"{where.file}:{where.line}"


def _titles(files: Iterable[str]) -> dict[str, str]:
    """Each file's name, or its whole path where two have the same name."""
    names = {file: os.path.basename(file) for file in files}
    counts = Counter(names.values())
    return {file: name if counts[name] == 1 else file for file, name in names.items()}
