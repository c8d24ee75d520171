"""Every use of TensorFlow's private API. Where one is gone, it falls back or raises PrivateApiError."""

import sys
from collections.abc import Callable, Sequence
from importlib import import_module
from typing import Any, NamedTuple

import tensorflow as tf


class PrivateApiError(Exception):
    """Callers go on without what they wanted it for."""


def _internal(module: str, name: str) -> Any:
    try:
        return getattr(import_module(f"tensorflow.python.{module}"), name)
    except (ImportError, AttributeError) as error:
        raise PrivateApiError(f"TensorFlow {tf.__version__} has no {module}.{name}") from error


def observe_calls(listener: Callable[[str, Sequence[Any]], None]) -> Callable[[], None]:
    """Tell `listener` the name and inputs of each compiled function that this thread calls. Returns how to stop."""
    add, remove = (_internal("framework.op_callbacks", f"{verb}_op_callback") for verb in ("add", "remove"))

    def callback(op_type: Any, inputs: Sequence[Any], *_: Any, graph: Any = None, **__: Any) -> None:
        name = tf.compat.as_str(op_type)
        if graph is None and name.startswith(("__inference_", "__forward_")):
            listener(name, inputs)

    add(callback)
    return lambda: remove(callback)


def profiler_modules() -> list[Any]:
    """The modules through which a program reaches `tf.profiler.experimental.start`."""
    inner = sys.modules.get("tensorflow.python.profiler.profiler_v2")
    modules = (tf.profiler.experimental, tf.compat.v2.profiler.experimental, inner)
    return [module for module in modules if hasattr(module, "start")]


def function_definition(name: str) -> Any:
    return _internal("eager.context", "get_function_def")(name)


def as_graph_def(definition: Any) -> tuple[Any, dict[str, str]]:
    """A function's body with a placeholder for each argument, and each tensor's name there."""
    return _internal("framework.function_def_to_graph", "function_def_to_graph_def")(definition)


def is_stateful(op_type: str) -> bool:
    definition = _internal("framework.op_def_registry", "get")(op_type)
    return bool(definition and definition.is_stateful)


class VariableFacts(NamedTuple):
    #: Empty if it is not known.
    name: str
    dtype: Any
    shape: Any


def variable_behind(handle: Any) -> VariableFacts | None:
    """None for an iterator, a table or any other resource. Without the private data, every variable looks like one."""
    described: Any = getattr(getattr(handle, "_handle_data", None), "shape_and_type", ())
    if len(described) != 1:
        return None
    name = str(getattr(handle, "_name", "")).partition(":")[0]
    return VariableFacts(name, tf.as_dtype(described[0].dtype), tf.TensorShape(described[0].shape))
