"""Finds the runs that compete for the allowance of text that is searched although it does not look like a log."""

import os
from collections.abc import Mapping

from tfinspect.formats import registry
from tfinspect.formats.checkpoints.companions import is_companion
from tfinspect.formats.io.folders import Stamp, threads_for
from tfinspect.formats.io.threads import map_in_threads
from tfinspect.formats.layout import is_named_as_events
from tfinspect.formats.oom.log_search import END_BYTES, USUAL_GROWTH
from tfinspect.formats.profiles.signatures import is_named_as_profile
from tfinspect.logdir.run_logs import OTHER_TEXT_BYTES, RunLogs
from tfinspect.model.problem import InputError


def runs_short_of_allowance(files: Mapping[str, Mapping[str, Stamp]]) -> frozenset[str]:
    """Given each run's files, the runs that have such text, if there is more of it than is searched.

    Which of it is searched then depends on all of them.
    """
    large = [
        (run, path, stamp)
        for run, stamps in files.items()
        for path, stamp in stamps.items()
        if stamp.size * USUAL_GROWTH > END_BYTES and not _is_named_as_no_text(path)
    ]
    if sum(stamp.size for _, _, stamp in large) * USUAL_GROWTH <= OTHER_TEXT_BYTES:
        return frozenset()
    threads = max(threads_for(path) for _, path, _ in large)
    costs = map_in_threads(lambda file: _cost(*file[1:]), large, threads)
    if sum(costs) <= OTHER_TEXT_BYTES:
        return frozenset()
    return frozenset(run for (run, _, _), cost in zip(large, costs, strict=True) if cost)


def _is_named_as_no_text(path: str) -> bool:
    return is_named_as_events(os.path.basename(path)) or is_named_as_profile(path) or is_companion(path)


def _cost(path: str, stamp: Stamp) -> int:
    """How much of the allowance it would take to search all of a file."""
    try:
        if registry.identify(path):
            return 0
    except InputError:
        return 0
    logs = RunLogs(alone=False)
    logs.note(path, stamp)
    return logs.plan(path, stamp.size * USUAL_GROWTH) if path in logs.waiting else 0
