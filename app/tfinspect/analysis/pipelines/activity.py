"""When each iterator of a profile was at work, and the ops that the pipeline's functions ran."""

from functools import cached_property

import numpy as np

from tfinspect.analysis.pipelines.iterators import Iterator, iterator_tree
from tfinspect.analysis.profiles.activity import cover, input_lanes, waits_for_input
from tfinspect.analysis.profiles.intervals import Cover
from tfinspect.analysis.profiles.nesting import enclosing
from tfinspect.analysis.profiles.shards import select
from tfinspect.analysis.profiles.steady_steps import SteadySteps
from tfinspect.model.columns import Array, groups, sum_by
from tfinspect.model.profile import Profile, Work


class PipelineActivity:
    """Only the time within the given steps counts. If there are none, the whole profile is taken for one step."""

    def __init__(self, steps: SteadySteps) -> None:
        profile = self.profile = steps.profile
        self.root = iterator_tree(profile)
        self.step_count = len(steps) or 1
        whole = Cover(np.array([0]), np.array([profile.end_ns]))
        self.window = Cover.of(steps.start_ns, steps.end_ns) if steps else whole
        #: When the host waits for a batch, and how much of that is lost to the steps.
        self.waiting = steps.waiting & self.window
        self.lost_ns = float(steps.input_us.sum()) * 1e3 if steps else float(self.waiting.total_ns)

        iterators = self.root.with_upstream()
        number_of_label = np.full(len(profile.labels), -1)
        for number, iterator in enumerate(iterators):
            number_of_label[iterator.labels] = number
        self._slices = select(profile, lambda shard: np.flatnonzero(number_of_label[shard.label] >= 0))
        members = dict(groups(number_of_label[profile.label[self._slices]]))
        #: For each iterator, the positions of its slices in `_slices`.
        self._members = {each: members.get(number, self._slices[:0]) for number, each in enumerate(iterators)}
        self._asked: dict[Iterator, Cover] = {}

    def time_ns(self, slices: Array) -> Array:
        """How much of each slice lies within the steps."""
        return self.window.within(self.profile.start_ns[slices], self.profile.ends_ns(slices))

    def elements(self, iterator: Iterator) -> int:
        """How many elements it has handed on."""
        return int(self.window.holds(self.profile.ends_ns(self._slices[self._members[iterator]]) - 1).sum())

    def asked(self, iterator: Iterator) -> Cover:
        """When it has been asked for an element, and has not yet answered."""
        if iterator not in self._asked:
            self._asked[iterator] = cover(self.profile, self._slices[self._members[iterator]])
        return self._asked[iterator]

    def inputs_asked(self, iterator: Iterator) -> Cover:
        covered = Cover.empty()
        for each in iterator.inputs:
            covered |= self.asked(each)
        return covered

    def alone(self, iterator: Iterator) -> Cover:
        """When it has been asked, and has not passed the question on."""
        return self.asked(iterator) - self.inputs_asked(iterator)

    def self_ns(self, iterator: Iterator) -> int:
        """Its slices' time without that of the iterators that they call, summed over all threads."""
        return int(self._self_ns[self._members[iterator]].sum())

    @cached_property
    def _self_ns(self) -> Array:
        time_ns = self.time_ns(self._slices)
        parent = _parents(self.profile, self._slices)
        return time_ns - sum_by(parent[parent >= 0], time_ns[parent >= 0], len(time_ns))

    @cached_property
    def ops(self) -> Array:
        """The slices of the ops on tf.data's threads, without those that other ops ran."""

        def outermost_ops(shard: Profile) -> Array:
            slices = shard.labelled(lambda label: label.work == Work.OP and not waits_for_input(label))
            slices = slices[input_lanes(shard)[shard.lane[slices]]]
            return slices[_parents(shard, slices) < 0]

        return select(self.profile, outermost_ops)


def _parents(profile: Profile, slices: Array) -> Array:
    """For each slice, the position of the one among them that directly contains it on its thread, or -1."""
    parents = np.full(len(slices), -1)
    for _, members in groups(profile.lane[slices]):
        parent = enclosing(profile.start_ns[slices[members]], profile.duration_ns[slices[members]])
        parents[members] = np.where(parent >= 0, members[parent], -1)
    return parents
