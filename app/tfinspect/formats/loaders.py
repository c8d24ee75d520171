"""From a Source to its model. A format's module is imported when it is first needed, which keeps commands quick."""

from importlib import import_module
from typing import Any

from google.protobuf.message import DecodeError

from tfinspect.model.problem import InputError
from tfinspect.model.source import Kind, Source

#: Each format's kind, and the module that has its `load_<format>` function.
FORMATS: dict[str, tuple[Kind, str]] = {
    "event_graph": ("graph", "graph_def"),
    "event_meta_graph": ("graph", "graph_def"),
    "event_function_graph": ("graph", "graph_def"),
    "event_keras_model": ("graph", "graph_def"),
    "graph_binary": ("graph", "graph_files"),
    "graph_text": ("graph", "graph_files"),
    "event_run_metadata": ("profile", "step_stats"),
    "step_stats_binary": ("profile", "step_stats"),
    "step_stats_text": ("profile", "step_stats"),
    "step_stats_json": ("profile", "step_stats"),
    "xplane": ("profile", "xplane"),
    "chrome_trace": ("profile", "chrome_trace"),
    "local_trace": ("profile", "local_trace"),
    "bundle": ("checkpoint", "bundle"),
    "checkpoint_v1": ("checkpoint", "checkpoint_v1"),
    "keras_hdf5": ("checkpoint", "keras_weights"),
    "keras_archive": ("checkpoint", "keras_weights"),
    "keras_shards": ("checkpoint", "keras_weights"),
    "oom_log": ("log", "oom_log"),
    "guard": ("recording", "recording"),
    "watch": ("recording", "recording"),
    "tfdbg_v1": ("recording", "tfdbg_v1"),
    "tfdbg_v2": ("recording", "tfdbg_v2"),
}


def load(source: Source) -> Any:
    module = import_module(f"tfinspect.formats.{FORMATS[source.format][1]}")
    try:
        return getattr(module, f"load_{source.format}")(source)
    except (DecodeError, ValueError) as error:
        cause = f"the {source.kind} “{source.name}” is damaged ({error})"
        raise InputError(source.path, cause, "Copy or record it again.") from error
