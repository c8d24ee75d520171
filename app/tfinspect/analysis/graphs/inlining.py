"""Puts each function's body where it is called, so that calls and control flow open like any other scope."""

from collections import defaultdict, deque
from dataclasses import dataclass, field, replace

import numpy as np

from tfinspect.model.graph import CONTROL, Call, Function, Graph, Weights
from tfinspect.model.limits import MOST_CALLS
from tfinspect.model.names import function_title
from tfinspect.model.problem import Problem

MOST_NODES, _MOST_OPENED = 1_000_000, 50_000
_PASSES_ON = frozenset({"Identity", "NoOp", "_Arg"})
Output = tuple[int, int]


@dataclass(frozen=True)
class Inlined:
    graph: Graph
    #: For the scope that each call became, the function's name.
    titles: dict[str, str] = field(default_factory=dict)
    #: The name within its function of each node that came from one.
    local_names: dict[int, str] = field(default_factory=dict)


def inline(graph: Graph) -> Inlined:
    return _Inliner(graph).result() if graph.calls else Inlined(graph)


def _only_wraps(function: Function) -> bool:
    """A SavedModel's signature is a call of a call of the model."""
    graph = function.graph
    working = [node for node, op in enumerate(graph.ops) if op not in _PASSES_ON]
    return len(working) == 1 and working[0] in graph.calls and not graph.calls[working[0]][0].part


class _Inliner:
    """Copies every body, and then wires the edges past the calls and arguments, which are dropped."""

    def __init__(self, top: Graph) -> None:
        self._top = top
        self._names: list[str] = []
        self._parts: list[tuple[Graph, int]] = []
        self._result_edges: list[tuple[int, int, int]] = []
        self._stands_for: dict[Output, Output] = {}
        self._entries: dict[int, int] = {}
        self._dropped: set[int] = set()
        self._titles: dict[str, str] = {}
        self._left_closed = 0
        #: Each call that is yet to be opened: its node, its inputs, and the functions that it lies inside.
        self._waiting: deque[tuple[int, tuple[Call, ...], list[Output], frozenset[str]]] = deque()
        self._copy(top, list(top.names), frozenset())
        while self._waiting:
            node, calls, inputs, within = self._waiting.popleft()
            for call in calls:
                self._open(node, call, inputs, within)

    def _copy(self, graph: Graph, names: list[str], within: frozenset[str]) -> int:
        first = len(self._names)
        self._names += names
        self._parts.append((graph, first))
        inputs = defaultdict(list)
        feeding = np.isin(graph.edge_target, list(graph.calls)) & (graph.edge_slot != CONTROL)
        for edge in np.flatnonzero(feeding).tolist():
            inputs[int(graph.edge_target[edge])].append(
                (first + int(graph.edge_source[edge]), int(graph.edge_slot[edge]))
            )
        self._waiting += ((first + node, calls, inputs[node], within) for node, calls in graph.calls.items())
        return first

    def _open(self, node: int, call: Call, inputs: list[Output], within: frozenset[str]) -> None:
        function = self._top.functions[call.function]
        body = function.graph
        is_full = len(self._names) + len(body.names) > MOST_NODES or len(self._parts) > _MOST_OPENED
        if call.function in within or is_full or len(within) == MOST_CALLS:
            self._left_closed += call.function not in within
            return
        if len(body.names) == function.arguments and not call.part:
            return
        scope = "/".join(filter(None, (self._names[node], call.part)))
        self._titles[f"{scope}/"] = function_title(call.function).strip("_") or call.function
        wraps = _only_wraps(function)
        names = [scope if wraps and inner in body.calls else f"{scope}/{name}" for inner, name in enumerate(body.names)]
        first = self._copy(body, names, within | {call.function})
        if call.first_input is not None:
            for argument, given in zip(range(function.arguments), inputs[call.first_input :], strict=False):
                self._bypass(first + argument, [given])
        if wraps:
            for source, target, slot in zip(
                *(c.tolist() for c in (body.edge_source, body.edge_target, body.edge_slot)), strict=True
            ):
                if body.ops[target] in _PASSES_ON and first + target not in self._dropped:
                    self._bypass(first + target, [(first + source, slot)])
        results = [(first + producer, slot) if producer >= 0 else (-1, 0) for producer, slot in function.results]
        if call.part:
            # A loop hands most of its arguments back unchanged, which says nothing.
            made = (result for result in results if result[0] >= first + function.arguments)
            self._result_edges += [(producer, node, slot) for producer, slot in made]
        else:
            self._bypass(node, results)
            # A control edge waits for the body's end, or holds up its beginning.
            working = [
                first + inner
                for inner, op in enumerate(body.ops)
                if op not in ("_Arg", "Const") and first + inner not in self._dropped
            ]
            if working:
                self._stands_for[node, CONTROL], self._entries[node] = (working[-1], CONTROL), working[0]

    def _bypass(self, node: int, outputs: list[Output]) -> None:
        self._dropped.add(node)
        self._stands_for |= {(node, slot): output for slot, output in enumerate(outputs)}

    def _resolve(self, node: int, slot: int) -> Output:
        is_control, seen = False, set()
        while node in self._dropped:
            is_control |= slot == CONTROL
            if (node, slot) in seen:
                return -1, 0
            seen.add((node, slot))
            node, slot = self._stands_for.get((node, slot)) or self._stands_for.get((node, max(slot, 0)), (-1, 0))
        return node, CONTROL if is_control else slot

    def result(self) -> Inlined:
        kept = np.ones(len(self._names) + 1, bool)
        kept[[*self._dropped, -1]] = False
        tables = [
            np.column_stack([g.edge_source + first, g.edge_target + first, g.edge_slot]) for g, first in self._parts
        ]
        edges = np.concatenate([*tables, np.array(self._result_edges, np.int32).reshape(-1, 3)])
        for row in np.flatnonzero(~kept[edges[:, 1]] & (edges[:, 2] == CONTROL)).tolist():
            while edges[row, 1] in self._entries:
                edges[row, 1] = self._entries[edges[row, 1]]
        edges = edges[kept[edges[:, 1]]]
        for row in np.flatnonzero(~kept[edges[:, 0]]).tolist():
            edges[row, ::2] = self._resolve(*edges[row, ::2].tolist())
        edges = edges[kept[edges[:, 0]]]
        number, nodes = (np.cumsum(kept) - 1).astype(np.int32), np.flatnonzero(kept).tolist()

        def column(name: str) -> tuple:  # type: ignore[type-arg]
            values = [value for graph, _ in self._parts for value in getattr(graph, name)]
            return tuple(values[node] for node in nodes)

        weights: dict[int, Weights] = {}
        for graph, first in self._parts:
            weights |= {int(number[first + node]): held for node, held in graph.weights.items()}
        message = (
            f"{self._left_closed:,} calls stay closed: opening them would make over {MOST_NODES:,} nodes or "
            f"{_MOST_OPENED:,} bodies, or go over {MOST_CALLS} calls deep."
        )
        graph = replace(
            self._top,
            names=_distinct([self._names[node] for node in nodes]),
            ops=column("ops"),
            devices=column("devices"),
            edge_source=number[edges[:, 0]],
            edge_target=number[edges[:, 1]],
            edge_slot=edges[:, 2].copy(),
            encoded_nodes=column("encoded_nodes"),
            dangling_inputs=tuple((int(number[node]), name) for node, name in self._top.dangling_inputs if kept[node]),
            weights=weights,
            calls={},
            functions={},
            restore_lists={},
            problems=self._top.problems + ((Problem("", message, "note"),) if self._left_closed else ()),
        )
        local = enumerate(column("names"))
        return Inlined(graph, self._titles, {node: name for node, name in local if nodes[node] >= len(self._top.names)})


def _distinct(names: list[str]) -> tuple[str, ...]:
    uses: defaultdict[str, int] = defaultdict(int)
    for index, name in enumerate(names):
        uses[name] += 1
        names[index] = name if uses[name] == 1 else f"{name}~{uses[name]}"
    return tuple(names)
