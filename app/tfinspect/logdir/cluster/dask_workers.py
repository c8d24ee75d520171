"""The `Workers` of a Dask cluster."""

import threading
import time
import uuid
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from typing import Any, TypeVar

from tfinspect.logdir.cluster.calls import make_task, pack_call, release, unpack_answer
from tfinspect.logdir.cluster.connection import Connection
from tfinspect.logdir.workers import SPARE_JOBS, ClusterError, Job, shutting_down

T = TypeVar("T")
#: How long work waits when every worker is gone, for one to be started again.
WORKER_RETURN_SECONDS = 30
_LOOK_SECONDS = 0.5


class DaskWorkers:
    """Dask gives a dead worker's tasks to another. Any other trouble with the cluster is a ClusterError."""

    is_remote = True

    def __init__(self, address: str) -> None:
        self._address = address
        self._lock = threading.Lock()
        self._is_closed = False
        self._connection = Connection(address)

    def run(self, file: str, function: Callable[..., T], *arguments: Any) -> T:
        (result,) = self.map(function, [(file, arguments)])
        return result

    def map(self, function: Callable[..., T], jobs: Sequence[Job]) -> Iterator[T]:
        """Results that are made ahead of time wait on the cluster, and are fetched one by one."""
        if not jobs:
            return
        connection = self._open_connection(jobs[0][0])
        with connection.explaining_loss():
            most_begun = 2 * connection.threads() + SPARE_JOBS
        # Dask gives a task up once nothing refers to its future, so these end with the map.
        begun: deque[tuple[str, Any]] = deque()
        try:
            for file, arguments in jobs:
                begun.append((file, _submit(connection, pack_call(function, arguments))))
                if len(begun) >= most_begun:
                    yield self._result(connection, *begun.popleft())
            while begun:
                yield self._result(connection, *begun.popleft())
        finally:
            begun.clear()

    def close(self) -> None:
        self._is_closed = True
        self._connection.close()

    def _open_connection(self, file: str) -> Connection:
        """A server may outlive a scheduler, and then connects to the next one at that address."""
        with self._lock:
            if self._is_closed:
                raise shutting_down(file)
            if not self._connection.is_open:
                self._connection.close()
                self._connection = Connection(self._address)
            return self._connection

    def _result(self, connection: Connection, file: str, future: Any) -> Any:
        from distributed import KilledWorker

        try:
            with connection.explaining_loss():
                worker_release, answer = _wait_for(connection, future)
        except KilledWorker:
            cause = "each of the cluster's workers that read it died, most likely for lack of memory"
            raise ClusterError(file, cause, "Give the workers more memory, or fewer threads each.") from None
        connection.require_our_release(worker_release)
        return unpack_answer(answer)


def _submit(connection: Connection, call: bytes) -> Any:
    with connection.explaining_loss():
        return connection.client.submit(make_task(), release(), call, key=f"tfinspect-{uuid.uuid4().hex}")


def _wait_for(connection: Connection, future: Any) -> Any:
    """A task's result. Dask itself would wait forever for a cluster without workers."""
    last_had_workers = time.monotonic()
    has_ended = threading.Event()
    future.add_done_callback(lambda _: has_ended.set())
    while not future.done():
        if has_ended.wait(_LOOK_SECONDS):
            has_ended.clear()  # The result may yet be lost with its worker, and then the task runs again.
            continue
        if not connection.is_open:
            raise connection.lost()
        if connection.threads():
            last_had_workers = time.monotonic()
        elif time.monotonic() - last_had_workers > WORKER_RETURN_SECONDS:
            raise connection.no_workers()
    return future.result()
