"""The op table's columns on efficiency: floating-point operations, their rate, and the use of Tensor Cores.

Each is worked out for all groups at once, and is None for a group of which it isn't known.
"""

import re
from collections.abc import Callable

import numpy as np

from tfinspect.analysis.profiles.steps import Window, whole
from tfinspect.analysis.profiles.timing import Timing, time_slices
from tfinspect.model.columns import Array, Interner, distinct_rows, sum_by
from tfinspect.model.profile import Profile, Work

#: NVIDIA's libraries name a kernel after its instructions, as in `volta_h884gemm` and `volta_sgemm_128x64_nn`.
_ON_TENSOR_CORES = re.compile(r"[hsicdz](884|1688|16816|8816|16832)|tensorop|[whig]mma|tensor\d+x\d+x\d+|nvjet")
_ON_PLAIN_CORES = re.compile(
    r"_[sdhc](gemm|cudnn)|[sd]gemm_|gemmSN|gemmk1|gemv|convolve_[sd]gemm|[dw]grad(2d)?_(engine|alg)|_ffma|_simt_"
    r"|DepthwiseConv2d\w*GPUKernel"
)


def avoids_tensor_cores(kernels: set[str]) -> bool:
    """Whether these kernels multiply matrices, and none does so on Tensor Cores."""
    return any(map(_ON_PLAIN_CORES.search, kernels)) and not any(map(_ON_TENSOR_CORES.search, kernels))


def efficiency_columns(
    profile: Profile, flops: Array, device_ns: Array, group_of_label: Array, total_us: Array
) -> dict[str, Array]:
    """`device_ns` is each label's time on a device. `total_us` is each group's, all of which counts for its rate."""
    flops = np.where(flops > 0, flops, np.nan)
    rate = _ratio(flops, total_us / 1e6)
    return {
        "flops": _with_none(flops, round),
        "flops_per_second": _with_none(rate),
        "peak_share": _with_none(rate / (profile.peak_flops_per_second or np.nan)),
        "tensor_core_share": _with_none(_tensor_core_share(profile, device_ns, group_of_label, len(total_us))),
    }


def _with_none(column: Array, convert: Callable[[float], float] = float) -> Array:
    """A column of Python's numbers, with None for NaN."""
    is_known = ~np.isnan(column)
    converted = np.full(len(column), None)
    converted[is_known] = list(map(convert, column[is_known].tolist()))
    return converted


def _ratio(part: Array, of: Array) -> Array:
    return part / np.where(of > 0, of, np.nan)


def flops_of_groups(
    profile: Profile, window: Window, timing: Timing, group_of_label: Array, size: int, each_kernel: bool
) -> Array:
    """Each group's operations. It is NaN if it has any op whose count is unknown."""
    of_label = np.array([np.nan if label.flops is None else label.flops for label in profile.labels], np.float64)
    if not (of_label > 0).any():
        return np.zeros(size)
    on_device = any(label.work == Work.KERNEL for label in profile.labels)
    slices = timing.device if on_device else timing.host
    rows = np.flatnonzero((of_label != 0)[slices.label])
    index, label = slices.index[rows], slices.label[rows]
    flops = of_label[label]
    if on_device:
        # A range of time may cut a call in two, and then its other kernels are needed as well.
        calls = time_slices(profile, whole(profile)) if window.clips else timing
        part = _parts_of_calls(profile, calls, of_label != 0)[index]
        # Of a call's several kernels, none can be said to have done a certain part of the work.
        flops = flops * (np.where(part == 1, 1, np.nan) if each_kernel else part)
    if window.clips:
        flops = flops * slices.duration_ns[rows] / np.maximum(profile.duration_ns[index], 1)
    return np.bincount(group_of_label[label], flops, size)


def _parts_of_calls(profile: Profile, timing: Timing, is_counted_label: Array) -> Array:
    """For each slice of the profile that is a kernel with such a label, its part of the time of its call's kernels."""
    rows = np.flatnonzero(is_counted_label[timing.device.label])
    index = timing.device.index[rows]
    # Under XLA one call of an op may run several instructions, each with its own count.
    instructions = Interner[tuple[str, str]]()
    of_label = np.array([instructions((label.module, label.instruction)) for label in profile.labels], np.int64)
    call, examples = distinct_rows(np.column_stack([timing.call[rows], of_label[timing.device.label[rows]]]))
    duration_ns = np.maximum(profile.duration_ns[index], 1)
    parts = np.zeros(len(profile))
    parts[index] = duration_ns / sum_by(call, duration_ns, len(examples))[call]
    return parts


def _tensor_core_share(profile: Profile, label_ns: Array, group_of_label: Array, size: int) -> Array:
    """Of each group's time in kernels that are known to multiply matrices, the part on Tensor Cores."""
    if not label_ns.any():
        return np.full(size, np.nan)
    names = {label.kernel for label in profile.labels if label.work == Work.KERNEL}
    on_tensor_cores = set(filter(_ON_TENSOR_CORES.search, names))
    on_any_cores = on_tensor_cores | set(filter(_ON_PLAIN_CORES.search, names))

    def time_in(kernels: set[str]) -> Array:
        is_among = np.array([label.kernel in kernels for label in profile.labels], bool)
        return sum_by(group_of_label, np.where(is_among, label_ns, 0), size)

    return _ratio(time_in(on_tensor_cores), time_in(on_any_cores))
