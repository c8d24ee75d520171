"""Lists the nodes of a graph, or the variables of a model, that were added, removed or changed."""

import math
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import cache, partial
from typing import Literal

from tfinspect.analysis.compare.pairing import Features, Names, Pairer, stem
from tfinspect.analysis.names import is_optimizer_state, is_training_scope
from tfinspect.analysis.restore.state import is_state
from tfinspect.display.units import shape
from tfinspect.model.graph import Graph, NodeDetails
from tfinspect.model.names import natural_key
from tfinspect.model.restore import Wanted

#: The name of the node that feeds another, and which of its outputs does.
_Input = tuple[str, int]
#: What differs, its value before and its value after.
_Difference = tuple[str, str, str]

#: These attributes differ between two builds of the same model, as do those that begin with `_`.
_INCIDENTAL = frozenset({"shared_name", "debug_name", "token", "seed", "seed2", "config_proto", "container"})
_SHOWN_CHARACTERS = 80
_ROW_ORDER = ("added", "removed", "changed")


@dataclass(frozen=True)
class StructureRow:
    """A node or a variable that differs."""

    #: Its name in the second run, unless it was removed.
    name: str
    name_before: str | None
    change: Literal["added", "removed", "changed"]
    #: What changed about it, or else what it is.
    detail: str


@dataclass(frozen=True)
class StructureChanges:
    """How many nodes or variables each run has, and those that differ."""

    before: int
    after: int
    added: int
    removed: int
    changed: int
    rows: list[StructureRow]


@dataclass(frozen=True)
class VariableChanges(StructureChanges):
    parameters_before: int
    parameters_after: int


class _GraphSide:
    """One of the two graphs, with what the comparison looks up in it."""

    def __init__(self, graph: Graph, read_details: Callable[[Graph, int], NodeDetails]) -> None:
        self.graph = graph
        self.details = cache(partial(read_details, graph))
        self.inputs = _data_inputs(graph)
        self.op_by_name = dict(zip(graph.names, graph.ops, strict=True))

    def features(self, name: str) -> Features:
        node = self.graph.index[name]
        return {(self.graph.ops[node], self.details(node).output_shapes): 1}


def compare_graphs(
    before: Graph, after: Graph, read_details: Callable[[Graph, int], NodeDetails], pairer: Pairer
) -> StructureChanges:
    """Compares nodes by op, device, shape, attributes and inputs. `read_details` decodes one node of a graph."""
    old = _GraphSide(before, read_details)
    new = _GraphSide(after, read_details)
    pairs = pairer.pair(Names(before.names, old.features), Names(after.names, new.features))
    rows = []
    for name, name_before in pairs.items():
        differences = _node_differences(old, new, name, pairs)
        if differences:
            detail = "; ".join(f"{what} {_short(was)} → {_short(now)}" for what, was, now in differences)
            rows.append(StructureRow(name, name_before, "changed", detail))
    rows += _unpaired_rows(pairs, old.op_by_name, new.op_by_name)
    return _sorted_and_counted(rows, len(before.names), len(after.names))


def _node_differences(old: _GraphSide, new: _GraphSide, name: str, pairs: dict[str, str]) -> list[_Difference]:
    """How the node with this name differs from its counterpart before."""
    old_node = old.graph.index[pairs[name]]
    new_node = new.graph.index[name]
    compared = [
        ("op", old.graph.ops[old_node], new.graph.ops[new_node]),
        ("device", old.graph.devices[old_node], new.graph.devices[new_node]),
    ]
    if old.graph.encoded_nodes[old_node] != new.graph.encoded_nodes[new_node]:  # Decoding them is slow.
        compared += _shapes_and_attributes(old.details(old_node), new.details(new_node))
    differences = [(what, was, now) for what, was, now in compared if was != now]

    old_inputs = old.inputs[old_node]
    new_inputs = new.inputs[new_node]
    is_rewired = [(pairs.get(source), slot) for source, slot in new_inputs] != old_inputs
    # Gradients and updates are wired as the model is, and numbered by the order of its variables.
    if is_rewired and not _is_for_training(name):
        differences.append(_input_difference(old_inputs, new_inputs, pairs))
    return differences


def _is_for_training(name: str) -> bool:
    """Whether a node lies in a scope of gradients or of the optimizer."""
    scopes = name.split("/")[:-1]
    return any(is_training_scope(scope) for scope in scopes)


def _data_inputs(graph: Graph) -> list[list[_Input]]:
    """Each node's inputs. Control edges are left out: which there are, and their order, is TensorFlow's own affair."""
    inputs: list[list[_Input]] = [[] for _ in graph.names]
    edges = zip(graph.edge_source.tolist(), graph.edge_target.tolist(), graph.edge_slot.tolist(), strict=True)
    for source, target, slot in edges:
        if slot >= 0:
            inputs[target].append((graph.names[source], slot))
    return inputs


def _input_difference(before: list[_Input], after: list[_Input], pairs: dict[str, str]) -> _Difference:
    """Names the inputs that only one side has, or all of them if only their order changed."""
    shared = set(before).intersection((pairs.get(name), slot) for name, slot in after)
    gone = [(name, slot) for name, slot in before if (name, slot) not in shared]
    come = [(name, slot) for name, slot in after if (pairs.get(name), slot) not in shared]
    if not gone and not come:
        gone, come = before, after
    was = _input_names(gone)
    now = _input_names(come)
    return "inputs", was, "another of that name" if now == was else now


def _input_names(inputs: list[_Input]) -> str:
    return ", ".join(f"{name}:{slot}" if slot else name for name, slot in inputs)


def _shapes_and_attributes(before: NodeDetails, after: NodeDetails) -> list[_Difference]:
    """The output shapes if both are known, and the attributes that differ.

    Attributes are compared without their numbering, because names of functions and a Saver's keys carry that too.
    """
    compared = []
    if before.output_shapes and after.output_shapes:
        compared.append(("shape", ", ".join(before.output_shapes), ", ".join(after.output_shapes)))
    for key in sorted((before.attributes.keys() | after.attributes.keys()) - _INCIDENTAL):
        was = before.attributes.get(key, "")
        now = after.attributes.get(key, "")
        if not key.startswith("_") and stem(was) != stem(now) and (key, was, now) not in compared:
            compared.append((key, was, now))
    return compared


def _short(text: str) -> str:
    if len(text) > _SHOWN_CHARACTERS:
        return f"{text[: _SHOWN_CHARACTERS - 1]}…"
    return text or "none"


def compare_variables(before: Sequence[Wanted], after: Sequence[Wanted], pairer: Pairer) -> VariableChanges:
    """Compares variables by name, type and shape. Their values are left to `ckpt diff`."""
    old = _weights(before)
    new = _weights(after)
    pairs = pairer.pair(Names(old, lambda name: {old[name].shape: 1}), Names(new, lambda name: {new[name].shape: 1}))
    old_texts = _types_and_shapes(old)
    new_texts = _types_and_shapes(new)
    rows = [
        StructureRow(name, name_before, "changed", f"{old_texts[name_before]} → {new_texts[name]}")
        for name, name_before in pairs.items()
        if old_texts[name_before] != new_texts[name]
    ]
    rows += _unpaired_rows(pairs, old_texts, new_texts)
    changes = _sorted_and_counted(rows, len(old), len(new))
    return VariableChanges(**vars(changes), parameters_before=_parameters(old), parameters_after=_parameters(new))


def _weights(variables: Iterable[Wanted]) -> dict[str, Wanted]:
    """The variables by name, without the optimizer's state, which only repeats the changes of the weights."""
    weights = [
        variable
        for variable in variables
        if variable.dtype != "string" and not is_optimizer_state(variable.name, variable.key)
    ]
    by_name = {variable.name: variable for variable in weights}
    if len(by_name) == len(weights):
        return by_name
    # Names repeat where nothing has named the variables, and then their keys say more.
    return {variable.key: variable for variable in weights}


def _types_and_shapes(weights: dict[str, Wanted]) -> dict[str, str]:
    return {name: f"{variable.dtype} {shape(variable.shape)}".strip() for name, variable in weights.items()}


def _parameters(weights: dict[str, Wanted]) -> int:
    """The number of values, as Keras counts them: without step counters, metrics' sums and random generators."""
    shapes = [variable.shape for variable in weights.values() if not is_state(variable)]
    return sum(math.prod(sizes) for sizes in shapes if sizes is not None)


def _unpaired_rows(pairs: dict[str, str], before: dict[str, str], after: dict[str, str]) -> list[StructureRow]:
    """The rows of what was added or removed. `before` and `after` have each name's detail."""
    paired = set(pairs.values())
    added = [StructureRow(name, None, "added", detail) for name, detail in after.items() if name not in pairs]
    removed = [StructureRow(name, name, "removed", detail) for name, detail in before.items() if name not in paired]
    return added + removed


def _sorted_and_counted(rows: list[StructureRow], before: int, after: int) -> StructureChanges:
    """Within each kind of change, the model's own rows come before those of its training."""
    rows = sorted(
        rows, key=lambda row: (_ROW_ORDER.index(row.change), _is_for_training(row.name), natural_key(row.name))
    )
    counts = Counter(row.change for row in rows)
    return StructureChanges(before, after, counts["added"], counts["removed"], counts["changed"], rows)
