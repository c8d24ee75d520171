"""Find out why a TensorFlow run is slow, out of memory, NaN, or won't restore.

Importing this loads neither TensorFlow nor NumPy, and changes nothing. Each name is imported when it is first used.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from tfinspect.capture.keras_callback import ProfileCallback
    from tfinspect.capture.live_model import match_checkpoint
    from tfinspect.capture.loop import profile
    from tfinspect.capture.numerics.api import NanGuard, TensorWatch
    from tfinspect.capture.numerics.guard import NonFiniteError
    from tfinspect.capture.numerics.watch import has_inf_or_nan
    from tfinspect.capture.session import watch_session

__version__ = "0.1.0"
__all__ = [
    "NanGuard",
    "NonFiniteError",
    "ProfileCallback",
    "TensorWatch",
    "__version__",
    "has_inf_or_nan",
    "match_checkpoint",
    "profile",
    "watch_session",
]

_HOMES = {
    "NanGuard": "numerics.api",
    "NonFiniteError": "numerics.guard",
    "TensorWatch": "numerics.api",
    "has_inf_or_nan": "numerics.watch",
    "ProfileCallback": "keras_callback",
    "match_checkpoint": "live_model",
    "profile": "loop",
    "watch_session": "session",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.capture.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
