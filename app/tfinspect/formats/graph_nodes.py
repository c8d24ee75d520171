"""From an encoded GraphDef to a Graph, with the functions of its library."""

import re
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from tfinspect.formats.node_attributes import function_attributes, summarised, weights_of
from tfinspect.formats.schemas import as_text, define
from tfinspect.model.graph import CONSTANTS, CONTROL, VARIABLES, Call, Function, Graph

# Two views of the same bytes: one splits off each node, the other reads all that isn't an attribute.
_SCHEMA = define(
    "graph_nodes",
    Split="repeated bytes node = 1; Library library = 2",
    Library="repeated bytes function = 1",
    SplitFunction="Signature signature = 1; repeated bytes node = 3; map results = 4",
    Signature="bytes name = 1; repeated Named inputs = 2; repeated Named outputs = 3",
    Named="bytes name = 1",
    Nodes="repeated Node node = 1",
    FunctionNodes="repeated Node node = 3",
    Node="string name = 1; string op = 2; repeated string input = 3; string device = 4",
)
_LARGE_NODE_BYTES = 4096
#: A constant of this size, as encoded, is no shape or axis any more.
_WEIGHTS_BYTES = 200
_PLAIN_CALL = re.compile(r"(Stateful|TPU)?PartitionedCall|_?XlaLaunch|BatchFunction")
_FIRST_INPUT = {"While": 0, "StatelessWhile": 0, "If": 1, "StatelessIf": 1, "Case": 1, "StatelessCase": 1}
# Inside a function an output goes by its name. Without the op's definition, these are the known ones after the first.
_LATER_OUTPUTS = {
    "batch_mean": 1, "batch_variance": 2, "reserve_space_1": 3, "reserve_space_2": 4, "reserve_space_3": 5,
    "scale_backprop": 1, "offset_backprop": 2, "backprop": 1, "r1": 1, "idx": 1, "argmax": 1, "output_true": 1,
}  # fmt: skip


def parse_graph(data: bytes) -> Graph:
    split = _SCHEMA.Split.FromString(data)
    parts = [(encoded, _SCHEMA.SplitFunction.FromString(encoded)) for encoded in split.library.function]
    known = {as_text(function.signature.name) for _, function in parts}
    functions = {as_text(function.signature.name): _function(encoded, function, known) for encoded, function in parts}
    return replace(_graph(_SCHEMA.Nodes.FromString(data).node, split.node, known), functions=functions)


def _function(encoded: bytes, split: Any, known: set[str]) -> Function:
    arguments = [_SCHEMA.Node(name=as_text(argument.name), op="_Arg") for argument in split.signature.inputs]
    nodes = [*arguments, *_SCHEMA.FunctionNodes.FromString(encoded).node]
    graph = _graph(nodes, [*(b"" for _ in arguments), *split.node], known)
    returned = (as_text(split.results.get(as_text(output.name), b"")) for output in split.signature.outputs)
    results = tuple((graph.index.get(name, -1), slot) for name, slot in map(_output, returned))
    return Function(graph, len(arguments), results)


def _output(name: str) -> tuple[str, int]:
    """The node and output number in `^node`, `node:1` or, inside a function, `node:output:1`."""
    if name[:1] == "^":
        return name[1:], CONTROL
    producer, _, number = name.rpartition(":")
    if not (producer and number.isdecimal() and len(number) < 10):
        return name, 0
    node, _, output = producer.partition(":")
    return node, _LATER_OUTPUTS.get(output, 0) + int(number)


def _graph(nodes: Sequence[Any], encoded: Sequence[bytes], functions: set[str]) -> Graph:
    names = tuple([node.name for node in nodes])
    index = dict(zip(names, range(len(names)), strict=True))
    shared: dict[str, str] = {}
    ops = tuple([shared.setdefault(op, op) for op in (node.op for node in nodes)])
    devices = tuple([shared.setdefault(device, device) for device in (node.device for node in nodes)])
    if not all(isinstance(text, str) for text in (*shared, *names)):
        raise ValueError("a name is not UTF-8")
    edges: list[int] = []
    dangling = []
    for target, node in enumerate(nodes):
        for name in node.input[:]:
            source, slot = index.get(name), 0
            if source is None:
                name, slot = _output(name if isinstance(name, str) else as_text(name))
                source = index.get(name)
            if source is None:
                dangling.append((target, name))
            else:
                edges += (source, target, slot)
    kept = list(encoded)
    weights = {
        node: weights_of(data)
        for node, (op, data) in enumerate(zip(ops, kept, strict=True))
        if op in VARIABLES or (op in CONSTANTS and len(data) > _WEIGHTS_BYTES + 2 * len(names[node]))
    }
    weights = {node: held for node, held in weights.items() if ops[node] in VARIABLES or "float" in held.dtype}
    calls = _calls(ops, kept, functions) if functions else {}
    kept = [summarised(data) if len(data) > _LARGE_NODE_BYTES else data for data in kept]
    source_column, target_column, slots = np.array(edges, np.int32).reshape(-1, 3).T.copy()
    return Graph(names, ops, devices, source_column, target_column, slots, tuple(kept), tuple(dangling), weights, calls)


def _calls(ops: Sequence[str], encoded: Sequence[bytes], functions: set[str]) -> dict[int, tuple[Call, ...]]:
    calls: dict[int, tuple[Call, ...]] = {}
    plain_ops = set()
    for node, op in enumerate(ops):
        if op in functions:
            calls[node] = (Call(op, "", 0),)
        elif op not in plain_ops:
            if not (named := function_attributes(encoded[node])):
                plain_ops.add(op)
            elif _PLAIN_CALL.fullmatch(op):
                calls[node] = (Call(named[0][1], "", 0),)
            else:
                calls[node] = tuple(
                    Call(name, key.removesuffix("_branch"), _FIRST_INPUT.get(op)) for key, name in named
                )
    known = {node: tuple(call for call in found if call.function in functions) for node, found in calls.items()}
    return {node: found for node, found in known.items() if found}
