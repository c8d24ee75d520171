"""Our uses of TensorFlow's private API, besides those of `taps/`. One that is gone raises PrivateApiError."""

import gc
import sys
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from importlib import import_module
from typing import Any, NamedTuple

import tensorflow as tf
from tensorflow.core.protobuf import config_pb2

#: What our own compiled functions are called.
OWN_FUNCTION = "tfinspect_own"
#: What is added to the name of a function for our timed copy of it. It is digits, so that its title stays the same.
COPY_ENDING = "000000001"


class PrivateApiError(Exception):
    """This TensorFlow lacks something private. Callers go on without what they wanted it for."""


def internal(module: str, name: str) -> Any:
    """Looks up `tensorflow.python.MODULE.NAME`."""
    try:
        path = f"tensorflow.python.{module}"
        return getattr(sys.modules.get(path) or import_module(path), name)
    except (ImportError, AttributeError) as error:
        raise PrivateApiError(f"TensorFlow {tf.__version__} has no {module}.{name}") from error


def listen_to_ops(listener: Callable[..., None]) -> Callable[[], None]:
    """Makes `listener` an op callback of this thread. Returns how to stop it.

    Only this thread can remove a callback, so another one, such as the observer's, silences it instead.
    """
    remove = internal("framework.op_callbacks", "remove_op_callback")
    thread = threading.get_ident()
    is_listening = True

    def callback(*arguments: Any, **named: Any) -> None:
        if is_listening:
            listener(*arguments, **named)

    def stop() -> None:
        nonlocal is_listening
        is_listening = False
        if threading.get_ident() == thread:
            remove(callback)

    internal("framework.op_callbacks", "add_op_callback")(callback)
    return stop


@contextmanager
def unheard() -> Iterator[None]:
    """No tape records the ops of the block, and no op callback hears of them."""
    data = internal("eager.context", "context")()._thread_local_data
    callbacks, data.op_callbacks = data.op_callbacks, []
    try:
        with internal("eager.record", "stop_recording")():
            yield
    finally:
        data.op_callbacks = callbacks


def observe_calls(listener: Callable[[str, Sequence[Any]], None]) -> Callable[[], None]:
    """Tells `listener` the name and inputs of each compiled function that this thread calls. Returns how to stop."""

    def callback(op_type: Any, inputs: Sequence[Any], *_: Any, graph: Any = None, **__: Any) -> None:
        name = tf.compat.as_str(op_type)
        if graph is None and name.startswith(("__inference_", "__forward_")) and OWN_FUNCTION not in name:
            listener(name.removesuffix(COPY_ENDING), inputs)

    return listen_to_ops(callback)


def profiler_modules() -> list[Any]:
    """The modules through which a program reaches `tf.profiler.experimental.start`."""
    inner = sys.modules.get("tensorflow.python.profiler.profiler_v2")
    modules = (tf.profiler.experimental, tf.compat.v2.profiler.experimental, inner)
    return [module for module in modules if hasattr(module, "start")]


def function_definition(name: str) -> Any:
    """The FunctionDef that the runtime holds under this name."""
    return internal("eager.context", "get_function_def")(name)


def inner_graph(graph: Any, function: str) -> Any:
    """The live graph of a function that a graph calls, or None if it has none."""
    return getattr(getattr(graph, "_functions", {}).get(function), "graph", None)


def variables_of(graph: Any) -> list[Any]:
    """A function's variables, with None for each that Python has let go. `graph.variables` would raise then.

    Such a function still runs, as does that of `tf.saved_model.load(path).signatures[name]`.
    """
    return [reference() for reference in graph._weak_variables]


def count_captures(graph: Any) -> int:
    """How many of a function's last inputs it has captured.

    To ask the function for its `captured_inputs` would use up keys of its collectives, which all workers count alike.
    """
    return len(graph.external_captures) + len(graph.deferred_external_captures)


def as_graph_def(definition: Any) -> tuple[Any, dict[str, str]]:
    """A function's body with a placeholder for each argument, and each tensor's name there."""
    return internal("framework.function_def_to_graph", "function_def_to_graph_def")(definition)


def op_definition(op_type: str) -> Any:
    """The OpDef of a type of op, or None if there is no such type."""
    return internal("framework.op_def_registry", "get")(op_type)


def is_stateful(op_type: str) -> bool:
    definition = op_definition(op_type)
    return bool(definition and definition.is_stateful)


class VariableFacts(NamedTuple):
    """What a variable's handle tells about it."""

    #: Empty if it is not known.
    name: str
    dtype: Any
    shape: Any


def variable_behind(handle: Any) -> VariableFacts | None:
    """The variable of a resource handle. None for an iterator or a table, or if the private data is gone."""
    described: Any = getattr(getattr(handle, "_handle_data", None), "shape_and_type", ())
    if len(described) != 1:
        return None
    name = str(getattr(handle, "_name", "")).partition(":")[0]
    return VariableFacts(name, tf.as_dtype(described[0].dtype), tf.TensorShape(described[0].shape))


@contextmanager
def intercept_calls(hook: Callable[[str, list[Any], Callable[[list[Any]], Any]], Any]) -> Iterator[None]:
    """Calls of compiled functions in this thread go to `hook(name, inputs, call)`, where `call` takes inputs."""
    context = internal("eager.context", "context")()
    thread = threading.get_ident()
    outer = context.call_function
    had_outer_hook = "call_function" in vars(context)
    is_inside = False

    def call_function(name: Any, inputs: list[Any], count: int) -> Any:
        nonlocal is_inside
        text = tf.compat.as_str(name)
        if threading.get_ident() != thread or is_inside or OWN_FUNCTION in text:
            return outer(name, inputs, count)
        is_inside = True
        try:
            return hook(text, inputs, lambda given: outer(name, given, count))
        finally:
            is_inside = False

    context.call_function = call_function
    try:
        yield
    finally:
        del context.call_function
        if had_outer_hook:
            context.call_function = outer


def call_function(name: str, inputs: list[Any], count: int) -> list[Any]:
    """Calls a compiled function that has `count` outputs, past any hook of `intercept_calls`."""
    context = internal("eager.context", "context")()
    return type(context).call_function(context, tf.compat.as_bytes(name), inputs, count) or []


@contextmanager
def observe_ops(
    listener: Callable[[str, Sequence[Any], Sequence[Any]], None], with_functions: bool = False
) -> Iterator[None]:
    """Tells `listener` the type, inputs and outputs of each op that this thread has just run eagerly.

    `with_functions` adds the calls of compiled functions, by their names.
    """
    add = internal("framework.op_callbacks", "add_op_callback")
    remove = internal("framework.op_callbacks", "remove_op_callback")

    def callback(op_type: Any, inputs: Sequence[Any], _: Any, outputs: Any, *__: Any, **named: Any) -> None:
        name = tf.compat.as_str(op_type)
        if named.get("graph") is None and (with_functions or not name.startswith("__")):
            listener(name, inputs, outputs or ())

    add(callback)
    try:
        yield
    finally:
        remove(callback)


def run_op(op_type: str, count: int, inputs: Sequence[Any], attributes: Sequence[Any]) -> list[Any]:
    """Runs an op with `count` outputs, unheard by op callbacks. `attributes` are names and values in turn."""
    context = internal("eager.context", "context")()
    return internal("eager.execute", "quick_execute")(op_type, count, list(inputs), tuple(attributes), context) or []


def read_all(handles: Sequence[Any], dtypes: Sequence[Any]) -> list[Any]:
    """Inside a tf.function, reads any number of variables with one op."""
    value = tf.compat.v1.AttrValue
    attributes = {"N": value(i=len(handles)), "dtypes": value(list={"type": [t.as_datatype_enum for t in dtypes]})}
    graph = tf.compat.v1.get_default_graph()
    return graph.create_op("_ReadVariablesOp", list(handles), name="read", attrs=attributes).outputs


def make_fetcher(session: Any, tensors: Sequence[Any]) -> Callable[[], list[Any]]:
    """A function that fetches these from a Session, in the calling thread. `make_callable` is much slower.

    The arrays that it gives may share their memory with the tensors.
    """
    options = config_pb2.CallableOptions(fetch=[tensor.name for tensor in tensors])
    options.run_options.inter_op_thread_pool = -1
    return session._make_callable_from_options(options)


def executor_runs_ahead() -> bool:
    """Whether this thread's ops return before they have run. The public way to ask waits for them all."""
    try:
        handle = internal("eager.context", "context")()._handle
        get = internal("pywrap_tfe", "TFE_ContextGetExecutorForThread")
        is_async = internal("pywrap_tfe", "TFE_ExecutorIsAsync")
        release = internal("pywrap_tfe", "TFE_DeleteExecutor")
    except (PrivateApiError, AttributeError, AssertionError):  # The last means that no op has run yet.
        return not tf.config.experimental.get_synchronous_execution()
    executor = get(handle)
    try:
        return bool(is_async(executor))
    finally:
        release(executor)


def memory_limits() -> dict[str, int]:
    """The bytes that TensorFlow allows itself on `GPU:0` and so on. The public way would open the devices anew."""
    eager, session = "pywrap_tfe", "client.pywrap_tf_session"
    context = internal("eager.context", "context")()
    context.ensure_initialized()
    listed = internal(eager, "TFE_ContextListDevices")(context._handle)
    try:
        positions = range(internal(eager, "TF_DeviceListCount")(listed))
        names = [internal(eager, "TF_DeviceListName")(listed, at).rpartition("device:")[2] for at in positions]
        return {name: internal(session, "TF_DeviceListMemoryBytes")(listed, at) for at, name in enumerate(names)}
    finally:
        internal(eager, "TF_DeleteDeviceList")(listed)


def anonymous_name() -> str:
    """A resource with this name is a new one, and lives as long as its handle."""
    return internal("eager.context", "anonymous_name")()


def key_of(tensor: Any) -> int:
    """A number for an eager tensor. Unlike its `id`, it is never used again."""
    return tensor._id


def eager_scope() -> str:
    """The name scope that eager code is in just now."""
    return internal("eager.context", "context")().scope_name or ""


def replica_scope() -> str:
    """The scope that a graph would give the ops of this thread's replica, such as `replica_1/`. The first has none."""
    replica = getattr(threading.current_thread(), "replica_id", 0)
    return f"replica_{replica}/" if replica else ""


def live_objects(*classes: type) -> list[Any]:
    """Every object of these classes in the process. It is slow, and runs no code of the objects'."""
    return [item for item in gc.get_objects() if issubclass(type(item), classes)]


def traced_graphs() -> dict[str, Any]:
    """Each function's graph, whose ops know their lines. The runtime's own table of those mixes them up."""
    functions = live_objects(internal("eager.polymorphic_function.atomic_function", "AtomicFunction"))
    graphs = ((tf.compat.as_str(function.name), getattr(function, "_cached_graph", None)) for function in functions)
    return {name: graph for name, graph in graphs if graph is not None}


def is_profiler_running() -> bool:
    """Whether TensorFlow's profiler runs, whoever has started it. Only then does a marker hold an event."""
    return vars(tf.profiler.experimental.Trace("tfinspect")).get("_traceme") is not None


def learning_rate_of(optimizer: Any) -> Any:
    """An optimizer's number, variable or schedule. Its public property would run the schedule."""
    attributes = getattr(optimizer, "__dict__", {})
    for rate in (attributes.get("_learning_rate"), attributes.get("_hyper", {}).get("learning_rate")):
        if rate is not None:
            return rate
    return attributes.get("_lr")


def is_tape_recording() -> bool:
    """Whether a GradientTape of this thread records the ops that run now."""
    return bool(internal("eager.record", "could_possibly_record")())
