"""Reads XPlane files (`*.xplane.pb`), the profile of TensorFlow 2.2 and later, and of JAX.

A capture has one file for each host. A file is an XSpace message, which nests like this:

    plane: the host or one device             xplane_planes.py
        line: one thread or one GPU stream    xplane_lines.py
            event: one op, kernel or call     xplane_events.py
                stat: a named detail of it, such as `tf_op` or `correlation_id`

The result equals that of `XSpace.FromString(data)` and a loop that adds a slice for each event. That would make
millions of Python objects, so the protobuf library only gets the tables of names, and NumPy decodes the events.
"""

import os

from tfinspect.formats.io import text
from tfinspect.formats.io.files import read_extent
from tfinspect.formats.profiles.captures import HostSource, has_several_hosts
from tfinspect.formats.profiles.profile_builder import LATEST_NS, ProfileBuilder
from tfinspect.formats.profiles.xplane_planes import Plane, PlaneReader, parse_plane
from tfinspect.formats.protobuf.schemas import as_text
from tfinspect.formats.protobuf.wire_format import BYTES, fields, whole_fields
from tfinspect.model.problem import Problem
from tfinspect.model.profile import Profile
from tfinspect.model.source import Extent, Source

# Fields of XSpace.
_PLANES, _ERRORS, _WARNINGS = 1, 2, 3
#: Of a cut file we keep the whole events of its last line, which lies two levels down.
_LINE_DEPTH = 2


def load_xplane(source: Source) -> Profile:
    builder = ProfileBuilder()
    for extent in source.extents:
        host = os.path.basename(extent.path).removesuffix(".xplane.pb") if has_several_hosts(source) else ""
        _read_file(builder, extent, host)
    return builder.build_host() if isinstance(source, HostSource) else builder.build()


def _read_file(builder: ProfileBuilder, extent: Extent, host: str) -> None:
    data = text.unpack(read_extent(extent), extent.path)
    is_cut = max((end for *_, end in fields(data)), default=0) != len(data)
    if is_cut:
        data = whole_fields(data, _LINE_DEPTH)

    planes = []
    for number, wire_type, start, end in fields(data):
        if wire_type == BYTES and number == _PLANES:
            planes.append(parse_plane(data, start, end))
        elif wire_type == BYTES and number in (_ERRORS, _WARNINGS):
            builder.problems.append(_profiler_error(extent.path, as_text(data[start:end])))

    capture_start_ns = _capture_start_ns(planes)
    is_damaged = is_cut
    for plane in planes:
        is_whole = PlaneReader(builder, plane, host, capture_start_ns).read()
        is_damaged |= not is_whole
    if is_damaged:
        _note_damage(builder, extent.path, planes)


def _profiler_error(path: str, wording: str) -> Problem:
    """Passes on an error or a warning that the profiler stored in the file, which it does only as text."""
    return Problem(path, f"The profiler reported: {wording}", topic="cupti" if "cupti" in wording.lower() else "")


def _capture_start_ns(planes: list[Plane]) -> int:
    """The wall time at which the capture began, or 0 if the file doesn't say.

    Newer versions count their events' times from there, and only the wall clock puts several hosts on one axis.
    """
    for plane in planes:
        start = plane.stat_values(plane.message.stats).get("profile_start_time")
        if isinstance(start, str) and start.isdecimal():
            return int(start) % LATEST_NS
    return 0


def _note_damage(builder: ProfileBuilder, path: str, planes: list[Plane]) -> None:
    builder.note_cut(path)
    nameless = [plane.name for plane in planes if plane.lines and not plane.message.event_metadata]
    if nameless:
        cause = f"The names of the events in {', '.join(nameless)} were stored after the cut, so only their times show."
        builder.problems.append(Problem(path, cause))
