"""Prints the op table for a person to read, with just the columns that say something about this profile."""

from collections.abc import Callable, Sequence

from tfinspect.cli.terminal import heading, print_table, say
from tfinspect.display.units import duration, percent, with_prefix
from tfinspect.queries.profiles.ops import AnyRow, DeviceTime, LineRow, OpRow, TimeTable, rows_of, short_list

_DEVICE_COLUMNS = {
    "Step": "duration_us",
    "Compute": "compute_us",
    "Collectives": "collective_us",
    "Copies": "copy_us",
    "Input wait": "input_us",
    "Idle": "idle_us",
    "Hidden collectives": "hidden_collective_us",
}
_LINE_COLUMNS = {
    "Forward": "forward_us",
    "Backward": "backward_us",
    "Update": "update_us",
    "Inferred": "inferred_us",
    "Python": "python_us",
}
_LONGEST_CODE = 60
#: By its title, the field of a row that a column shows, and how that is written.
_EFFICIENCY_COLUMNS: dict[str, tuple[str, Callable[[float], str]]] = {
    "FLOPs": ("flops", with_prefix),
    "FLOP/s": ("flops_per_second", with_prefix),
    "Of peak": ("peak_share", "{:.1%}".format),
    "Tensor Cores": ("tensor_core_share", percent),
}


def print_time_table(table: TimeTable, top: int) -> None:
    """Prints the totals, and the first `top` rows. With 0, it prints all of them."""
    heading(table.run, f"profile {table.profile}")
    _print_totals(table)
    say()
    if len(table.devices) > 1 and table.steps:
        _print_devices(table.devices, top)
        say()
    if not rows_of(table):
        say(table.remark or "No rows.")
        return
    _print_rows(table, top)
    if table.remark:
        say()
        say(table.remark)


def _print_totals(table: TimeTable) -> None:
    if table.steps:
        mean_of = f", as the mean of {len(table.devices):,} devices" if len(table.devices) > 1 else ""
        say(f"Elapsed: {table.steps_in_words()}{mean_of}")
    totals = []
    if table.kernel_us or table.copy_us:
        totals += [f"{duration(table.kernel_us)} in kernels", f"{duration(table.copy_us)} in copies"]
    totals.append(f"{duration(table.host_us)} in ops on the host")
    say(f"Summed:  {', '.join(totals)}")


def _print_devices(devices: list[DeviceTime], top: int) -> None:
    """Prints each device's mean ordinary step, without the parts that none of them has."""
    listed = short_list(devices) if top else devices
    columns = {title: field for title, field in _DEVICE_COLUMNS.items() if any(getattr(row, field) for row in devices)}
    rows = [[*(_time_cell(getattr(device, field)) for field in columns.values()), device.title] for device in listed]
    print_table([*(f">{title}" for title in columns), "Device"], rows)
    if len(listed) < len(devices):
        say(f"These are the slowest, the median and the quickest of {len(devices):,}; --top 0 prints all.")


def _time_cell(time_us: float) -> str:
    return duration(time_us) if time_us else "-"


def _print_rows(table: TimeTable, top: int) -> None:
    time_columns = _time_columns(table)
    number_titles = ["Share", *time_columns, "Of step" if table.of_steps else "Of time", "Calls"]
    efficiency = [title for title, (field, _) in _EFFICIENCY_COLUMNS.items() if _any_has(rows_of(table), field)]
    number_titles += efficiency
    text_titles = {"op": ["Type", "Op"], "line": ["Line", "Code"]}.get(table.by, [table.by.title()])
    header = [f">{title}" for title in number_titles] + text_titles
    rows = rows_of(table)
    if table.by in ("layer", "line") and top:
        rows, top = _keep_non_layers(rows, top)
    time_fields = list(time_columns.values())
    print_table(header, [_cells(row, time_fields, efficiency) for row in rows], top)


def _time_columns(table: TimeTable) -> dict[str, str]:
    """The title of each column of times, and the field of a row that it shows."""
    rows = rows_of(table)
    on_device = table.basis == "device"
    columns = {"Device": "device_us"} if on_device else {"Self": "self_us"}
    if table.by in ("layer", "line") and table.of_steps and len(table.steps) > 1:
        columns = {"A step": "per_step_us"} | columns
    if table.by == "layer":
        columns["Forward"] = "forward_us"
        columns["Backward"] = "backward_us"
        if any(row.inferred_us for row in rows):
            columns["Inferred"] = "inferred_us"
    elif table.by == "line":
        columns |= {title: field for title, field in _LINE_COLUMNS.items() if any(getattr(row, field) for row in rows)}
        return columns
    elif table.by != "kernel" and any(row.host_us for row in rows):
        columns["Host" if on_device else "Total"] = "host_us"
    if table.by in ("op", "type", "kernel"):
        columns["Mean"] = f"{table.basis}_mean_us"
        columns["p50"] = f"{table.basis}_p50_us"
        columns["p95"] = f"{table.basis}_p95_us"
    columns["Elapsed"] = "elapsed_us"
    return columns


def _keep_non_layers(rows: Sequence[AnyRow], top: int) -> tuple[list[AnyRow], int]:
    """Moves rows such as `(optimizer)` up, and returns a larger `top`. They come last, but must not be what is cut."""
    non_layers = [row for row in rows[top:] if row.name.startswith("(")]
    cut_layers = [row for row in rows[top:] if not row.name.startswith("(")]
    return [*rows[:top], *non_layers, *cut_layers], top + len(non_layers)


def _any_has(rows: Sequence[AnyRow], field: str) -> bool:
    return any(getattr(row, field) is not None for row in rows)


def _cells(row: AnyRow, time_fields: list[str], efficiency: list[str]) -> list[str]:
    times = [_time_cell(getattr(row, field)) for field in time_fields]
    numbers = [f"{row.share:.1%}", *times, f"{row.step_share:.1%}", f"{row.calls:,}"]
    for field, write in (_EFFICIENCY_COLUMNS[title] for title in efficiency):
        numbers.append("-" if getattr(row, field) is None else write(getattr(row, field)))
    if isinstance(row, LineRow):
        code = row.source or ""
        return [*numbers, row.name, code if len(code) <= _LONGEST_CODE else f"{code[: _LONGEST_CODE - 1]}…"]
    if not isinstance(row, OpRow):
        return [*numbers, row.name]
    name = f"{row.name} (inferred)" if row.inferred_us > 0 else row.name
    return [*numbers, row.type, name]
