"""The rules about what slows a step down, on any device.

Each is given a profile's steady steps, and returns a finding or None. A `share` is a part of those steps' time. The
constants above a rule say from where on it speaks up.
"""

import re
from collections import Counter

import numpy as np

from tfinspect.analysis.names import NO_LAYER, OWN, is_transfer, within_function
from tfinspect.analysis.profiles.activity import cover_of_chosen, off_input_threads, runs_other_ops, waits_for_input
from tfinspect.analysis.profiles.devices import by_device, count_by_device, is_collective, is_in_cuda_graph
from tfinspect.analysis.profiles.efficiency import avoids_tensor_cores
from tfinspect.analysis.profiles.framework import Framework
from tfinspect.analysis.profiles.intervals import Cover
from tfinspect.analysis.profiles.shards import Choice, count_by_label, sum_of_shards
from tfinspect.analysis.profiles.steady_steps import SteadySteps
from tfinspect.display.units import duration
from tfinspect.model.columns import Array
from tfinspect.model.finding import Evidence, Finding
from tfinspect.model.profile import Label, Profile, Work
from tfinspect.queries.findings.gains import LEAST_OVERHEAD_US
from tfinspect.queries.findings.wording import gain_of, of_step, severity_for

_TIMELINE = Evidence("Timeline", "timeline", {})


def _in_most_steps(each_step: Array) -> float:
    """The value that three steps in four reach. What happens only now and then, as at an epoch's end, doesn't count."""
    return float(np.quantile(each_step, 0.25, method="lower"))


_LEAST_EAGER_OPS = 20
#: A distributed iterator takes up to so many eager ops for each replica's batch, however the step is compiled.
_OPS_AROUND_A_FETCH = 16
_COSTLY_EAGER_SHARE = 0.25


def eager_execution(steps: SteadySteps) -> Finding | None:
    """Finds steps whose ops Python dispatches one by one, rather than as a compiled function."""
    profile = steps.profile
    calls = steps.cover_of(lambda label: label.is_call)

    def dispatches(shard: Profile) -> Array:
        return off_input_threads(shard, shard.labelled(lambda label: label.title == "EagerKernelExecute"))

    def outside_calls_in_each_step(shard: Profile) -> Array:
        dispatch_ns = shard.start_ns[dispatches(shard)]
        step = steps.step_of(dispatch_ns[~calls.holds(dispatch_ns)])
        return np.bincount(step[step >= 0], minlength=len(steps))

    def fetches(shard: Profile) -> Array:
        return shard.labelled(lambda label: label.title == "IteratorGetNextAsOptionalOp::DoCompute")

    eager_ops = _in_most_steps(sum_of_shards(profile, outside_calls_in_each_step))
    not_waiting_share = 1 - steps.share(steps.waiting, besides=calls)
    is_mostly_compiled = steps.share(calls) > not_waiting_share / 2
    ops_of_iterator = _OPS_AROUND_A_FETCH * steps.per_step(fetches, on_host=True)
    if eager_ops - ops_of_iterator < _LEAST_EAGER_OPS or is_mostly_compiled:
        return None
    share = 1 - steps.share(steps.busy)
    message = f"Python dispatches {eager_ops:,.0f} ops a step one by one, and nothing runs for {of_step(steps, share)}."
    advice = "Put @tf.function on the step. With Keras, turn run_eagerly off, and tf.config.run_functions_eagerly too."
    severity = severity_for(steps) if share >= _COSTLY_EAGER_SHARE else "info"
    # On the host an eager op's time includes its dispatch, which compiling saves too.
    needed = steps.busy if steps.on_device else cover_of_chosen(profile, dispatches) | steps.waiting
    gain = gain_of(steps, max(share, 1 - steps.share(needed)))
    return Finding("eager-execution", severity, "Eager execution", message, advice, _TIMELINE, share, gain=gain)


#: Among fewer ops than this, it is no surprise that one has most of the time.
_LEAST_OPS = 10
#: A dominant op has this part of all the ops' summed time, and runs for this share of a step.
_DOMINANT_PART, _DOMINANT_SHARE = 0.5, 0.3


def dominant_op(steps: SteadySteps) -> Finding | None:
    """Finds one op of the model that takes more time than all the others together."""
    times_us = _mean_times_of_model_ops(steps)
    if len(times_us) < _LEAST_OPS:
        return None
    op = max(times_us, key=lambda op: times_us[op])
    op_type = steps.types.get(op, "")
    part = times_us[op] / sum(times_us.values())
    # An eager op's name is its type.
    stands_for_many = op in (NO_LAYER, op_type) or runs_other_ops(op_type)
    if part < _DOMINANT_PART or stands_for_many:
        return None
    work = Work.KERNEL if steps.on_device else Work.OP

    def is_its_work(label: Label) -> bool:
        return label.op == op and label.work == work

    if steps.on_device:
        share = steps.share_of_devices(steps.exposed_us(is_its_work, "compute"))
    else:
        share = steps.share(steps.cover_of(is_its_work))
    if share < _DOMINANT_SHARE:
        return None
    its_labels = np.flatnonzero(count_by_label(steps.profile, lambda shard: shard.labelled(is_its_work)))
    name = f"{within_function(op)} ({op_type})" if op_type else within_function(op)
    message = (
        f"{name} takes {duration(times_us[op])} a step, more than the model's other {len(times_us) - 1:,} ops "
        f"together, and runs for {of_step(steps, share)}."
    )
    return Finding(
        "dominant-op",
        "info",
        "One op dominates",
        message,
        _advice_for_op(op_type, {steps.profile.labels[label].kernel for label in its_labels}),
        Evidence("Ops", "ops", {"node": op}),
        share,
        measurements={"op": op, "op_us": times_us[op]},
        gain=gain_of(steps, share),
    )


def _advice_for_op(op_type: str, kernels: set[str]) -> str:
    if not re.search(r"MatMul|Conv\dD|Einsum|^(dot|convolution)$", op_type):
        return "Speed-ups have to come from here. Check its shapes for an unintended broadcast or an oversized input."
    advice = "Speed-ups have to come from here: give it fewer units or filters, or pool or stride its input first."
    if avoids_tensor_cores(kernels):
        advice += (
            " Its kernels don't use Tensor Cores. If this GPU has them, they need 16-bit floats, as with the policy "
            "mixed_float16, and sizes that are multiples of 8."
        )
    return advice


def _mean_times_of_model_ops(steps: SteadySteps) -> dict[str, float]:
    """Each op's time in a step, without what only moves data. Kernels that name no op count as `NO_LAYER`."""

    def model_op(label: Label) -> str:
        moves_data = waits_for_input(label) or is_transfer(label.op_type) or label.work == Work.COPY
        if moves_data or is_collective(label) or not steps.layer_of(label):
            return ""
        return label.op if label.op and not is_in_cuda_graph(label) else NO_LAYER

    return {op: float(each_us.mean()) for op, each_us in steps.times_us(model_op).items()}


_TINY_NS = 20_000
#: A gap between two ops up to this long is taken for the time to schedule the second.
_SHORT_GAP_NS = 100_000
_LEAST_TINY_OPS, _LEAST_TINY_SHARE = 1000, 0.5
_HOW_TO_FUSE: dict[Framework, str] = {
    "TensorFlow": "fuse them with jit_compile=True",
    "JAX": "use jax.vmap inside one jax.jit",
    "PyTorch": "fuse them with torch.compile",
}


def many_tiny_ops(steps: SteadySteps) -> Finding | None:
    """Finds steps that go on a great many tiny ops or kernels. Their cost is their own time and the gaps between.

    Of several GPUs, the one with the most kernels is judged. A TPU launches nothing, so there small ops cost no more.
    """
    if steps.device_kind == "TPU":
        return None
    profile = steps.profile
    judged, tiny_calls = _tiny_among_all(steps)
    is_tiny = tiny_calls > 0

    def tiny(shard: Profile) -> Array:
        slices = judged(shard)
        return slices[is_tiny[shard.label[slices]]]

    def larger(shard: Profile) -> Array:
        slices = judged(shard)
        return slices[~is_tiny[shard.label[slices]]]

    tiny_per_step = steps.per_step(tiny, on_host=not steps.on_device)
    if tiny_per_step < _LEAST_TINY_OPS:
        return None
    in_tiny, in_larger = cover_of_chosen(profile, tiny), cover_of_chosen(profile, larger)
    share = steps.share(in_tiny | _short_gaps(in_tiny | in_larger), besides=in_larger)
    if share < _LEAST_TINY_SHARE:
        return None
    noun = "kernels" if steps.on_device else "ops"
    layer = _layer_of_most(steps, tiny_calls)
    where = "" if layer == NO_LAYER else f", most of them in {layer},"
    message = (
        f"{tiny_per_step:,.0f} {noun} of {_TINY_NS // 1000} µs or less{where} "
        f"and the gaps between them take {of_step(steps, share)}."
    )
    return Finding(
        "many-tiny-ops",
        severity_for(steps),
        "Many tiny ops",
        message,
        f"Replace loops over slices with ops on whole tensors. Or {how_to_have_fewer_ops(steps)}.",
        Evidence("Ops by type", "ops", {"by": "type"}),
        share,
        gain=gain_of(steps, share),
    )


def _tiny_among_all(steps: SteadySteps) -> tuple[Choice, Array]:
    """The slices that compute on the device with the most of them, and for each label its number of tiny ones."""
    profile, devices = steps.profile, steps.devices
    if len(devices) > 1:
        devices = [devices[count_by_device(profile, steps.compute_slices, devices).argmax()]]

    def judged(shard: Profile) -> Array:
        slices = steps.compute_slices(shard)
        return by_device(shard, slices, devices)[0] if devices else slices

    def all_and_short(shard: Profile) -> Array:
        slices = judged(shard)
        short = slices[shard.duration_ns[slices] <= _TINY_NS]
        return np.array([np.bincount(shard.label[each], minlength=len(shard.labels)) for each in (slices, short)])

    calls, short_calls = sum_of_shards(profile, all_and_short)
    is_ours = np.array([label.op == OWN for label in profile.labels], bool)
    # An op goes by most of its calls, since the system may interrupt any one of them for milliseconds.
    return judged, np.where((2 * short_calls > calls) & ~is_ours, calls, 0)


def calls_of_tiny_ops(steps: SteadySteps) -> Counter[str]:
    """How many tiny slices each op has."""
    _, tiny_calls = _tiny_among_all(steps)
    calls = Counter[str]()
    for label, count in zip(steps.profile.labels, tiny_calls.tolist(), strict=True):
        calls[label.op] += count
    return +calls


def how_to_have_fewer_ops(steps: SteadySteps) -> str:
    """For ops that can't be done away with. It doesn't suggest compiling those that are compiled."""
    is_compiled = steps.framework == "TensorFlow" and is_compiled_by_xla(steps)
    return "use a larger batch" if is_compiled else f"{_HOW_TO_FUSE[steps.framework]}, or use a larger batch"


def is_compiled_by_xla(steps: SteadySteps) -> bool:
    """Whether most of what the steps compute is XLA's instructions."""
    is_instruction = np.array([bool(label.instruction) for label in steps.profile.labels], bool)
    if not is_instruction.any():
        return False
    counts = count_by_label(steps.profile, steps.compute_slices)
    return bool(2 * counts[is_instruction].sum() > counts.sum())


def _short_gaps(busy: Cover) -> Cover:
    gap_start_ns, gap_end_ns = busy.end_ns[:-1], busy.start_ns[1:]
    is_short = gap_end_ns - gap_start_ns <= _SHORT_GAP_NS
    return Cover.of(gap_start_ns[is_short], gap_end_ns[is_short])


def _layer_of_most(steps: SteadySteps, label_counts: Array) -> str:
    """The layer that more than half of some slices are in, or else `NO_LAYER`, given how many each label has."""
    layer_counts = Counter[str]()
    for label, label_count in zip(steps.profile.labels, label_counts.tolist(), strict=True):
        layer_counts[steps.places[label.op].layer if label.op else NO_LAYER] += label_count
    layer, its_count = layer_counts.most_common(1)[0]
    return layer if its_count > label_counts.sum() / 2 else NO_LAYER


_LEAST_STEPS_FOR_OVERHEAD = 3
LEAST_OVERHEAD_SHARE = 0.4
OVERHEAD_ADVICE = (
    "Look at the loop and its callbacks: logging, NumPy work, or batches that Python prepares. Do that less often, "
    "or move it into tf.data with prefetch()."
)
_OTHER_OVERHEAD_ADVICE = (
    "Look at the loop: logging, NumPy work, or batches that Python prepares. Do that less often, or beside the step."
)


def python_overhead(steps: SteadySteps) -> Finding | None:
    """Finds steps that spend much time between their calls of TensorFlow. With a GPU, `device-idle` covers this."""
    if steps.on_device or len(steps) < _LEAST_STEPS_FOR_OVERHEAD:
        return None
    calls = steps.cover_of(lambda label: label.is_call)
    if not steps.share(calls):  # Without a function, the time between eager ops can't be told from the script's own.
        return None
    outside_us = _in_most_steps(steps.durations_us - steps.each_us(calls | steps.busy))
    if outside_us < max(LEAST_OVERHEAD_US, LEAST_OVERHEAD_SHARE * steps.step_us):
        return None
    share = min(outside_us / steps.step_us, 1)
    message = f"Code outside {steps.framework} takes {of_step(steps, share)}, with no function or op running."
    advice = OVERHEAD_ADVICE if steps.framework == "TensorFlow" else _OTHER_OVERHEAD_ADVICE
    title = f"Time outside {steps.framework}"
    return Finding("python-overhead", "warning", title, message, advice, _TIMELINE, share, gain=gain_of(steps, share))
