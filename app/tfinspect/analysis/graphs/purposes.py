"""What each node is there for, so that everything but the model can be moved aside."""

import re
from enum import IntEnum

import numpy as np

from tfinspect.analysis.graphs.scopes import Hierarchy
from tfinspect.analysis.graphs.walks import Adjacency, distances
from tfinspect.analysis.names import is_training_scope
from tfinspect.model.columns import Array
from tfinspect.model.graph import CONSTANTS, VARIABLES, Graph


class Purpose(IntEnum):
    MODEL = 0
    STATE = 1  #: A variable, or a read of one.
    CONSTANT = 2
    TRAINING = 3
    INITIALISER = 4
    SUMMARY = 5
    SAVER = 6


_SAVES = re.compile(r"(Save|Restore)(V2|Slices?)?|MergeV2Checkpoints|ShardedFile(name|spec)")
_SUMMARISES = re.compile(r"\w*Summary(V\d|Writer|FileWriter)?")
_INITIALISES = re.compile(r"IsVariableInitialized|VarIsInitializedOp|InitializeTable\w*|LookupTableImport\w*")
_SETS = re.compile(r"Assign|AssignVariableOp")
_FOLLOWS = re.compile(r"Assign|AssignVariableOp|Identity(N)?|NoOp|_Retval")
_BRINGS_DATA = re.compile(r"Placeholder(V2)?|_Arg|IteratorGetNext\w*|QueueDequeue\w*|InputLayer")
_READS = re.compile(r"Identity|ReadVariableOp")
_SET_UP_SCOPE = re.compile(r"(Initializer|report_uninitialized_\w+)(_\d+)?")
#: The optimizers of Keras 2.11 to 2.15 call this for each weight, outside any scope.
_UPDATE = "update_step_xla"
#: The chains that only serve a saver or an initialiser are short.
_MOST_ROUNDS = 40


def find_purposes(graph: Graph, hierarchy: Hierarchy, titles: dict[str, str]) -> Array:
    """`titles` has the function that each inlined call runs."""
    types, size = {name: number for number, name in enumerate(set(graph.ops))}, len(graph.names)
    op = np.fromiter(map(types.__getitem__, graph.ops), np.int64, size)
    source, target = graph.edge_source, graph.edge_target

    def of_type(pattern: re.Pattern[str]) -> Array:
        return np.array([bool(pattern.fullmatch(name)) for name in types], bool)[op]

    is_variable, is_constant = (of_type(re.compile("|".join(kind))) for kind in (VARIABLES, CONSTANTS))
    purpose, by_name = np.zeros(size, np.int8), _by_scope_names(hierarchy, titles)
    purpose[of_type(_INITIALISES)] = Purpose.INITIALISER
    sets_variable = is_variable[source] & of_type(_SETS)[target]
    for variable, setter in zip(source[sets_variable].tolist(), target[sets_variable].tolist(), strict=True):
        if graph.names[setter] == f"{graph.names[variable]}/Assign":
            purpose[setter] = Purpose.INITIALISER
    purpose[of_type(_SUMMARISES)], purpose[of_type(_SAVES)] = Purpose.SUMMARY, Purpose.SAVER

    # Whatever depends on the input is the model's, even if only a summary uses it. A saver's input is a file name.
    inputs = [
        node for node in np.flatnonzero(of_type(_BRINGS_DATA)).tolist() if "saver_filename" not in graph.names[node]
    ]
    # Gradients are set aside by their names, so there is no need to follow the data through them.
    onward = np.flatnonzero(by_name[target] == Purpose.MODEL)
    sees_data = (distances(Adjacency(size, source[onward], target[onward]), inputs) >= 0) | (
        by_name == Purpose.TRAINING
    )
    for holder in {hierarchy.holder[node] for node in np.flatnonzero(purpose == Purpose.SAVER).tolist()} - {""}:
        if not sees_data[nodes := hierarchy.nodes_in(hierarchy.scopes[holder])].any():
            purpose[nodes] = Purpose.SAVER
    _spread(purpose, graph, ~sees_data & ~is_variable, of_type(_FOLLOWS), is_variable | is_constant)

    purpose = np.where(by_name > 0, by_name, purpose)
    is_state = is_variable.copy()
    is_state[target[is_variable[source] & of_type(_READS)[target]]] = True
    is_state[[node for node in graph.weights if is_constant[node]]] = True
    is_state[target[is_state[source] & is_constant[source] & of_type(_READS)[target]]] = True
    purpose[(purpose == Purpose.MODEL) & is_state] = Purpose.STATE
    purpose[(purpose == Purpose.MODEL) & is_constant] = Purpose.CONSTANT
    return purpose


def _by_scope_names(hierarchy: Hierarchy, titles: dict[str, str]) -> Array:
    """The outermost scope with a telling name decides."""
    labels = {scope.label for scope in hierarchy.scopes.values()}
    named = dict.fromkeys(filter(is_training_scope, labels), Purpose.TRAINING)
    named |= dict.fromkeys(filter(_SET_UP_SCOPE.fullmatch, labels), Purpose.INITIALISER)
    by_rank, pending = np.zeros(len(hierarchy.rank), np.int8), [hierarchy.scopes[""]]
    for scope in pending:
        if purpose := Purpose.TRAINING if titles.get(scope.id) == _UPDATE else named.get(scope.label):
            by_rank[scope.first_rank : scope.end_rank] = purpose
        else:
            pending += [hierarchy.scopes[child] for child in scope.children if isinstance(child, str)]
    return by_rank[hierarchy.rank]


def _spread(purpose: Array, graph: Graph, may_serve: Array, may_follow: Array, is_neutral: Array) -> None:
    """A node shares the purpose of its recipients if they all have one, and a mere relay that of its inputs."""
    source, target, size = graph.edge_source, graph.edge_target, len(purpose)
    for _ in range(_MOST_ROUNDS):
        marked, before = purpose > 0, np.count_nonzero(purpose)
        serves = may_serve & ~marked & (np.bincount(source[~marked[target]], minlength=size) == 0)
        edges = np.flatnonzero(serves[source])
        purpose[source[edges]] = purpose[target[edges]]
        follows = may_follow & ~marked & (np.bincount(target[~(marked | is_neutral)[source]], minlength=size) == 0)
        edges = np.flatnonzero(follows[target] & marked[source])
        purpose[target[edges]] = purpose[source[edges]]
        if np.count_nonzero(purpose) == before:
            return
