"""What a page must know of a profile before it asks for anything in it: its length, steps and allocators."""

from dataclasses import dataclass

from tfinspect.analysis.memory.curves import by_fullness
from tfinspect.analysis.profiles.step_bounds import judged_steps
from tfinspect.analysis.profiles.step_times import DeviceTime, StepTime, split_time
from tfinspect.analysis.profiles.steps import positions_in, step_window, whole
from tfinspect.model.problem import Problem
from tfinspect.queries.profiles.opening import open_profile
from tfinspect.queries.workspace import Workspace


@dataclass(frozen=True)
class ProfileStep(StepTime):
    """A step's parts, and where it lies in the profile."""

    start_ns: int
    end_ns: int
    #: How long before `start_ns` the host began it.
    lead_ns: int


@dataclass(frozen=True)
class ProfileOutline:
    run: str
    profile: str
    end_ns: int
    #: The start and end of the chosen steps, in nanoseconds.
    window: tuple[int, int]
    #: All steps, chosen or not. If the ordinary ones are chosen, each lasts until the next begins.
    steps: list[ProfileStep]
    #: The positions of the chosen ones among them, and how many the choice `ordinary` has.
    chosen_steps: list[int]
    ordinary_steps: int
    #: Each accelerator's mean ordinary step, among the chosen ones.
    devices: list[DeviceTime]
    #: The names of the allocators that were used, the fullest first.
    allocators: list[str]
    problems: tuple[Problem, ...]


def profile_outline(
    workspace: Workspace,
    run: str | None = None,
    profile: str | None = None,
    steps: str | None = None,
    memory: bool = False,
) -> ProfileOutline:
    """A profile's outline. With `memory`, a capture that has a replayed step means that step."""
    opened = open_profile(workspace, run, profile, memory)
    model = opened.profile
    window = step_window(model, steps)
    of_every_step = opened.derived(split_time, whole(model)._replace(with_gaps=window.with_gaps)).steps
    every_step = [
        ProfileStep(**vars(times), start_ns=step.start_ns, end_ns=step.end_ns, lead_ns=step.lead_ns)
        for step, times in zip(model.steps, of_every_step, strict=True)
    ]
    return ProfileOutline(
        run=opened.run_name,
        profile=opened.source.name,
        end_ns=model.end_ns,
        window=(window.start_ns, window.end_ns),
        steps=every_step,
        chosen_steps=positions_in(model, window).tolist(),
        ordinary_steps=len(judged_steps(model)),
        devices=opened.derived(split_time, window).devices,
        allocators=[allocator.name for allocator in by_fullness(model)],
        problems=model.problems,
    )
