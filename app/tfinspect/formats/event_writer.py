"""Writes a standard event file without running a TensorFlow op, which could disturb the training around it."""

import os
import socket
import struct
import time
from contextlib import suppress
from typing import Any

from tensorboard.compat.proto import config_pb2, event_pb2, types_pb2

from tfinspect.formats.crc import crc32c, mask

#: The file that each process has begun in each folder. It goes on there, however many loops it records.
_begun: dict[tuple[int, str], str] = {}
#: A process that is killed loses the scalars of at most this long.
_GATHER_SECONDS = 0.1


class EventWriter:
    """Hands events to the system at once, but for the scalars of quick steps: those go together, which is cheaper."""

    def __init__(self, folder: str) -> None:
        os.makedirs(folder, exist_ok=True)
        if not os.path.exists(path := _begun.get((os.getpid(), folder), "")):
            name = f"events.out.tfevents.{int(time.time())}.{socket.gethostname()}.{os.getpid()}.tfinspect"
            path = _begun[os.getpid(), folder] = os.path.join(folder, name)
        self._file = open(path, "ab")  # noqa: SIM115
        self._gathered: list[tuple[float, int, dict[str, float]]] = []
        self._due = 0.0
        if not self._file.tell():
            self._write(event_pb2.Event(file_version="brain.Event:2"))

    def scalars(self, step: int, values: dict[str, float]) -> None:
        self._gathered.append((time.time(), step, values))
        if (now := time.monotonic()) >= self._due:
            self._due = now + _GATHER_SECONDS
            self._write()

    def graph(self, graph_def: bytes) -> None:
        self._write(event_pb2.Event(graph_def=graph_def))

    def function_graph(self, tag: str, graph_def: bytes) -> None:
        """A graph with a name, in the form of `tf.summary.trace_export`."""
        metadata, event = config_pb2.RunMetadata(), event_pb2.Event()
        metadata.function_graphs.add().pre_optimization_graph.ParseFromString(graph_def)
        tensor = {"dtype": types_pb2.DT_STRING, "string_val": [metadata.SerializeToString()], "tensor_shape": {}}
        plugin = {"plugin_name": "graph_run_metadata_graph", "content": b"1"}
        event.summary.value.add(tag=tag, tensor=tensor, metadata={"plugin_data": plugin})
        self._write(event)

    def run_metadata(self, tag: str, step: int, metadata: bytes) -> None:
        self._write(event_pb2.Event(step=step, tagged_run_metadata={"tag": tag, "run_metadata": metadata}))

    def close(self) -> None:
        with suppress(OSError), self._file:  # A full disk has been reported already, or only costs the last scalars.
            self._write()

    def _write(self, event: Any = None) -> None:
        """The scalars that were gathered, and then this event."""
        gathered, self._gathered = self._gathered, []
        events = [_scalar_event(*scalars) for scalars in gathered]
        if event is not None:
            event.wall_time = time.time()
            events.append(event)
        if events:
            self._file.write(b"".join(map(_record, events)))
            self._file.flush()


def _scalar_event(wall_time: float, step: int, values: dict[str, float]) -> Any:
    event = event_pb2.Event(wall_time=wall_time, step=step)
    for tag, value in values.items():
        event.summary.value.add(tag=tag, simple_value=value)
    return event


def _record(event: Any) -> bytes:
    data = event.SerializeToString()
    length = struct.pack("<Q", len(data))
    return length + struct.pack("<I", mask(crc32c(length))) + data + struct.pack("<I", mask(crc32c(data)))
