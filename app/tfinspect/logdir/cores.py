"""How many threads are worth starting."""

import os


def usable_cores() -> int:
    """A job scheduler or `--cpuset-cpus` may give a process fewer than the machine has."""
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
