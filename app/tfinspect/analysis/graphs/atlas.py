"""A graph as it is browsed: one level at a time, each the inside of a scope or of a fold."""

import math
import threading
import zlib
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property
from itertools import count

import numpy as np

from tfinspect.analysis.graphs.folding import Box, Wiring, attach_helpers, fold
from tfinspect.analysis.graphs.inlining import Inlined, inline
from tfinspect.analysis.graphs.node_names import NodeNames
from tfinspect.analysis.graphs.purposes import Purpose, find_purposes
from tfinspect.analysis.graphs.scopes import Hierarchy, Scope, build_hierarchy
from tfinspect.analysis.graphs.walks import Adjacency
from tfinspect.model.columns import Array
from tfinspect.model.graph import CONSTANTS, CONTROL, Graph

_REASONS = {
    Purpose.TRAINING: "It belongs to the gradients or the optimizer, which touch every layer",
    Purpose.INITIALISER: "It initialises variables",
    Purpose.SUMMARY: "It writes summaries",
    Purpose.SAVER: "It saves or restores variables",
}


@dataclass(frozen=True)
class Level:
    id: str
    parent: str | None
    boxes: list[Box]
    #: The first rank of each of the scope's children, and the position of the box that holds that child, or -1.
    bounds: Array
    box_of_child: Array

    def box_of(self, ranks: Array) -> Array:
        """For each rank, the position of its box, or -1 if it lies outside this level."""
        by_rank = np.repeat(np.concatenate([[-1], self.box_of_child, [-1]]), [1, *np.diff(self.bounds).tolist(), 1])
        return by_rank.take(ranks - (self.bounds[0] - 1), mode="clip")

    def sums(self, by_rank: Array) -> Array:
        """Each box's sum of a value that is given for every rank."""
        totals = np.zeros((len(self.boxes), *by_rank.shape[1:]), by_rank.dtype)
        if self.boxes:
            children = np.add.reduceat(by_rank[self.bounds[0] : self.bounds[-1]], self.bounds[:-1] - self.bounds[0])
            np.add.at(totals, self.box_of_child[self.box_of_child >= 0], children[self.box_of_child >= 0])
        return totals


@dataclass(frozen=True)
class Links:
    """One row for all edges from one box to another. `sample` is one of them, a data edge if there is any."""

    source: Array
    target: Array
    data_edges: Array
    control_edges: Array
    sample: Array
    #: The edges that are in a link, and that link.
    edges: Array
    link_of_edge: Array


def join_edges(graph: Graph, edges: Array, source: Array, target: Array) -> Links:
    order = np.argsort(graph.edge_slot[edges] == CONTROL, kind="stable")
    edges, source, target = edges[order], source[order], target[order]
    _, first, link, counts = np.unique(
        source << 32 | target, return_index=True, return_inverse=True, return_counts=True
    )
    controls = np.bincount(link[graph.edge_slot[edges] == CONTROL], minlength=len(counts))
    return Links(source[first], target[first], counts - controls, controls, edges[first], edges, link)


@dataclass(frozen=True)
class Atlas:
    inlined: Inlined
    hierarchy: Hierarchy
    #: By rank.
    purposes: Array
    #: The ranks of each edge's ends.
    edge_ranks: tuple[Array, Array]
    _levels: dict[str, Level] = field(default_factory=dict)
    _lock: threading.Lock = field(default_factory=threading.Lock)

    @classmethod
    def of(cls, stored: Graph) -> "Atlas":
        inlined = inline(stored)
        graph, hierarchy = inlined.graph, build_hierarchy(inlined.graph)
        ranks = hierarchy.rank[graph.edge_source], hierarchy.rank[graph.edge_target]
        return cls(inlined, hierarchy, find_purposes(graph, hierarchy, inlined.titles)[hierarchy.by_rank], ranks)

    @property
    def graph(self) -> Graph:
        return self.inlined.graph

    @cached_property
    def names(self) -> NodeNames:
        return NodeNames(self.inlined, self.hierarchy)

    @cached_property
    def inputs(self) -> Adjacency:
        return Adjacency(len(self.graph.names), self.graph.edge_target, self.graph.edge_source)

    @cached_property
    def recipients(self) -> Adjacency:
        return Adjacency(len(self.graph.names), self.graph.edge_source, self.graph.edge_target)

    @cached_property
    def parameters(self) -> Array:
        """A row for each of the model's weights: its rank, the rank of its first use, and its number of values.

        A function's variables lie outside the layers that use them, so they count in both places.
        """
        rank, is_own = self.hierarchy.rank, self.purposes <= Purpose.STATE
        source, target = self.edge_ranks
        used = np.flatnonzero(is_own[target] & (self.purposes[source] == Purpose.STATE))
        use = np.arange(len(rank))
        for wanted in (used[::-1], used[self.purposes[target[used]] == Purpose.MODEL][::-1]):
            use[source[wanted]] = target[wanted]
        sizes = {
            rank[node]: math.prod(held.shape) for node, held in self.graph.weights.items() if held.shape is not None
        }
        rows = [
            (own, use[own] if self.purposes[use[own]] == Purpose.MODEL else use[use[own]], size)
            for own, size in sizes.items()
        ]
        table = np.array(rows, np.float64).reshape(-1, 3)
        return table[is_own[table[:, 0].astype(np.int64)]]

    def parameters_in(self, place: Callable[[Array], Array], places: int) -> Array:
        """The number of parameters in each of some places. `place` gives each rank's, or -1."""
        own, use = (place(self.parameters[:, column].astype(np.int64)) for column in (0, 1))
        where, sizes = np.concatenate([own, np.where(use == own, -1, use)]), np.tile(self.parameters[:, 2], 2)
        return np.bincount(where + 1, sizes, places + 1)[1:]

    @cached_property
    def structure(self) -> Array:
        """By rank, numbers whose sum is the same for two scopes if they hold the same ops."""
        codes = {op: zlib.crc32(op.encode()) for op in set(self.graph.ops)}
        return np.array([codes[op] for op in self.graph.ops], np.int64)[self.hierarchy.by_rank]

    def level(self, level_id: str) -> Level | None:
        """A scope's id, or a fold's: its scope's id with `#` and a number."""
        if scope := self.hierarchy.scopes.get(level_id[: level_id.rfind("/") + 1]):
            with self._lock:
                if scope.id not in self._levels:
                    self._levels.update(self._fold(scope))
        return self._levels.get(level_id)

    def nodes_of(self, level: Level) -> Array:
        ranks = np.arange(level.bounds[0], level.bounds[-1])
        return self.hierarchy.by_rank[ranks[level.box_of(ranks) >= 0]]

    def path_to(self, box_id: str, scope_id: str | None) -> list[Level]:
        """The levels from the top down to the one in which a box is drawn. `scope_id` is the scope that holds it."""
        path = []
        while scope_id is not None:
            self.level(scope_id)
            level = self._levels[self._levels_holding(scope_id)[box_id]]
            path.append(level)
            box_id, scope_id = level.id, scope_id if level.id != scope_id else self.hierarchy.scopes[scope_id].parent
        return path[::-1]

    def path_of(self, level: Level) -> list[Level]:
        scope = self.hierarchy.scopes.get(level.id)
        return self.path_to(level.id, scope.parent if scope else level.id[: level.id.rfind("/") + 1])

    def _levels_holding(self, scope_id: str) -> dict[str, str]:
        holding, pending = dict[str, str](), [self._levels[scope_id]]
        for level in pending:
            holding |= {box.id: level.id for box in level.boxes}
            pending += [self._levels[box.id] for box in level.boxes if box.inside]
        return holding

    def links(self, level: Level) -> Links:
        source, target = (level.box_of(ranks) for ranks in self.edge_ranks)
        edges = np.flatnonzero((source >= 0) & (target >= 0) & (source != target))
        return join_edges(self.graph, edges, source[edges], target[edges])

    def aside(self, level: Level, links: Links) -> dict[int, str]:
        """The boxes that leave the main graph unless the user says otherwise, and why."""
        main = np.array([not box.is_auxiliary for box in level.boxes], bool)
        reasons = {
            index: _REASONS[box.purpose] for index, box in enumerate(level.boxes) if main.any() and not main[index]
        }
        main |= not main.any()
        inside = main[links.source] & main[links.target]
        counted = main & np.array([box.kind != "constant" for box in level.boxes], bool)
        inside &= counted[links.source]
        outputs, inputs = (np.bincount(end[inside], minlength=len(main)) for end in (links.source, links.target))
        if np.count_nonzero(counted) >= 10:
            # Where many links meet and lead on, as at a concat, is part of the model's shape.
            degree = np.where(outputs > 0, outputs, inputs)
            if level.id:  # Further in, what looks like an end leads on outside, and a scope is a layer.
                may_move = (
                    box.op == "NoOp" or (box.op and out > 0) for box, out in zip(level.boxes, outputs, strict=True)
                )
                degree *= np.fromiter(map(bool, may_move), bool)
            hubs = np.flatnonzero(degree >= max(8, 4 * np.median((inputs + outputs)[counted])))
            reasons |= {index: f"It has links to {degree[index]:,} boxes" for index in hubs.tolist()}
        for index, box in enumerate(level.boxes):
            if index in reasons:
                reasons |= {level.boxes.index(helper): reasons[index] for helper in box.helpers}
        return reasons

    def _fold(self, scope: Scope) -> dict[str, Level]:
        bounds = self.hierarchy.bounds(scope)
        children = list(map(self._box, scope.children, count(), self._purposes_of_children(bounds)))
        links = self.links(Level(scope.id, scope.parent, children, bounds, np.arange(len(children))))
        wiring = Wiring(len(children), links.source, links.target)
        # Inside an auxiliary scope, what it is there for is the main graph.
        if children and all(box.is_auxiliary or box.kind == "constant" for box in children):
            usual = Counter(box.purpose for box in children if box.is_auxiliary).most_common(1)
            for box in children:
                box.purpose = Purpose.MODEL if usual and box.purpose == usual[0][0] else box.purpose
        within = "function" if not scope.id or scope.id in self.inlined.titles else "scope"
        levels, pending = {}, [(scope.id, scope.parent, within, attach_helpers(children, wiring))]
        for level_id, parent, kind, inside in pending:
            boxes = [part for box in fold(inside, wiring, kind) for part in (*box.helpers, box)]
            for box in boxes:
                if box.inside:
                    box.id = f"{scope.id}#{len(pending)}"
                    pending.append((box.id, level_id, box.kind, box.inside))
            levels[level_id] = Level(level_id, parent, boxes, bounds, wiring.positions(boxes, with_helpers=False))
        return levels

    def _purposes_of_children(self, bounds: Array) -> list[Purpose]:
        """The model's if any of it is; else a variable; else what most of it is for."""
        child = np.repeat(np.arange(len(bounds) - 1), np.diff(bounds))
        cells = child * len(Purpose) + self.purposes[bounds[0] : bounds[-1]]
        counts = np.bincount(cells, minlength=(len(bounds) - 1) * len(Purpose)).reshape(-1, len(Purpose))
        auxiliary = counts[:, Purpose.TRAINING :]
        tests = [counts[:, Purpose.MODEL] > 0, counts[:, Purpose.STATE] > 0, auxiliary.any(axis=1)]
        choices = [Purpose.MODEL, Purpose.STATE, Purpose.TRAINING + auxiliary.argmax(axis=1)]
        return list(map(Purpose, np.select(tests, choices, Purpose.CONSTANT).tolist()))

    def _box(self, child: str | int, position: int, purpose: Purpose) -> Box:
        if isinstance(child, str):
            return Box("scope", self.hierarchy.scopes[child].label, purpose, [position], child)
        name, op = self.graph.names[child], self.graph.ops[child]
        return Box("constant" if op in CONSTANTS else "op", name.rpartition("/")[2], purpose, [position], name, op)
