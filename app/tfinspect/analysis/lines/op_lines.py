"""Maps each op of a profile to the user's line that it belongs to, with the strongest evidence first.

1. The journal has the op, under the name that the runtime gave it or the one that it has inside its own function.
2. XLA's metadata names the line, as it does for JAX.
3. It is a fusion, and most of the ops inside it have one line. Or it is a copy, and most of those that use it have.
4. The graph optimizer made it from an op that has a line, or it lies in a name scope whose ops all have the same.

The first two are exact, and the others inferred. An op whose evidence conflicts has no line.

An op of the input pipeline is no part of the step, however alike their names are, so only its stage gives it a line.
"""

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

from tfinspect.analysis.names import (
    INPUT,
    OPTIMIZER,
    OWN,
    Phase,
    Place,
    before_rewriting,
    forward_path,
    in_own_function,
    is_transfer,
    within_function,
    without_call_numbers,
)
from tfinspect.analysis.pipelines.stages import Stage
from tfinspect.analysis.profiles.input_ops import ops_of_input
from tfinspect.analysis.profiles.op_table import op_places, op_types
from tfinspect.model.columns import Key
from tfinspect.model.frames import Frame
from tfinspect.model.hlo import InstructionSource
from tfinspect.model.lines import LinePhase, RecordedLayer, RecordedOptimizer, StepLines, Weight, eager_name
from tfinspect.model.profile import Label, Profile

#: An op, and under XLA its module and one instruction of it.
_Part = tuple[str, str, str]


class OpLine(NamedTuple):
    """Where in the user's code an op belongs. A gradient and an update have the line of their forward op."""

    where: Frame
    phase: LinePhase
    #: False if the line was inferred.
    is_exact: bool
    layer: RecordedLayer | None = None
    #: For an update, what it updates and who does.
    weight: Weight | None = None
    optimizer: RecordedOptimizer | None = None


@dataclass(frozen=True, eq=False)
class OpLines:
    """The lines of one profile's ops."""

    #: By the op's name in the profile. An op without a line is left out, and so is one with several.
    of_ops: Mapping[str, OpLine]
    #: The same for each of an op's instructions. JAX gives one name to all that do the same in a scope.
    of_parts: Mapping[_Part, OpLine]
    recorded: "RecordedOps"
    #: The names of the step's ops that a function of the input pipeline has too. Allocations don't tell them apart.
    also_in_input: frozenset[str]

    def line_of(self, op: str) -> OpLine | None:
        """The line of an op of the profile, or of a node of the step's graph that never ran on its own."""
        return self.of_ops.get(op) or self.recorded.exactly(op)

    def line_of_allocation(self, op: str) -> OpLine | None:
        """The line of the op that an allocation names, unless that may be the input pipeline's."""
        return None if op in self.also_in_input else self.line_of(op)

    def of_label(self, label: Label) -> OpLine | None:
        """The line of the slices with this label."""
        return self.of_parts.get(_part_of(label))

    def ops_at(self, file: str, line: int) -> set[str]:
        """The profile's ops that belong to a line, at least in part, in every phase."""
        return {op for (op, _, _), found in self.of_parts.items() if found.where[:2] == (file, line)}


class RecordedOps:
    """Looks up ops in what the journal has of a step. A name that stands for ops of several lines has none."""

    def __init__(self, step: StepLines | None) -> None:
        self._named: list[tuple[str, OpLine]] = []
        for group in step.groups if step else ():
            assert step
            layer, optimizer = _at(step.layers, group.layer), _at(step.optimizers, group.optimizer)
            line = OpLine(group.where, group.phase, group.is_exact, layer, group.weight, optimizer)
            self._named += [(op, line) for op in group.ops]
        self._by_name = _unambiguous((without_call_numbers(op), line) for op, line in self._named)
        self._by_inner_name = _unambiguous((within_function(op), line) for op, line in self._named)
        #: For each type of op that ran eagerly, the line of each of its calls in a step.
        self.eager_calls = {
            op_type: [self._by_name.get(eager_name(op_type, number)) for number in range(min(count, len(self._named)))]
            for op_type, count in (step.eager_counts.items() if step else ())
        }
        self._by_name |= {op: calls[0] for op, calls in self.eager_calls.items() if len(set(calls)) == 1}

    def __bool__(self) -> bool:
        return bool(self._named)

    def exactly(self, op: str) -> OpLine | None:
        name = without_call_numbers(op)
        if name in self._by_name:
            return self._by_name[name]
        return self._by_inner_name.get(within_function(op))

    def by_scope(self, op: str) -> OpLine | None:
        """The forward line of the op that this is named after, or of the nearest scope around it."""
        path = forward_path(op)
        for length in range(len(path), 0, -1):
            if path[:length] in self._by_scope:
                return self._by_scope[path[:length]]
        return None

    @cached_property
    def _by_scope(self) -> dict[tuple[str, ...], OpLine | None]:
        forward = [(forward_path(within_function(op)), line) for op, line in self._named]
        paths = [(path, line) for path, line in forward if line.phase in ("forward", "other")]
        return _unambiguous((path[:length], line) for path, line in paths for length in range(1, len(path) + 1))


def map_ops(profile: Profile, step: StepLines | None, stages: Sequence[Stage] = ()) -> OpLines:
    """`step` is what the journal has of the profile's step, if anything, and `stages` are its input pipeline's."""
    recorded = RecordedOps(step)
    of_parts: dict[_Part, OpLine] = {}
    lines_of_op = defaultdict[str, list[OpLine | None]](list)
    also_in_input = frozenset[str]()
    if recorded or profile.instruction_sources or stages:
        types, places = op_types(profile), op_places(profile)
        of_input, in_stages = ops_of_input(profile), _lines_in_stages(stages)
        also_in_input = frozenset(map(in_own_function, of_input)) - of_input
        for part in dict.fromkeys(_part_of(label) for label in profile.labels if label.op and label.op != OWN):
            op, module, instruction = part
            source = profile.instruction_sources.get((module, instruction))
            if op in of_input:
                line = in_stages.get(in_own_function(op))
            else:
                line = _line_of(op, types.get(op, ""), places[op], recorded, source)
            if line and places[op].layer == INPUT:
                line = line._replace(phase="other")
            lines_of_op[op].append(line)
            if line:
                of_parts[part] = line
    known = _unambiguous((op, line) for op, lines in lines_of_op.items() for line in lines if line)
    of_ops = {op: line for op, line in known.items() if line}
    return OpLines(of_ops, of_parts, recorded, also_in_input)


def _lines_in_stages(stages: Sequence[Stage]) -> dict[str, OpLine | None]:
    """The lines of the ops that the stages' functions ran. One whose own is not known has that of its stage."""
    return _unambiguous(
        (op.name, OpLine(where, "other", is_exact=op.where is not None))
        for stage in stages
        for op in stage.ops
        if (where := op.where or stage.where)
    )


def _at(items: tuple[Key, ...], position: int | None) -> Key | None:
    """A damaged journal may have any number."""
    return items[position] if position is not None and 0 <= position < len(items) else None


def _part_of(label: Label) -> _Part:
    return label.op, label.module, label.instruction


def _line_of(
    op: str, op_type: str, place: Place, recorded: RecordedOps, source: InstructionSource | None
) -> OpLine | None:
    if line := recorded.exactly(op):
        return line
    if source and source.where:
        return OpLine(source.where, _phase_of(place), source.is_exact)
    inside = [*(source.related if source else ()), *(op.split(";") if ";" in op else ())]
    if line := _most(recorded.exactly(name) for name in inside):
        return line._replace(is_exact=False)
    if line := recorded.exactly(before_rewriting(op)):
        return line._replace(is_exact=False, phase="other" if is_transfer(op_type) else line.phase)
    # An optimizer's scope may have the name of a model, and holds the updates of all lines.
    if place.layer != OPTIMIZER and (line := recorded.by_scope(before_rewriting(op))):
        return line._replace(is_exact=False, phase="backward" if place.phase == Phase.BACKWARD else line.phase)
    return None


def _phase_of(place: Place) -> LinePhase:
    if place.layer == OPTIMIZER:
        return "update"
    return "backward" if place.phase == Phase.BACKWARD else "forward"


def _most(lines: Iterable[OpLine | None]) -> OpLine | None:
    """The line that more than half of these have, in its latest phase: a fused update also holds its gradient."""
    known = [line for line in lines if line]
    if not known:
        return None
    where, votes = Counter(line.where for line in known).most_common(1)[0]
    if votes <= len(known) / 2:
        return None
    return max((line for line in known if line.where == where), key=lambda line: _LATER[line.phase])


_LATER: dict[LinePhase, int] = {"other": 0, "forward": 1, "backward": 2, "update": 3}


def _unambiguous(pairs: Iterable[tuple[Key, OpLine]]) -> dict[Key, OpLine | None]:
    """For each key its line, or None if it has several."""
    lines = defaultdict[Key, list[OpLine]](list)
    for key, line in pairs:
        lines[key].append(line)
    return {key: own[0] if len({line.where for line in own}) == 1 else None for key, own in lines.items()}
