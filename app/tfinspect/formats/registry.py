"""Every format that tfinspect reads. To add one, write its module and give it a line here.

A file is of the first format that recognises it, so the quick and certain tests come first.
"""

import math
import os
from collections import defaultdict
from enum import Enum, auto

from tfinspect.formats import packed
from tfinspect.formats.checkpoints import signatures as checkpoints
from tfinspect.formats.events.signature import is_event_file, is_named_as_event_file
from tfinspect.formats.format import Format
from tfinspect.formats.graphs import signatures as graphs
from tfinspect.formats.grouping import Group, RunFiles, all_as
from tfinspect.formats.io.files import open_file
from tfinspect.formats.journal.signature import is_journal
from tfinspect.formats.numerics import signatures as numerics
from tfinspect.formats.probe import Probe
from tfinspect.formats.profiles import captures
from tfinspect.formats.profiles import signatures as profiles
from tfinspect.model.problem import InputError

#: A binary graph is parsed mostly by loops in Python, which let the server's other threads run meanwhile.
_BINARY_GRAPH_BYTES = 32 << 20
#: A journal is read line by line, which also lets other threads run.
_JOURNAL_BYTES = 32 << 20
#: Of a V1 checkpoint only the list of variables is parsed, however large its file is.
_NEVER = math.inf
#: The files of tfdbg's folders are not listed, so their size is not known.
_ALWAYS = 0

#: A job's log has no signature. Files of no other format are searched for one, as `oom/log_search.py` describes.
LOG = Format("oom_log", "log", "oom.oom_log")

_FORMATS = (
    Format(
        "tfdbg_v1",
        "recording",
        "numerics.tfdbg_v1",
        recognise_name=numerics.is_tfdbg_v1_name,
        group=all_as("tfdbg v1"),
        worker_bytes=_ALWAYS,
    ),
    Format(
        "tfdbg_v2", "recording", "numerics.tfdbg_v2", recognise_name=numerics.is_tfdbg_v2_name, group=all_as("tfdbg v2")
    ),
    Format("watch", "recording", "numerics.recording", numerics.is_watch_recording),
    Format("guard", "recording", "numerics.recording", numerics.is_recording, is_preferred=True),
    Format("journal", "journal", "journal.reader", is_journal, worker_bytes=_JOURNAL_BYTES, grows=True),
    Format("failed_restore", "restore", "checkpoints.failed_restore", checkpoints.is_failed_restore),
    Format("bundle", "checkpoint", "checkpoints.bundle", checkpoints.is_bundle_index, group=checkpoints.group_bundles),
    Format(
        "checkpoint_v1",
        "checkpoint",
        "checkpoints.checkpoint_v1",
        checkpoints.is_v1_file,
        group=checkpoints.group_v1_shards,
        worker_bytes=_NEVER,
    ),
    Format(
        "keras_hdf5",
        "checkpoint",
        "checkpoints.keras_weights",
        checkpoints.is_keras_hdf5,
        group=checkpoints.group_keras_files,
    ),
    Format("keras_archive", "checkpoint", "checkpoints.keras_weights", checkpoints.is_keras_archive),
    Format(
        "keras_shards",
        "checkpoint",
        "checkpoints.keras_weights",
        checkpoints.is_keras_map,
        group=checkpoints.group_keras_shards,
    ),
    Format("xplane", "profile", "profiles.xplane", profiles.is_xplane, group=captures.group_xplanes),
    Format(
        "local_trace", "profile", "profiles.local_trace", profiles.is_local_trace, group=captures.group_local_traces
    ),
    Format("step_stats_binary", "profile", "profiles.step_stats", profiles.is_binary_step_stats),
    Format("step_stats_text", "profile", "profiles.step_stats", profiles.is_text_step_stats),
    Format("graph_text", "graph", "graphs.graph_files", graphs.is_text_graph, count_nodes=graphs.count_text_nodes),
    Format(
        "chrome_trace", "profile", "profiles.chrome_trace", profiles.is_chrome_trace, group=captures.group_chrome_traces
    ),
    Format("step_stats_json", "profile", "profiles.step_stats", profiles.is_json_step_stats),
    Format(
        "graph_binary",
        "graph",
        "graphs.graph_files",
        graphs.is_binary_graph,
        count_nodes=graphs.count_binary_nodes,
        worker_bytes=_BINARY_GRAPH_BYTES,
    ),
    # These lie inside event files, whose reader finds them.
    Format("event_graph", "graph", "graphs.graph_def", worker_bytes=_BINARY_GRAPH_BYTES),
    Format("event_meta_graph", "graph", "graphs.graph_def", worker_bytes=_BINARY_GRAPH_BYTES),
    Format("event_function_graph", "graph", "graphs.graph_def", worker_bytes=_BINARY_GRAPH_BYTES),
    Format("event_keras_model", "graph", "graphs.graph_def", worker_bytes=_BINARY_GRAPH_BYTES),
    Format("event_run_metadata", "profile", "profiles.step_stats", is_one_step=True),
    LOG,
)
FORMATS = {each.name: each for each in _FORMATS}


class Stream(Enum):
    """A file that is followed as it grows, rather than loaded whole."""

    EVENTS = auto()


def identify(path: str) -> Format | Stream | None:
    """What a file is, or None if it is nothing that we read.

    Raises if it has logs that must be unpacked first, or if its name promises a profile that it isn't.
    """
    name = os.path.basename(path)
    for candidate in _FORMATS:
        if candidate.recognise_name and candidate.recognise_name(name):
            return candidate
    if is_named_as_event_file(name) and not packed.is_named_as_packed(name):
        return Stream.EVENTS
    with open_file(path) as file:
        probe = Probe(file)
        if is_event_file(probe):
            return Stream.EVENTS
        # An archive that is not compressed would be taken for one of its members.
        if not packed.is_archive(probe):
            for candidate in _FORMATS:
                if candidate.recognise and candidate.recognise(probe):
                    return candidate
        packed.refuse_packed_logs(probe)
        if is_named_as_event_file(name):  # Its host's name may only look like an archive's.
            return None if packed.is_compressed(probe) or packed.is_archive(probe) else Stream.EVENTS
    if not profiles.is_named_as_profile(path):
        return None
    if not file.size:
        raise InputError(path, "it is empty", "If the profiler is still writing it, wait; otherwise record it again.")
    raise InputError(path, "it is named like a profile but does not begin like one", "Copy or record it again.")


def group_files(files: RunFiles) -> list[tuple[Format, Group]]:
    """The things to list for a run's files, each with its format."""
    by_format = defaultdict(list)
    for path, name in sorted(files.formats.items()):
        by_format[FORMATS[name]].append(path)
    return [(each, group) for each, paths in by_format.items() for group in each.group(paths, files)]
