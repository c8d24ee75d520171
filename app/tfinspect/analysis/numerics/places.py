"""Each recorded op's layer and phase, and for a gradient the forward op that it is the gradient of."""

import re

from tfinspect.analysis.names import OPTIMIZER, Phase, Place, Placer, within_function
from tfinspect.model.numerics import CONSTANT, INPUT, VARIABLE, Recording, Row

_GRADIENT_SCOPE = re.compile(r".*(?:^|/)(?:gradient_tape|gradients(?:_\d+)?)/(.*)")
_NAMES_ITS_OP = re.compile(r"(.*?)_grad(?:_\d+)?/")
#: The forward ops whose gradients use these, where the type doesn't say.
_USED_BY = {"Reciprocal": ("Log", "Log1p", "Acos", "Asin", "Atanh"), "RealDiv": ("RealDiv", "EuclideanNorm", "Acosh")}
_DEEPEST = 6


class Places:
    def __init__(self, recording: Recording) -> None:
        self._recording = recording
        self._placer = Placer({op.name: op.type for op in recording.ops if op.type not in (INPUT, VARIABLE)})

    def of(self, row: Row) -> Place:
        return self._placer.place(row.op.name, "IteratorGetNext" if row.op.type == INPUT else row.op.type)

    def phase(self, row: Row) -> str:
        place = self.of(row)
        if row.op.type in (INPUT, VARIABLE):
            return row.op.type.lower()
        if place.phase == Phase.BACKWARD:
            return "backward"
        return "update" if place.layer == OPTIMIZER or row.op.variable else "forward"

    def forward(self, row: Row) -> Row | None:
        """`tf.gradients` names a gradient after its op. A tape names it after that op's scope, at worst."""
        if not (found := _GRADIENT_SCOPE.fullmatch(row.op.name)):
            return None
        named = _NAMES_ITS_OP.match(found[1])
        wanted = named[1] if named else found[1]
        exact = [n for n, op in enumerate(self._recording.ops) if _is_scope_of(within_function(op.name), wanted, named)]
        near = self._used_forward_rows(row)
        if exact:
            op = max(exact, key=lambda number: len(within_function(self._recording.ops[number].name)))
            earlier = (self._recording.rows["op"][: row.number] == op).nonzero()[0].tolist()
            if earlier:
                return self._recording.row(next((n for n in near if n in earlier), earlier[-1]))
        scope = wanted.rpartition("/")[0]
        rows = [item for item in map(self._recording.row, near) if self.phase(item) == "forward"]
        rows = [item for item in rows if item.op.type not in (CONSTANT, "ReadVariableOp")]
        types = (row.op.type.removesuffix("Grad"), *_USED_BY.get(row.op.type, ()))

        def fit(item: Row) -> tuple[bool, bool]:
            own_scope = within_function(item.op.name).rpartition("/")[0]
            return own_scope == scope, item.op.type in types

        return max(rows, key=fit, default=None)

    def _used_forward_rows(self, row: Row) -> list[int]:
        """The forward tensors that this op reads, at once or through a few others, after the ops that read them."""
        recording, found, level = self._recording, dict[int, None](), [row.number]
        for _ in range(_DEEPEST):
            inputs = [recording.row(number) for item in level for number in recording.inputs(item)]
            level = list({item.number for item in inputs if _GRADIENT_SCOPE.fullmatch(item.op.name)})[:20]
            for item in inputs:
                if not _GRADIENT_SCOPE.fullmatch(item.op.name):
                    readers = [number for number in recording.recipients(item.number) if number < row.number]
                    # An op such as SqrtGrad reads its forward op's result, and others read that op's input.
                    is_result = row.op.type == f"{item.op.type}Grad"
                    found |= dict.fromkeys([item.number, *readers] if is_result else [*readers[::-1], item.number])
        return list(found)


def _is_scope_of(name: str, gradient: str, is_named: object) -> bool:
    return name == gradient if is_named else gradient.startswith(f"{name}/")
