"""Time by op."""

from dataclasses import dataclass

import numpy as np

from tfinspect.analysis.steps import Window
from tfinspect.model.columns import Interner, sum_by
from tfinspect.model.profile import Profile, Work


@dataclass(frozen=True)
class OpRow:
    name: str
    type: str
    calls: int
    host_us: float
    device_us: float


@dataclass(frozen=True)
class OpTable:
    kernel_us: float
    copy_us: float
    host_us: float
    ops: list[OpRow]


def op_types(profile: Profile) -> dict[str, str]:
    """Each op's type. The executor's word wins over a kernel's."""
    typed = [label for label in profile.labels if label.op and label.op_type]
    return {label.op: label.op_type for label in sorted(typed, key=lambda label: label.work == Work.OP)}


def op_table(profile: Profile, window: Window) -> OpTable:
    names: Interner[str] = Interner()
    op_of = np.array([names(label.op) for label in profile.labels], np.int64)
    ops, types = names.values(), op_types(profile)
    inside = (profile.start_ns >= window.start_ns) & (profile.start_ns < window.end_ns)
    time_ns, counts = {}, {}
    for work in (Work.OP, Work.KERNEL, Work.COPY):
        rows = np.flatnonzero(inside & (profile.work == work))
        time_ns[work] = sum_by(op_of[profile.label[rows]], profile.duration_ns[rows], len(ops))
        counts[work] = np.bincount(op_of[profile.label[rows]], minlength=len(ops))
    host_ns, device_ns = time_ns[Work.OP], time_ns[Work.KERNEL] + time_ns[Work.COPY]
    calls = np.where(counts[Work.OP] > 0, counts[Work.OP], counts[Work.KERNEL] + counts[Work.COPY])
    table = [
        OpRow(ops[op], types.get(ops[op], ""), int(calls[op]), int(host_ns[op]) / 1e3, int(device_ns[op]) / 1e3)
        for op in np.lexsort((-host_ns, -device_ns)).tolist()
        if ops[op] and calls[op]
    ]
    kernel_us, copy_us, host_us = (int(time_ns[work].sum()) / 1e3 for work in (Work.KERNEL, Work.COPY, Work.OP))
    return OpTable(kernel_us, copy_us, host_us, table)
