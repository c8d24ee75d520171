"""Reads the dump folders of the first tfdbg, the debugger of `Session.run`.

Each call of `run` leaves a metadata file, and beside it a folder for each device. That has the device's graph, and a
file for each tensor, whose path is its op's name: `hidden/MatMul_0_DebugIdentity_1500000000000000`.
"""

import json
import math
import os
import re
from collections import Counter
from collections.abc import Iterator
from typing import Any, NamedTuple

from google.protobuf.message import DecodeError
from tensorboard.compat.proto import event_pb2, graph_pb2

from tfinspect.formats.io import folders
from tfinspect.formats.io.files import open_file
from tfinspect.formats.numerics.recording_builder import RecordingBuilder
from tfinspect.formats.numerics.signatures import DUMP_DEVICE, DUMP_METADATA
from tfinspect.formats.numerics.tfdbg_tensors import (
    UNKNOWN_DTYPE_AND_SHAPE,
    DumpedTensor,
    as_counts,
    health_of_counts,
    whole_tensor,
)
from tfinspect.formats.protobuf.dtypes import dtype_name
from tfinspect.formats.protobuf.tensor_proto import stored_values
from tfinspect.model.columns import Array
from tfinspect.model.numerics import Health, Op, RecordedStep, Recording
from tfinspect.model.problem import InputError, Problem, UnreachableError
from tfinspect.model.source import Source

_TENSOR_FILE = re.compile(
    r"(?P<node>.+)_(?P<slot>\d{1,9})_(?P<debug_op>Debug[A-Za-z0-9]+)_(?P<time_us>\d{1,20})(?:-\d+)?"
)
_TIME_AT_END = re.compile(r"_(\d{1,20})(-\d+)?$")
_GRAPH_FILE = "_tfdbg_graph_"
_SENDS = ("_Send", "_HostSend")
_RECEIVES = ("_Recv", "_HostRecv")
#: The nodes that the debugger and the partitioning put between an op and its recipients.
_PASSES_ON = ("Copy", "CopyHost", *_SENDS)
#: No real graph has more of those in a row, and a damaged one may have a cycle.
_MOST_PASSES = 8
_LONGEST_STEP_NAME = 100

#: NodeDefs, by name.
Nodes = dict[str, Any]


class TensorFile(NamedTuple):
    """The file of one tensor, with what its name says."""

    time_us: int
    node: str
    slot: int
    #: What was dumped: the values for DebugIdentity, and a summary for the others.
    debug_op: str
    path: str

    def read(self) -> tuple[Any, bytes]:
        """Its TensorProto, and the whole file."""
        data = _content(self.path)
        return event_pb2.Event.FromString(data).summary.value[0].tensor, data


def tensor_files(folder: str) -> list[TensorFile]:
    """The tensors' files in a call's folder, in the order that they were computed."""
    files = []
    for path, name in _device_files(folder):
        if found := _TENSOR_FILE.fullmatch(name):
            files.append(TensorFile(int(found["time_us"]), found["node"], int(found["slot"]), found["debug_op"], path))
    return sorted(files)


def load_tfdbg_v1(source: Source) -> Recording:
    """Each call becomes a step, whose number says how many calls with the same fetches came before it."""
    paths = [extent.path for extent in source.extents]
    metadata_files = sorted((path for path in paths if os.path.basename(path).startswith(DUMP_METADATA)), key=_time_us)
    dump = _DumpReader()
    for number, metadata in enumerate(metadata_files):
        following = metadata_files[number + 1] if number + 1 < len(metadata_files) else None
        dump.add_call(metadata, _files_of_call(metadata, following))
    return dump.recording(source.path)


class _DumpReader:
    """Adds the calls of a dump to a recording, one after another."""

    def __init__(self) -> None:
        self._builder = RecordingBuilder("tfdbg")
        self._calls_by_fetches = Counter[str]()
        self._parsed_graphs: dict[str, Nodes] = {}
        self._damaged_files: list[str] = []

    def recording(self, path: str) -> Recording:
        problems = self._builder.problems
        if damaged := self._damaged_files:
            cause = f"{len(damaged):,} of the dump's files, from this one on, are cut or damaged."
            problems.append(Problem(damaged[0], cause, code="damaged", remedy="Copy them again."))
        if not self._builder.row_count:
            remedy = "Record with the debug op DebugIdentity."
            problems.append(Problem(path, "This dump has no tensor's values or health.", remedy=remedy))
        return self._builder.build()

    def add_call(self, metadata: str, files: list[TensorFile]) -> None:
        fetches = _fetches(metadata)
        name = f"run {len(self._builder.steps)}: {fetches}"[:_LONGEST_STEP_NAME]
        self._builder.steps.append(RecordedStep(name, self._calls_by_fetches[fetches]))
        self._calls_by_fetches[fetches] += 1
        self._add_tensors(_without_needless_summaries(files), self._nodes(os.path.dirname(metadata)))

    def _add_tensors(self, files: list[TensorFile], nodes: Nodes) -> None:
        latest_rows: dict[tuple[str, int], int] = {}
        sends = {node.attr["tensor_name"].s: node for node in nodes.values() if node.op in _SENDS}
        for file in files:
            try:
                tensor = _read_tensor(file)
            except UnreachableError:
                raise
            except (DecodeError, InputError, IndexError, ValueError):
                self._damaged_files.append(file.path)
                continue
            if tensor is None:
                continue
            node = nodes.get(file.node)
            producers = [_producer(name, nodes, sends) for name in node.input] if node else []
            inputs = [latest_rows[producer] for producer in producers if producer in latest_rows]
            op = Op(os.fsencode(file.node).decode(errors="backslashreplace"), node.op if node else "")
            row = self._builder.add(op, file.slot, tensor.dtype_and_shape, tensor.health, inputs, tensor.stored_at)
            latest_rows[file.node, file.slot] = row

    def _nodes(self, folder: str) -> Nodes:
        """The nodes of all devices. A graph whose file has its hash in its name is parsed once for all calls."""
        nodes: Nodes = {}
        for path, name in _device_files(folder):
            if not name.startswith(_GRAPH_FILE):
                continue
            key = name.rpartition("_")[0] if "hash" in name else path
            try:
                if key not in self._parsed_graphs:
                    graph = graph_pb2.GraphDef.FromString(event_pb2.Event.FromString(_content(path)).graph_def)
                    self._parsed_graphs[key] = {node.name: node for node in graph.node}
                nodes |= self._parsed_graphs[key]
            except UnreachableError:
                raise
            except (DecodeError, InputError):
                self._damaged_files.append(path)
        return nodes


def _content(path: str) -> bytes:
    with open_file(path) as file:
        return file.read(0, file.size)


def _device_files(folder: str) -> Iterator[tuple[str, str]]:
    """Each file's path, and its name below its device's folder."""
    for name in folders.names_in(folder):
        if name.startswith(DUMP_DEVICE):
            device = os.path.join(folder, name)
            for path in folders.files_below(device):
                yield path, path[len(device) + 1 :].replace(os.sep, "/")


def _time_us(metadata: str) -> int:
    """When a call began, which is in the name of its metadata file."""
    found = _TIME_AT_END.search(metadata)
    return int(found[1]) if found else 0


def _files_of_call(metadata: str, following: str | None) -> list[TensorFile]:
    """The tensors of one call. Calls may share a folder, and a tensor is then of the last call that began before it."""
    folder = os.path.dirname(metadata)
    began_us = _time_us(metadata)
    ended_us = _time_us(following) if following and os.path.dirname(following) == folder else math.inf
    return [file for file in tensor_files(folder) if began_us <= file.time_us < ended_us]


def _fetches(metadata: str) -> str:
    try:
        call = json.loads(event_pb2.Event.FromString(_content(metadata)).log_message.message)
        return ", ".join([*call["output_names"], *call["target_nodes"]])
    except UnreachableError:
        raise
    except (DecodeError, InputError, ValueError, LookupError, TypeError):
        return "unknown"


def _without_needless_summaries(files: list[TensorFile]) -> list[TensorFile]:
    """Leaves out the summary of a tensor whose values were dumped too."""
    whole = {(file.node, file.slot) for file in files if file.debug_op == "DebugIdentity"}
    return [file for file in files if file.debug_op == "DebugIdentity" or (file.node, file.slot) not in whole]


def _producer(input_name: str, nodes: Nodes, sends: dict[bytes, Any]) -> tuple[str, int]:
    """The node and slot that an input really comes from, behind any copies and transfers between devices."""
    for _ in range(_MOST_PASSES):
        node_name, _, slot = input_name.partition(":")
        node = nodes.get(node_name)
        if node and node.op in _RECEIVES:
            node = sends.get(node.attr["tensor_name"].s)
        if not node or node.op not in _PASSES_ON or not node.input:
            break
        input_name = node.input[0]
    return node_name, int(slot) if slot.isdecimal() else 0


def _read_tensor(file: TensorFile) -> DumpedTensor | None:
    """None for a file that says nothing of a tensor's health."""
    tensor, data = file.read()
    if file.debug_op == "DebugIdentity":
        return whole_tensor(tensor, data, file.path, 0)
    numbers = stored_values(tensor, dtype_name(tensor.dtype))
    if file.debug_op == "DebugNanCount":
        return DumpedTensor(UNKNOWN_DTYPE_AND_SHAPE, Health(bool(numbers[0]), nan=as_counts(numbers)[0]))
    if file.debug_op == "DebugNumericSummary":
        return _from_numeric_summary(numbers)
    return None


def _from_numeric_summary(numbers: Array) -> DumpedTensor | None:
    """Reads the output of DebugNumericSummary: eight counts, four statistics, the dtype, the rank and the shape."""
    is_initialised = numbers[0]
    if not is_initialised:
        return None
    _, size, nan, negative_inf, _negative, zeros, _positive, positive_inf = as_counts(numbers[:8])
    low, high, mean, variance = numbers[8:12].tolist()
    dtype, _rank, *shape = as_counts(numbers[12:])
    health = health_of_counts(size, nan, negative_inf, positive_inf, zeros)
    has_finite_values = size > nan + negative_inf + positive_inf
    if has_finite_values:
        health = health._replace(min=low, max=high, mean=mean, std=math.sqrt(abs(variance)))
    return DumpedTensor((dtype_name(dtype), tuple(shape)), health)
