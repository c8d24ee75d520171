"""Runs the dashboard until it is told to stop."""

import asyncio
import contextlib
import os
import signal
import socket
import sys
from urllib.parse import quote

import uvicorn

from tfinspect.display.output import printable
from tfinspect.logdir.heap import share_one_heap
from tfinspect.web.app import create_app
from tfinspect.web.backend import Backend
from tfinspect.web.listening import Listener
from tfinspect.web.settings import Settings

#: A request changes thread several times, and during a load it waits this long each time.
_THREAD_SWITCH_SECONDS = 0.0002


class _Server(uvicorn.Server):
    """Starts the backend once requests are being answered, and stops with its error if that fails."""

    def __init__(self, config: uvicorn.Config, backend: Backend) -> None:
        super().__init__(config)
        self._backend = backend
        self._failure: BaseException | None = None

    async def main_loop(self) -> None:
        starting = asyncio.create_task(self._backend.start())
        starting.add_done_callback(self._stop_if_failed)
        await super().main_loop()

    def _stop_if_failed(self, starting: asyncio.Task[None]) -> None:
        if not starting.cancelled() and starting.exception():
            self._failure = starting.exception()
            self.should_exit = True

    async def shutdown(self, sockets: list[socket.socket] | None = None) -> None:
        self._backend.refuse_work()
        await super().shutdown(sockets)
        await self._backend.close()
        if self._failure:
            raise self._failure


def run_server(settings: Settings, listener: Listener) -> None:
    """Prints the URL, and serves until Ctrl+C or SIGTERM."""
    sys.setswitchinterval(_THREAD_SWITCH_SECONDS)
    # Importing NumPy would start a thread for each core, which spins for 0.1 s, and we multiply no large matrices.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    share_one_heap()
    backend = Backend(settings)
    config = uvicorn.Config(
        create_app(backend),
        lifespan="off",
        log_level="warning",
        access_log=False,  # It would record tokens.
        server_header=False,
        proxy_headers=False,  # The gate asks who the peer is, so no header may name another.
        ws="none",
        timeout_graceful_shutdown=2,
    )
    _announce(settings, listener)
    # uvicorn raises the signal again once it has stopped, and a stop that was asked for is no failure.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with contextlib.suppress(KeyboardInterrupt):
        _Server(config, backend).run(list(listener.sockets))


def _announce(settings: Settings, listener: Listener) -> None:
    """Says what is watched and where it is served. Only the URL goes to stdout, where a script can read it."""
    for root in settings.roots:
        waiting = "" if root.exists() else " (it doesn't exist yet)"
        print(printable(f"Watching {root.path}{waiting}"), file=sys.stderr)
    token = settings.access.token
    if token is None and settings.access.users is None:
        who = "every user of this machine" if listener.is_loopback else "anyone who can reach this port"
        print(f"warning: there is no token, so {who} can read these logs.", file=sys.stderr)
    query = f"?token={quote(token, safe='')}" if token else ""
    print(f"tfinspect is at {listener.origin}{quote(settings.prefix)}/{query}", flush=True)
