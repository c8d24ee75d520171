"""The stream of server-sent events that keeps a page's list of runs up to date."""

import asyncio
from collections.abc import AsyncIterator

from starlette.responses import Response, StreamingResponse

from tfinspect.display.output import to_json
from tfinspect.queries import runs
from tfinspect.queries.workspace import Workspace
from tfinspect.web.context import Context

_LOOK_SECONDS = 0.2
#: While files are being read, a page may be waiting to show anything at all.
_LOOK_SECONDS_WHILE_READING = 0.02
_KEEP_ALIVE_SECONDS = 15


def live_response(context: Context) -> Response:
    """Events that each hold a RunChanges: first every run, then the runs that changed."""
    headers = {"x-accel-buffering": "no"}  # Or nginx would hold the events back.
    return StreamingResponse(_events(context), headers=headers, media_type="text/event-stream")


async def _events(context: Context) -> AsyncIterator[bytes]:
    sent: Workspace | None = None
    sent_activity, quiet_seconds = "", 0.0
    yield b"retry: 1000\n\n"
    while not context.closing:
        now = context.workspace()
        activity = context.settings.activity() if context.settings.activity else ""
        if sent is None or now.state is not sent.state or activity != sent_activity:
            yield await asyncio.to_thread(_event, sent, now, activity)
            sent, sent_activity, quiet_seconds = now, activity, 0.0
        elif quiet_seconds >= _KEEP_ALIVE_SECONDS:
            yield b":\n\n"
            quiet_seconds = 0.0
        is_read = now.state.scanned and not now.state.unread_bytes
        seconds = _LOOK_SECONDS if is_read else _LOOK_SECONDS_WHILE_READING
        await asyncio.sleep(seconds)
        quiet_seconds += seconds


def _event(sent: Workspace | None, now: Workspace, activity: str) -> bytes:
    return b"data: " + to_json(runs.changes(sent, now, activity)) + b"\n\n"
