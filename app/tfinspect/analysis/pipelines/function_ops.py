"""Works out which stage's function ran each op.

An op's name says nothing of its function, and two functions may use the same. But a sequential stage waits while its
function runs, so its ops lie within its slices.
"""

from collections import defaultdict

import numpy as np

from tfinspect.analysis.names import in_own_function
from tfinspect.analysis.pipelines.activity import PipelineActivity
from tfinspect.analysis.pipelines.matching import Node
from tfinspect.model.columns import Array, groups
from tfinspect.model.pipeline import FunctionOp

_WITH_FUNCTION = ("Map", "Filter", "Generator", "Scan", "TakeWhile")
_PYTHON_OPS = ("PyFunc", "PyFuncStateless", "EagerPyFunc")


class FunctionOps:
    def __init__(self, activity: PipelineActivity, fused_groups: list[list[Node]]) -> None:
        self._activity = activity
        self._groups = {node: group for group in fused_groups for node in group}
        self._nodes = [node for node in self._groups if self._runs_function(node)]
        self._recorded = {node: {op.name: op for op in _ops_of(node)} for node in self._nodes}
        self._found = defaultdict[Node, list[Array]](list)
        #: The nodes that may have run ops which could be another's.
        self.in_doubt: set[Node] = set()
        for label, members in groups(activity.profile.label[activity.ops]):
            self._assign(activity.ops[members], self._candidates(label))

    def slices_of(self, node: Node) -> Array:
        return np.concatenate([np.empty(0, np.int64), *self._found.get(node, ())])

    def recorded_op(self, node: Node, name: str) -> FunctionOp | None:
        """The function's op of this name, or the loop, branch or call that it was inlined from."""
        recorded = self._recorded.get(node, {})
        while name and name not in recorded:
            name = name.rpartition("/")[0]
        return recorded.get(name)

    def _runs_function(self, node: Node) -> bool:
        has_run = any(each.iterator for each in self._groups[node])
        return has_run and not node.does_nothing and (node.dataset.kind in _WITH_FUNCTION or bool(_ops_of(node)))

    def _candidates(self, label: int) -> list[Node]:
        """Those whose function has such an op or is not known. If there are none, the optimizer has renamed it."""
        op = self._activity.profile.labels[label]
        named = [node for node in self._nodes if self.recorded_op(node, in_own_function(op.op))]
        unknown = [node for node in self._nodes if not _ops_of(node)]
        if op.op_type not in _PYTHON_OPS:
            unknown = [node for node in unknown if node.dataset.kind != "Generator"]
        return named + unknown or self._nodes

    def _assign(self, slices: Array, candidates: list[Node]) -> None:
        if len(candidates) > 1:
            profile = self._activity.profile
            for node in list(candidates):
                if len(self._groups[node]) == 1 and node.iterator and not node.iterator.is_asynchronous:
                    alone = self._activity.alone(node.iterator)
                    within_ns = alone.within(profile.start_ns[slices], profile.ends_ns(slices))
                    is_inside = within_ns >= profile.duration_ns[slices]
                    self._found[node].append(slices[is_inside])
                    slices = slices[~is_inside]
                    candidates = [each for each in candidates if each is not node]
        if len(candidates) == 1:
            self._found[candidates[0]].append(slices)
        elif len(slices):
            self.in_doubt.update(candidates)


def _ops_of(node: Node) -> tuple[FunctionOp, ...]:
    """A generator's are left out, which are tf.data's own."""
    function = node.dataset.function
    return function.ops if function and node.dataset.kind != "Generator" else ()
