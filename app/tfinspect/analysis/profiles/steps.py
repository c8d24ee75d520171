"""Turns a user's choice of steps, such as `5`, `5:8` or `ordinary`, into a window of a profile's time."""

from collections import Counter
from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from tfinspect.analysis.profiles.step_bounds import StepBounds, judged_steps
from tfinspect.model.columns import Array
from tfinspect.model.problem import NotFoundError
from tfinspect.model.profile import Profile, Step

#: The choice of the steps that findings and the report go by.
ORDINARY = "ordinary"
#: A longer number is no step's, and would not fit in 64 bits.
_MOST_STEP_DIGITS = 18
#: An error lists up to this many steps. Of more, it lists some of the first and some of the last.
_LISTED_STEPS, _LISTED_FIRST, _LISTED_LAST = 12, 6, 3


class Window(NamedTuple):
    """A stretch of a profile's time; it includes its start but not its end."""

    start_ns: int
    end_ns: int
    #: A step has the slices that begin in it, whole. A range that the user drew clips those that cross its edges.
    clips: bool = False
    #: How much earlier than the device the host passed the start, and the end.
    leads_ns: tuple[int, int] = (0, 0)
    #: If steps were chosen, their positions. Op times are then of just their work, as `step_bounds` assigns it.
    steps: tuple[int, ...] | None = None
    #: Whether the length of each of these steps is counted until the next begins.
    with_gaps: bool = False

    @property
    def on_host(self) -> "Window":
        """The window in which the host did its part of the same steps."""
        start_lead_ns, end_lead_ns = self.leads_ns
        return self._replace(start_ns=self.start_ns - start_lead_ns, end_ns=self.end_ns - end_lead_ns, leads_ns=(0, 0))


def whole(profile: Profile) -> Window:
    """The window that has all of a profile, also an instant at its very end."""
    return Window(0, profile.end_ns + 1)


def positions_in(profile: Profile, window: Window) -> Array:
    """The positions of the steps that were chosen, or else of those that begin in the window."""
    if window.steps is not None:
        return np.array(window.steps, np.int64)
    return np.flatnonzero([window.start_ns <= step.start_ns < window.end_ns for step in profile.steps])


def steps_in(profile: Profile, window: Window) -> list[Step]:
    return [profile.steps[position] for position in positions_in(profile, window).tolist()]


def step_window(profile: Profile, steps: str | None) -> Window:
    """The time of one step, by name, of the ordinary steps, or of `FIRST:END`.

    A range stops before END, and either of its sides may be left out.
    """
    if not steps or profile.replayed:  # A replayed step stands for each of its capture's.
        return whole(profile)
    names = [step.name for step in profile.steps]
    if positions := _positions(steps, names):
        return window_of(profile, positions)
    if steps == ORDINARY and (ordinary := judged_steps(profile).tolist()):
        return window_of(profile, ordinary, with_gaps=not profile.merged)
    raise NotFoundError("The profile", f"“{steps}” is none of its steps, nor a range of them", _remedy(names))


def window_of(profile: Profile, positions: Sequence[int], with_gaps: bool = False) -> Window:
    """The window of the steps at some positions, which ascend. There must be at least one."""
    first, last = profile.steps[positions[0]], positions[-1]
    # An instant at the very end belongs to the step too.
    end_ns = int(StepBounds.of(profile.steps).ends_ns(with_gaps)[last]) + 1
    end_lead_ns = 0
    if last + 1 < len(profile.steps):
        following = profile.steps[last + 1]
        end_ns = min(end_ns, following.start_ns)
        end_lead_ns = following.lead_ns
    leads_ns = first.lead_ns, end_lead_ns
    return Window(first.start_ns, end_ns, leads_ns=leads_ns, steps=tuple(positions), with_gaps=with_gaps)


def _positions(choice: str, names: list[str]) -> range:
    """The positions among `names` that a choice means. It is empty if the choice makes no sense."""
    if choice in names:
        position = names.index(choice)
        return range(position, position + 1)
    first_name, colon, end_name = choice.partition(":")
    if not colon or not names or (first_name and first_name not in names):
        return range(0)
    first = names.index(first_name) if first_name else 0
    if end_name in names:
        return range(first, names.index(end_name))
    # As in Python, a range of numbered steps may end past the last one.
    is_past_last = end_name.isdecimal() and names[-1].isdecimal() and int(end_name) > int(names[-1])
    return range(first, len(names)) if is_past_last or not end_name else range(0)


def _remedy(names: list[str]) -> str:
    if not names:
        return "It has no steps; leave the option out."
    if len(names) > _LISTED_STEPS:
        names = [*names[:_LISTED_FIRST], "…", *names[-_LISTED_LAST:]]
    return f"Its steps are: {', '.join(names)}"


def steps_per_call(profile: Profile) -> int:
    """How many steps each marked step of a profile holds. With `steps_per_execution=8` they are numbered 0, 8, 16."""
    names = [step.name for step in profile.steps]
    numbers = [int(name) for name in names if name.isdecimal() and len(name) <= _MOST_STEP_DIGITS]
    strides = Counter(later - earlier for earlier, later in pairwise(numbers))
    if not strides:
        return 1
    usual_stride, _ = strides.most_common(1)[0]
    return max(usual_stride, 1)
