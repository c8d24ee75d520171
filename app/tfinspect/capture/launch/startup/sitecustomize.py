"""Python imports this first, because `tfinspect run` put its folder on PYTHONPATH. It leaves no trace of that."""

import importlib
import importlib.util
import os
import sys


def _start() -> None:
    folder, this = os.path.dirname(__file__), sys.modules.pop(__name__)
    sys.path[:] = [path for path in sys.path if path != folder]
    try:
        if importlib.util.find_spec(__name__):  # The one that this hides.
            importlib.import_module(__name__)
    finally:
        sys.modules.setdefault(__name__, this)
        importlib.import_module("tfinspect.capture.launch.hooks").install()


_start()
