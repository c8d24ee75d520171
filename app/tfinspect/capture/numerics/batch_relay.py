"""Keeps the batches of a compiled step that fetches them itself, as Keras's does.

Such a step would use its batches up unseen. So they are fetched for it, and it gets another iterator with just those.
"""

from collections.abc import Sequence
from functools import reduce
from typing import Any

import tensorflow as tf

from tfinspect.capture import private
from tfinspect.capture.numerics.kept_step import Batch
from tfinspect.capture.whole_run.stopwatch import this_threads_stopwatch

#: A tf.data Options message that turns autotuning off, which might fetch ahead and starts a thread.
NO_AUTOTUNING = b"\x3a\x02\x08\x00"


class BatchRelay:
    """Serves one compiled function.

    To start an iterator takes milliseconds. So for a function that fetches once, the iterator is started only once,
    never ends, and reads variables into which each batch is put. For any other it is started anew for each call.
    """

    def __init__(self, fetching_node: Any, device: str, fetches_once: bool) -> None:
        self._types = list(map(tf.as_dtype, fetching_node.attr["output_types"].list.type))
        self._shapes = list(map(tf.TensorShape, fetching_node.attr["output_shapes"].list.shape))
        self._spec = {"output_types": self._types, "output_shapes": self._shapes}
        # The same as plain numbers, which ops take more quickly.
        self._type_numbers = [dtype.as_datatype_enum for dtype in self._types]
        self._shape_lists = [None if shape.rank is None else shape.as_list() for shape in self._shapes]
        self._device = device
        self._fetches_once = fetches_once
        #: If it fetches once, a variable for each part of the batch.
        self._holders: list[Any] = []
        with tf.device(device):
            self._iterator = tf.raw_ops.AnonymousIteratorV3(**self._spec)
            if fetches_once:
                name = private.anonymous_name()
                self._holders = [
                    tf.raw_ops.VarHandleOp(dtype=dtype, shape=None, shared_name=name) for dtype in self._types
                ]
                endless = tf.data.Dataset.from_tensors(0).repeat().map(self._tfinspect_own_read)
                self._start_iterator(tf.data.experimental.to_variant(endless))

    @tf.autograph.experimental.do_not_convert  # type: ignore[untyped-decorator]
    def _tfinspect_own_read(self, _: Any) -> tuple[Any, ...]:
        """Reads the holders. It is compiled under its name, which must have `private.OWN_FUNCTION` in it."""
        with tf.name_scope("tfinspect"):
            return tuple(
                tf.ensure_shape(tf.raw_ops.ReadVariableOp(resource=holder, dtype=dtype), shape)
                for holder, dtype, shape in zip(self._holders, self._types, self._shapes, strict=True)
            )

    def _start_iterator(self, dataset: Any) -> None:
        untuned = tf.raw_ops.OptionsDataset(input_dataset=dataset, serialized_options=NO_AUTOTUNING, **self._spec)
        tf.raw_ops.MakeIterator(dataset=untuned, iterator=self._iterator)

    def fetch(self, iterator: Any, count: int, names: Sequence[str]) -> list[Batch]:
        """Up to `count` batches from the program's own iterator. `names` are used if there is one for each part."""
        if len(names) != len(self._types):
            names = [f"input {number}" for number in range(len(self._types))]
        batches = []
        for _ in range(1 if self._fetches_once else count):
            try:
                parts = this_threads_stopwatch().run_as("input", self._next_parts, iterator)
            except tf.errors.OutOfRangeError:
                break
            batches.append(dict(zip(names, parts, strict=True)))
        return batches

    def _next_parts(self, iterator: Any) -> list[Any]:
        return tf.raw_ops.IteratorGetNext(
            iterator=iterator, output_types=self._type_numbers, output_shapes=self._shape_lists
        )

    def iterator_over(self, batches: list[Batch]) -> Any:
        """An iterator that gives these batches. It is good until this is called again."""
        if self._fetches_once:
            for holder, part, type_number in zip(self._holders, batches[0].values(), self._type_numbers, strict=True):
                private.run_op("AssignVariableOp", 0, [holder, part], ("dtype", type_number))
        else:
            with tf.device(self._device):
                self._start_iterator(reduce(self._concatenate, map(self._dataset_of, batches)))
        return self._iterator

    def _dataset_of(self, batch: Batch) -> Any:
        return tf.raw_ops.TensorDataset(components=list(batch.values()), output_shapes=self._shapes)

    def _concatenate(self, first: Any, second: Any) -> Any:
        return tf.raw_ops.ConcatenateDataset(input_dataset=first, another_dataset=second, **self._spec)
