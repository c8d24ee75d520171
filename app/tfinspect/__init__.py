"""Find out why a TensorFlow run is slow, out of memory, NaN, won't restore, or doesn't learn.

Importing this loads neither TensorFlow nor NumPy, and changes nothing. Each name is imported when it is first used.
"""

import time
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
    from tfinspect.notebook.answers import check, compare, experiments

__version__ = "0.1.0"
#: A module that has changed since then may not be the one that this process runs.
IMPORTED_AT_NS = time.time_ns()
__all__ = [
    "NanGuard",
    "NonFiniteError",
    "ProfileCallback",
    "TensorWatch",
    "__version__",
    "check",
    "compare",
    "experiments",
    "has_inf_or_nan",
    "match_checkpoint",
    "profile",
    "watch_session",
]

_HOMES = {
    "NanGuard": "capture.numerics.api",
    "NonFiniteError": "capture.numerics.guard",
    "TensorWatch": "capture.numerics.api",
    "has_inf_or_nan": "capture.numerics.watch",
    "ProfileCallback": "capture.keras_callback",
    "match_checkpoint": "capture.live_model",
    "profile": "capture.loop",
    "watch_session": "capture.session",
    "check": "notebook.answers",
    "compare": "notebook.answers",
    "experiments": "notebook.answers",
}


def load_ipython_extension(shell: Any) -> None:
    """IPython calls this for `%load_ext tfinspect`."""
    import_module(f"{__name__}.notebook.magics").Magics(shell).register()


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
