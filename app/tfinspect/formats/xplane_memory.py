"""The allocations and frees among an XPlane's events."""

import re

import numpy as np

from tfinspect.formats.dtypes import dtype_name
from tfinspect.formats.memory_builder import MemoryBuilder
from tfinspect.formats.xplane_events import ABSENT
from tfinspect.model.columns import Array, Interner, distinct_rows, groups
from tfinspect.model.memory import Owner

EVENTS = {"MemoryAllocation": 1, "MemoryDeallocation": -1}
TEXTS = ("allocator_name", "region_type")
NUMBERS = (
    "addr", "allocation_bytes", "requested_bytes", "bytes_allocated", "bytes_available", "bytes_reserved",
    "fragmentation", "data_type",
)  # fmt: skip


def add_memory(
    builder: MemoryBuilder, host: str, strings: Interner[str], time_ns: Array, sign: Array, stats: dict[str, Array]
) -> None:
    def column(name: str) -> Array:
        return stats[name] if name in stats else np.full(len(time_ns), ABSENT)

    def string(number: int) -> str:
        return "" if number == ABSENT else strings[number]

    requested = np.maximum(column("requested_bytes"), 0)
    size = np.where(column("allocation_bytes") > 0, column("allocation_bytes"), requested)
    table = np.column_stack([column(name) for name in (*TEXTS, "tf_op", "data_type", "shape")])
    numbers, firsts = distinct_rows(table)
    names, allocators, owners = Interner[str](), [], []
    for allocator, region, op, data_type, shape in table[firsts].tolist():
        name = " ".join(filter(None, (host, string(allocator) or "(unnamed)")))
        dtype = dtype_name(data_type) if data_type > 0 else None
        owner = Owner(string(op) or "(no op)", dtype, _shape(string(shape)), string(region) == "temp")
        allocators.append(names(name))
        owners.append(builder.allocators[name].owner(owner))
    # `peak_bytes_in_use` is the process's lifetime peak, so the profile's comes from `bytes_allocated`.
    in_use, available = column("bytes_allocated"), column("bytes_available")
    limit = np.where((in_use >= 0) & (available > 0), in_use + available + np.maximum(column("bytes_reserved"), 0), 0)
    events = (time_ns, sign * size, np.array(owners)[numbers], column("addr"), requested)
    for number, rows in groups(np.array(allocators)[numbers]) if any(allocators) else [(0, slice(None))]:
        target = builder.allocators[names[number]]
        target.add_events(*(whole[rows] for whole in events))
        target.add_reports(time_ns[rows], in_use[rows], column("fragmentation")[rows])
        target.limit_bytes = max(target.limit_bytes, int(limit[rows].max()))


def _shape(shape: str) -> tuple[int, ...] | None:
    return tuple(map(int, re.findall(r"\d+", shape))) if re.fullmatch(r"\[[\d, ]*\]", shape) else None
