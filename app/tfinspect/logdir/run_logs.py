"""Finds the logs that tell of running out of memory among a run's files of no known format.

Most runs have no such file, and the search's patterns are slow to compile, so it is imported only for one that has.
"""

import os
from typing import TYPE_CHECKING

from tfinspect.display.units import count, size
from tfinspect.formats.io.folders import Stamp
from tfinspect.formats.registry import LOG
from tfinspect.model.problem import Problem, UnreachableError
from tfinspect.model.source import Extent, Source

if TYPE_CHECKING:
    from tfinspect.formats.oom.log_search import LogSearch

#: How much text that does not look like a log is searched when a log directory is opened, and after each change.
OTHER_TEXT_BYTES = 256 << 20
_REMEDY = "If it is a job's log, give it to `tfinspect memory`."


class RunLogs:
    """The files of one run that may be logs. Each is noted, then planned, then searched a block at a time."""

    def __init__(self, alone: bool) -> None:
        """`alone` says that the user named one file, which is then taken for a log."""
        self._alone = alone
        #: The files that have something new to search, and their sizes.
        self.waiting: dict[str, int] = {}
        self.sources: dict[str, Source] = {}
        self._searches: dict[str, LogSearch] = {}
        self._stamps: dict[str, Stamp] = {}
        self._planned: set[str] = set()
        #: The search that each source came from.
        self._concluded: dict[str, LogSearch] = {}
        #: Why a file that shows no failure may still have one.
        self._doubts: dict[str, Problem] = {}
        self._with_gaps: set[str] = set()

    def note(self, path: str, stamp: Stamp) -> None:
        """Takes in a file that is new or has changed. One that has only grown keeps what was searched of it."""
        from tfinspect.formats.oom.log_search import LogSearch
        from tfinspect.formats.oom.log_signs import is_code_or_document

        if is_code_or_document(path) and not self._alone:
            return
        before = self._stamps.get(path)
        has_grown = before and before.size < stamp.size and not stamp.is_surely_another_file(before)
        if not (has_grown and self._searches[path].can_go_on()):
            self._searches[path] = LogSearch(path, self._alone)
        self._stamps[path], self.waiting[path] = stamp, stamp.size
        self._planned.discard(path)

    def forget(self, path: str) -> bool:
        """Returns whether anything was shown of the file, or the run was waiting for it."""
        was_shown = any(self._shown(path)) or path in self.waiting
        for known in (self.waiting, self.sources, self._searches, self._stamps, self._concluded, self._doubts):
            known.pop(path, None)
        self._planned.discard(path)
        self._with_gaps.discard(path)
        return was_shown

    def was_unreachable(self, path: str) -> bool:
        """Whether the file's search failed for a reason that may be over, so that it should be noted again."""
        return path in self._doubts and isinstance(self._searches[path].error, UnreachableError)

    def plan(self, path: str, allowed_bytes: int) -> int:
        """Decides how much of a waiting file to search, and returns how much of `allowed_bytes` that uses."""
        if path in self._planned:
            return 0
        self._planned.add(path)
        return self._searches[path].plan(allowed_bytes)

    def search_block(self, path: str) -> bool:
        """Goes on with a file that was planned, and returns whether what is shown of it has changed."""
        search, before = self._searches[path], self._shown(path)
        if search.search_block():
            return False
        del self.waiting[path]
        self._planned.discard(path)
        self._conclude(search)
        return self._shown(path) != before

    def unsearched_bytes(self) -> int:
        return sum(max(size - self._searches[path].searched_bytes, 0) for path, size in self.waiting.items())

    def problems(self) -> list[Problem]:
        """What was not searched. A data set has many files, so those that were too long share one problem."""
        problems = [problem for _, problem in sorted(self._doubts.items())]
        if self._with_gaps:
            from tfinspect.formats.oom.log_search import END_BYTES

            others = len(self._with_gaps) - 1
            which = f"This file and {count(others, 'other')} beside it were" if others else "This file was"
            message = (
                f"{which} not searched for an out-of-memory failure, beyond the last {size(END_BYTES)} of plain text. "
                f"It does not look like a log, and only {size(OTHER_TEXT_BYTES)} of such text are searched."
            )
            problems.append(Problem(min(self._with_gaps), message, "note", code="unchecked", remedy=_REMEDY))
        return problems

    def _shown(self, path: str) -> tuple[Source | None, Problem | None, bool]:
        """All that the run shows because of this file."""
        return self.sources.get(path), self._doubts.get(path), path in self._with_gaps

    def _conclude(self, search: "LogSearch") -> None:
        """Turns a finished search into a source, a doubt or nothing."""
        from tfinspect.formats.oom.log_signs import Sighting

        path = search.path
        earlier = self.sources.pop(path, None)
        self._doubts.pop(path, None)
        self._with_gaps.discard(path)
        if search.sighting == Sighting.FAILURE:
            self.sources[path] = self._source(search, earlier)
        elif search.error:
            message = f"It was not searched in full for an out-of-memory failure, because {search.error.cause}."
            self._doubts[path] = Problem(path, message, "note", code="unchecked", remedy=search.error.remedy)
        elif search.has_gap:
            self._with_gaps.add(path)
        elif search.sighting == Sighting.QUOTED:
            message = "It quotes an out-of-memory error but does not look like a log, so it was not judged."
            self._doubts[path] = Problem(path, message, "note", code="unchecked", remedy=_REMEDY)

    def _source(self, search: "LogSearch", earlier: Source | None) -> Source:
        """The log up to a little after its last failure, so that it is not read again while it goes on growing."""
        stamp = self._stamps[search.path]
        extent = Extent(search.path, 0, search.telling_bytes, hash(stamp))
        is_same_search = self._concluded.get(search.path) is search
        self._concluded[search.path] = search
        if earlier and is_same_search and earlier.extents[0].length == extent.length:
            return earlier
        return Source(LOG.kind, LOG.name, os.path.basename(search.path), stamp.time, (extent,))
