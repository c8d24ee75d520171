"""Connects to a Dask scheduler, and makes sure that it has workers that can do our work."""

import logging
import re
import sys
import time
import warnings
from collections.abc import Iterator
from concurrent.futures import CancelledError
from contextlib import contextmanager, suppress
from typing import Any

from tfinspect.logdir.cluster.calls import make_task, release
from tfinspect.logdir.workers import ClusterError

CONNECT_SECONDS = 5
#: How long a cluster may have no worker when we connect, as it does just after it was started.
FIRST_WORKER_SECONDS = 5
_LOOK_SECONDS = 0.1
_CLOSE_SECONDS = 2
_DASK_PACKAGES = ("dask", "distributed", "tornado")
_ADDRESS = re.compile(r"(\w+://)?[\w.:\[\]%-]+:\d+/?")
_HOW_TO_ADDRESS = "Give the address that `dask scheduler` prints, such as tcp://10.0.0.5:8786."
_HOW_TO_SECURE = "For tls://, name your certificate in Dask's configuration, under distributed.comm.tls."


class Connection:
    """A Dask client. No error quotes Dask's own words, which may hold parts of its configuration."""

    def __init__(self, address: str) -> None:
        if not _ADDRESS.fullmatch(address):  # It is not repeated, since it may hold a password.
            raise ClusterError("--cluster", "this is no address of the form [PROTOCOL://]HOST:PORT", _HOW_TO_ADDRESS)
        self._address = address.rstrip("/")
        self.client = self._connect()
        try:
            with self.explaining_loss():
                self._wait_for_a_worker()
                self._check_workers()
        except BaseException:
            self.close()
            raise

    @property
    def is_open(self) -> bool:
        return self.client.status == "running"

    def threads(self) -> int:
        """How many tasks the workers can run at once."""
        return sum(self.client.nthreads().values())

    def close(self) -> None:
        with suppress(Exception):  # Nothing is left to do about a scheduler that doesn't answer.
            self.client.close(timeout=_CLOSE_SECONDS)

    def error(self, cause: str, remedy: str) -> ClusterError:
        return ClusterError(f"--cluster {self._address}", cause, remedy)

    def lost(self) -> ClusterError:
        return self.error("the connection to its scheduler was lost", "See that it still runs, and try again.")

    def no_workers(self) -> ClusterError:
        return self.error("it has no workers", f"Start one with `dask worker {self._address}`.")

    @contextmanager
    def explaining_loss(self) -> Iterator[None]:
        """Turns what Dask raises when its scheduler goes away, which depends on the moment, into one error."""
        try:
            yield
        except ClusterError:
            raise
        except Exception as error:
            if isinstance(error, OSError | CancelledError) or not self.is_open:
                raise self.lost() from None
            raise

    def require_our_release(self, theirs: str) -> None:
        if theirs != release():
            remedy = "Install the same tfinspect on every worker, and restart them."
            raise self.error(f"a worker has {theirs}, and this is {release()}", remedy)

    def _connect(self) -> Any:
        try:
            from distributed import Client
        except ImportError:
            raise self.error("Dask is not installed", "Run: pip install 'tfinspect[dask]'") from None
        _silence_dask()
        try:
            return Client(self._address, timeout=CONNECT_SECONDS, set_as_default=False, name="tfinspect")
        except ImportError:  # This is how a scheduler refuses a client.
            raise self.error("its version of Dask doesn't fit ours", "Install the same one here.") from None
        except Exception as error:
            if isinstance(error, OSError) and not self._address.startswith(("tls://", "wss://")):
                cause = f"no Dask scheduler answered there within {CONNECT_SECONDS} s"
                raise self.error(cause, _HOW_TO_ADDRESS) from None
            cause = f"no connection to a Dask scheduler could be made ({type(error).__name__})"
            raise self.error(cause, f"{_HOW_TO_ADDRESS} {_HOW_TO_SECURE}") from None

    def _wait_for_a_worker(self) -> None:
        deadline = time.monotonic() + FIRST_WORKER_SECONDS
        while not self.threads():
            if time.monotonic() > deadline:
                raise self.no_workers()
            time.sleep(_LOOK_SECONDS)

    def _check_workers(self) -> None:
        """Workers may join later, so each task's answer tells its worker's release too."""
        ours = f"{sys.version_info.major}.{sys.version_info.minor}"
        versions = self.client.get_versions()
        for process in (versions["scheduler"], *versions["workers"].values()):
            theirs = ".".join(process["packages"]["python"].split(".")[:2])
            if theirs != ours:
                raise self.error(f"it runs Python {theirs}, and this is {ours}", "Use the same version on both.")
        for theirs, _ in self.client.run(make_task(), release(), b"", on_error="ignore").values():
            self.require_our_release(theirs)


def _silence_dask() -> None:
    """What matters among its warnings and logs becomes an error of ours. Importing it sets its loggers up."""
    warnings.filterwarnings("ignore", module=rf"({'|'.join(_DASK_PACKAGES)})(\.|$)")
    for name in (*_DASK_PACKAGES, *logging.root.manager.loggerDict):
        if name.partition(".")[0] in _DASK_PACKAGES:
            logger = logging.getLogger(name)
            logger.handlers = [logging.NullHandler()]
            logger.propagate = False
