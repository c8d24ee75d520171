"""The rows of an op table.

Fields that end in `_us` are summed time, which exceeds the clock where things run in parallel. The exceptions are
`elapsed_us` and `step_share`, which count each moment once.

A row's fields are in the order of the CSV's columns. A dataclass lists the fields of its last base first, which is why
each row names `RowTimes` before the base that has its name.
"""

from dataclasses import dataclass
from typing import Literal

PhaseName = Literal["forward", "backward", "other"]


@dataclass(frozen=True)
class RowTimes:
    """The numbers that every row has."""

    calls: int
    #: Time on the host, without that of the ops that it ran.
    self_us: float
    #: Time on the host, with the ops that it ran; then the mean, the median and the 95th percentile of one call.
    host_us: float
    host_mean_us: float
    host_p50_us: float
    host_p95_us: float
    #: The same for its kernels and copies.
    device_us: float
    device_mean_us: float
    device_p50_us: float
    device_p95_us: float
    #: `device_us` if the profile has kernels, else `self_us`; and its part of all the rows' total.
    total_us: float
    share: float
    #: For how long any of it was running, and for what part of the steps' time on the mean device.
    elapsed_us: float
    step_share: float
    #: The part of `total_us` whose op was worked out, because XLA dropped its name.
    inferred_us: float
    #: The floating-point operations of its matrix products and convolutions, in all its calls. None if it has no such
    #: op, or one that can't be counted. Then those over `total_us`, and that rate as a part of the device's peak.
    flops: int | None
    flops_per_second: float | None
    peak_share: float | None
    #: Of its time in kernels whose names say that they multiply matrices, the part on Tensor Cores.
    tensor_core_share: float | None
    #: Its `total_us` in the mean step, without what ran outside the steps. None without steps, and in a range of time.
    per_step_us: float | None


@dataclass(frozen=True)
class _Named:
    name: str


@dataclass(frozen=True)
class _AboutOp(_Named):
    type: str
    scope: str
    layer: str
    phase: PhaseName


@dataclass(frozen=True)
class _AboutLayer(_Named):
    #: The parts of `total_us` in each phase.
    forward_us: float
    backward_us: float
    other_us: float


@dataclass(frozen=True)
class _AboutLine(_Named):
    #: These are None in the one row for the ops without a line. `source` is the line's text, if that was recorded.
    file: str | None
    line: int | None
    function: str | None
    source: str | None
    #: The parts of `total_us` in each phase.
    forward_us: float
    backward_us: float
    update_us: float
    other_us: float
    #: For how long Python is at this line in as many steps, going by the samples of the whole loop.
    python_us: float


@dataclass(frozen=True)
class OpRow(RowTimes, _AboutOp):
    """The time of one op."""


@dataclass(frozen=True)
class LayerRow(RowTimes, _AboutLayer):
    """The time of one layer's ops, or of those of the loss, the optimizer, the input or no layer."""


@dataclass(frozen=True)
class GroupRow(RowTimes, _Named):
    """The time of one type of op, one name scope or one kernel."""


@dataclass(frozen=True)
class LineRow(RowTimes, _AboutLine):
    """The time of one line of the user's code. Its `inferred_us` is that of the ops whose line was inferred."""


AnyRow = OpRow | LayerRow | GroupRow | LineRow
