"""Loads the graphs, checkpoints and profiles of two runs, and compares each kind.

Whatever only one run has, or can't be read, is left out with a remark, so that the rest can still be compared.
"""

from collections.abc import Callable, Iterable
from typing import TypeVar

from tfinspect.analysis.compare.pairing import Pairer
from tfinspect.analysis.compare.peak_memory import PeakChange, peak_change, peaks
from tfinspect.analysis.compare.structure import compare_graphs, compare_variables
from tfinspect.analysis.compare.times import ProfileTimes
from tfinspect.analysis.graphs.inlining import inline
from tfinspect.analysis.profiles.steady_steps import SteadySteps
from tfinspect.analysis.restore import wanted
from tfinspect.formats.graphs.node_attributes import node_details
from tfinspect.logdir.choose import default_source
from tfinspect.logdir.run import Run
from tfinspect.model.problem import InputError, Problem, StaleError
from tfinspect.model.profile import Profile
from tfinspect.model.restore import Model
from tfinspect.model.source import Kind, Source
from tfinspect.queries.compare.answer import ComparedGraphs, ComparedVariables
from tfinspect.queries.compare.sides import Side

T = TypeVar("T")


class SourceComparer:
    """Compares one kind of source at a time, and collects the remarks."""

    def __init__(self, before: Side, after: Side, pairer: Pairer) -> None:
        self._before = before
        self._after = after
        self._pairer = pairer
        self.remarks: list[str] = []

    def unless_unreadable(self, compare: Callable[[], T | None]) -> T | None:
        """Calls one of the methods below, and turns a file that can't be read into a remark."""
        try:
            return compare()
        except StaleError:
            raise  # The server reads the file again when it hears of this.
        except InputError as error:
            self.remarks.append(str(error))
            return None

    def graphs(self) -> ComparedGraphs | None:
        old_run, new_run = self._holders("graph")
        sources = self._both("a graph", *_choose_graphs(old_run, new_run))
        if sources is None:
            return None
        old_source, new_source = sources
        if _is_of_layers(old_source) != _is_of_layers(new_source):
            self.remarks.append("One has a graph of Keras layers and the other one of ops, so they are not compared.")
            return None
        old = self._before.store.derived(old_source, inline).graph
        new = self._after.store.derived(new_source, inline).graph
        self._remark_on([*old.problems, *new.problems])
        changes = compare_graphs(old, new, node_details, self._pairer)
        return ComparedGraphs(
            **vars(changes),
            source_before=old_source.name,
            source=new_source.name,
            run_before=old_run.name,
            run=new_run.name,
        )

    def variables(self) -> ComparedVariables | None:
        """Compares the variables of the checkpoints if both runs have one, and else those of the graphs."""
        old_run, new_run = self._holders("checkpoint")
        old_source: Source | None
        new_source: Source | None
        read_model: Callable[..., Model]
        if old_run.of_kind("checkpoint") and new_run.of_kind("checkpoint"):
            old_source, new_source = default_source(old_run, "checkpoint"), default_source(new_run, "checkpoint")
            read_model = wanted.of_checkpoint
        else:
            old_run, new_run = self._holders("graph")
            old_source, new_source = _choose_graphs(old_run, new_run)
            read_model = wanted.of_graph
        if old_source is None or new_source is None:
            return None
        old = self._before.store.derived(old_source, read_model).variables
        new = self._after.store.derived(new_source, read_model).variables
        if not old or not new:
            return None
        return ComparedVariables(
            **vars(compare_variables(old, new, self._pairer)),
            source_before=old_source.name,
            source=new_source.name,
            run_before=old_run.name,
            run=new_run.name,
            kind=new_source.kind,
        )

    def profile_times(self) -> tuple[ProfileTimes, ProfileTimes] | None:
        """The times of both profiles' steps, if both have some."""
        if self._before.profile is None and self._after.profile is None:
            self.remarks.append("Neither has a profile, so time by layer and peak memory are not compared.")
        sources = self._both("a profile", self._before.profile, self._after.profile)
        if sources is None:
            return None
        old_source, new_source = sources
        old = self._load_times(self._before, old_source)
        new = self._load_times(self._after, new_source)
        if old is None and new is None:
            self.remarks.append("The profiles have no steps, so their times can't be compared.")
        if old and new and old.steps.on_device != new.steps.on_device:
            kind = (old if old.steps.on_device else new).steps.device_kind
            remark = f"Only one has {kind} kernels, so its layers have the {kind}'s time and the other's the host's."
            self.remarks.append(remark)
        elif old and new and len(old.devices) != len(new.devices):
            self.remarks.append(
                f"The profiles have {len(old.devices):,} and {len(new.devices):,} devices. The parts of a step are "
                "their mean, but layers and ops are summed over them."
            )
        return self._both("steps in its profile", old, new)

    def memory(self) -> PeakChange | None:
        """Compares peak memory, by a profile's replayed step where it has one."""
        before, after = self._before, self._after
        if before.profile is None or after.profile is None:
            return None
        old_source = before.profile.replay or before.profile
        new_source = after.profile.replay or after.profile
        old_peaks = before.store.derived(old_source, peaks)
        new_peaks = after.store.derived(new_source, peaks)
        old = before.store.profile(old_source)
        new = after.store.profile(new_source)
        change = None
        if old.replayed == new.replayed:
            is_damaged = any(problem.code == "damaged" for problem in (*old.problems, *new.problems))
            change = peak_change(old_peaks, new_peaks, new.replayed, is_damaged)
        if change is None and (old_peaks or new_peaks):
            self.remarks.append("Peak memory was not recorded the same way in both, so it is not compared.")
        return change

    def _holders(self, kind: Kind) -> tuple[Run, Run]:
        return self._before.holder(kind), self._after.holder(kind)

    def _load_times(self, side: Side, source: Source) -> ProfileTimes | None:
        self._remark_on(side.store.profile(source).problems)
        return side.store.derived(source, _times_of)

    def _both(self, noun: str, first: T | None, second: T | None) -> tuple[T, T] | None:
        """The two if both are there. If only one is, that is remarked on."""
        if first and second:
            return first, second
        if first or second:
            self.remarks.append(f"Only the {'first' if first else 'second'} has {noun}.")
        return None

    def _remark_on(self, problems: Iterable[Problem]) -> None:
        """Passes on the problems that have a code, which are those that can make a result wrong."""
        self.remarks += [f"{problem.file}: {problem.message}" for problem in problems if problem.code]


def _times_of(profile: Profile) -> ProfileTimes | None:
    """None for a profile without steps, and for a replayed step, whose time is not that of training."""
    if profile.replayed:
        return None
    steps = SteadySteps(profile)
    return ProfileTimes(steps) if len(steps) else None


def _is_of_layers(graph: Source) -> bool:
    return graph.format == "event_keras_model"


def _choose_graphs(before: Run, after: Run) -> tuple[Source | None, Source | None]:
    """The largest graph that both runs have under one name, or else each run's default.

    It takes the largest because a run may also have a small graph of its Keras layers.
    """
    old = _newest_graphs(before)
    new = _newest_graphs(after)
    shared = [name for name in new if name in old]
    if shared:
        name = max(reversed(shared), key=lambda name: new[name].nodes or 0)  # Of equals, the last is taken.
        return old[name], new[name]
    return default_source(before, "graph") if old else None, default_source(after, "graph") if new else None


def _newest_graphs(run: Run) -> dict[str, Source]:
    """The newest graph of each name. Graphs that share a name are told apart by an ending such as `~2`."""
    return {source.name.partition("~")[0]: source for source in run.of_kind("graph")}
