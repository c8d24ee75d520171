"""Completes a profile that has just been read, whichever format it came from.

A reader gives only what its file says. Here kernels get their ops and launches, the profile gets its steps, and
whatever would make its numbers mislead is noted as a problem. It is done once, before anything else looks at it.
"""

import re
from dataclasses import replace

import numpy as np

from tfinspect.analysis.memory.xla_buffers import with_xla_buffers
from tfinspect.analysis.names import OWN, is_own
from tfinspect.analysis.profiles.activity import cover, cover_of_labelled, waits_for_input
from tfinspect.analysis.profiles.devices import find_containers
from tfinspect.analysis.profiles.gpu_notes import note_cuda_graphs, note_missing_allocators
from tfinspect.analysis.profiles.hlo import attribute_instructions, count_instructions
from tfinspect.analysis.profiles.input_ops import with_input_apart
from tfinspect.analysis.profiles.launches import link_by_name, name_kernels
from tfinspect.analysis.profiles.shards import map_shards
from tfinspect.analysis.profiles.step_finding import find_steps, note_work_outside_steps
from tfinspect.model.problem import Problem
from tfinspect.model.profile import Label, Profile, Work
from tfinspect.model.source import Source

#: The dispatch of one eager op. A function's name, which is dispatched the same way, begins with two underscores.
_EAGER_OP = re.compile(r"EagerLocalExecute: (?!__)(\w+)")
_FUNCTION_CALL = re.compile(r"Eager(?:Local)?Execute: ")
_GPU_ALLOCATOR = re.compile(r"\bGPU_\d+_bfc|gpu_async")

_EAGER = "Ops ran eagerly, so they have a type but no name or layer, and their time includes dispatching them."
_EAGER_REMEDY = "Wrap the step in tf.function, or turn run_eagerly off, to get time by layer."
_EMPTY_CALLS = "The ops inside this profile's functions were not recorded, so each function counts as one op."
_EMPTY_CALLS_REMEDY = (
    "Record it again with a current TensorFlow or without XLA, and with host_tracer_level at 2 or more."
)
_EMPTY = "This profile is empty: nothing ran while the profiler was on, or it could not start."
_EMPTY_REMEDY = "Start it before the steps and stop it after them, and check that no other profiler is running."
_NO_OPS = "No op ran while the profiler was on, or host tracing was off."
_NO_OPS_REMEDY = (
    "Profile steps that really run (a range past the last step records none), and leave host_tracer_level at 2 or more."
)
_HOST_ONLY = "This run used a GPU, but the profile has none of its kernels, so times here are only the host's."
_HOST_ONLY_REMEDY = (
    "CUPTI could not trace them: put libcupti on LD_LIBRARY_PATH, and give it its privileges. In Docker that is "
    "--cap-add=SYS_ADMIN; on the host, the driver option NVreg_RestrictProfilingToAdminUsers=0."
)


def prepare(profile: Profile, source: Source) -> Profile:
    """The completed profile. Each stage builds on those before it."""
    profile = with_xla_buffers(profile)
    profile = count_instructions(profile)
    profile = attribute_instructions(profile)
    profile = find_containers(profile)
    profile = name_kernels(profile)
    profile = link_by_name(profile)
    profile = _as_one_own_op(profile)
    profile = _count_eager_ops(profile, source.path)
    profile = with_input_apart(profile)
    profile = find_steps(profile, source.path)
    profile = _count_empty_calls(profile, source.path)
    profile = note_work_outside_steps(profile, source.path)
    profile = _explain_missing_work(profile, source.path)
    profile = note_cuda_graphs(profile, source.path)
    profile = note_missing_allocators(profile, source.path)
    return _without_repeated_problems(profile)


def _as_one_own_op(profile: Profile) -> Profile:
    """Lets all the ops that we added to the training count as one, so that none passes for the user's."""
    labels = (label._replace(op=OWN, op_type=OWN) if is_own(label.op) else label for label in profile.labels)
    return replace(profile, labels=tuple(labels))


def _without_repeated_problems(profile: Profile) -> Profile:
    """Tells each problem once. An exported trace brings along some that have just been found again, with all fields."""
    latest = {(problem.file, problem.offset, problem.message): problem for problem in profile.problems}
    return replace(profile, problems=tuple(latest.values()))


def _count_eager_ops(profile: Profile, path: str) -> Profile:
    """Lets the dispatch of an eager op count as the op. Newer versions record no event for the op itself."""
    as_op = _unrecorded_eager_ops(profile)
    if not as_op:
        return profile
    labels = [as_op.get(label, label) for label in profile.labels]
    # A few eager ops around a compiled step only feed it. Where they outweigh the calls, they are the step.
    if any(label.is_call for label in labels):
        eager_ops = cover_of_labelled(profile, lambda label: label in as_op and not waits_for_input(label))
        if eager_ops.total_ns <= cover_of_labelled(profile, lambda label: label.is_call).total_ns:
            return profile
        labels = [label._replace(is_call=False) for label in labels]
    return replace(profile, labels=tuple(labels)).with_problem(Problem(path, _EAGER, "note", remedy=_EAGER_REMEDY))


def _unrecorded_eager_ops(profile: Profile) -> dict[Label, Label]:
    """For each dispatch of an eager op that has no event of its own, the label that the op would have."""
    recorded = {label.op for label in profile.labels if label.work == Work.OP}
    as_op = {}
    for label in profile.labels:
        dispatch = _EAGER_OP.fullmatch(label.title)
        if dispatch and dispatch[1] not in recorded:
            op_type = dispatch[1]
            as_op[label] = Label(Work.OP, title=op_type, op=op_type, op_type=op_type)
    return as_op


def _count_empty_calls(profile: Profile, path: str) -> Profile:
    """Lets each call of a function count as one op, if nothing was recorded inside any.

    Older versions may record a function's call on a CPU but none of its ops, which would look like idling.
    """
    calls = profile.labelled(lambda label: label.is_call and _FUNCTION_CALL.match(label.title))
    if not len(calls):
        return profile
    in_calls = cover(profile, calls)

    def has_work_in_calls(shard: Profile) -> bool:
        is_work = shard.work <= Work.COPY  # Ops, kernels and copies.
        return bool(in_calls.holds(shard.start_ns[is_work]).any())

    if any(map_shards(profile, has_work_in_calls)):
        return profile
    labels = list(profile.labels)
    counted = set()
    # One call may be recorded twice: as EagerExecute, and inside that as EagerLocalExecute. The outer sorts first.
    for index in sorted(np.unique(profile.label[calls]).tolist(), key=lambda index: profile.labels[index].title):
        function = labels[index].title.partition(": ")[2]
        if function in counted:
            labels[index] = labels[index]._replace(is_call=False)
        else:
            labels[index] = Label(Work.OP, title=function, op=function, op_type="(function)")
            counted.add(function)
    return replace(profile, labels=tuple(labels)).with_problem(Problem(path, _EMPTY_CALLS, remedy=_EMPTY_CALLS_REMEDY))


def _explain_missing_work(profile: Profile, path: str) -> Profile:
    """Adds a problem if the profile has no work at all, or none of the kernels of a run that used a GPU."""
    if any(problem.code == "damaged" for problem in profile.problems):  # That explains whatever is missing.
        return profile
    kinds = {label.work for label in profile.labels}
    if not kinds & {Work.OP, Work.KERNEL, Work.COPY}:
        cause, remedy = (_NO_OPS, _NO_OPS_REMEDY) if len(profile) else (_EMPTY, _EMPTY_REMEDY)
        profile = profile.with_problem(Problem(path, cause, code="empty", remedy=remedy))
    if Work.KERNEL not in kinds and _used_a_gpu(profile):
        profile = profile.with_problem(Problem(path, _HOST_ONLY, code="no-kernels", remedy=_HOST_ONLY_REMEDY))
    return profile


def _used_a_gpu(profile: Profile) -> bool:
    """Whether there is any sign of a GPU: a lane, an allocator, or a complaint from CUPTI, which traces kernels."""
    return (
        any(lane.device.startswith("GPU") for lane in profile.lanes)
        or any(_GPU_ALLOCATOR.search(allocator.name) for allocator in profile.memory.allocators)
        or any(problem.topic == "cupti" for problem in profile.problems)
    )
