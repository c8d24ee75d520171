"""Finds in a graph what a profile, a checkpoint or a user calls by another name."""

from collections.abc import Iterator
from functools import cached_property
from typing import NamedTuple

from tfinspect.analysis.graphs.inlining import Inlined
from tfinspect.analysis.graphs.scopes import Hierarchy
from tfinspect.analysis.names import Placer, before_rewriting, within_function, without_call_numbers, without_suffixes


class Match(NamedTuple):
    node: int
    exact: bool


class NodeNames:
    def __init__(self, inlined: Inlined, hierarchy: Hierarchy) -> None:
        self._inlined, self._index, self._scopes = inlined, inlined.graph.index, hierarchy.scopes

    @cached_property
    def _by_local_name(self) -> dict[str, int]:
        return {name: node for node, name in reversed(self._inlined.local_names.items())}

    def _spellings(self, name: str) -> Iterator[int | None]:
        yield self._index.get(name)
        yield self._index.get(name.removeprefix("^").partition(":")[0])
        yield self._index.get(without_call_numbers(name))
        yield self._by_local_name.get(local := within_function(name))
        yield self._index.get(local) if "/" in local else None

    def node(self, name: str, layer: str = "") -> Match | None:
        """The node itself; else the one that it was rewritten from; else, in a graph of layers, its layer."""
        for candidate in dict.fromkeys((name, before_rewriting(name))):
            if (found := next((node for node in self._spellings(candidate) if node is not None), None)) is not None:
                return Match(found, candidate == name)
        found = next((self._index[known] for known in without_suffixes(layer) if known in self._index), None)
        return None if found is None or f"{self._inlined.graph.names[found]}/" in self._scopes else Match(found, False)

    def scope(self, name: str) -> str | None:
        """The id of the scope with this name, at the top or inside a function."""
        scope_id = f"{name.removesuffix('/')}/"
        places = (f"{call}{scope_id}" for call in ("", *self._inlined.titles))
        return next((place for place in places if place in self._scopes), None)

    def within_function(self, name: str) -> str:
        calls = [call for call in self._inlined.titles if name.startswith(call) and name != call]
        return name[max(map(len, calls), default=0) :]

    def nearest(self, name: str) -> int | str | None:
        """For a name that is no node or scope: the node of its layer, or the innermost scope around it."""
        layer = Placer({name: ""}).place(name).layer
        if match := self.node(name, layer) or self.node("", name):
            return match.node
        parts = within_function(name).split("/")
        around = ("/".join(parts[:end]) for end in range(min(len(parts) - 1, 50), 0, -1))
        return next(filter(None, map(self.scope, (*around, layer))), None)
