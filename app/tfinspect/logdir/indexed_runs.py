"""Finds some runs by their names without going through all, which a rule must not do.

It would take a time that grows with the square of their number, and make a worker that judges a few runs read them all.
"""

from abc import abstractmethod
from bisect import bisect_left
from collections.abc import Callable, Collection, Iterable, Mapping
from functools import cached_property

from tfinspect.logdir.run import Run
from tfinspect.model.names import natural_key


class IndexedRuns(Mapping[str, Run]):
    """Runs by their names, in natural order. They must not change once one has been looked for."""

    @abstractmethod
    def possible_names(self) -> Collection[str]:
        """The name of every run, and perhaps of some folders that turn out to be none."""

    def pick(self, names: list[str]) -> dict[str, Run]:
        """The runs among these names."""
        return {name: self[name] for name in names if name in self}

    def named(self, is_wanted: Callable[[str], bool]) -> dict[str, Run]:
        """The runs whose names pass a test."""
        return self.pick(list(filter(is_wanted, self.possible_names())))

    def within(self, folder: str) -> dict[str, Run]:
        """The run of this name, and those below it."""
        if folder == ".":
            return self.pick(list(self.possible_names()))
        names = self._sorted_names
        below = names[bisect_left(names, f"{folder}/") : bisect_left(names, f"{folder}0")]  # 0 comes next after /.
        return self.pick([folder, *in_run_order(below)])

    @cached_property
    def _sorted_names(self) -> list[str]:
        return sorted(self.possible_names())


class ReadRuns(dict[str, Run], IndexedRuns):
    """Runs that have all been read."""

    def possible_names(self) -> Collection[str]:
        return self.keys()


def in_run_order(names: Iterable[str]) -> list[str]:
    """Natural order, in which `run01` always comes before `run1`, however they were found."""
    return sorted(names, key=lambda name: (natural_key(name), name))


def indexed(runs: Mapping[str, Run]) -> IndexedRuns:
    return runs if isinstance(runs, IndexedRuns) else ReadRuns(runs)
