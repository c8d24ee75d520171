"""Follows a row of the table by kernel back to the ops that launched it, and to its longest call."""

from dataclasses import dataclass

import numpy as np

from tfinspect.analysis.profiles.group_times import GroupTimes
from tfinspect.analysis.profiles.op_rows import GroupRow
from tfinspect.analysis.profiles.op_table import kernel_row_name
from tfinspect.analysis.profiles.shards import map_shards
from tfinspect.analysis.profiles.steps import Window
from tfinspect.analysis.profiles.timing import time_slices
from tfinspect.model.profile import Label, Profile


@dataclass(frozen=True)
class KernelOp:
    """One op's calls of a kernel, and their summed time."""

    name: str
    calls: int
    total_us: float


@dataclass(frozen=True)
class KernelCall:
    #: The index of its slice, and the text on that.
    slice: int
    title: str
    duration_us: float


def kernel_ops(profile: Profile, window: Window, kernel: str) -> list[KernelOp]:
    def op_of(label: Label) -> str:
        return label.op if kernel_row_name(label) == kernel else ""

    grouped = GroupTimes(profile, window, op_of, each_kernel=True)
    rows = [GroupRow(op, *times) for _, op, times in grouped.slowest_first() if op]
    return [KernelOp(row.name, row.calls, row.device_us) for row in rows]


def longest_call(profile: Profile, window: Window, kernel: str) -> KernelCall | None:
    is_its_label = np.array([kernel_row_name(label) == kernel for label in profile.labels], bool)

    def longest_in(shard: Profile) -> KernelCall | None:
        slices = time_slices(shard, window).device
        own = slices.index[is_its_label[slices.label]]
        if not len(own):
            return None
        index = int(own[shard.duration_ns[own].argmax()])
        return KernelCall(shard.first_slice + index, shard.label_of(index).title, int(shard.duration_ns[index]) / 1e3)

    return max(filter(None, map_shards(profile, longest_in)), key=lambda call: call.duration_us, default=None)
