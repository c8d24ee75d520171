"""What each node is there for, so that everything but the model can be moved aside."""

import re
from enum import IntEnum

import numpy as np

from tfinspect.analysis.graphs.scopes import Hierarchy
from tfinspect.analysis.graphs.walks import Adjacency, distances
from tfinspect.analysis.names import is_training_scope
from tfinspect.model.columns import Array, Interner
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
#: The chains that only serve a saver or an initialiser are short.
_MOST_ROUNDS = 40


def find_purposes(graph: Graph, hierarchy: Hierarchy) -> Array:
    types = Interner[str]()
    op, size = np.array([types(name) for name in graph.ops], np.int64), len(graph.names)
    source, target = graph.edge_source, graph.edge_target

    def of_type(pattern: re.Pattern[str]) -> Array:
        return np.array([bool(pattern.fullmatch(name)) for name in types.values()], bool)[op]

    is_variable, is_constant = (of_type(re.compile("|".join(kind))) for kind in (VARIABLES, CONSTANTS))
    purpose = np.zeros(size, np.int8)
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
    sees_data = distances(Adjacency(size, source, target), inputs) >= 0
    for holder in {hierarchy.holder[node] for node in np.flatnonzero(purpose == Purpose.SAVER).tolist()} - {""}:
        if not sees_data[nodes := hierarchy.nodes_in(hierarchy.scopes[holder])].any():
            purpose[nodes] = Purpose.SAVER
    _spread(purpose, graph, ~sees_data & ~is_variable, of_type(_FOLLOWS), is_variable | is_constant)

    for scope in hierarchy.scopes.values():
        if is_training_scope(scope.label):
            purpose[hierarchy.nodes_in(scope)] = Purpose.TRAINING
        elif _SET_UP_SCOPE.fullmatch(scope.label):
            purpose[hierarchy.nodes_in(scope)] = Purpose.INITIALISER
    is_state = is_variable.copy()
    is_state[target[is_variable[source] & of_type(_READS)[target]]] = True
    is_state[[node for node in graph.weights if is_constant[node]]] = True
    is_state[target[is_state[source] & is_constant[source] & of_type(_READS)[target]]] = True
    purpose[(purpose == Purpose.MODEL) & is_state] = Purpose.STATE
    purpose[(purpose == Purpose.MODEL) & is_constant] = Purpose.CONSTANT
    return purpose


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
