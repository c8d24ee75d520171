"""Gives each stage of a pipeline its times from a profile, and finds the one that the steps wait for."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from tfinspect.analysis.names import in_own_function
from tfinspect.analysis.pipelines.activity import PipelineActivity
from tfinspect.analysis.pipelines.blame import blame_ns
from tfinspect.analysis.pipelines.function_ops import FunctionOps
from tfinspect.analysis.pipelines.iterators import Iterator
from tfinspect.analysis.pipelines.matching import Match, Node, add_unrecorded, best_match, fused_groups, node_tree
from tfinspect.analysis.pipelines.stages import OpTime, Stage, stages_of
from tfinspect.analysis.profiles.activity import cover
from tfinspect.analysis.profiles.intervals import Cover
from tfinspect.analysis.profiles.steady_steps import SteadySteps
from tfinspect.model.columns import groups
from tfinspect.model.pipeline import Dataset
from tfinspect.model.profile import Profile

#: There is a bottleneck only if the steps wait for this share of their time, and one stage has this share of that.
_LEAST_WAIT_SHARE, _LEAST_SHARE_OF_WAIT = 0.1, 0.25
_MOST_OF_STEP = 0.5
#: Fused stages are told apart by their ops only if those make up this share of their time.
_LEAST_SHARE_IN_OPS = 0.5


@dataclass(frozen=True)
class TimedPipeline:
    #: In the order that elements pass them.
    stages: list[Stage]
    #: Whether the stages are those that the script wrote, and not only those that the profile shows.
    is_recorded: bool
    #: The number of steps that were timed, their mean time, and how much of that they waited.
    step_count: int = 0
    step_us: float = 0.0
    wait_us: float = 0.0
    #: Whether the last stage's elements are prefetched, be it only because tf.data has added that.
    is_prefetched: bool = False
    #: Other recorded pipelines that the profile may just as well be of.
    rivals: list[Dataset] = field(default_factory=list)

    @property
    def bottleneck(self) -> Stage | None:
        """Among stages that share their times, it is the first."""
        slowest = max(self.stages, key=lambda stage: stage.wait_us, default=None)
        if slowest is None or self.wait_us <= _LEAST_WAIT_SHARE * self.step_us:
            return None
        return slowest if slowest.wait_us >= _LEAST_SHARE_OF_WAIT * self.wait_us else None

    @property
    def busiest(self) -> Stage | None:
        """The stage that the steps would wait for, if it is at work for most of their time.

        A pipeline gets ahead while the profiler starts, so the traced steps may not wait though all others do.
        """
        stage = max(self.stages, key=lambda stage: stage.busy_us, default=None)
        return stage if stage and stage.busy_us > _MOST_OF_STEP * self.step_us else None


def untimed_pipeline(end: Dataset) -> TimedPipeline:
    stages = stages_of(node_tree(end).with_upstream())
    return TimedPipeline(stages, is_recorded=True, is_prefetched=any(each.name == "prefetch" for each in stages))


def timed_pipeline(profile: Profile, recorded: Sequence[Sequence[Dataset]], keeps_all: bool = False) -> TimedPipeline:
    """`recorded` has the pipelines that the profile may be of, in groups of those that are as likely as each other.

    The likeliest come first. `keeps_all` is that of `SteadySteps`.
    """
    steps = SteadySteps(profile, keeps_all)
    activity = PipelineActivity(steps)
    end, match, rivals = _choose(activity, recorded)
    ends = [*([end] if end else []), *add_unrecorded(activity.root, match)]
    nodes = [node for each in ends for node in each.with_upstream()]
    stages = stages_of(nodes)
    _Timer(activity, nodes, stages).time_stages()
    return TimedPipeline(
        stages,
        is_recorded=end is not None,
        step_count=len(steps),
        step_us=activity.window.total_ns / 1e3 / activity.step_count,
        wait_us=activity.lost_ns / 1e3 / activity.step_count,
        is_prefetched=_is_prefetched(activity.root),
        rivals=rivals,
    )


def _is_prefetched(iterator: Iterator) -> bool:
    return iterator.is_asynchronous or (iterator.is_plumbing and any(map(_is_prefetched, iterator.inputs)))


def _choose(
    activity: PipelineActivity, recorded: Sequence[Sequence[Dataset]]
) -> tuple[Node | None, Match, list[Dataset]]:
    """The pipeline that fits the iterators best, then the ops; with its match, and those that fit as well."""
    labels = activity.profile.labels
    traced_ops = {in_own_function(labels[label].op) for label, _ in groups(activity.profile.label[activity.ops])}
    fits = []
    for rank, group in enumerate(recorded):
        for dataset in group:
            end = node_tree(dataset)
            match = best_match(end, activity.root)
            ops = {op.name for each in dataset.with_upstream() if each.function for op in each.function.ops}
            if match.score > 0:
                fits.append(((match.score, len(ops & traced_ops), -rank), end, match))
    if not fits:
        return None, Match(0), []
    best, end, match = max(fits, key=lambda fit: fit[0])
    own_functions = _functions_of(end.dataset)
    as_good = [other.dataset for fit, other, _ in fits if fit == best]
    return end, match, [other for other in as_good if _functions_of(other) != own_functions]


def _functions_of(end: Dataset) -> list[object]:
    return [(each.function.defined, each.function.python) for each in end.with_upstream() if each.function]


class _Timer:
    def __init__(self, activity: PipelineActivity, nodes: list[Node], stages: list[Stage]) -> None:
        self._activity = activity
        self._stages = stages
        self._stage_of = {node: stage for stage in stages for node in stage.nodes}
        self._groups = [group for group in fused_groups(nodes) if _iterators_of(group)]
        self._ops = FunctionOps(activity, self._groups)
        function_runs = self._function_runs()
        self._wait_ns = blame_ns(activity, activity.waiting, function_runs)
        self._busy_ns = blame_ns(activity, activity.window, function_runs)
        #: A wait costs nothing while a device is still at work.
        self._lost_share = min(activity.lost_ns / (activity.waiting.total_ns or 1), 1)

    def time_stages(self) -> None:
        for group in self._groups:
            self._time_group(group)
        for stage in self._stages:
            stage.elements = self._elements(stage.nodes[0])
            stage.ops = sorted((op for node in stage.nodes for op in self._op_times(node)), key=lambda op: -op.us)

    def _function_runs(self) -> dict[Iterator, Cover]:
        return {
            node.iterator: cover(self._activity.profile, self._ops.slices_of(node))
            for group in self._groups
            for node in group
            if node.iterator and node.iterator.is_asynchronous and node.dataset.kind == "Map"
        }

    def _per_step_us(self, time_ns: float) -> float:
        return float(time_ns) / 1e3 / self._activity.step_count

    def _time_group(self, group: list[Node]) -> None:
        iterators = _iterators_of(group)
        wait_ns = self._lost_share * sum(self._wait_ns[each] for each in iterators)
        busy_ns = sum(self._busy_ns[each] for each in iterators)
        ops_ns = {node: int(self._activity.time_ns(self._ops.slices_of(node)).sum()) for node in group}
        is_in_doubt = any(node in self._ops.in_doubt for node in group)
        self_ns: float | None
        if not any(each.is_asynchronous for each in iterators):
            self_ns = sum(map(self._activity.self_ns, iterators))
        elif group[0].dataset.kind in ("Prefetch", "Interleave"):
            self_ns = sum(ops_ns.values())
        else:  # Only its ops show what it does.
            self_ns = None if is_in_doubt else sum(ops_ns.values()) or None
        if len(group) == 1:
            self._add(group[0], self_ns, wait_ns, busy_ns)
            return
        in_ops_ns = sum(ops_ns.values())
        is_told_apart = not is_in_doubt and in_ops_ns > _LEAST_SHARE_IN_OPS * max(self_ns or 0, wait_ns)
        for node in group:
            stage = self._stage_of[node]
            stage.fused_with = [self._stage_of[other] for other in group if self._stage_of[other] is not stage]
            stage.shares_times = not is_told_apart
            if is_told_apart:
                share = ops_ns[node] / in_ops_ns
                self._add(node, ops_ns[node] or None, share * wait_ns, share * busy_ns)
            else:
                self._add(node, self_ns, wait_ns, busy_ns)

    def _add(self, node: Node, self_ns: float | None, wait_ns: float, busy_ns: float) -> None:
        stage = self._stage_of[node]
        stage.wait_us += self._per_step_us(wait_ns)
        stage.busy_us += self._per_step_us(busy_ns)
        if self_ns is not None:
            stage.self_us = (stage.self_us or 0) + self._per_step_us(self_ns)

    def _elements(self, node: Node) -> float | None:
        """A map that has no iterator to itself makes as many elements as it reads."""
        iterator = node.iterator
        is_own = iterator is not None and (iterator.name != "MapAndBatch" or node.dataset.kind == "Batch")
        if iterator and is_own:
            return self._activity.elements(iterator) / self._activity.step_count
        return self._elements(node.inputs[0]) if node.dataset.kind == "Map" and 0 in node.inputs else None

    def _op_times(self, node: Node) -> list[OpTime]:
        profile = self._activity.profile
        slices = self._ops.slices_of(node)
        times: dict[str, OpTime] = {}
        for position, members in groups(profile.label[slices]):
            label = profile.labels[position]
            name = in_own_function(label.op)
            recorded = self._ops.recorded_op(node, name)
            time_us = self._per_step_us(self._activity.time_ns(slices[members]).sum())
            time_us += times[name].us if name in times else 0
            # The runtime may have swapped it for a variant that the user has never heard of, such as `_MklMatMul`.
            op_type = recorded.type if recorded and recorded.name == name else label.op_type
            times[name] = OpTime(name, op_type, recorded.where if recorded else None, time_us)
        return [op for op in times.values() if op.us > 0]


def _iterators_of(group: list[Node]) -> list[Iterator]:
    return list(dict.fromkeys(node.iterator for node in group if node.iterator))
