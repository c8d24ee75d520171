"""The restore doctor for a model in this process."""

import os
from collections import Counter
from typing import Any

import tensorflow as tf

from tfinspect.analysis.restore import wanted
from tfinspect.analysis.restore.report import Match
from tfinspect.formats.graph_nodes import parse_graph
from tfinspect.logdir.opening import open_source
from tfinspect.logdir.restoring import match_source
from tfinspect.logdir.store import Store
from tfinspect.model.checkpoint import Objects


def match_checkpoint(path: str | os.PathLike[str], model: Any) -> Match:
    """Says whether a checkpoint restores into a Keras model, a `tf.Module`, a v1 Graph or a Session, and if not, why.

    Nothing is restored or changed. `path` is anything that `tfinspect ckpt ls` takes.
    """
    source = open_source(os.fspath(path), "checkpoint")[1]
    graph = model if isinstance(model, tf.Graph) else model.graph if isinstance(model, tf.compat.v1.Session) else None
    asked = wanted.of_graph(parse_graph(graph.as_graph_def().SerializeToString())) if graph else _of_object(model)
    if not asked.variables:
        raise ValueError("The model has no variables yet. Build it, or call it on a batch, first.")
    return match_source(Store(), source, asked)


def _of_object(model: Any) -> wanted.Model:
    if not hasattr(model, "variables"):
        raise TypeError(
            f"A {type(model).__name__} has no variables. Give a Keras model, a tf.Module, a Graph or a Session."
        )
    # Keras 3 also counts the state of its random generators, which it never saves.
    saved = {id(variable) for variable in getattr(model, "weights", model.variables)}
    names = [getattr(variable, "path", variable.name).partition(":")[0] for variable in model.variables]
    uses, variables, keys = Counter(names), [], {}
    for position, (variable, name) in enumerate(zip(model.variables, names, strict=True)):
        if id(variable) in saved:
            is_shared = uses[name] > 1
            keys[id(variable)] = name = f"{name}~{position}" if is_shared else name
            dtype, shape = tf.as_dtype(variable.dtype).name, tuple(variable.shape)
            variables.append(wanted.Wanted(name, name, dtype, shape, position=position if is_shared else None))
    return wanted.Model(tuple(variables), "live", "objects", _objects(model, keys))


def _objects(model: Any, keys: dict[int, str]) -> Objects:
    found, numbers, children = [model], {id(model): 0}, []
    for item in found:
        own = tf.train.TrackableView.children(item) if id(item) not in keys else {}
        for child in own.values():
            if numbers.setdefault(id(child), len(found)) == len(found):
                found.append(child)
        children.append({name: numbers[id(child)] for name, child in own.items()})
    return Objects(tuple(children), {numbers[identity]: key for identity, key in keys.items() if identity in numbers})
