"""Tells what a file is from its content."""

import os

from tfinspect.formats import table
from tfinspect.formats.files import open_file
from tfinspect.formats.records import HEADER_BYTES, header_length

EVENTS = "events"
HEAD_BYTES = 4096


def identify(path: str) -> str | None:
    """The format of a file, or None if it is nothing that we read."""
    name = os.path.basename(path)
    with open_file(path) as file:
        head = file.read(0, HEAD_BYTES)
        # The name counts too, so that an event file whose start is damaged or not yet written is still followed.
        if _is_event_file(head) or ".tfevents" in name or name.startswith("tfevents"):
            return EVENTS
        if name.endswith(".index") and table.is_table(file):
            return "bundle"
    return None


def _is_event_file(head: bytes) -> bool:
    length = header_length(head[:HEADER_BYTES])
    return length is not None and b"brain.Event:" in head[HEADER_BYTES : HEADER_BYTES + min(length, 64)]
