"""Tells apart the calls that a profile knows by one name, though they come from several lines.

An eager op is known only by its type. The journal has one step's ops in their order, as `MatMul#0`, `MatMul#1` and so
on. Where a traced step has just as many calls of a type, they are taken to be the same ones.
"""

from collections import defaultdict
from dataclasses import replace

import numpy as np

from tfinspect.analysis.lines.op_lines import OpLine, OpLines
from tfinspect.analysis.profiles.activity import off_input_threads
from tfinspect.model.columns import Interner
from tfinspect.model.lines import eager_name
from tfinspect.model.profile import Label, Profile, Work


def numbered_calls(profile: Profile, lines: OpLines) -> tuple[Profile, dict[str, OpLine]]:
    """The profile with such a name for each call that can be told, and their lines."""
    line_of: dict[str, OpLine] = {}
    if not lines.recorded.eager_calls or not profile.steps:
        return profile, line_of
    # Equal labels may lie at several positions, so the new ones are numbered from the end of the old.
    added = Interner[Label]()
    label_column = profile.label.copy()
    step_starts_ns = np.array([step.host_start_ns for step in profile.steps])
    for op, calls in lines.recorded.eager_calls.items():
        for work in (Work.OP, Work.KERNEL) if op not in lines.of_ops else ():
            slices = profile.labelled(lambda label, wanted=(op, work): (label.op, label.work) == wanted)  # type: ignore[misc]
            slices = off_input_threads(profile, slices)
            slices = slices[np.argsort(profile.start_ns[slices], kind="stable")]
            in_step = defaultdict[int, list[int]](list)
            for index, step in zip(
                slices.tolist(),
                np.searchsorted(step_starts_ns, profile.start_ns[slices], "right").tolist(),
                strict=True,
            ):
                in_step[step].append(index)
            for own in (own for own in in_step.values() if len(own) == len(calls)):
                for number, (index, line) in enumerate(zip(own, calls, strict=True)):
                    if line:
                        name = eager_name(op, number)
                        line_of[name] = line._replace(is_exact=False)
                        label_column[index] = len(profile.labels) + added(profile.label_of(index)._replace(op=name))
    return replace(profile, labels=(*profile.labels, *added.values()), label=label_column), line_of
