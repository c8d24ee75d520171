"""Recognises an event file."""

from tfinspect.formats.events.records import HEADER_BYTES, header_length
from tfinspect.formats.probe import Probe

#: The version's text lies this near to the start of the first record.
_VERSION_BYTES = 64


def is_named_as_event_file(name: str) -> bool:
    """Such a file is taken for one without being opened, and so is followed even if its start is damaged."""
    return ".tfevents" in name or name.startswith("tfevents")


def is_event_file(probe: Probe) -> bool:
    """Its first record names a version."""
    length = header_length(probe.head[:HEADER_BYTES])
    return length is not None and b"brain.Event:" in probe.head[HEADER_BYTES:][: min(length, _VERSION_BYTES)]
