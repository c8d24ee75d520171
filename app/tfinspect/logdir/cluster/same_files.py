"""Makes sure that a cluster's worker sees the files that we see.

Otherwise a folder that it lacks would pass for damaged, and an old copy of it would give an old answer. The worker says
how the files differ from what we saw. We then look again, since a job that is still training changes them all the time.
"""

from collections.abc import Mapping
from typing import NamedTuple

from tfinspect.formats.io import folders
from tfinspect.formats.io.files import open_file
from tfinspect.formats.io.threads import map_in_threads
from tfinspect.formats.io.urls import is_url
from tfinspect.logdir.workers import ClusterError
from tfinspect.model.problem import InputError


class Sight(NamedTuple):
    """What is the same about a file on every machine that has it."""

    size: int
    mtime_ns: int


class Difference(NamedTuple):
    """A file as we saw it and as a worker does. None means that it can't be read."""

    path: str
    ours: Sight | None
    theirs: Sight | None


def look_at(paths: list[str]) -> dict[str, Sight | None]:
    """How each file looks from this machine. For a bucket, this also renews what the process remembers of it."""
    threads = max(map(folders.threads_for, paths), default=1)
    return dict(zip(paths, map_in_threads(_sight, paths, threads), strict=True))


def differences_from(ours: Mapping[str, Sight | None]) -> list[Difference]:
    """Runs on a worker, and lists the files that look otherwise there."""
    theirs = look_at(list(ours))
    return [Difference(path, ours[path], theirs[path]) for path in ours if ours[path] != theirs[path]]


def require_same(differences: list[Difference]) -> None:
    """Raises unless each difference comes of a change that we can see too."""
    sights_now = look_at([difference.path for difference in differences])
    for path, before, theirs in differences:
        now = sights_now[path]
        if theirs is None and now is not None:
            mount = "Mount the logs at this path on every worker, readable by its user, or keep them in a bucket."
            remedy = "Give the workers its driver and credentials of their own." if is_url(path) else mount
            raise ClusterError(path, "the cluster's workers can't read it", remedy)
        if theirs is not None and now == before:
            cause = "the cluster's workers see another file at this path, of another size or time"
            raise ClusterError(path, cause, "Have them read the same storage as this machine, and not a copy.")


def _sight(path: str) -> Sight | None:
    try:
        if not is_url(path):
            # A user who may list a file may still not read it. Opening it also has NFS renew its size and time.
            with open_file(path):
                pass
        stamp = folders.stamp_of(path)
    except InputError:
        return None
    return Sight(stamp.size, stamp.mtime_ns)
