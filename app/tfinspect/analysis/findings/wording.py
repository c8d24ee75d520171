"""What the rules about time say alike."""

from tfinspect.analysis.steady import Steady
from tfinspect.analysis.units import duration, percent
from tfinspect.model.finding import Severity


def of_step(steps: Steady, share: float) -> str:
    which = "the only ordinary step, of" if len(steps) == 1 else "each step of"
    which = "the one traced step, of" if len(steps.profile.steps) == 1 else which
    return f"{percent(share)} of {which} {duration(steps.step_us)}"


def severity_for(steps: Steady) -> Severity:
    """A single step may be a warm-up, and the first that is traced also starts the profiler."""
    return "warning" if len(steps) > 1 else "info"
