"""Has other processes do large pieces of work: those of this machine, or those of a cluster, behind one interface.

One call into a parser holds the GIL, so a thread would neither use another core nor leave the server free to answer.
"""

from __future__ import annotations

import threading
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from typing import TYPE_CHECKING, Any, Protocol, TypeVar

from tfinspect.logdir.cores import usable_cores
from tfinspect.model.problem import InputError

# Most commands start no worker, so what that needs is imported only when one does.
if TYPE_CHECKING:
    from concurrent.futures import Future

    from tfinspect.logdir.worker_process import WorkerProcess

T = TypeVar("T")
#: The file to blame if the process dies, and the arguments of one call.
Job = tuple[str, tuple[Any, ...]]
#: A map begins this many more jobs than it has cores, so that one slow job doesn't leave the other cores idle.
SPARE_JOBS = 2
_MOST_SINGLE_CALLS = 2


class ClusterError(Exception):
    """A cluster can't do its work. Commands and routes tell of it as of an InputError.

    It is not one, because the code in between takes an InputError for one bad file, and answers without that file.
    """

    def __init__(self, what: str, cause: str, remedy: str) -> None:
        super().__init__(what, cause, remedy)
        self.input_error = InputError(what, cause, remedy)

    def __str__(self) -> str:
        return str(self.input_error)


class Workers(Protocol):
    """Calls functions in other processes. A function must be at the top level of a module, and all else must pickle.

    An InputError or a ValueError is raised here as it was there. Any other error becomes a RuntimeError.
    """

    #: Whether the work leaves this machine.
    is_remote: bool

    def run(self, file: str, function: Callable[..., T], *arguments: Any) -> T:
        """`function(*arguments)`. `file` is what it reads, and is named if its process dies."""

    def map(self, function: Callable[..., T], jobs: Sequence[Job]) -> Iterator[T]:
        """The result of each job, in their order. All cores work, but only a few results are made ahead of time."""

    def close(self) -> None:
        """Ends the work under way, and refuses any more."""


class LocalWorkers:
    """Workers on this machine. A process lives for one `run` or one `map`, and its end gives all of its memory back."""

    is_remote = False

    def __init__(self) -> None:
        self._cores = usable_cores()
        self._single_calls = threading.Semaphore(_MOST_SINGLE_CALLS)
        #: Maps that run at the same time share the cores.
        self._free_cores = threading.Semaphore(self._cores)
        self._lock = threading.Lock()
        self._processes: set[WorkerProcess] = set()
        self._is_closed = False

    def run(self, file: str, function: Callable[..., T], *arguments: Any) -> T:
        with self._single_calls:
            process = self._start(file)
            try:
                return process.call(file, function, arguments)
            finally:
                self._end(process)

    def map(self, function: Callable[..., T], jobs: Sequence[Job]) -> Iterator[T]:
        from concurrent.futures import ThreadPoolExecutor

        processes: list[WorkerProcess] = []
        idle: deque[WorkerProcess] = deque()
        begun: deque[Future[T]] = deque()

        def call(file: str, arguments: tuple[Any, ...]) -> T:
            process = idle.popleft()  # There are as many processes as threads.
            try:
                with self._free_cores:
                    return process.call(file, function, arguments)
            finally:
                idle.append(process)

        threads = ThreadPoolExecutor(self._cores, thread_name_prefix="tfinspect-worker")
        try:
            for file, _ in jobs[: self._cores]:
                processes.append(self._start(file))
            idle += processes
            for job in jobs:
                begun.append(threads.submit(call, *job))
                if len(begun) >= self._cores + SPARE_JOBS:
                    yield begun.popleft().result()
            while begun:
                yield begun.popleft().result()
        finally:
            for process in processes:
                process.kill()
            threads.shutdown(cancel_futures=True)
            for process in processes:
                self._end(process)

    def close(self) -> None:
        with self._lock:
            self._is_closed = True
            for process in self._processes:
                process.kill()

    def _start(self, file: str) -> WorkerProcess:
        from tfinspect.logdir.worker_process import WorkerProcess

        with self._lock:
            if self._is_closed:
                raise shutting_down(file)
            process = WorkerProcess()
            self._processes.add(process)
        return process

    def _end(self, process: WorkerProcess) -> None:
        process.close()
        with self._lock:
            self._processes.discard(process)


def shutting_down(file: str) -> InputError:
    """The error for work that is asked of closed workers."""
    return InputError(file, "the server is shutting down", "Start it again.")
