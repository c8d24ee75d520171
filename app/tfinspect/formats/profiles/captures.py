"""Which files make up one profile.

TensorFlow's profiler writes each capture into a folder `plugins/profile/NAME/`, with a file for each host. Older
versions write the same profile there in several formats. The folder is listed once, in the richest of them.
"""

import os
from collections import defaultdict
from dataclasses import replace

from tfinspect.formats.grouping import Group, RunFiles
from tfinspect.model.source import Source

#: How the file of a replayed step is named. It lies in the folder of the capture that it belongs to.
REPLAY_ENDING = ".replayed_step.pb"
#: The device under which such a step gives the size of the variables that were copied for it.
REPLAY_VARIABLES = "/job:replay/variables"
#: How the profiler names the Chrome traces that it writes itself.
_PROFILERS_TRACE_ENDINGS = (".trace.json.gz", ".trace.json")


class HostSource(Source):
    """The file of one of a capture's several hosts. Its loader gives a `HostProfile`."""


def has_several_hosts(source: Source) -> bool:
    """Whether lanes must say whose they are."""
    return isinstance(source, HostSource) or len(source.extents) > 1


def group_xplanes(paths: list[str], files: RunFiles) -> list[Group]:
    return _by_capture(paths, files, richer=())


def group_local_traces(paths: list[str], files: RunFiles) -> list[Group]:
    return _by_capture(paths, files, richer=("xplane",))


def group_chrome_traces(paths: list[str], files: RunFiles) -> list[Group]:
    """A trace that someone else put into a capture's folder is a profile of its own."""
    groups, of_profiler = [], []
    for path in paths:
        if not path.endswith(_PROFILERS_TRACE_ENDINGS):
            groups.append(Group(os.path.basename(path), [path]))
            continue
        host = path.removesuffix(".gz").removesuffix(".trace.json")
        if files.formats.get(f"{host}.xplane.pb") != "xplane":
            of_profiler.append(path)
    return groups + _by_capture(of_profiler, files, richer=("xplane", "local_trace"))


def _by_capture(paths: list[str], files: RunFiles, richer: tuple[str, ...]) -> list[Group]:
    """One group for each capture's folder that has none of the `richer` formats, and one for each loose file."""
    groups = []
    captures = defaultdict(list)
    for path in paths:
        folder, name = os.path.split(path)
        if not files.alone and os.path.dirname(folder).endswith(os.path.join(os.sep, "plugins", "profile")):
            captures[folder].append(path)
        else:
            groups.append(Group(name, [path]))
    taken = {os.path.dirname(path) for path, format_name in files.formats.items() if format_name in richer}
    return groups + [
        Group(os.path.basename(folder), hosts) for folder, hosts in captures.items() if folder not in taken
    ]


def attach_replays(sources: list[Source]) -> list[Source]:
    """Makes each replayed step a part of the capture beside it, rather than a profile of its own."""
    replays = {os.path.dirname(source.path): source for source in sources if source.path.endswith(REPLAY_ENDING)}
    joined, attached = [], set()
    for source in sources:
        replay = replays.get(os.path.dirname(source.path)) if source.format == "xplane" else None
        if replay:
            attached.add(replay)
            source = replace(source, replay=replace(replay, name=source.name))
        joined.append(source)
    return [source for source in joined if source not in attached]
