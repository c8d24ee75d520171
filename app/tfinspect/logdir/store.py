"""Loads graphs, profiles and checkpoints on demand, and keeps them and what is derived from them."""

from __future__ import annotations

import os
from collections.abc import Callable, Hashable, Sequence
from typing import TYPE_CHECKING, Any, TypeVar

from tfinspect.formats.io.folders import stamp_of
from tfinspect.formats.registry import FORMATS
from tfinspect.logdir.cache import Cache
from tfinspect.logdir.kept_results import is_in_this_process, kept_on_disk
from tfinspect.logdir.workers import Workers
from tfinspect.model.limits import CACHE_BYTES
from tfinspect.model.source import Extent, Kind, Source

# A command needs one kind of model, and to import the others would take a tenth of its time.
if TYPE_CHECKING:
    from tfinspect.model.checkpoint import Checkpoint
    from tfinspect.model.graph import Graph
    from tfinspect.model.journal import Journal
    from tfinspect.model.numerics import Recording
    from tfinspect.model.out_of_memory import Log
    from tfinspect.model.profile import Profile
    from tfinspect.model.restore import FailedRestore

T = TypeVar("T")
#: The outline of a journal of this size takes some tens of milliseconds.
_REREAD_JOURNAL_BYTES = 16 << 20
#: From these sizes on, a capture's hosts are worth a command's starting workers. XPlanes are by far the quickest read.
_PARALLEL_XPLANE_BYTES, _PARALLEL_TRACE_BYTES = 64 << 20, 2 << 20


class Store:
    """Gives the model of any Source, loading it only once.

    A capture's hosts are read by the `workers`, and so is all that is large if they are a cluster's. A server sets
    `keeps_gil_free`, and then every large parse leaves its process.
    """

    def __init__(
        self, workers: Workers | None = None, cache_bytes: int = CACHE_BYTES, keeps_gil_free: bool = False
    ) -> None:
        self._workers = workers
        self._sends_large_loads = keeps_gil_free or bool(workers and workers.is_remote)
        self._cache = Cache(cache_bytes)
        #: By its path, the last version that was loaded of each file that grows.
        self._last_versions: dict[str, Source] = {}

    def graph(self, source: Source) -> Graph:
        return self._model(source)

    def profile(self, source: Source) -> Profile:
        return self._model(source)

    def checkpoint(self, source: Source) -> Checkpoint:
        return self._model(source)

    def log(self, source: Source) -> Log:
        return self._model(source)

    def recording(self, source: Source) -> Recording:
        return self._model(source)

    def journal(self, source: Source) -> Journal:
        return self._model(source)

    def journal_outline(self, source: Source) -> Journal:
        """A journal that may lack all that `load_outline` leaves out. A large one is whole, since that is read on."""
        from tfinspect.formats.journal.reader import load_outline

        return load_outline(source) if source.size_bytes <= _REREAD_JOURNAL_BYTES else self.journal(source)

    def restore(self, source: Source) -> FailedRestore:
        return self._model(source)

    def derived(self, source: Source, derive: Callable[..., T], *arguments: Hashable) -> T:
        """`derive(model, *arguments)`, computed once for each version of the source."""
        return self.remember(source, (derive, arguments), lambda model: derive(model, *arguments))

    def remember(self, source: Source, key: Hashable, derive: Callable[[Any], T]) -> T:
        """`derive(model)`, computed once for each version of the source and each `key`."""
        model_key = source.name, source.extents
        return self._cache.get((*model_key, key), lambda: derive(self._model(source)), model_key)

    def _model(self, source: Source) -> Any:
        return self._cache.get((source.name, source.extents), lambda: self._load(source))

    def _load(self, source: Source) -> Any:
        if source.parts:
            from tfinspect.analysis.profiles.merge import merge_steps

            return merge_steps(self._parts(source.parts))
        if FORMATS[source.format].grows:
            return self._load_grown(source)
        if source.kind != "profile":
            return self._load_all([source])[0]
        if len(source.extents) > 1:
            return self._load_capture(source)
        return kept_on_disk(source, "prepared", lambda: self._load_all([source])[0])

    def _load_capture(self, source: Source) -> Profile:
        from tfinspect.logdir.captures import load_capture

        least_bytes: float = _PARALLEL_XPLANE_BYTES if source.format == "xplane" else _PARALLEL_TRACE_BYTES
        if self._sends_large_loads:
            least_bytes = FORMATS[source.format].worker_bytes
        is_sent = source.size_bytes >= least_bytes and not is_in_this_process(source)
        return _prepared(load_capture(source, self._workers if is_sent else None), source)

    def _load_grown(self, source: Source) -> Any:
        """Reads on from the last version. That one stays for requests under way, and those before it are dropped."""
        last = self._last_versions.get(source.path, source)
        self._last_versions[source.path] = source
        kept = (last.extents, source.extents)
        if last != source:
            self._cache.drop(lambda key: key[1][0].path == source.path and key[1] not in kept)
        earlier = self._cache.peek((last.name, last.extents))
        return (earlier and FORMATS[source.format].read_on(earlier, source)) or self._load_all([source])[0]

    def _parts(self, parts: Sequence[Source]) -> list[Profile]:
        """A growing run adds one step at a time, so only the steps that aren't kept yet are read, and in one go."""
        missing = [part for part in parts if (part.name, part.extents) not in self._cache]
        fresh = dict(zip(missing, self._load_all(missing), strict=True))

        def kept(part: Source) -> Profile:
            return self._cache.get(
                (part.name, part.extents), lambda: fresh[part] if part in fresh else self._load(part)
            )

        return [kept(part) for part in parts]

    def _load_all(self, sources: list[Source]) -> list[Any]:
        """Loads sources of one format, in a worker process if they are large."""
        if self._workers and self._sends_large_loads and sources and not is_in_this_process(sources[0]):
            size_bytes = sum(source.size_bytes for source in sources)
            if size_bytes >= FORMATS[sources[0].format].worker_bytes:
                return self._workers.run(sources[0].path, _load_each, sources)
        return _load_each(sources)


def source_of_file(path: str, kind: Kind, format_name: str) -> Source:
    """A Source for a file whose format is known, such as one that this process has just written."""
    stamp = stamp_of(path)
    extent = Extent(path, 0, stamp.size, stamp.mtime_ns)
    return Source(kind, format_name, os.path.basename(path), stamp.time, (extent,))


def _load_each(sources: list[Source]) -> list[Any]:
    from tfinspect.formats.loading import load  # A profile from the cache on disk needs no parser.

    return [_prepared(load(source), source) if source.kind == "profile" else load(source) for source in sources]


def _prepared(profile: Profile, source: Source) -> Profile:
    from tfinspect.analysis.profiles.prepare import prepare

    return prepare(profile, source)
