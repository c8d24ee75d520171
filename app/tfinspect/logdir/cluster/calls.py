"""Packs a call for a cluster's worker, answers it there, and unpacks the answer.

Dask is given only bytes and plain Python. So its scheduler needs no tfinspect, and a worker can say that it has none.
"""

import hashlib
import pickle
from collections.abc import Callable, Iterator
from functools import cache
from pathlib import Path
from typing import Any

import tfinspect
from tfinspect.logdir.cluster.same_files import differences_from, look_at, require_same
from tfinspect.logdir.worker_process import outcome_of
from tfinspect.model.source import Source

#: It is given our `release` and a packed call, and returns the worker's release and, if that is ours, a packed answer.
Task = Callable[[str, bytes], tuple[str, bytes]]


@cache
def release() -> str:
    """Which tfinspect this is. A version number alone would miss a change in an install from git."""
    digest = hashlib.sha256()
    for module in sorted(map(str, Path(tfinspect.__file__).parent.rglob("*.py"))):
        digest.update(Path(module).read_bytes())
    return f"tfinspect {tfinspect.__version__} (code {digest.hexdigest()[:8]})"


def make_task() -> Task:
    """The function that Dask runs. It is an inner one, which Dask sends whole instead of by its module's name."""

    def call_tfinspect(wanted_release: str, call: bytes) -> tuple[str, bytes]:
        try:
            from tfinspect import __version__
        except ImportError:
            return "no tfinspect", b""
        try:
            from tfinspect.logdir.cluster import calls
        except ImportError as error:
            return f"tfinspect {__version__} without the module {error.name}", b""
        is_wanted = calls.release() == wanted_release
        return calls.release(), calls.answer(call) if call and is_wanted else b""

    return call_tfinspect


def pack_call(function: Callable[..., Any], arguments: tuple[Any, ...]) -> bytes:
    """The call, with how the files of the sources among its arguments look from here."""
    sights = look_at(list(dict.fromkeys(_files_in(arguments))))
    return pickle.dumps((function, arguments, sights), pickle.HIGHEST_PROTOCOL)


def answer(call: bytes) -> bytes:
    """Runs on a worker."""
    function, arguments, sights = pickle.loads(call)
    return pickle.dumps((differences_from(sights), *outcome_of(function, arguments)), pickle.HIGHEST_PROTOCOL)


def unpack_answer(packed: bytes) -> Any:
    """The call's result. This raises its error if it had one."""
    differences, error, result = pickle.loads(packed)
    require_same(differences)
    if error:
        raise error
    return result


def _files_in(value: object) -> Iterator[str]:
    if isinstance(value, Source):
        yield from (extent.path for extent in value.extents)
    elif isinstance(value, list | tuple):
        for item in value:
            yield from _files_in(item)
