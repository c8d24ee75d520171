"""Lines up hosts whose clocks disagree.

Each host stamps its events by its own clock. But hosts that exchange tensors in every step can't be steps apart, so if
the same step seems to end at quite different times on them, that is the error of their clocks.
"""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from tfinspect.analysis.profiles.devices import by_host, is_collective
from tfinspect.analysis.profiles.intervals import SAFE_INTEGER
from tfinspect.analysis.profiles.merge import shifted
from tfinspect.analysis.profiles.shards import map_shards
from tfinspect.display.units import count, duration
from tfinspect.model.columns import Array
from tfinspect.model.memory import MemoryProfile
from tfinspect.model.problem import Problem
from tfinspect.model.profile import Profile, Step
from tfinspect.model.stored_columns import join, keeper, plus


def clock_errors_ns(profile: Profile, steps_of: Mapping[str, Sequence[Step]]) -> dict[str, int]:
    """How far each host's clock is ahead of the first's, where that is more than a step.

    Less may be real: the stages of a pipeline end a step one after the other.
    """
    if len(steps_of) < 2:
        return {}
    if not any(map(is_collective, profile.labels)):
        return {}
    exchanging = set[str]().union(*map_shards(profile, lambda shard: by_host(shard, shard.labelled(is_collective))))
    hosts = [host for host in steps_of if host in exchanging]
    if not hosts:
        return {}
    first_end_ns = {step.name: step.end_ns for step in steps_of[hosts[0]]}
    step_ns = np.median([step.end_ns - step.start_ns for step in steps_of[hosts[0]]])
    errors_ns = {}
    for host in hosts[1:]:
        leads_ns = sorted(step.end_ns - first_end_ns[step.name] for step in steps_of[host] if step.name in first_end_ns)
        if leads_ns and abs(leads_ns[len(leads_ns) // 2]) > step_ns:
            errors_ns[host] = leads_ns[len(leads_ns) // 2]
    return errors_ns


def with_clocks_set(profile: Profile, errors_ns: Mapping[str, int], path: str) -> Profile:
    """The profile with these hosts' events moved back by their errors, and a note that says so. It has no steps yet."""
    error_of_lane = np.array([errors_ns.get(lane.host, 0) for lane in profile.lanes], np.int64)
    keep = keeper(on_shelf=bool(profile.shards))

    def set_back(shard: Profile) -> tuple[Array, int, int]:
        """Its slices' starts, the first of those, and the last end."""
        start_ns = shard.start_ns - error_of_lane[shard.lane]
        end_ns = start_ns + shard.duration_ns
        return keep(start_ns), int(start_ns.min(initial=SAFE_INTEGER)), int(end_ns.max(initial=-SAFE_INTEGER))

    starts_ns, firsts_ns, lasts_ns = zip(*map_shards(profile, set_back), strict=True)
    origin_ns = min(firsts_ns)
    start_ns, end_ns = plus(join(starts_ns), -origin_ns), max(lasts_ns) - origin_ns
    allocators = tuple(
        shifted(allocator, -errors_ns.get(allocator.host, 0) - origin_ns) for allocator in profile.memory.allocators
    )
    largest = duration(max(map(abs, errors_ns.values())) / 1e3)
    cause = (
        f"The hosts' clocks differ by up to {largest}, so the events of {count(len(errors_ns), 'host')} were moved to "
        "line their steps up."
    )
    moved = replace(profile, start_ns=start_ns, end_ns=end_ns, memory=MemoryProfile(allocators))
    return moved.with_problem(Problem(path, cause, "note"))
