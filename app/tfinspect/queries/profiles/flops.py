"""Finds the graphs that say how many floating-point operations a profile's ops do."""

from collections.abc import Callable, Hashable
from typing import TypeVar

from tfinspect.analysis.profiles.op_flops import CountedGraph, needs_graph, with_flops
from tfinspect.logdir.run import Run
from tfinspect.logdir.store import Store
from tfinspect.model.problem import InputError, UnreachableError
from tfinspect.model.profile import Profile
from tfinspect.model.source import Source
from tfinspect.queries.profiles.opening import OpenProfile

T = TypeVar("T")

#: Only a function's graph has the shapes that the traced steps ran with. Others leave the batch open, or are exports.
_GRAPH_FORMAT = "event_function_graph"
#: To read more graphs than this would take too long. A run has so many only if its function keeps being traced anew.
_MOST_GRAPHS = 10


def derived_with_flops(opened: OpenProfile, derive: Callable[..., T], *arguments: Hashable) -> T:
    """`opened.derived(derive, *arguments)`, but the labels of the profile that `derive` gets have their `flops`."""
    store, graphs = opened.store, graphs_of(opened.run, opened.source)

    def derived(profile: Profile) -> T:
        return derive(with_flops(profile, _counted(store, graphs) if needs_graph(profile) else []), *arguments)

    return store.remember(opened.source, (derive, arguments, graphs), derived)


def graphs_of(run: Run, profile: Source) -> tuple[Source, ...]:
    """The graphs that were written after this profile and before the next, or else all. A trace's follow it at once."""
    graphs = [graph for graph in run.of_kind("graph") if graph.format == _GRAPH_FORMAT]
    later = [other.time for other in run.of_kind("profile") if other.time > profile.time]
    its_own = [graph for graph in graphs if profile.time <= graph.time < min(later, default=float("inf"))]
    chosen = its_own or graphs
    return tuple(chosen) if len(chosen) <= _MOST_GRAPHS else ()


def _counted(store: Store, graphs: tuple[Source, ...]) -> list[CountedGraph]:
    """It is empty if any graph is damaged, since that may be the one that ran."""
    if graphs:
        from tfinspect.formats.graphs.node_flops import count_flops  # Most profiles have no graph, and this is slow.

        try:
            return [body for graph in graphs for body in store.derived(graph, count_flops)]
        except UnreachableError:  # Or a table without the counts would be kept.
            raise
        except InputError:
            pass
    return []
