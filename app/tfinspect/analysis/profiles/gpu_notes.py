"""Notes what a GPU's profile leaves out without saying so: the ops inside CUDA graphs, and an allocator's records."""

import re
from collections import defaultdict

from tfinspect.analysis.profiles.devices import devices_of, is_in_cuda_graph
from tfinspect.analysis.profiles.shards import summed_ns
from tfinspect.display.units import percent, some
from tfinspect.model.problem import Problem
from tfinspect.model.profile import Device, Label, Profile, Work

CUDA_GRAPHS_REMEDY = (
    "To see their ops and layers, record once with XLA_FLAGS=--xla_gpu_enable_command_buffer= (an empty value). "
    "Launching takes longer then."
)
_NOTABLE_SHARE = 0.03
#: Such as `GPU_0_bfc`, `gpu_bfc` or `gpu_async_0`, but not `gpu_host_bfc`.
_GPU_ALLOCATOR = re.compile(r"gpu_(?!host)\D*(?P<number>\d*)", re.IGNORECASE)
_NO_ALLOCATOR_REMEDY = (
    "If TF_GPU_ALLOCATOR or XLA_PYTHON_CLIENT_ALLOCATOR is set, as to cuda_malloc_async, record once without it. "
    "Otherwise nothing may have been allocated there during these steps."
)


def note_cuda_graphs(profile: Profile, path: str) -> Profile:
    """Adds a note if a notable part of the kernels' time is in CUDA graphs."""

    def is_in_a_graph(label: Label) -> bool:
        return label.work == Work.KERNEL and is_in_cuda_graph(label)

    if not any(map(is_in_a_graph, profile.labels)):
        return profile
    kernels_ns = summed_ns(profile, lambda shard: shard.slices_of(Work.KERNEL))
    share = summed_ns(profile, lambda shard: shard.labelled(is_in_a_graph)) / max(kernels_ns, 1)
    if share < _NOTABLE_SHARE:
        return profile
    cause = f"{percent(share)} of the kernels' time is in CUDA graphs (command_buffer), whose kernels name no op."
    return profile.with_problem(Problem(path, cause, "note", remedy=CUDA_GRAPHS_REMEDY))


def note_missing_allocators(profile: Profile, path: str) -> Profile:
    """Adds a note if memory was recorded, but not that of a GPU which ran kernels."""
    if not profile.memory.allocators:
        return profile
    gpus_of: defaultdict[str, list[Device]] = defaultdict(list)
    for device in devices_of(profile):
        if device.kind == "GPU":
            gpus_of[device.host].append(device)
    recorded: defaultdict[str, set[str]] = defaultdict(set)
    for allocator in profile.memory.allocators:
        host, _, name = allocator.name.rpartition(" ")
        if found := _GPU_ALLOCATOR.match(name):
            recorded[host].add(f"GPU:{found['number']}")
    missing = []
    for host, gpus in gpus_of.items():
        names = recorded[host] | recorded[""]  # Step stats don't say whose an allocator is.
        # An allocator's number need not be its GPU's, so only too few of them show that one is missing.
        if len(names) < len(gpus):
            missing += [gpu.title for gpu in gpus if gpu.name not in names]
    if not missing:
        return profile
    cause = f"The memory of {some(missing)} is missing from this profile: kernels ran there, but no allocation shows."
    return profile.with_problem(Problem(path, cause, "note", remedy=_NO_ALLOCATOR_REMEDY, topic="gpu-memory"))
