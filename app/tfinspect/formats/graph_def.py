"""Graphs: GraphDef on its own and inside the messages that carry one, and Keras's layer graph."""

import json
from collections.abc import Sequence
from typing import Any

import numpy as np
from tensorboard.compat.proto import config_pb2, graph_pb2, meta_graph_pb2, node_def_pb2

from tfinspect.formats.dtypes import dtype_name
from tfinspect.formats.events import load_content
from tfinspect.formats.keras_config import parse_layers
from tfinspect.formats.schemas import as_text
from tfinspect.formats.tensor_proto import leading_values, shape_text
from tfinspect.model.graph import CONTROL, Graph, NodeDetails
from tfinspect.model.source import Source

_SHOWN_VALUES = 12
_SHOWN_CHARACTERS = 2000
_LARGE_NODE_BYTES = 4096


def load_event_graph(source: Source) -> Graph:
    return _graph(graph_pb2.GraphDef.FromString(load_content(source.extents[0])).node)


def load_event_meta_graph(source: Source) -> Graph:
    return _graph(meta_graph_pb2.MetaGraphDef.FromString(load_content(source.extents[0])).graph_def.node)


def load_event_function_graph(source: Source) -> Graph:
    """What `tf.summary.trace_export` writes: a graph for each function that ran. Several get a scope each."""
    functions = config_pb2.RunMetadata.FromString(load_content(source.extents[0])).function_graphs
    graphs = [function.pre_optimization_graph for function in functions if function.pre_optimization_graph.node]
    # Each eager op that ran meanwhile is there too, as a function of that one op.
    graphs = [graph for graph in graphs if sum(node.op[:1] != "_" for node in graph.node) > 1] or graphs
    if len(graphs) > 1:
        for number, graph in enumerate(graphs, 1):
            scope = f"function_{number}/"
            for node in graph.node:
                node.name = scope + node.name
                node.input[:] = [f"^{scope}{name[1:]}" if name[:1] == "^" else scope + name for name in node.input]
    return _graph([node for graph in graphs for node in graph.node])


def load_event_keras_model(source: Source) -> Graph:
    nodes = []
    for layer in parse_layers(load_content(source.extents[0])):
        node = node_def_pb2.NodeDef(name=layer.name, op=layer.class_name, input=layer.inputs)
        for key, value in layer.settings.items():
            if key != "name" and value is not None:
                node.attr[key].placeholder = _keras_setting(value)  # The one attribute type that is shown unquoted.
        nodes.append(node)
    return _graph(nodes)


def _keras_setting(value: Any) -> str:
    if isinstance(value, dict) and "class_name" in value and isinstance(value.get("config"), dict):
        arguments = (f"{key}={_keras_setting(item)}" for key, item in value["config"].items() if item is not None)
        return f"{value['class_name']}({', '.join(arguments)})"
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)


def _graph(nodes: Sequence[Any]) -> Graph:
    names = tuple(node.name for node in nodes)
    index = {name: number for number, name in enumerate(names)}
    edges: list[int] = []
    dangling = []
    for target, node in enumerate(nodes):
        for name in node.input:
            slot = 0
            if name[:1] == "^":
                name, slot = name[1:], CONTROL
            elif name not in index:
                producer, _, number = name.rpartition(":")
                if number.isdecimal() and len(number) < 10:
                    name, slot = producer, int(number)
            if name in index:
                edges += (index[name], target, slot)
            else:
                dangling.append((target, name))
    source, target_column, slots = np.array(edges, np.int32).reshape(-1, 3).T.copy()
    shared: dict[str, str] = {}
    return Graph(
        names,
        tuple(shared.setdefault(node.op, node.op) for node in nodes),
        tuple(shared.setdefault(node.device, node.device) for node in nodes),
        source,
        target_column,
        slots,
        tuple(map(_encode, nodes)),
        tuple(dangling),
    )


def _encode(node: Any) -> bytes:
    """A node as it is kept in memory: a large constant is replaced by the text that would be shown for it."""
    data = node.SerializeToString()
    if len(data) <= _LARGE_NODE_BYTES:
        return data
    for value in node.attr.values():
        if value.WhichOneof("value") in ("tensor", "s"):
            value.placeholder = _attribute_text(value)
    return node.SerializeToString()


def node_details(graph: Graph, node: int) -> NodeDetails:
    attributes = node_def_pb2.NodeDef.FromString(graph.encoded_nodes[node]).attr
    shapes = attributes["_output_shapes"].list.shape if "_output_shapes" in attributes else []
    return NodeDetails(
        {key: _attribute_text(attributes[key]) for key in sorted(attributes) if key != "_output_shapes"},
        tuple(map(shape_text, shapes)),
    )


def _tensor_text(tensor: Any) -> str:
    values = leading_values(tensor, _SHOWN_VALUES + 1)
    shown = [json.dumps(v, ensure_ascii=False) if isinstance(v, str) else str(v) for v in values[:_SHOWN_VALUES]]
    text = ", ".join(shown + ["…"] * (len(values) > _SHOWN_VALUES))
    return f"{dtype_name(tensor.dtype)}{shape_text(tensor.tensor_shape)}" + (f" = {text}" if text else "")


_ITEM_TEXT: dict[str, Any] = {
    "s": lambda value: json.dumps(as_text(value), ensure_ascii=False),
    "i": str,
    "f": lambda value: str(np.float32(value)),
    "b": lambda value: str(value).lower(),
    "type": dtype_name,
    "shape": shape_text,
    "tensor": _tensor_text,
    "func": lambda value: value.name,
    "placeholder": str,
}


def _attribute_text(value: Any) -> str:
    kind = value.WhichOneof("value")
    if kind == "list":
        items = (_ITEM_TEXT[field.name](item) for field, items in value.list.ListFields() for item in items)
        text = f"[{', '.join(items)}]"
    else:
        text = _ITEM_TEXT[kind](getattr(value, kind)) if kind else ""
    if len(text) > _SHOWN_CHARACTERS:
        return f"{text[: _SHOWN_CHARACTERS - 40]}… ({len(text):,} characters)"
    return text
