"""Each wanted variable's fate, and the causes."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Literal

from tfinspect.analysis.names import is_optimizer_state
from tfinspect.analysis.restore.layers import goes_by_order, same_layers
from tfinspect.analysis.restore.native import native_keys, refusal
from tfinspect.analysis.restore.pairing import Entry, pair_up, renumbered
from tfinspect.analysis.restore.spelling import differences, is_shadow, plain
from tfinspect.analysis.restore.wanted import Model, Wanted
from tfinspect.model.checkpoint import Checkpoint, Tensor

_LISTED_CANDIDATES = 8


@dataclass
class Variable:
    name: str
    #: What a plain restore would make of it.
    status: Literal["ok", "missing", "shape", "dtype"]
    dtype: str
    shape: tuple[int, ...] | None
    #: The key to use in place of its own. It has the same shape, and is suggested for no other variable.
    suggestion: str | None = None
    #: The tensor that belongs to it, whether or not that fits.
    key: str | None = None
    stored_dtype: str | None = None
    stored_shape: tuple[int, ...] | None = None
    candidates: list[str] = field(default_factory=list)
    #: For each cause, what the model has and what the checkpoint has.
    causes: dict[str, tuple[str, str]] = field(default_factory=dict)

    @property
    def fits(self) -> bool:
        return self.key is not None and self.shape in (None, self.stored_shape)


@dataclass(frozen=True)
class Diagnosis:
    #: In the model's order.
    variables: list[Variable]
    #: The attribute that the model was saved under.
    root: str
    #: Why the restore fails whatever becomes of each variable.
    refusal: str


def diagnose(checkpoint: Checkpoint, model: Model) -> Diagnosis:
    native, root = native_keys(checkpoint, model)
    belongs, candidates = _belonging(checkpoint, model, native)
    variables = []
    for wanted in model.variables:
        found = checkpoint.by_key.get(native.get(wanted.key, ""))
        variable = Variable(wanted.name, _status(wanted, found), wanted.dtype, wanted.shape)
        variable.candidates = candidates.get(wanted.key, [])[:_LISTED_CANDIDATES]
        if tensor := checkpoint.by_key.get(belongs.get(wanted.key, "")):
            variable.key, variable.stored_dtype, variable.stored_shape = tensor.key, tensor.dtype, tensor.shape
            if tensor is not found:
                variable.causes = _why_elsewhere(checkpoint, model, wanted, tensor)
                variable.suggestion = tensor.key if variable.fits else None
        variables.append(variable)
    if checkpoint.style == "keras" and model.kind == "saved" and not _goes_by_place(checkpoint, model):
        _accept_by_position(variables)
    _explain_the_rest(variables, model)
    return Diagnosis(variables, root, refusal(checkpoint, model, native) if model.kind != "graph" else "")


def counterparts(checkpoint: Checkpoint, model: Model) -> dict[str, str]:
    """From each of the model's keys to the stored key that is the same variable, whether or not it would restore."""
    return _belonging(checkpoint, model, native_keys(checkpoint, model)[0])[0]


def _goes_by_place(checkpoint: Checkpoint, model: Model) -> bool:
    """Whether a plain restore pays no heed to names."""
    if checkpoint.style == "keras" and model.kind == "saved":
        return model.style == "keras" and bool(checkpoint.layers) == bool(model.layers)
    return checkpoint.style != "names" and model.style == "objects"


def _why_elsewhere(checkpoint: Checkpoint, model: Model, wanted: Wanted, tensor: Tensor) -> dict[str, tuple[str, str]]:
    if _goes_by_place(checkpoint, model):
        cause = "order" if checkpoint.layers or goes_by_order(tensor.key) else "structure"
        return {cause: (wanted.name, tensor.key)}
    causes = differences(wanted.name, tensor.name)
    if not causes or (model.kind != "live" and (checkpoint.style == "objects") != (model.style == "objects")):
        causes["style"] = wanted.key, tensor.key
    return causes


def _status(wanted: Wanted, found: Tensor | None) -> Literal["ok", "missing", "shape", "dtype"]:
    if found is None:
        return "missing"
    return "shape" if wanted.shape not in (None, found.shape) else "dtype" if wanted.dtype != found.dtype else "ok"


def _entries(items: Sequence[Wanted | Tensor]) -> list[Entry]:
    """A bias is told from other biases of its size by its layer's kernel."""
    split = [(scope, plain((last,))[0]) for scope, _, last in (item.name.rpartition("/") for item in items)]
    kernels = {scope: item.shape for (scope, last), item in zip(split, items, strict=True) if last == "kernel"}
    return [
        Entry(item.key, item.name, item.shape, kernels.get(scope) if last == "bias" else None)
        for (scope, last), item in zip(split, items, strict=True)
    ]


def _belonging(
    checkpoint: Checkpoint, model: Model, native: dict[str, str]
) -> tuple[dict[str, str], dict[str, list[str]]]:
    wanted, stored = _entries(model.variables), _entries(checkpoint.tensors)
    shifted = {}
    if _goes_by_place(checkpoint, model):
        movable = [
            e for e in stored if (checkpoint.layers or goes_by_order(e.id)) and not is_optimizer_state(e.name, e.id)
        ]
        shifted = same_layers([e for e in wanted if not is_optimizer_state(e.name, e.id)], movable)
    elif checkpoint.style != "objects":
        shifted = renumbered(wanted, stored)
    taken = set(shifted.values())
    belongs = {own: key for own, key in native.items() if key not in taken} | shifted
    candidates: dict[str, list[str]] = {}
    for by_shape in (True, False):  # The second round finds what has changed both its name and its shape.
        taken = set(belongs.values())
        left = [entry for entry in wanted if entry.id not in belongs and entry.id not in candidates]
        pairing = pair_up(left, [entry for entry in stored if entry.id not in taken], by_shape)
        belongs |= pairing.found
        candidates |= pairing.candidates if by_shape else {}
    return belongs, candidates


def _accept_by_position(variables: list[Variable]) -> None:
    """Between two layouts of file the order is unknown. Keras goes by it, so numbers and scopes don't matter."""
    weights = [variable for variable in variables if not is_optimizer_state(variable.name)]
    if all(v.fits and v.causes.keys() <= {"numbering", "prefix", "style"} for v in weights):
        for variable in variables:
            if variable.fits and variable.status == "missing":
                variable.status, variable.suggestion, variable.causes = "ok", None, {}


def _explain_the_rest(variables: list[Variable], model: Model) -> None:
    reshaped = [v for v in variables if v.key and not v.fits and v.shape is not None and v.stored_shape is not None]
    # A layer whose output changed is the head, unless another layer's input changed along with it.
    inputs = defaultdict(set)
    for v in reshaped:
        if v.shape and v.stored_shape and min(len(v.shape), len(v.stored_shape)) > 1:
            inputs[v.shape[-2], v.stored_shape[-2]].add(v.name)
    in_layer = Counter(v.name.rpartition("/")[0] for v in reshaped if len(v.shape or ()) == 1)
    for v in reshaped:
        own, stored = v.shape or (), v.stored_shape or ()
        is_head = own and stored and own[:-1] == stored[:-1] and not inputs[own[-1], stored[-1]]
        # If its bias changed too, the layer has other widths that only look like a transposition.
        is_turned = len(own) == 2 and own == stored[::-1] and not in_layer[v.name.rpartition("/")[0]]
        cause = "transposed" if is_turned else "head" if is_head else "reshaped"
        v.causes[cause] = str(list(own)), str(list(stored))
    for v, wanted in zip(variables, model.variables, strict=True):
        if v.fits and v.dtype != v.stored_dtype:
            v.causes["dtype"] = v.dtype, v.stored_dtype or ""
        elif v.key is None:
            is_state = is_optimizer_state(v.name, wanted.key)
            cause = (
                "shadows" if is_shadow(v.name) else "optimizer" if is_state else "ambiguous" if v.candidates else "new"
            )
            v.causes[cause] = v.name, " or ".join(v.candidates[:3]) if cause == "ambiguous" else ""
