"""The one place that maps an op's name to its layer and phase.

    net/hidden/MatMul                                    layer net/hidden, forward
    gradient_tape/net/hidden/MatMul/MatMul_1             layer net/hidden, backward
    while/body/_1/while/net/norm/batchnorm/mul_1         layer net/norm, forward
    adam/Sqrt                                            (optimizer)
    tfinspect/L2Loss                                     (tfinspect)

Names are all there is to go by, so this is a set of conventions: TensorFlow's, Keras's and JAX's. A name is made of
parts with `/` between them. All but the last are scopes, and a layer is what is left of them without the function
calls, loops and replicas in front, and without the scopes that TensorFlow opens inside a layer.
"""

import re
from collections import Counter, defaultdict
from collections.abc import Mapping
from enum import Enum
from functools import cached_property
from itertools import takewhile
from typing import NamedTuple

from tfinspect.model.names import natural_key

#: What stands in for the layer of an op that is in none.
LOSS, OPTIMIZER, INPUT, NO_LAYER = "(loss)", "(optimizer)", "(input)", "(no layer)"
#: Stands in for the layer of the ops that we add to a training, and in a profile for their names too.
OWN = "(tfinspect)"
#: Follows the name of an op of the input pipeline if the step has an op of that name too.
INPUT_MARK = " (input)"


class Phase(Enum):
    """The part of a training step that an op belongs to."""

    FORWARD = "forward"
    BACKWARD = "backward"
    OTHER = "other"


class Place(NamedTuple):
    """Where in a model an op belongs."""

    layer: str
    phase: Phase


# What the runtime and the graph optimizer add to a name.

#: Where an inlined function or control-flow body begins: `while/body/_1/`, `StatefulPartitionedCall_2/`.
_CALL_SITE = re.compile(r"(?:^|/)(?:(?:body|cond|then|else|branch_?\d+)/_\d+|(?:Stateful)?PartitionedCall(?:_\d+)?)/")
_CALL_NUMBER = re.compile(r"/_\d+(?=/)")
#: Scopes that say where an op ran or what rewrote it, not what it belongs to.
_WRAPPER = re.compile(r"(replica|tower|clone)_\d+|Func|ConstantFolding(Ctrl)?|ArithmeticOptimizer|p?jit\(.*\)|_\d+")
_CONTROL_FLOW = re.compile(r"(while|cond)(_\d+)?")
#: What Grappler, TensorFlow's graph optimizer, puts around the name of an op that it rewrites.
_REWRITTEN = re.compile(
    r"^(edge_\d+_|ConstantFolding(Ctrl)?/|Func/)|/_\d+(__cf__\d+)?$|-\d+(-\d+)?-\w+-(LayoutOptimizer|AutoMixedPrecision)$"
    r"|ArithmeticOptimizer/[A-Za-z]+_((Leaf|Internal)_\d+_)?|/unary_ops_composition$"
)
#: What makes a repeated name unique: `dense_2`.
_NUMBER = re.compile(r"_\d+$")

# How gradients are named.

#: The scope of all gradients, in TensorFlow 2 and 1.
_GRADIENTS = re.compile(r"gradient_tape|gradients(_\d+)?")
#: In TensorFlow 1, the scope of one op's gradient: `MatMul_grad`.
_GRADIENT_OF = re.compile(r"(.*)_grad(_\d+)?")
#: JAX wraps a scope in its transformations. `transpose(jvp(Net))` is the gradient of `Net`.
_TRANSFORM = re.compile(r"(?:(?:transpose|jvp|vmap|remat|checkpoint)\()+(.*?)\)+")

# The usual names of what trains a model.

_OPTIMIZER = re.compile(
    r"(adam(_?w|ax|weightdecay)?|nadam|sgdw?|rm_?sprop|ada(grad|delta|factor)|ftrl|lamb|lars|lion|muon|momentum"
    r"|gradientdescent|\w*optimizer|\w+_opt|apply_gradients|clip_by_global_norm|beta\d_power)(_\d+)*",
    re.IGNORECASE,
)
#: The scopes of learning-rate schedules and of clipping, which may lie beside an optimizer's.
_BESIDE_OPTIMIZER = re.compile(r"([A-Z]\w*Decay(Restarts)?|PiecewiseConstant|WarmUp|global_norm)(_\d+)*")
#: With loss scaling, these test the gradients before the optimizer runs.
_FINITE_CHECK = re.compile(r"\w*IsFinite|All|packed")
_TRAINING = re.compile(f"{_GRADIENTS.pattern}|{_OPTIMIZER.pattern}", re.IGNORECASE)
_COUNTER = re.compile(r"global_step|save_counter|iter(ations?)?|adam_[mv]|learning_rate")
_LOSS = re.compile(
    r"(\w+_)?(loss(es)?|cost|xent(ropy)?|mse|mae|hinge|kl_divergence|mean_\w+_error|regularizer)(_\d+)*|\w*cross_?entropy\w*",
    re.IGNORECASE,
)

#: Our ops lie in the scope `tfinspect`, have no scope and begin with that word, or are calls of our functions.
_OWN = re.compile(r"(^|/)tfinspect(_\d+)?/|(^|/)tfinspect_[^/]*$|tfinspect_own|^\(tfinspect\)$")

# Types of op that say more than the op's name does.

_UPDATE_TYPE = re.compile(r"(Resource)?(Sparse)?Apply[A-Z]")
_INPUT_TYPE = re.compile(r"(MultiDevice)?Iterator|QueueDequeue|OptionalGetValue|MakeIterator|\w+Dataset(V\d)?$")
_TRANSFER_TYPE = re.compile(r"_(Host)?(Send|Recv)$|RecvTensor$")
#: Feeds, fetches and summaries take their names from a layer, and are no part of it.
_BOOKKEEPING_TYPE = re.compile(r"_(Device)?(Arg|Retval)$|\w+Summary(V\d)?$")
#: Ops that TensorFlow 1 names after their optimizer: its slots, and the op that groups its updates.
_STATE_TYPE = re.compile(r"NoOp|Variable(V2)?|VarHandleOp")

# Where a layer's scope ends.

#: Scopes that TensorFlow's own functions and variables open inside a layer.
_INSIDE_A_LAYER = re.compile(
    r"(batchnorm|moments|normalize|stateless_\w+|Tensordot|einsum|convolution|separable_conv2d|Gelu"
    r"|AssignMovingAvg|l2_normalize|clip_by_(value|norm)|(random|truncated)_(uniform|normal)|strided_slice|Initializer"
    r"|TensorArray\w+|\w+_Lookup|StringSplit|Ragged\w+|[wWb]"
    r"|embedding_lookup|kernel|bias|weights|biases|gamma|beta|Variable|moving_(mean|variance)|while|cond|Repeat"
    r"|(zeros|ones)(_like)?|mul|sub|truediv|div_no_nan|pow|matmul|range|(un)?stack|split|transpose|boolean_mask|MatMul"
    r"|BiasAdd|Cast|Reshape|Conv[123]D|(Max|Avg)Pool(2d)?|Mean|Sum|Mul|Add|ExpandDims|Shape|Pad"
    r"|Squeeze|Identity|pivot_[tf]|.*->.*)(_\d+)?"
)
#: `GatherV2/axis` lies inside an op, while `InceptionV3/Logits/Conv2D` lies in a model.
_VERSIONED_OP = re.compile(r"[A-Z]\w+V\d(_\d+)?")
#: Early models name an op, not a scope, after its layer.
_NAMED_AS_LAYER = re.compile(r"(conv|pool|fc|dense|relu|norm|lrn|local|hidden|layer)\d[\d_]*")
#: Keras names layers like this, and TensorFlow scopes inside one: a layer only where it stands among other layers.
_LAYER_OR_INSIDE = frozenset(
    {"depthwise", "dropout", "add", "concat", "reshape", "softmax", "conv1d", "conv2d_transpose", "norm"}
)


def is_transfer(op_type: str) -> bool:
    """Whether an op of this type sends a tensor to another device, or receives one."""
    return bool(_TRANSFER_TYPE.match(op_type))


def is_own(name: str) -> bool:
    """Whether we added this op to the training."""
    return "tfinspect" in name and bool(_OWN.search(name))


def is_training_scope(label: str) -> bool:
    """Whether this one part of a name is the scope of the gradients or of an optimizer."""
    return bool(_TRAINING.fullmatch(label))


def is_loss_scope(label: str) -> bool:
    """Whether this one part of a name is the scope of a loss."""
    return bool(_LOSS.fullmatch(label))


def is_optimizer_state(name: str, key: str = "") -> bool:
    """Whether a variable is a slot, a step counter or the like, rather than a weight. `key` is its checkpoint's."""
    if ".OPTIMIZER_SLOT" in key or key.startswith(("optimizer_weights/", "optimizer/vars/")):
        return True
    parts = name.split("/")
    if _COUNTER.fullmatch(parts[-1]):
        return True
    # Keras 3 keeps the model's own weights under `optimizer/_trainable_variables`.
    return "_trainable_variables" not in parts and any(_OPTIMIZER.fullmatch(part) for part in parts)


def without_call_numbers(name: str) -> str:
    """An op's name as the opened graph has it: `while/body/while/add` for the runtime's `while/body/_1/while/add`."""
    return _CALL_NUMBER.sub("", name)


def within_function(name: str) -> str:
    """An op's name inside its own function: `dense/MatMul` for `StatefulPartitionedCall/dense/MatMul`."""
    return _CALL_SITE.split(name)[-1]


def before_rewriting(name: str) -> str:
    """The op that a transfer, a layout change or another of Grappler's ops was made for."""
    return _REWRITTEN.sub("", name)


def without_suffixes(layer: str) -> list[str]:
    """A layer's name as its ops have it, then as Keras 3 may know it: some versions number each scope."""
    if not layer:
        return []
    return [layer, re.sub(r"_\d+(?=/|$)", "", layer)]


def scope_path(name: str) -> list[str]:
    """A name's parts without the function calls, loops and replicas in front, so that their ops line up."""
    parts = [
        part for section in _sections(name) for part in section.split("/") if part and not _WRAPPER.fullmatch(part)
    ]
    first = 0
    while first < len(parts) - 1 and _CONTROL_FLOW.fullmatch(parts[first]):
        first += 1
    return parts[first:] or [name]


def forward_path(name: str) -> tuple[str, ...]:
    """The parts of an op's name, or of the name of the forward op that it is the gradient of, as far as it tells."""
    return tuple(_forward_name(name).parts)


def in_own_function(op: str) -> str:
    """The name that a function of the input pipeline has for one of a profile's ops."""
    return op.removesuffix(INPUT_MARK)


def is_in_layer(layer: str, outer: str) -> bool:
    """Whether a layer is another, or lies inside it."""
    return f"{layer}/".startswith(f"{outer}/")


def layer_named(node: str, places: Mapping[str, Place]) -> str | None:
    """The layer or block of layers with this name, or else the one that this op or scope lies in, in either pass."""
    layers = {place.layer for place in places.values()}
    if any(is_in_layer(layer, node) for layer in layers):
        return node
    if node in places:
        return places[node].layer
    path = forward_path(f"{node}/op")[:-1]
    if any(is_in_layer(layer, "/".join(path)) for layer in layers):
        return "/".join(path)
    around = ("/".join(path[:length]) for length in range(len(path) - 1, 0, -1))
    return next((scope for scope in around if scope in layers), None)


def ops_of(node: str, places: Mapping[str, Place]) -> set[str]:
    """The ops that a selection stands for: the op of that name, or else both passes of that layer, or that scope."""
    if node in places:
        return {node}
    prefix = f"{node}/"
    of_layer = {op for op, place in places.items() if is_in_layer(place.layer, node)}
    return of_layer or {op for op in places if op.startswith(prefix) or "/".join(scope_path(op)).startswith(prefix)}


def _sections(name: str) -> list[str]:
    """A name cut at each call of a function: the scope of each call, and last the name within the innermost.

    A fused op joins its ops' names with `;`, and goes by the first.
    """
    return _CALL_SITE.split(name.partition(";")[0])


class _ForwardName(NamedTuple):
    """What an op's name says about the op of the forward pass that it is, or is the gradient of."""

    parts: list[str]
    is_gradient: bool


def _forward_name(name: str) -> _ForwardName:
    *call_scopes, innermost = _sections(name)
    # A call's scope gets a last part that stands for the op, so that all sections can be read alike.
    sections = [f"{scope}/call" for scope in call_scopes] + [innermost]
    parts: list[str] = []
    is_gradient = False
    for section in sections:
        own = _forward_name_of_section(section)
        is_gradient = is_gradient or own.is_gradient
        # A body's ops usually repeat their whole scope. Where they don't, the scope of the call is the best there is.
        if len(own.parts) > 1 or len(parts) <= 1:
            parts = own.parts
    return _ForwardName(_without_grad_scope(parts) if is_gradient else parts, is_gradient)


def _forward_name_of_section(section: str) -> _ForwardName:
    parts: list[str] = []
    is_gradient = False
    for part in scope_path(section):
        if _GRADIENTS.fullmatch(part):  # The forward op's whole name follows it.
            parts = []
            is_gradient = True
        elif transformed := _TRANSFORM.fullmatch(part):
            is_gradient = is_gradient or part.startswith("transpose(")
            if transformed[1]:
                parts.append(transformed[1])
        elif parts or not _CONTROL_FLOW.fullmatch(part):
            parts.append(part)
    return _ForwardName(parts, is_gradient)


def _without_grad_scope(parts: list[str]) -> list[str]:
    """Turns the parts of TensorFlow 1's `fc1/MatMul_grad/MatMul_1` into those of `fc1/MatMul`."""
    for index, part in enumerate(parts[:-1]):
        if gradient_of := _GRADIENT_OF.fullmatch(part):
            return [*parts[:index], gradient_of[1]]
    return parts


def _place_of_type(op_type: str) -> Place | None:
    """The place of all ops of this type, if their names don't matter."""
    if _INPUT_TYPE.match(op_type):
        return Place(INPUT, Phase.OTHER)
    if is_transfer(op_type) or _BOOKKEEPING_TYPE.match(op_type):
        return Place(NO_LAYER, Phase.OTHER)
    if _UPDATE_TYPE.match(op_type):
        return Place(OPTIMIZER, Phase.OTHER)
    return None


def _is_in_optimizer(parts: list[str], op_type: str) -> bool:
    telling = parts if _STATE_TYPE.fullmatch(op_type) else parts[:-1]
    return any(_OPTIMIZER.fullmatch(part) or _BESIDE_OPTIMIZER.fullmatch(part) for part in telling)


def _is_in_loss(parts: list[str]) -> bool:
    """Whether any of an op's scopes is a loss's. An op without a scope goes by its own name."""
    telling = parts[:-1] if len(parts) > 1 else parts
    return any(_LOSS.fullmatch(part) for part in telling)


def _is_ambiguous(part: str) -> bool:
    """Whether a scope with this name could be a layer as well as something inside one."""
    return _NUMBER.sub("", part) in _LAYER_OR_INSIDE


def _control_flow_around(name: str) -> tuple[str, ...]:
    """The loops and conditions that an op's name begins with, in its own function."""
    return tuple(takewhile(_CONTROL_FLOW.fullmatch, _sections(name)[-1].split("/")[:-1]))


def _default_name(parts: list[str]) -> str:
    """The name of an op without its scopes and its number, which is mostly its type."""
    return _NUMBER.sub("", parts[-1]) if parts else ""


def _updates_weights(op_counts: Counter[str]) -> bool:
    """Whether these ops are an optimizer's. With momentum it only adds and assigns, and a metric does just one."""
    if any(op == "AssignSubVariableOp" or _UPDATE_TYPE.match(op) for op in op_counts):
        return True
    return min(op_counts["AssignVariableOp"], op_counts["AssignAddVariableOp"]) > 1


def _scopes_that_update(names: Mapping[str, _ForwardName]) -> set[str]:
    """The outermost scopes whose own ops update weights, as those of `Adam(name="generator")` do.

    A layer may update its statistics in the same way, so a scope whose own ops have gradients is none of them.
    """
    op_counts: defaultdict[str, Counter[str]] = defaultdict(Counter)
    gradient_counts = Counter[str]()
    for parts, is_gradient in names.values():
        if is_gradient and len(parts) > 1:
            is_of_own_op = len(parts) == 2 or parts[1][:1].isupper() or _INSIDE_A_LAYER.fullmatch(parts[1])
            gradient_counts[parts[0]] += 1 if is_of_own_op else -1
        elif len(parts) == 2:
            op_counts[parts[0]][_default_name(parts)] += 1
    if not any(name.is_gradient for name in names.values()):
        return set()
    # A model may have the optimizer's name. Most of its gradients are those of its layers.
    return {scope for scope, counts in op_counts.items() if _updates_weights(counts) and gradient_counts[scope] <= 0}


def _loss_scaling(loose: Mapping[str, list[str]], multiplies: bool) -> set[str]:
    """Of these ops without a scope, the tests of the gradients. If it `multiplies`, also the last product for each."""
    ops = {name: _default_name(parts[:1]) for name, parts in loose.items()}
    gradient_count = sum(op.endswith("IsFinite") for op in ops.values())
    if not gradient_count:
        return set()
    found = {name for name, op in ops.items() if _FINITE_CHECK.fullmatch(op)}
    products = sorted((name for name, op in ops.items() if op == "mul"), key=natural_key)
    if multiplies and len(products) >= gradient_count:
        found.update(products[-gradient_count:])
    return found


class Placer:
    """Finds the layer and phase of ops. It is given the type of every op of the model, by name.

    It needs them all because one name doesn't show where its layer's scope ends. `net/dense/MatMul/ReadVariableOp`
    belongs to `net/dense` only because `net/dense/MatMul` turns out to be an op itself.
    """

    def __init__(self, types: Mapping[str, str]) -> None:
        self._forward_names = {name: _forward_name(name) for name in types}
        #: The ops whose type alone places them.
        self._by_type = {name: place for name, op_type in types.items() if (place := _place_of_type(op_type))}
        self._forward_ops = {tuple(name.parts) for name in self._forward_names.values() if not name.is_gradient}
        #: The scopes that directly hold ops which compute, as opposed to an op's reads of its variables.
        self._computing_scopes = {op[:-1] for op in self._forward_ops if op and not op[-1].startswith("ReadVariableOp")}
        #: The scopes that directly hold something which is surely a layer: models, and blocks of layers.
        self._holders_of_layers: set[tuple[str, ...]] = set()
        for scope in {self._scope_above_internals(name.parts) for name in self._forward_names.values()}:
            for index, part in enumerate(scope):
                if not _is_ambiguous(part):
                    self._holders_of_layers.add(scope[:index])
        self._updating_scopes = _scopes_that_update(self._forward_names)
        self._scopes_with_gradients = {
            name.parts[0] for name in self._forward_names.values() if name.is_gradient and name.parts
        }

    def place(self, name: str, op_type: str = "") -> Place:
        """The place of an op, which need not be among those that were given."""
        if is_own(name):
            return Place(OWN, Phase.OTHER)
        if place := self._place_by_type(name, op_type):
            return place
        parts, is_gradient = self._forward_names.get(name) or _forward_name(name)
        if not is_gradient and self._is_of_optimizer(parts, op_type):
            return Place(OPTIMIZER, Phase.OTHER)
        phase = Phase.BACKWARD if is_gradient else Phase.FORWARD
        if _is_in_loss(parts):
            return Place(LOSS, phase)
        if layer := self._layer_scope(parts):
            return Place("/".join(layer), phase)
        if is_gradient:
            return Place(NO_LAYER, Phase.BACKWARD)
        if _NAMED_AS_LAYER.fullmatch(original := before_rewriting(name)):
            return Place(original, Phase.FORWARD)
        return Place(OPTIMIZER if name in self._around_optimizer else NO_LAYER, Phase.OTHER)

    def _is_of_optimizer(self, parts: list[str], op_type: str) -> bool:
        if _is_in_optimizer(parts, op_type):
            return True
        if len(parts) < 2 or parts[0] not in self._updating_scopes:
            return False
        return parts[0] not in self._scopes_with_gradients or len(self._layer_scope(parts)) == 1

    @cached_property
    def _around_optimizer(self) -> set[str]:
        """The ops without a scope that do an optimizer's work: those of loss scaling, above all.

        Keras tests whether each gradient is finite, and runs the optimizer under that condition. Keras 3 divides the
        gradients by the scale under the same condition. Keras 2 multiplies them beforehand, and changes the scale
        under a condition of its own.
        """
        names = self._forward_names
        flows = {name: _control_flow_around(name) for name in names}
        with_gradients = {flows[name] for name in names if names[name].is_gradient}
        conditions = {flow for flow in flows.values() if flow and flow[-1].startswith("cond")}
        conditions = {flow for flow in conditions if not any(other[: len(flow)] == flow for other in with_gradients)}
        in_conditions = [name for name in names if flows[name] in conditions]
        updating = {flows[name] for name in in_conditions if self._is_of_optimizer(names[name].parts, "")}
        if not updating:
            return set()
        loose = {name: names[name].parts for name in names if not self._layer_scope(names[name].parts)}
        inside = {name: _default_name(parts) for name, parts in loose.items() if flows[name] in conditions}
        divides_inside = any(op == "truediv" and flows[name] in updating for name, op in inside.items())
        found = _loss_scaling({name: loose[name] for name in loose if name not in inside}, not divides_inside)
        if found:
            updating |= {flows[name][:1] for name, op in inside.items() if op.startswith("Assign")} & conditions
        return found | {name for name in inside if any(flows[name][: len(flow)] == flow for flow in updating)}

    def _place_by_type(self, name: str, op_type: str) -> Place | None:
        """The place that an op has by its type. A constant in the scope of such an op shares its place."""
        if op_type == "Const":
            return self._by_type.get(name.rpartition("/")[0])
        return _place_of_type(op_type)

    def _layer_scope(self, parts: list[str]) -> tuple[str, ...]:
        """The parts of the name of an op's layer. There are none if it is in no layer."""
        scope = self._scope_above_internals(parts)
        while len(scope) > 1 and _is_ambiguous(scope[-1]) and scope[:-1] not in self._holders_of_layers:
            scope = scope[:-1]
        return scope

    def _scope_above_internals(self, parts: list[str]) -> tuple[str, ...]:
        """The parts before the first that is an op, or a scope that TensorFlow opens inside a layer."""
        for index, part in enumerate(parts):
            path = tuple(parts[: index + 1])
            if _INSIDE_A_LAYER.fullmatch(part) or (self._is_op(path, parts) and not self._names_a_layer(path)):
                return path[:-1]
        return tuple(parts)

    def _is_op(self, path: tuple[str, ...], parts: list[str]) -> bool:
        """Whether this beginning of a name's parts is an op, in whose scope its gradient, constants and reads lie."""
        parts_after = len(parts) - len(path)
        if parts_after == 0 or path in self._forward_ops:
            return True
        return parts_after == 1 and len(path) > 1 and bool(_VERSIONED_OP.fullmatch(path[-1]))

    def _names_a_layer(self, path: tuple[str, ...]) -> bool:
        """Whether this path is a layer's, even if there is an op with the same name."""
        last = path[-1]
        return bool(_NAMED_AS_LAYER.fullmatch(last)) or (path in self._computing_scopes and last[:1].islower())
