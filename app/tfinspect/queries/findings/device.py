"""The rules about what keeps an accelerator from computing.

Each is given a profile's steady steps, and returns a finding or None. A `share` is a part of those steps' time, as the
mean of the devices. The constants above a rule say from where on it speaks up.
"""

import re

import numpy as np

from tfinspect.analysis.names import INPUT, OWN, within_function
from tfinspect.analysis.profiles.activity import cover, host_compute, runs_other_ops
from tfinspect.analysis.profiles.devices import is_collective, is_collective_op
from tfinspect.analysis.profiles.framework import Framework
from tfinspect.analysis.profiles.shards import select, summed_ns
from tfinspect.analysis.profiles.steady_steps import SteadySteps
from tfinspect.analysis.profiles.step_parts import known_mean
from tfinspect.display.units import count, percent, some
from tfinspect.model.columns import Array, sum_by
from tfinspect.model.finding import Evidence, Finding
from tfinspect.model.profile import ON_DEVICE, Label, Profile, Work
from tfinspect.queries.findings.speed import is_compiled_by_xla
from tfinspect.queries.findings.wording import gain_of, of_step, severity_for

_LEAST_IDLE_SHARE = 0.4
#: A device is hardly used if it computes for less than this part of the time that the busiest does.
_HARDLY_USED = 0.1
_HOW_TO_FEED_IN_JAX = (
    "have the next batch ready on the device, and don't wait for values with float(), print() or block_until_ready() "
    "in every step."
)
_HOW_TO_FEED_IN_PYTORCH = "Use a larger batch or torch.compile, and don't read values back with .item() in every step."
_OTHER_HOSTS_ADVICE = (
    "Either the workers wait for each other in exchanges that go through their hosts, as they do without NCCL or "
    "with parameter servers, or a host launches its work too slowly. For the latter:"
)
_HOW_TO_SPREAD: dict[Framework, str] = {
    "TensorFlow": "a tf.distribute strategy",
    "JAX": "a sharding of the batch",
    "PyTorch": "DistributedDataParallel",
}


def device_idle(steps: SteadySteps) -> Finding | None:
    """Finds devices that have nothing to do for much of a step, though they aren't waiting for input."""
    if not steps.on_device:
        return None
    share = steps.share_of_devices(steps.parts.idle_us)
    if share < _LEAST_IDLE_SHARE:
        return None
    kind, several = steps.device_kind, len(steps.devices) > 1
    who = f"On average, each of {count(len(steps.devices), kind)}" if several else f"The {kind}"
    message = f"{who} neither computes, copies nor waits for input for {of_step(steps, share)}."
    if steps.share_of_devices(steps.all_idle_us()) >= share / 2:
        cause = f"The host can't keep {'them' if several else 'it'} fed."
        if _may_wait_for_other_hosts(steps):
            cause = _OTHER_HOSTS_ADVICE
        advice = f"{cause} {_how_to_feed(steps)} Tracing slows the host too, so check against an untraced step's time."
    else:
        remark, advice = _why_some_are_idle(steps)
        message += f" {remark}"
    title = f"The {kind}s are idle" if several else f"The {kind} is idle"
    evidence = Evidence("Timeline", "timeline", {})
    measurements = {"idle_us": float(known_mean(steps.parts.idle_us)), "step_us": steps.step_us}
    severity, gain = severity_for(steps), gain_of(steps, share)
    return Finding(
        "device-idle", severity, title, message, advice, evidence, share, measurements=measurements, gain=gain
    )


def _how_to_feed(steps: SteadySteps) -> str:
    """Leaves out what the profile shows to be in use."""
    if steps.framework == "PyTorch":
        return _HOW_TO_FEED_IN_PYTORCH
    if steps.framework == "JAX":
        functions = {label.title for label in steps.profile.labels if label.is_call}
        if len(functions) > 1:
            return f"Put the whole step into one jax.jit, {_HOW_TO_FEED_IN_JAX}"
        return f"Run several steps with jax.lax.scan inside the jax.jit, {_HOW_TO_FEED_IN_JAX}"

    def fetches(shard: Profile) -> Array:
        return shard.labelled(lambda label: label.work == Work.OP and label.op_type.startswith("IteratorGetNext"))

    has_several_batches = steps.per_step(fetches) >= 2 * len(steps.devices)
    ways = ["a larger batch", "a larger steps_per_execution" if has_several_batches else "steps_per_execution"]
    if steps.device_kind != "TPU" and not is_compiled_by_xla(steps):
        ways.append("jit_compile=True")
    return f"Use {', '.join(ways[:-1])} or {ways[-1]}, and don't read values back with .numpy() in every step."


def _may_wait_for_other_hosts(steps: SteadySteps) -> bool:
    """Whether the job has several workers, but no collective kernels in which the wait for them would show."""
    profile = steps.profile
    has_workers = len({lane.host for lane in profile.lanes}) > 1 or any(map(is_collective_op, profile.labels))
    return has_workers and not any(map(is_collective, profile.labels))


def _why_some_are_idle(steps: SteadySteps) -> tuple[str, str]:
    """A remark and advice for devices that are idle while another of their host works."""
    compute_us = known_mean(steps.parts.compute_us, axis=1)
    unused = [steps.devices[row].title for row in np.flatnonzero(compute_us < _HARDLY_USED * compute_us.max())]
    spread = _HOW_TO_SPREAD[steps.framework]
    if unused:
        return f"Hardly anything runs on {some(unused)}.", f"Spread the work with {spread}, or use fewer devices."
    advice = (
        "If the model is split over them, cut each batch into microbatches so that its parts overlap, or give each "
        f"device the whole model with {spread}. If each has the whole model, they wait for the slowest, or one thread "
        "launches their work in turn."
    )
    return "For most of that time another one is at work.", advice


_LEAST_COPY_SHARE = 0.15
#: One direction is named alone if its copies take more than this many times as long as the other's.
_ONE_WAY_FACTOR = 2
_TO_DEVICE = re.compile(r"H(2|to)D", re.IGNORECASE)
_TO_HOST = re.compile(r"D(2|to)H", re.IGNORECASE)
_HOW_TO_OVERLAP: dict[Framework, str] = {
    "TensorFlow": "tf.data.experimental.prefetch_to_device",
    "JAX": "a jax.device_put of the next batch during this step",
    "PyTorch": "pin_memory=True and non_blocking=True",
}
_TO_HOST_ADVICE = "Fetch only small results, and not in every step. Reduce them on the GPU."
_BOTH_WAYS_ADVICE = (
    "Tensors pass through the host. Look for variables or ops that are placed on the CPU, and for GPUs that exchange "
    "tensors without peer access."
)
#: A TPU's batches and results don't show as copies. What does is in the compiled program.
_OFFLOADING_ADVICE = (
    "The compiled step keeps tensors in the host's memory, and waits for them. Offload fewer, recompute them instead, "
    "or shard them over more devices so that they fit there."
)


def host_device_copies(steps: SteadySteps) -> Finding | None:
    """Finds copies between the host and a device that hold the device up. One that overlaps a kernel costs nothing."""
    if not steps.on_device:
        return None
    share = _share_of_copies(steps, _TO_DEVICE, _TO_HOST)
    if share < _LEAST_COPY_SHARE:
        return None
    kind = steps.device_kind
    to_device = _share_of_copies(steps, _TO_DEVICE)
    to_host = _share_of_copies(steps, _TO_HOST)
    if to_device > _ONE_WAY_FACTOR * to_host:
        way = f"to the {kind}"
        advice = (
            "Send less: keep images as uint8 and cast on the GPU. "
            f"Overlap the copy with {_HOW_TO_OVERLAP[steps.framework]}."
        )
    elif to_host > _ONE_WAY_FACTOR * to_device:
        way, advice = "back to the host", _TO_HOST_ADVICE
    else:
        way, advice = f"to and from the {kind}", _BOTH_WAYS_ADVICE
    if kind == "TPU":
        advice = _OFFLOADING_ADVICE
    message = f"With no kernel running, copies {way} take {of_step(steps, share)}."
    evidence = Evidence("Ops by kernel", "ops", {"by": "kernel"})
    severity, gain = severity_for(steps), gain_of(steps, share)
    return Finding("host-device-copies", severity, "Slow copies", message, advice, evidence, share, gain=gain)


def _share_of_copies(steps: SteadySteps, *directions: re.Pattern[str]) -> float:
    """The share in which a copy in any of these directions runs, and no kernel does on its device."""

    def is_such_a_copy(label: Label) -> bool:
        return label.work == Work.COPY and any(direction.search(label.kernel) for direction in directions)

    return steps.share_of_devices(steps.exposed_us(is_such_a_copy, "copy"))


_LEAST_CPU_SHARE = 0.1
#: This part of the kernels' time must be in kernels that name their op.
_LEAST_NAMED_PART = 0.8
#: A shorter call without a kernel is bookkeeping, such as a shape or a variable's handle.
_COMPUTES_NS = 100_000
#: Ops that last while something else works: a loop's body, the compiler, another worker.
_WAITS = re.compile(r"(Stateless)?(While|If|Case)|_?Xla|Collective|Nccl|Horovod|Barrier|Queue|Unstage|NoOp|\(function")
_PYTHON_OP_ADVICE = (
    "A py_function or numpy_function always runs in Python. Write it with TensorFlow's ops, or move it into the input "
    "pipeline."
)


def op_on_cpu(steps: SteadySteps) -> Finding | None:
    """Finds ops of the model that run on the CPU while the GPU waits for them.

    An op ran on the CPU if it has no kernel. That can be told only where the kernels name their ops.
    """
    profile = steps.profile
    if steps.device_kind != "GPU" or not _kernels_name_their_ops(profile):
        return None
    calls = _calls_on_cpu(steps)
    share = steps.share(cover(profile, calls), besides=steps.busy)
    if share < _LEAST_CPU_SHARE:
        return None
    while_busy_ns = steps.busy.within(profile.start_ns[calls], profile.ends_ns(calls))
    # For each label, how long its calls ran while nothing else did.
    alone_ns = sum_by(profile.label[calls], profile.duration_ns[calls] - while_busy_ns, len(profile.labels))
    worst = profile.labels[alone_ns.argmax()]
    message = (
        f"The GPU waits for {of_step(steps, share)} while {within_function(worst.op)} ({worst.op_type}) runs on the CPU"
    )
    other_ops = {profile.labels[label].op for label in np.flatnonzero(alone_ns).tolist()} - {worst.op}
    if other_ops:
        its_part = percent(alone_ns.max() / alone_ns.sum())
        message += f"; it has {its_part} of that, and {count(len(other_ops), 'other op')} the rest"
    advice = (
        "It has no GPU kernel for its type, or was placed on the CPU. Use an op or a dtype that has one, remove the "
        f"{'tf.device' if steps.framework == 'TensorFlow' else 'placement'}, or move it into the input pipeline."
    )
    return Finding(
        "op-on-cpu",
        severity_for(steps),
        "An op runs on the CPU",
        f"{message}.",
        _PYTHON_OP_ADVICE if "PyFunc" in worst.op_type else advice,
        Evidence("Timeline", "timeline", {"node": worst.op}),
        share,
        measurements={"op": worst.op},
        gain=gain_of(steps, share),
    )


def _kernels_name_their_ops(profile: Profile) -> bool:
    named_ns = summed_ns(profile, lambda shard: shard.labelled(lambda label: label.work == Work.KERNEL and label.op))
    return named_ns >= _LEAST_NAMED_PART * summed_ns(profile, lambda shard: shard.slices_of(Work.KERNEL))


def _calls_on_cpu(steps: SteadySteps) -> Array:
    """The steady steps' calls of the model's ops that compute something and launch nothing."""
    profile = steps.profile
    places = steps.places
    launching_ops = {label.op for label in profile.labels if label.work in ON_DEVICE}

    def stays_on_cpu(label: Label) -> bool:
        if label.work != Work.OP or label.op in launching_ops or places[label.op].layer in (INPUT, OWN):
            return False
        return not (runs_other_ops(label.op_type) or _WAITS.match(label.op_type))

    is_gpu_lane = np.array([lane.device.startswith("GPU") for lane in profile.lanes], bool)

    def computing_calls(shard: Profile) -> Array:
        calls = np.intersect1d(shard.labelled(stays_on_cpu), host_compute(shard), assume_unique=True)
        return calls[(shard.duration_ns[calls] >= _COMPUTES_NS) & ~is_gpu_lane[shard.lane[calls]]]

    calls = select(profile, computing_calls)
    return calls[steps.step_of(profile.start_ns[calls]) >= 0]
