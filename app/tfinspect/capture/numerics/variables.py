"""The variables of a step under eager execution: copied, checked and put back, hundreds at a time.

A variable is handled by its resource handle, which is all that a compiled function knows of it. To read one is to share
its buffer, so a “copy” costs nothing at first: TensorFlow makes the real one when the step writes a shared buffer.
"""

import math
import sys
from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from typing import Any

import tensorflow as tf

from tfinspect.capture import private
from tfinspect.capture.capacity import free_host_bytes
from tfinspect.capture.numerics.finite import is_finite
from tfinspect.capture.numerics.kept_step import SMALL_VALUES, CopyAmount, VariableValues
from tfinspect.capture.private import key_of

#: Up to this many variables, one op is quicker than a function.
_READ_DIRECTLY = 16
#: To check a variable of up to this many values takes about as long as to start an op, so such ones share their ops.
_FEW_VALUES = 1 << 14
#: The most variables that share one op, which bounds the memory that a check needs.
_MOST_IN_ONE_OP = 64
#: A copy of variables. Most are never looked at, so it is only sorted into a dictionary when it is called.
LazyCopy = Callable[[], VariableValues]


def handles_of(variables: Iterable[Any]) -> Iterator[Any]:
    """The eager handles of TensorFlow's variables or Keras 3's, on every replica."""
    for variable in variables:
        inner = variable if isinstance(variable, tf.Variable) else variable.value
        replicas = inner.values if isinstance(inner, tf.distribute.DistributedValues) else [inner]
        for replica in replicas:
            handle = getattr(replica, "_handle", None)
            if hasattr(handle, "_id"):
                yield handle


def read(handle: Any, stand_in: Any = None) -> Any:
    """What a variable holds, or what its stand-in does."""
    facts: Any = private.variable_behind(handle)
    source = handle if stand_in is None else stand_in
    return private.run_op("ReadVariableOp", 1, [source], ("dtype", facts.dtype.as_datatype_enum))[0]


def assign(handle: Any, value: Any) -> None:
    private.run_op("AssignVariableOp", 0, [handle, value], ("dtype", value.dtype.as_datatype_enum))


def stand_in(handle: Any, value: Any) -> Any:
    """The handle of a new variable like this one, which holds `value`."""
    facts: Any = private.variable_behind(handle)
    attributes = "dtype", facts.dtype.as_datatype_enum, "shape", value.shape, "shared_name", private.anonymous_name()
    with tf.device(handle.device):
        (new_handle,) = private.run_op("VarHandleOp", 1, [], attributes)
    assign(new_handle, value)
    return new_handle


class _DeviceGroup:
    """The variables on one device. It makes functions that read them all at once, which equal `read` on each."""

    def __init__(self, handles: Sequence[Any]) -> None:
        self._handles = handles
        self._keys = list(map(key_of, handles))
        self._device = handles[0].device
        self._facts: list[Any] = list(map(private.variable_behind, handles))
        self._dtypes = [facts.dtype for facts in self._facts]
        # Each argument of a function costs microseconds, so on a CPU the handles travel as one.
        self._packed_handles = tf.raw_ops.OptionalFromValue(components=handles) if "CPU:" in self._device else None

    def make_copier(self) -> Callable[[], LazyCopy]:
        """A function that copies them."""
        if len(self._handles) <= _READ_DIRECTLY:
            count = len(self._handles)
            attributes = "N", count, "dtypes", [dtype.as_datatype_enum for dtype in self._dtypes]
            return lambda: partial(self._by_key, private.run_op("_ReadVariablesOp", count, self._handles, attributes))
        pack_values = self._compile(lambda values: tf.raw_ops.OptionalFromValue(components=values))
        return lambda: partial(self._unpack_values, pack_values())

    def _by_key(self, values: Sequence[Any]) -> VariableValues:
        return dict(zip(self._keys, values, strict=True))

    def _unpack_values(self, packed: Any) -> VariableValues:
        shapes = [facts.shape for facts in self._facts]
        with tf.device(self._device):
            values = tf.raw_ops.OptionalGetValue(optional=packed, output_types=self._dtypes, output_shapes=shapes)
        return self._by_key(values)

    def make_checker(self, trainable_keys: Collection[int]) -> Callable[[], Any]:
        """A function that gives half the sum of squares of the trainable ones, and a number for the rest.

        A NaN or an Inf anywhere shows in one of the two.
        """
        trainable = [position for position, key in enumerate(self._keys) if key in trainable_keys]
        rest = [position for position, key in enumerate(self._keys) if key not in trainable_keys]

        def half_squares(values: list[Any], positions: list[int], join: Callable[[list[Any]], Any]) -> Any:
            terms = [tf.constant(0.0)]
            for alike in self._sets_of_alike(positions):
                joined = values[alike[0]] if len(alike) == 1 else join([values[position] for position in alike])
                terms.append(tf.raw_ops.L2Loss(t=tf.cast(joined, tf.float32)))
            return tf.raw_ops.AddN(inputs=terms)

        # The norm of the rest is not needed, so they are added up, which is quicker than to stack them.
        return self._compile(
            lambda values: tf.stack([half_squares(values, trainable, tf.stack), half_squares(values, rest, tf.add_n)])
        )

    def _sets_of_alike(self, positions: list[int]) -> Iterator[list[int]]:
        """Divides variables into sets that one op can take: small ones of the same shape, or else one alone."""
        by_shape = defaultdict(list)
        for position in positions:
            _, dtype, shape = self._facts[position]
            if dtype == tf.float32 and shape.is_fully_defined() and shape.num_elements() <= _FEW_VALUES:
                by_shape[tuple(shape.as_list())].append(position)
            else:
                yield [position]
        for alike in by_shape.values():
            for first in range(0, len(alike), _MOST_IN_ONE_OP):
                yield alike[first : first + _MOST_IN_ONE_OP]

    def _compile(self, combine: Callable[[list[Any]], Any]) -> Callable[[], Any]:
        """A compiled function that reads all the variables, and combines their values into one tensor."""

        def body() -> Any:
            with tf.device(self._device), tf.name_scope("tfinspect"):
                return combine(private.read_all(self._handles_in_graph(), self._dtypes))

        body.__name__ = private.OWN_FUNCTION
        function = tf.function(body, autograph=False).get_concrete_function()
        inputs = list(function.captured_inputs)
        return lambda: private.call_function(function.name, inputs, 1)[0]

    def _handles_in_graph(self) -> list[Any]:
        if self._packed_handles is None:
            return list(map(tf.identity, self._handles))
        count = len(self._handles)
        return tf.raw_ops.OptionalGetValue(
            optional=self._packed_handles, output_types=[tf.resource] * count, output_shapes=[[]] * count
        )


def _device_groups(handles: Iterable[Any]) -> list[_DeviceGroup]:
    by_device = defaultdict(list)
    for handle in handles:
        by_device[handle.device].append(handle)
    return list(map(_DeviceGroup, by_device.values()))


class Variables:
    """The `Weights` of a compiled or an eager step. All are copied, and some are checked."""

    def __init__(
        self, handles: Iterable[Any], to_check: Iterable[Any] | None, first_values: VariableValues | None = None
    ) -> None:
        """Without `to_check`, all but those of metrics are checked.

        `first_values` is what they began as, if a step has run since.
        """
        self.handles = {key_of(handle): handle for handle in handles}
        facts: dict[int, Any] = {key: private.variable_behind(handle) for key, handle in self.handles.items()}
        self.names = _made_distinct({key: fact.name or "variable" for key, fact in facts.items()})
        self.has_whole_copy = False

        counts = {key: fact.shape.num_elements() or 0 for key, fact in facts.items()}
        sizes = {key: counts[key] * fact.dtype.size for key, fact in facts.items()}
        self.size_bytes = sum(sizes.values())
        host_bytes = sum(sizes[key] for key, handle in self.handles.items() if "CPU:" in handle.device)
        #: Whether the host has room for a copy and a replay. A device that has none raises an error, which is caught.
        self.has_room = 2 * host_bytes < free_host_bytes()

        small = [handle for key, handle in self.handles.items() if counts[key] <= SMALL_VALUES]
        self._copiers = {
            CopyAmount.NOTHING: [],
            CopyAmount.SMALL: [group.make_copier() for group in _device_groups(small)],
            CopyAmount.ALL: [group.make_copier() for group in _device_groups(self.handles.values())],
        }

        self._trainable_keys = _keys_of(
            variable for variable in private.live_objects(tf.Variable) if variable.trainable
        )
        metric_keys, mean_loss_keys = _keys_of_metrics()
        #: The variables in which Keras keeps the mean of a loss.
        self.mean_loss_keys = mean_loss_keys
        wanted = self.handles.keys() - metric_keys if to_check is None else _keys_of(to_check)
        self._check_only([key for key, fact in facts.items() if key in wanted and fact.dtype.is_floating])
        self._leave_out_meant_infinities(first_values)

    def _check_only(self, keys: list[int]) -> None:
        self._checked_keys = keys
        groups = _device_groups(self.handles[key] for key in keys)
        self._checkers = [group.make_checker(self._trainable_keys) for group in groups]

    def _leave_out_meant_infinities(self, first_values: VariableValues | None) -> None:
        """A variable that is not trained and begins as not finite is meant to be so, like a best loss so far."""
        bad = self.check()[1] if first_values is None else self.bad_names(first_values)
        kept = [key for key in self._checked_keys if key in self._trainable_keys or self.names[key] not in bad]
        if kept != self._checked_keys:
            self._check_only(kept)

    @property
    def checks_any(self) -> bool:
        return bool(self._checked_keys)

    def copy(self, amount: CopyAmount) -> LazyCopy:
        if amount == CopyAmount.SMALL and not self.has_whole_copy:
            amount = CopyAmount.ALL
        parts = [copier() for copier in self._copiers[amount]]
        return lambda: {key: value for part in parts for key, value in part().items()}

    def check(self) -> tuple[float, list[str]]:
        half_squares = [checker().numpy().tolist() for checker in self._checkers]
        norm = math.sqrt(2 * sum(of_trainable for of_trainable, _ in half_squares))
        if math.isfinite(sum(map(sum, half_squares))):
            return norm, []
        # The square of a finite value above 1e19 is Inf too, so each variable must be looked at.
        return norm, self.bad_names({key: read(self.handles[key]) for key in self._checked_keys})

    def has_bad_trainable(self) -> bool:
        bad_names = self.check()[1]
        return any(self.names[key] in bad_names for key in self._trainable_keys.intersection(self.names))

    def bad_names(self, values: VariableValues) -> list[str]:
        trainable_first = sorted(self._checked_keys, key=lambda key: key not in self._trainable_keys)
        return [self.names[key] for key in trainable_first if key in values and not is_finite(values[key])]

    def assign(self, values: VariableValues) -> None:
        for key in self.handles.keys() & values.keys():
            assign(self.handles[key], values[key])

    @contextmanager
    def holding(self, values: VariableValues) -> Iterator[None]:
        """Within this, the real variables hold these values. Afterwards they are as they were."""
        current = self.copy(CopyAmount.ALL)
        try:
            self.assign(values)
            yield
        finally:
            self.assign(current())


def _keys_of(variables: Iterable[Any]) -> set[int]:
    return set(map(key_of, handles_of(variables)))


def _keys_of_metrics() -> tuple[set[int], set[int]]:
    """The keys of the variables of all Keras metrics, and of those that keep a mean loss."""
    modules = [getattr(sys.modules.get(name), "metrics", None) for name in ("keras", "tf_keras")]
    of_all: set[int] = set()
    of_losses: set[int] = set()
    for metric in private.live_objects(*(module.Metric for module in modules if module)):
        keys = _keys_of(metric.variables)
        of_all |= keys
        if "loss" in getattr(metric, "name", ""):
            of_losses |= keys
    return of_all, of_losses


def _made_distinct(names: dict[int, str]) -> dict[int, str]:
    """A second `kernel` becomes `kernel~2`, and so on."""
    uses = Counter[str]()
    distinct = {}
    for key, name in names.items():
        uses[name] += 1
        distinct[key] = name if uses[name] == 1 else f"{name}~{uses[name]}"
    return distinct
