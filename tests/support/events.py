"""Event files made byte by byte, for the tests that cut, damage and append to them."""

import struct

import google_crc32c
from tensorboard.compat.proto import event_pb2

from tfinspect.logdir.library import Library
from tfinspect.logdir.roots import parse_roots

NAME = "events.out.tfevents.1700000000.host"


def masked_crc(data):
    crc = google_crc32c.value(data)
    return struct.pack("<I", ((crc >> 15 | crc << 17) + 0xA282EAD8) & 0xFFFFFFFF)


def record(data):
    length = struct.pack("<Q", len(data))
    return length + masked_crc(length) + data + masked_crc(data)


def event(**fields):
    return record(event_pb2.Event(**fields).SerializeToString())


def header(wall_time=1.7e9):
    return event(wall_time=wall_time, file_version="brain.Event:2")


def scalars(steps, tag="loss", value=float, wall_time=1.7e9):
    return b"".join(
        event(wall_time=wall_time + step, step=step, summary={"value": [{"tag": tag, "simple_value": value(step)}]})
        for step in steps
    )


def write(path, data, mode="wb"):
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open(mode) as file:
        file.write(data)
    return path


def append(path, data):
    write(path, data, "ab")


def refresh(library):
    library.scan()
    library.read_events()
    return library.state


def open_library(*paths):
    library = Library(parse_roots([str(path) for path in paths]))
    refresh(library)
    return library


def only_run(path):
    (run,) = open_library(path).state.runs.values()
    return run
