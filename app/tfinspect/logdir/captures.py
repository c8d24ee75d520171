"""Loads a capture of several hosts: each host's file by itself, on all cores if that pays."""

import os
from collections.abc import Generator
from contextlib import closing

from tfinspect.formats.io.disk_cache import disk_cache
from tfinspect.formats.loading import load
from tfinspect.formats.profiles.captures import HostSource
from tfinspect.formats.profiles.hosts import join_hosts, narrowed, unreadable_host
from tfinspect.formats.profiles.profile_builder import HostProfile
from tfinspect.logdir.cores import usable_cores
from tfinspect.logdir.heap import return_free_memory
from tfinspect.logdir.kept_results import kept_on_disk
from tfinspect.logdir.workers import Workers
from tfinspect.model.problem import InputError, UnreachableError
from tfinspect.model.profile import Profile
from tfinspect.model.source import Source

#: What the workers of this machine may take together.
_WORKERS_MEMORY_BYTES = 3 << 30
#: A worker takes this much, and then so many times the size of its file, with its result on the way here.
_IDLE_WORKER_BYTES, _BYTES_PER_BYTE, _BYTES_PER_PACKED_BYTE = 80 << 20, 5, 20


def load_capture(source: Source, workers: Workers | None) -> Profile:
    """The profile of all hosts, not yet prepared. Without `workers`, this process reads them one after the other."""
    with closing(_hosts(source, workers)) as hosts:
        joined = join_hosts(hosts)
    if joined is not None:
        return joined
    return workers.run(source.path, load, source) if workers else load(source)


def _hosts(source: Source, workers: Workers | None) -> Generator[HostProfile, None, None]:
    # A capture that is larger than the cache would push its own first hosts out, and all else.
    is_cached = source.size_bytes <= disk_cache().limit_bytes
    jobs = [
        (extent.path, (HostSource(source.kind, source.format, source.name, source.time, (extent,)), is_cached))
        for extent in source.extents
    ]
    if workers is None:
        yield from (_read_host(*arguments) for _, arguments in jobs)
        return
    fitting = _workers_that_fit(source)
    at_once = len(jobs) if workers.is_remote or fitting >= usable_cores() else fitting
    for first in range(0, len(jobs), at_once):
        yield from workers.map(_read_host, jobs[first : first + at_once])


def _workers_that_fit(source: Source) -> int:
    """How many hosts this machine may read at the same time. With many cores, memory is what limits that."""
    largest = max(source.extents, key=lambda extent: extent.length)
    is_packed = os.path.splitext(largest.path)[1] == ".gz"
    worker_bytes = _IDLE_WORKER_BYTES + largest.length * (_BYTES_PER_PACKED_BYTE if is_packed else _BYTES_PER_BYTE)
    return max(_WORKERS_MEMORY_BYTES // worker_bytes, 1)


def _read_host(source: HostSource, is_cached: bool) -> HostProfile:
    """If the file can't be read, that becomes a problem of the profile, and the other hosts are shown."""

    def parse() -> HostProfile:
        return narrowed(load(source))

    try:
        return kept_on_disk(source, "host", parse) if is_cached else parse()
    except UnreachableError:
        raise
    except InputError as error:
        return unreadable_host(error.as_problem())
    finally:
        return_free_memory()
