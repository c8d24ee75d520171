"""The one place that maps an op's name to its layer and phase.

Names are all there is to go by, so this is a set of conventions: TensorFlow's, Keras's and JAX's.
"""

import re
from collections.abc import Mapping
from enum import Enum
from typing import NamedTuple

LOSS, OPTIMIZER, INPUT, NO_LAYER = "(loss)", "(optimizer)", "(input)", "(no layer)"


class Phase(Enum):
    FORWARD = "forward"
    BACKWARD = "backward"
    OTHER = "other"


class Place(NamedTuple):
    layer: str
    phase: Phase


# Where an inlined function or control-flow body begins: `while/body/_1/`, `StatefulPartitionedCall_2/`.
_CALL_SITE = re.compile(r"(?:^|/)(?:(?:body|cond|then|else|branch_?\d+)/_\d+|(?:Stateful)?PartitionedCall(?:_\d+)?)/")
# Scopes that say where an op ran or what rewrote it, not what it belongs to.
_WRAPPER = re.compile(r"(replica|tower|clone)_\d+|Func|ConstantFolding(Ctrl)?|ArithmeticOptimizer|p?jit\(.*\)|_\d+")
_CONTROL_FLOW = re.compile(r"(while|cond)(_\d+)?")
_TRANSFORM = re.compile(r"(?:(?:transpose|jvp|vmap|remat|checkpoint)\()+(.*?)\)+")
_GRADIENTS = re.compile(r"gradient_tape|gradients(_\d+)?")
_GRADIENT_OF = re.compile(r"(.*)_grad(_\d+)?")
_NUMBER = re.compile(r"_\d+$")
_OPTIMIZER = re.compile(
    r"(adam(_?w|ax|weightdecay)?|nadam|sgdw?|rm_?sprop|ada(grad|delta|factor)|ftrl|lamb|lars|lion|muon|momentum"
    r"|gradientdescent|\w*optimizer|\w+_opt|apply_gradients|clip_by_global_norm|beta\d_power)(_\d+)*",
    re.IGNORECASE,
)
_TRAINING = re.compile(f"{_GRADIENTS.pattern}|{_OPTIMIZER.pattern}", re.IGNORECASE)
_COUNTER = re.compile(r"global_step|save_counter|iter(ations?)?|adam_[mv]|learning_rate")
_CALL_NUMBER = re.compile(r"/_\d+(?=/)")
_REWRITTEN = re.compile(
    r"^(edge_\d+_|ConstantFolding(Ctrl)?/|Func/)|/_\d+(__cf__\d+)?$|-\d+(-\d+)?-\w+-(LayoutOptimizer|AutoMixedPrecision)$"
    r"|ArithmeticOptimizer/[A-Za-z]+_((Leaf|Internal)_\d+_)?"
)
_LOSS = re.compile(
    r"(\w+_)?(loss(es)?|cost|xent(ropy)?|mse|mae|hinge|kl_divergence|mean_\w+_error|regularizer)(_\d+)*|\w*cross_?entropy\w*",
    re.IGNORECASE,
)
_UPDATE_TYPE = re.compile(r"(Resource)?(Sparse)?Apply[A-Z]")
_INPUT_TYPE = re.compile(r"(MultiDevice)?Iterator|QueueDequeue|OptionalGetValue|MakeIterator|\w+Dataset(V\d)?$")
_TRANSFER_TYPE = re.compile(r"_(Host)?(Send|Recv)$|RecvTensor$")
# Feeds, fetches and summaries take their names from a layer, and are no part of it.
_BOOKKEEPING_TYPE = re.compile(r"_(Device)?(Arg|Retval)$|\w+Summary(V\d)?$")
# Ops that TensorFlow 1 names after their optimizer: its slots, and the op that groups its updates.
_STATE_TYPE = re.compile(r"NoOp|Variable(V2)?|VarHandleOp")
# Scopes that TensorFlow's own functions and variables open inside a layer.
_INSIDE_A_LAYER = re.compile(
    r"(batchnorm|moments|normalize|stateless_\w+|Tensordot|einsum|convolution|separable_conv2d|Gelu"
    r"|AssignMovingAvg|l2_normalize|clip_by_(value|norm)|(random|truncated)_(uniform|normal)|strided_slice|Initializer"
    r"|TensorArray\w+|\w+_Lookup|StringSplit|Ragged\w+|[wWb]"
    r"|embedding_lookup|kernel|bias|weights|biases|gamma|beta|Variable|moving_(mean|variance)|while|cond|Repeat"
    r"|(zeros|ones)(_like)?|mul|sub|truediv|div_no_nan|pow|matmul|range|(un)?stack|split|transpose|boolean_mask|MatMul"
    r"|BiasAdd|Cast|Reshape|Conv[123]D|(Max|Avg)Pool(2d)?|Mean|Sum|Mul|Add|ExpandDims|Shape|Pad"
    r"|Squeeze|Identity|pivot_[tf]|.*->.*)(_\d+)?"
)
# `GatherV2/axis` lies inside an op, while `InceptionV3/Logits/Conv2D` lies in a model.
_VERSIONED_OP = re.compile(r"[A-Z]\w+V\d(_\d+)?")
# Early models name an op, not a scope, after its layer.
_NAMED_AS_LAYER = re.compile(r"(conv|pool|fc|dense|relu|norm|lrn|local|hidden|layer)\d[\d_]*")
# Keras names layers like this, and TensorFlow scopes inside one: a layer only where it stands among other layers.
_LAYER_OR_INSIDE = frozenset(
    {"depthwise", "dropout", "add", "concat", "reshape", "softmax", "conv1d", "conv2d_transpose", "norm"}
)


def is_transfer(op_type: str) -> bool:
    return bool(_TRANSFER_TYPE.match(op_type))


def is_training_scope(label: str) -> bool:
    return bool(_TRAINING.fullmatch(label))


def is_optimizer_state(name: str, key: str = "") -> bool:
    """Slots, step counters and the like. Keras 3 keeps the model's own weights under a key with `optimizer` in it."""
    parts = name.split("/")
    if (
        ".OPTIMIZER_SLOT" in key
        or key.startswith(("optimizer_weights/", "optimizer/vars/"))
        or _COUNTER.fullmatch(parts[-1])
    ):
        return True
    return "_trainable_variables" not in parts and any(map(_OPTIMIZER.fullmatch, parts))


def is_loss_scope(label: str) -> bool:
    return bool(_LOSS.fullmatch(label))


def without_call_numbers(name: str) -> str:
    """The runtime calls a loop's op `while/body/_1/while/add`; opened in the graph it is `while/body/while/add`."""
    return _CALL_NUMBER.sub("", name)


def within_function(name: str) -> str:
    return _CALL_SITE.split(name)[-1]


def before_rewriting(name: str) -> str:
    """The op that a transfer, a layout change or another of Grappler's ops was made for."""
    return _REWRITTEN.sub("", name)


def without_suffixes(layer: str) -> list[str]:
    """A layer's name as its ops have it, then as Keras 3 may know it: some versions number each scope."""
    return [layer, re.sub(r"_\d+(?=/|$)", "", layer)] if layer else []


def _sections(name: str) -> list[str]:
    """The call sites, and the name within the last. A fused op joins its ops' names with `;`, and goes by the first."""
    return _CALL_SITE.split(name.partition(";")[0])


def scope_path(name: str) -> list[str]:
    """A name's parts without the function calls, loops and replicas in front, so that their ops line up."""
    parts = [
        part for section in _sections(name) for part in section.split("/") if part and not _WRAPPER.fullmatch(part)
    ]
    first = next((index for index, part in enumerate(parts) if not _CONTROL_FLOW.fullmatch(part)), len(parts) - 1)
    return parts[first:] or [name]


def _read(name: str) -> tuple[list[str], bool]:
    """The parts of the forward op's name, and whether this is its gradient."""
    *call_sites, innermost = _sections(name)
    backward = False
    chosen: list[str] = []
    for section in (*(f"{site}/call" for site in call_sites), innermost):
        parts: list[str] = []
        for part in scope_path(section):
            if _GRADIENTS.fullmatch(part):
                parts, backward = [], True
            elif transformed := _TRANSFORM.fullmatch(part):
                backward |= part.startswith("transpose(")
                parts += [transformed[1]] if transformed[1] else []
            elif parts or not _CONTROL_FLOW.fullmatch(part):
                parts.append(part)
        # A body's ops usually repeat their whole scope. Where they don't, the scope of the call is the best there is.
        if len(parts) > 1 or len(chosen) <= 1:
            chosen = parts
    if backward:
        for index, part in enumerate(chosen[:-1]):
            if forward := _GRADIENT_OF.fullmatch(part):
                return [*chosen[:index], forward[1]], True
    return chosen, backward


def _place_of_type(op_type: str) -> Place | None:
    if _INPUT_TYPE.match(op_type):
        return Place(INPUT, Phase.OTHER)
    if is_transfer(op_type) or _BOOKKEEPING_TYPE.match(op_type):
        return Place(NO_LAYER, Phase.OTHER)
    return Place(OPTIMIZER, Phase.OTHER) if _UPDATE_TYPE.match(op_type) else None


class Placer:
    """Places ops, given the type of each that ran: where a layer's scope ends shows partly in its neighbours."""

    def __init__(self, types: Mapping[str, str]) -> None:
        self._readings = {name: _read(name) for name in types}
        #: The ops whose type alone places them, and with them the constants in their scope.
        self._by_type = {name: place for name, op_type in types.items() if (place := _place_of_type(op_type))}
        self._forward_ops = {tuple(parts) for parts, backward in self._readings.values() if not backward}
        #: The scopes that directly hold ops which compute, as opposed to an op's reads of its variables.
        self._scopes = {op[:-1] for op in self._forward_ops if op and not op[-1].startswith("ReadVariableOp")}
        self._containers: set[tuple[str, ...]] = set()
        for scope in {self._outside_internals(parts) for parts, _ in self._readings.values()}:
            sure = (index for index, part in enumerate(scope) if _NUMBER.sub("", part) not in _LAYER_OR_INSIDE)
            self._containers.update(scope[:index] for index in sure)

    def place(self, name: str, op_type: str = "") -> Place:
        parts, backward = self._readings.get(name) or _read(name)
        phase = Phase.BACKWARD if backward else Phase.FORWARD
        if place := _place_of_type(op_type) or (op_type == "Const" and self._by_type.get(name.rpartition("/")[0])):
            return place
        if not backward and any(map(_OPTIMIZER.fullmatch, parts if _STATE_TYPE.fullmatch(op_type) else parts[:-1])):
            return Place(OPTIMIZER, Phase.OTHER)
        if any(map(_LOSS.fullmatch, parts[:-1] or parts)):
            return Place(LOSS, phase)
        scope = self._outside_internals(parts)
        while len(scope) > 1 and _NUMBER.sub("", scope[-1]) in _LAYER_OR_INSIDE and scope[:-1] not in self._containers:
            scope = scope[:-1]
        if not scope:
            return Place(NO_LAYER, phase if backward else Phase.OTHER)
        return Place("/".join(scope), phase)

    def _outside_internals(self, parts: list[str]) -> tuple[str, ...]:
        for end, part in enumerate(parts):
            path, is_last = tuple(parts[: end + 1]), end == len(parts) - 1
            names_a_layer = _NAMED_AS_LAYER.fullmatch(part) or (path in self._scopes and part[:1].islower())
            # An op's gradient, constants and reads lie in a scope named after it.
            is_op = (
                is_last or path in self._forward_ops or (0 < end == len(parts) - 2 and _VERSIONED_OP.fullmatch(part))
            )
            if _INSIDE_A_LAYER.fullmatch(part) or (is_op and not names_a_layer):
                return path[:-1]
        return tuple(parts)


def ops_of(node: str, places: Mapping[str, Place]) -> set[str]:
    """The ops that a selection stands for: the one with that name, or else all in that layer or scope."""
    if node in places:
        return {node}
    prefix = f"{node}/"
    return {
        op
        for op, place in places.items()
        if any(name.startswith(prefix) for name in (f"{place.layer}/", op, "/".join(scope_path(op))))
    }
