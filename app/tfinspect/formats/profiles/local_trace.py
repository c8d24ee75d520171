"""Reads `local.trace`, the profile of TensorFlow 2.0 and 2.1.

It is a binary Trace message with the same content as a Chrome trace, and so is read into a `RawTrace` too. It calls a
process a device and a thread a resource, and its times are in picoseconds.
"""

from contextlib import suppress
from typing import Any

from google.protobuf.message import DecodeError

from tfinspect.formats.io import text
from tfinspect.formats.io.files import read_extent
from tfinspect.formats.profiles.captures import has_several_hosts
from tfinspect.formats.profiles.raw_trace import RawTrace
from tfinspect.formats.protobuf.schemas import as_text, define
from tfinspect.formats.protobuf.wire_format import fields
from tfinspect.model.profile import Profile
from tfinspect.model.source import Source

_SCHEMA = define(
    "local_trace",
    Trace="repeated DeviceEntry devices = 1; repeated Event trace_events = 4",
    DeviceEntry="uint32 key = 1; Device value = 2",
    Device="bytes name = 1; repeated ResourceEntry resources = 3",
    ResourceEntry="uint64 key = 1; Resource value = 2",
    Resource="bytes name = 1",
    Event="uint32 device_id = 1; uint64 resource_id = 2; bytes name = 3; uint64 timestamp_ps = 9;"
    "uint64 duration_ps = 10; repeated Argument args = 11",
    Argument="bytes key = 1; bytes value = 2",
)


def load_local_trace(source: Source) -> Profile:
    raw = RawTrace()
    for extent in source.extents:
        raw.begin_file(extent.path, has_several_hosts(source))
        trace, is_whole = _parse(text.unpack(read_extent(extent), extent.path))
        if not is_whole:
            raw.builder.note_cut(extent.path)
        _add_trace(raw, trace)
    return raw.build(source)


def _parse(data: bytes) -> tuple[Any, bool]:
    """The Trace message, and whether all of it could be read. If not, it has each device and event that could."""
    with suppress(DecodeError):
        return _SCHEMA.Trace.FromString(data), True
    trace = _SCHEMA.Trace()
    field_start = 0
    for *_, field_end in fields(data):
        with suppress(DecodeError):
            trace.MergeFrom(_SCHEMA.Trace.FromString(data[field_start:field_end]))
        field_start = field_end
    return trace, False


def _add_trace(raw: RawTrace, trace: Any) -> None:
    for device in trace.devices:
        raw.name_process(device.key, as_text(device.value.name))
        for resource in device.value.resources:
            raw.name_thread(device.key, resource.key, as_text(resource.value.name))
    for event in trace.trace_events:
        arguments = {as_text(argument.key): as_text(argument.value) for argument in event.args}
        start_ns = event.timestamp_ps // 1000
        end_ns = (event.timestamp_ps + event.duration_ps) // 1000
        raw.add(event.device_id, event.resource_id, as_text(event.name), "", arguments, start_ns, end_ns - start_ns)
