"""Finds in a graph what a profile, a checkpoint or a user calls by another name.

The node `StatefulPartitionedCall/dense/MatMul` may be asked for as `dense/MatMul`, its name within its function; as
`dense/MatMul:0`, its output; or by the name of the op that Grappler rewrote it to.
"""

from functools import cached_property
from typing import NamedTuple

from tfinspect.analysis.graphs.inlining import InlinedGraph
from tfinspect.analysis.graphs.scopes import TOP, ScopeTree
from tfinspect.analysis.names import Placer, before_rewriting, within_function, without_call_numbers, without_suffixes

#: Of a name with more parts than this, only the first are tried as a scope.
_DEEPEST_SCOPE = 50


class NodeMatch(NamedTuple):
    node: int
    #: False if the name is not the node's own, but that of an op which came from it.
    exact: bool


def node_in_input(name: str) -> str:
    """The node's name in `^node` or `node:0`, which is how a node is written as another's input."""
    return name.removeprefix("^").partition(":")[0]


class NodeNames:
    """Looks up the nodes and scopes of one graph."""

    def __init__(self, inlined: InlinedGraph, tree: ScopeTree) -> None:
        self._inlined = inlined
        self._index = inlined.graph.index
        self._scopes = tree.scopes

    def node(self, name: str, layer: str = "") -> NodeMatch | None:
        """The node of this name; else the one that it was rewritten from; else, in a graph of layers, its `layer`."""
        node = self._by_any_spelling(name)
        if node is not None:
            return NodeMatch(node, exact=True)
        original = before_rewriting(name)
        if original != name:
            node = self._by_any_spelling(original)
        if node is None:
            node = self._layer_node(layer)
        return None if node is None else NodeMatch(node, exact=False)

    def scope(self, name: str) -> str | None:
        """The id of the scope with this name, at the top or inside a function."""
        scope_id = f"{name.removesuffix('/')}/"
        for outer in (TOP, *self._inlined.function_names):
            if outer + scope_id in self._scopes:
                return outer + scope_id
        return None

    def nearest(self, name: str) -> int | str | None:
        """For a name that is no node or scope: the node of its layer, or the id of the innermost scope around it."""
        layer = Placer({name: ""}).place(name).layer
        if match := self.node(name, layer) or self.node("", layer=name):
            return match.node
        parts = within_function(name).split("/")
        for length in range(min(len(parts) - 1, _DEEPEST_SCOPE), 0, -1):
            if scope_id := self.scope("/".join(parts[:length])):
                return scope_id
        return self.scope(layer)

    def without_calls(self, name: str) -> str:
        """A name without the function calls that it lies inside, which is how a profile has it."""
        calls = [call for call in self._inlined.function_names if name.startswith(call) and name != call]
        return name.removeprefix(max(calls, key=len, default=""))

    def _by_any_spelling(self, name: str) -> int | None:
        for spelling in (name, node_in_input(name)):
            if spelling in self._index:
                return self._index[spelling]
        unnumbered = without_call_numbers(name)
        if unnumbered in self._index:
            return self._index[unnumbered]
        local_name = within_function(name)
        if local_name in self._by_local_name:
            return self._by_local_name[local_name]
        # A name without a scope, such as `Identity`, is too common to be taken for a node outside the function.
        return self._index.get(local_name) if "/" in local_name else None

    @cached_property
    def _by_local_name(self) -> dict[str, int]:
        """For each name within a function, the first node that has it."""
        return {name: node for node, name in reversed(self._inlined.local_names.items())}

    def _layer_node(self, layer: str) -> int | None:
        """The node that is a whole layer, as in Keras's layer graph. A node with a scope of its name is just an op."""
        while layer:
            for name in without_suffixes(layer):
                if name in self._index:
                    return None if f"{name}/" in self._scopes else self._index[name]
            layer = layer.rpartition("/")[0]  # Such a graph doesn't show the layers inside a MultiHeadAttention.
        return None
