"""Chooses the folder of one `tfinspect run`, so that runs which overlap in time never share one.

The tasks of a cluster do share theirs, however they were started. Each records in its own folder inside it.
"""

import glob
import os
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from itertools import chain, count

from tfinspect.capture.cluster import names_task

#: A run locks this file in its `--logdir` for as long as it lives, and writes its name into it.
CLAIM_FILE = ".tfinspect-run"


def unique_name(script: str) -> str:
    """The script's name, the time and a random part. A process id would not do: every container has the same ones."""
    stem = os.path.splitext(os.path.basename(os.path.abspath(script)))[0]
    return f"{stem}_{time.strftime('%Y%m%d_%H%M%S')}_{os.urandom(4).hex()}"


@dataclass(frozen=True)
class RunFolder:
    """Where a run records. The script, its forks and the relay each hold a copy of this, and all come to one path."""

    #: The folder that was asked for.
    wanted: str
    #: The run's `unique_name`.
    name: str
    #: When the run started, in seconds since the epoch.
    began: float
    #: The task of a cluster that the run was started as, such as `worker_1`.
    task: str = ""
    #: If the run is uploaded to a bucket, the staging folder that `wanted` lies in.
    staging: str = ""

    @cached_property
    def path(self) -> str:
        """The wanted folder, or one inside it if another run has that.

        Ask only when there is something to record: a script may well create or clear that folder itself as it starts.
        """
        if self.task:
            return self.task_folder(self.task)
        if not self._needs_claim():
            return self.wanted
        inner = os.path.join(self.wanted, self.name)
        with suppress(OSError):  # If nothing can be written here, the recording will say so.
            if os.path.isdir(inner) or not self._claim():
                os.makedirs(inner, exist_ok=True)
                return inner
        return self.wanted

    def task_folder(self, task: str, child: int | None = None) -> str:
        """Claims `worker_1` in the wanted folder, or `worker_1_2` and so on if another process is using that.

        `child` is the process id of a task that the script has started. No clock is asked, since the folder may be on
        another host.
        """
        if child is None and names_task(os.path.basename(self.wanted), task):
            return self.wanted
        owner = self.name if child is None else f"{self.name}/{child}"
        names = chain([task], (f"{task}_{number}" for number in count(2)))
        paths = (os.path.join(self.wanted, name) for name in names)
        return next(path for path in paths if self._claim_for_task(path, owner))

    def _claim_for_task(self, path: str, owner: str) -> bool:
        """A folder that an earlier run has left is used again, and one of this run's other processes is not."""
        try:
            return os.name != "posix" or _claim(path, owner, lambda earlier, _: self._is_ours(earlier))
        except OSError:  # If nothing can be written here, the recording will say so.
            return True

    def _is_ours(self, owner: str) -> bool:
        return owner.partition("/")[0] == self.name

    def path_if_used(self) -> str | None:
        """The folder that holds all that the run's processes have recorded, if any. This claims and creates nothing."""
        inner = os.path.join(self.wanted, self.name)
        task_claims = glob.glob(os.path.join(glob.escape(self.wanted), "*_[0-9]*", CLAIM_FILE))
        if any(self._is_ours(_owner_in(claim)) for claim in task_claims):
            return self.wanted
        if os.path.isdir(inner):
            return inner
        if not self._needs_claim() or (self.task and names_task(os.path.basename(self.wanted), self.task)):
            return self.wanted if os.path.isdir(self.wanted) else None
        return self.wanted if _owner_in(os.path.join(self.wanted, CLAIM_FILE)) == self.name else None

    def _needs_claim(self) -> bool:
        """A default folder has the run's name, so no other run wants it. Windows has no `flock`."""
        return os.path.basename(self.wanted) != self.name and os.name == "posix"

    def _claim(self) -> bool:
        """Whether the wanted folder is this run's. It isn't if another has had it at any time since this one began."""
        return _claim(self.wanted, self.name, lambda _, claimed_at: claimed_at >= self.began)


def _owner_in(claim_file: str) -> str:
    try:
        with open(claim_file, "rb") as file:
            return os.fsdecode(file.read())
    except OSError:
        return ""


def _claim(folder: str, owner: str, stays_taken: Callable[[str, float], bool]) -> bool:
    """Makes a folder this owner's, unless a running process has it.

    `stays_taken` is asked about one that has ended, with its name and the time of its claim.
    """
    import fcntl

    os.makedirs(folder, exist_ok=True)
    descriptor = os.open(os.path.join(folder, CLAIM_FILE), os.O_RDWR | os.O_CREAT, 0o666)
    with open(descriptor, "r+b", buffering=0) as file:
        try:
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            return os.fsdecode(file.read()) == owner
        except OSError:
            pass  # This file system has no locks. The file's time still shows runs that started together.
        earlier = os.fsdecode(file.read())
        if earlier not in ("", owner) and stays_taken(earlier, os.fstat(descriptor).st_mtime):
            return False
        os.pwrite(descriptor, os.fsencode(owner), 0)
        file.truncate(len(os.fsencode(owner)))
        os.dup(descriptor)  # This copy is never closed, so the lock lasts as long as the process.
        return True
