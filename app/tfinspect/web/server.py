"""Runs the dashboard until it is told to stop."""

import contextlib
import gc
import os
import signal
import socket
import sys
from urllib.parse import quote

import uvicorn

from tfinspect.analysis.output import printable
from tfinspect.logdir.heap import share_one_heap
from tfinspect.web.app import create_app
from tfinspect.web.context import Context
from tfinspect.web.listening import Listener
from tfinspect.web.settings import Settings


class _Server(uvicorn.Server):
    def __init__(self, config: uvicorn.Config, context: Context) -> None:
        super().__init__(config)
        self._context = context

    async def shutdown(self, sockets: list[socket.socket] | None = None) -> None:
        # uvicorn waits for open responses, and live updates and long parses would not end by themselves.
        self._context.closing = True
        self._context.workers.close()
        await super().shutdown(sockets)


def run_server(settings: Settings, listener: Listener) -> None:
    gc.set_threshold(100_000)  # Loading a large graph would otherwise spend a fifth of its time in collections.
    sys.setswitchinterval(
        0.0002
    )  # A request changes thread several times, and waits this long each time during a load.
    share_one_heap()
    context = Context(settings)
    config = uvicorn.Config(
        create_app(context),
        log_level="warning",
        access_log=False,  # It would record tokens.
        server_header=False,
        proxy_headers=False,
        ws="none",
        timeout_graceful_shutdown=2,
    )
    for root in settings.roots:
        waiting = "" if os.path.exists(root.path) else " (it doesn't exist yet)"
        print(printable(f"Watching {root.path}{waiting}"), file=sys.stderr)
    if not settings.token and not listener.is_loopback:
        print("warning: there is no token, so anyone who can reach this port can read these logs.", file=sys.stderr)
    query = f"?token={quote(settings.token, safe='')}" if settings.token else ""
    print(f"tfinspect is at {listener.origin}{quote(settings.prefix)}/{query}", flush=True)
    # uvicorn raises the signal again once it has stopped, and a stop that was asked for is no failure.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with contextlib.suppress(KeyboardInterrupt):
        _Server(config, context).run([listener.socket])
