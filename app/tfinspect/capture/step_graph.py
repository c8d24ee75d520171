"""The op graph of a function that a step called, with the shapes it was called with and its variables by name.

It is built from the definition that the runtime holds, so it works whether or not the function ran before, and nothing
is traced again.
"""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import tensorflow as tf

from tfinspect.capture import private
from tfinspect.model.names import function_title

_NOT_IN_A_NAME = re.compile(r"^[^A-Za-z0-9.]+|[^A-Za-z0-9_./-]")


@dataclass(frozen=True)
class Argument:
    dtype: Any
    shape: Any
    device: str
    variable: private.VariableFacts | None
    #: None where holding it would keep a batch alive for nothing.
    tensor: Any


@dataclass(frozen=True)
class Call:
    function: str
    arguments: tuple[Argument, ...]
    _kept: tuple[Any, ...] = ()

    @classmethod
    def of(cls, function: str, inputs: Sequence[Any], keep: bool) -> "Call":
        def argument(tensor: Any) -> Argument:
            variable = private.variable_behind(tensor) if tensor.dtype == tf.resource else None
            return Argument(tensor.dtype, tensor.shape, tensor.device, variable, tensor if keep else None)

        return cls(function, tuple(map(argument, inputs)))

    @property
    def title(self) -> str:
        return function_title(self.function)

    def definitions(self) -> tuple[Any, ...]:
        """The function's, and then those of all that it calls."""
        if self._kept:
            return self._kept
        definition = private.function_definition(self.function)
        return definition, *called_functions(definition, set())

    def kept(self) -> "Call":
        """A call whose graph can still be built after the runtime has freed the function."""
        return replace(self, _kept=self.definitions())


@dataclass(frozen=True)
class StepGraph:
    graph: Any
    #: The op that stands for each argument.
    arguments: list[Any]
    outputs: list[Any]
    #: The ops that must run although no output needs them, such as the updates.
    effects: list[Any]
    #: Every node, also those inside the functions that it calls.
    nodes: list[Any]

    def serialized(self) -> bytes:
        return self.graph.as_graph_def(add_shapes=True).SerializeToString()


def build_graph(call: Call) -> StepGraph:
    definition, *called = call.definitions()
    graph_def, tensor_names = private.as_graph_def(definition)
    graph_def.library.function.extend(called)
    nodes = [*definition.node_def, *(node for function in graph_def.library.function for node in function.node_def)]
    fetch = next((node for node in nodes if node.op.startswith("IteratorGetNext")), None)
    others = [item for item in call.arguments if item.dtype == tf.resource and not item.variable]

    by_name = {node.name: node for node in graph_def.node}
    taken, renamed, placed = {name.lower() for name in by_name}, {}, []
    for declared, argument in zip(definition.signature.input_arg, call.arguments, strict=True):
        placed.append(node := by_name[declared.name])
        node.ClearField("attr")
        if argument.variable:
            node.name = renamed[declared.name] = _unique(argument.variable.name or declared.name, taken)
            _declare(node, "VarHandleOp", argument.variable.dtype, argument.variable.shape)
            node.attr["shared_name"].s, node.device = node.name.encode(), argument.device
        elif fetch and len(others) == 1 and argument is others[0]:
            node.op, node.attr["shared_name"].s, node.attr["container"].s = "IteratorV2", b"batches", b""
            for key in ("output_types", "output_shapes"):
                node.attr[key].CopyFrom(fetch.attr[key])
        else:
            _declare(node, "Placeholder", argument.dtype, argument.shape)

    def current(name: str) -> str:
        mark, bare = ("^", name[1:]) if name.startswith("^") else ("", name)
        producer, colon, slot = bare.partition(":")
        return f"{mark}{renamed.get(producer, producer)}{colon}{slot}"

    for node in graph_def.node:
        node.input[:] = map(current, list(node.input))
        node.attr.pop("_class", None)  # Colocation, by the old names.
    with tf.Graph().as_default() as graph:
        tf.graph_util.import_graph_def(graph_def, name="")
    results = (tensor_names[definition.ret[output.name]] for output in definition.signature.output_arg)
    return StepGraph(
        graph,
        [graph.get_operation_by_name(node.name) for node in placed],
        [graph.get_tensor_by_name(current(name)) for name in results],
        [graph.get_operation_by_name(name) for name in definition.control_ret.values()],
        nodes,
    )


def called_functions(definition: Any, seen: set[str]) -> Iterator[Any]:
    values = (value for node in definition.node_def for value in node.attr.values())
    for name in sorted({function.name for value in values for function in (value.func, *value.list.func)} - {""}):
        if name not in seen:
            seen.add(name)
            yield (called := private.function_definition(name))
            yield from called_functions(called, seen)


def _declare(node: Any, op_type: str, dtype: Any, shape: Any) -> None:
    node.op, node.attr["dtype"].type = op_type, dtype.as_datatype_enum
    node.attr["shape"].shape.CopyFrom(shape.as_proto())


def _unique(wanted: str, taken: set[str]) -> str:
    name = base = _NOT_IN_A_NAME.sub("", wanted) or "variable"
    number = 0
    while name.lower() in taken:  # TensorFlow ignores case when it makes names unique.
        number += 1
        name = f"{base}_{number}"
    taken.add(name.lower())
    return name
