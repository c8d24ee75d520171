"""The rules about devices that wait in collectives: for the exchange itself, or for one of them that comes late.

A collective's kernel runs from the moment that its device arrives until the last has arrived and the exchange is done.
So the device with the shortest wait is the one that the others wait for, and its wait is what the exchange itself
costs. Only lengths of time are compared, which needs no common clock.
"""

from dataclasses import dataclass

import numpy as np

from tfinspect.analysis.profiles.devices import count_by_device, is_between_two, is_collective
from tfinspect.analysis.profiles.framework import Framework
from tfinspect.analysis.profiles.steady_steps import SteadySteps
from tfinspect.analysis.profiles.step_parts import known_mean
from tfinspect.display.units import count, duration, some
from tfinspect.model.columns import Array
from tfinspect.model.finding import Evidence, Finding
from tfinspect.model.profile import Device, Profile, Work
from tfinspect.queries.findings.wording import gain_of, of_step, severity_for

_LEAST_COLLECTIVE_SHARE = 0.25
_LEAST_STRAGGLER_SHARE = 0.1
#: The same devices must be last in this part of the steps to be named.
_MOST_STEPS = 0.75
#: Two devices do the same work if their numbers of kernels differ by less than this part.
_SAME_WORK = 0.1


@dataclass(frozen=True)
class _Waits:
    """The time in collectives that no compute hides, by device and step. It is NaN where a device took no part."""

    table_us: Array
    #: For each step, the shortest wait, and the median one. Of two in the middle that is the longer.
    shortest_us: Array
    usual_us: Array

    @classmethod
    def of(cls, steps: SteadySteps) -> "_Waits | None":
        """Leaves out a step without collectives, and a device that has none in a step: its record may be cut short."""
        parts = steps.parts
        takes_part = parts.collective_us + np.nan_to_num(parts.hidden_collective_us) > 0
        if not takes_part.any():
            return None
        table_us = np.where(takes_part, parts.collective_us, np.nan)
        filled_us = np.where(takes_part.any(axis=0), table_us, 0)
        return cls(table_us, np.nanmin(filled_us, axis=0), np.nanquantile(filled_us, 0.5, axis=0, method="higher"))

    @property
    def for_latest_us(self) -> Array:
        """For each step, how long the usual device waited for the last one."""
        return self.usual_us - self.shortest_us

    def has_straggler(self, steps: SteadySteps) -> bool:
        """Whether some device comes late in at least half of the steps. One hiccup is not that."""
        return steps.share_of_devices(np.median(self.for_latest_us)) >= _LEAST_STRAGGLER_SHARE


_LESS_EXCHANGE: dict[Framework, str] = {
    "TensorFlow": "send gradients in 16 bits, and set bytes_per_pack in CommunicationOptions so that the exchange "
    "overlaps the backward pass",
    "JAX": "send gradients in bfloat16, and check the shardings for an array that is gathered without need",
    "PyTorch": "send gradients in 16 bits with a DDP communication hook, and use no_sync() while accumulating",
}
_CHECK_THE_LINKS = {
    "GPU": "NCCL_DEBUG=INFO shows whether NCCL uses NVLink and InfiniBand, or has fallen back to sockets.",
    "TPU": "Keep the mesh's busiest axis within a slice, since the network between slices is far slower.",
}
_PIPELINE_ADVICE = (
    "Most of that is in sends and receives, which last until the other side is ready. If this is a pipeline, its "
    "stages may be waiting for each other: use more microbatches. Otherwise the link may be slow."
)


def collective_bound(steps: SteadySteps) -> Finding | None:
    """Finds devices that all spend much of a step in collectives, if none of them is a straggler."""
    waits = _Waits.of(steps)
    if waits is None or waits.has_straggler(steps):
        return None
    return _long_collectives(steps, steps.parts.collective_us, "")


def collective_bound_despite_straggler(steps: SteadySteps) -> Finding | None:
    """The same where there is one. Only its own wait counts, which is what would remain without it."""
    waits = _Waits.of(steps)
    if waits is None or not waits.has_straggler(steps):
        return None
    return _long_collectives(steps, waits.shortest_us, f", even on the {steps.device_kind} that arrives last")


def _long_collectives(steps: SteadySteps, waits_us: Array, where: str) -> Finding | None:
    collective_us = float(known_mean(waits_us))
    share = steps.share_of_devices(waits_us)
    if share < _LEAST_COLLECTIVE_SHARE:
        return None
    hidden_us = float(known_mean(steps.parts.hidden_collective_us))
    message = f"Collectives that no compute overlaps take {of_step(steps, share)}{where}"
    message += f"; compute hides another {duration(hidden_us)}." if hidden_us else "; compute hides none."
    return Finding(
        "collective-bound",
        severity_for(steps),
        "Waiting in collectives",
        message,
        _advice_on_collectives(steps),
        Evidence("Ops by kernel", "ops", {"by": "kernel"}),
        share,
        measurements={"collective_us": collective_us, "hidden_collective_us": hidden_us, "step_us": steps.step_us},
        gain=gain_of(steps, share),
    )


def _advice_on_collectives(steps: SteadySteps) -> str:
    between_two_us = steps.exposed_us(is_between_two, "collective")
    links = _CHECK_THE_LINKS.get(steps.device_kind, "")
    if known_mean(between_two_us) > known_mean(steps.parts.collective_us) / 2:
        return f"{_PIPELINE_ADVICE} {links}".rstrip()
    return (
        "Either the exchange itself is slow, or these devices wait for a worker that is not in this profile, so "
        "profile all of them. For the exchange: compute more for each, with a larger batch or gradient accumulation, "
        f"{_LESS_EXCHANGE[steps.framework]}. {links}"
    ).rstrip()


_SLOWER_COMPUTE = (
    "It runs about as many kernels as the others, so either it is slower (throttled, faulty or shared with another "
    "job) or it gets larger inputs. Move the job or swap its shard to tell which."
)
_OTHER_COMPUTE = (
    "It runs another number of kernels than the others, so the work may be split unevenly, as between a pipeline's "
    "stages. Balance that; if it is balanced, check whether the device is throttled or shared."
)
#: For each part of a step: what a late device spends longer on, and what to do about it.
_CAUSES = {
    "compute_us": ("compute", _SLOWER_COMPUTE),
    "input_us": ("waiting for input", "Look at its host's input pipeline: its shard, its storage and its free cores."),
    "copy_us": ("copies", "Look at what it copies that the others don't, and at its link to its host."),
    "idle_us": (
        "idling",
        "Its host launches the work late. Look at what only that process does, such as logging or saving, and at "
        "what else uses its cores.",
    ),
}
_CHANGING_ADVICE = (
    "Look for what varies from step to step: batches of uneven size, which bucketing or padding evens out, pauses "
    "on the hosts for input or garbage collection, or other jobs on the same machines."
)


def straggler(steps: SteadySteps) -> Finding | None:
    """Finds a device or a host that the others wait for, or else that they wait for another one each time."""
    waits = _Waits.of(steps)
    if waits is None or not waits.has_straggler(steps):
        return None
    wait_us = float(waits.for_latest_us.mean())
    share = steps.share_of_devices(waits.for_latest_us)
    # A device is late in a step if its wait is nearer to the shortest than to the usual one.
    is_late = waits.table_us < waits.shortest_us + waits.for_latest_us / 2
    rows = np.flatnonzero(is_late.mean(axis=1) >= _MOST_STEPS)
    late = [steps.devices[row] for row in rows[np.argsort(known_mean(waits.table_us[rows], axis=1))].tolist()]
    if late:
        is_late = np.zeros_like(is_late)
        is_late[rows] = True
    is_punctual = ~is_late & ~np.isnan(waits.table_us)
    part, longer_us = _where_time_is_lost(steps, is_late, is_punctual)
    if longer_us < wait_us / len(_CAUSES):  # No part makes up for it, so its steps are just shorter than the others'.
        return None

    lost_on, advice = _CAUSES[part]
    longer = f"{duration(longer_us)} more on {lost_on}"
    if late:
        message = (
            f"The other {steps.device_kind}s spend {of_step(steps, share)} waiting for "
            f"{_in_words(late, steps.devices)}, which {'spends' if len(late) == 1 else 'spend'} {longer}."
        )
        if part == "compute_us" and not _runs_as_many_kernels(steps, is_late, is_punctual):
            advice = _OTHER_COMPUTE
    else:
        message = (
            f"The {steps.device_kind}s spend {of_step(steps, share)} waiting for the last of them, which spends "
            f"{longer}. Which one that is changes from step to step."
        )
        advice = _CHANGING_ADVICE
    return Finding(
        "straggler",
        severity_for(steps),
        "A straggler",
        message,
        advice,
        Evidence("Timeline", "timeline", {"lanes": "devices"}),
        share,
        host=late[0].host if late and late[0].host else None,
        device=late[0].name if len(late) == 1 else None,
        measurements={"wait_us": wait_us, "step_us": steps.step_us, "part": part, "longer_us": longer_us},
        gain=gain_of(steps, share),
    )


def _where_time_is_lost(steps: SteadySteps, is_late: Array, is_punctual: Array) -> tuple[str, float]:
    """The part of a step that is longest beside the punctual devices' on the late ones, and by how much."""
    longer_us = {}
    for part in _CAUSES:
        table_us = getattr(steps.parts, part)
        longer_us[part] = float(known_mean(table_us[is_late]) - known_mean(table_us[is_punctual]))
    worst = max(longer_us, key=lambda part: longer_us[part])
    return worst, longer_us[worst]


def _runs_as_many_kernels(steps: SteadySteps, is_late: Array, is_punctual: Array) -> bool:
    def kernels(shard: Profile) -> Array:
        return shard.labelled(lambda label: label.work == Work.KERNEL and not is_collective(label))

    counts = count_by_device(steps.profile, kernels, steps.devices)
    usual = np.median(counts[is_punctual.any(axis=1)])
    return bool(abs(np.median(counts[is_late.any(axis=1)]) - usual) <= _SAME_WORK * usual)


def _in_words(late: list[Device], every: list[Device]) -> str:
    """Such as `worker3 GPU:1`, or `all 8 GPUs of worker3`."""
    of_host = [device for device in every if device.host == late[0].host]
    if len(late) > 1 and set(late) == set(of_host):
        return f"all {count(len(late), late[0].kind)} of {late[0].host}"
    return some([device.title for device in late])
