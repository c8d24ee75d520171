"""A step that fetches its own batches would use them up unseen. They are fetched for it, and handed over again."""

from collections.abc import Sequence
from functools import reduce
from typing import Any

import tensorflow as tf

from tfinspect.capture import private
from tfinspect.capture.numerics import variables

#: A tf.data Options message that turns autotuning off, which might fetch ahead and starts a thread.
_UNTUNED = b"\x3a\x02\x08\x00"


class Relay:
    def __init__(self, fetch: Any, device: str, fetches_once: bool) -> None:
        """`fetch` is the step's own node that does."""
        self._types = list(map(tf.as_dtype, fetch.attr["output_types"].list.type))
        self._shapes = list(map(tf.TensorShape, fetch.attr["output_shapes"].list.shape))
        self._form = {"output_types": self._types, "output_shapes": self._shapes}
        self._device, self._holders = device, list[Any]()
        with tf.device(device):
            self._iterator = tf.raw_ops.AnonymousIteratorV3(**self._form)
            if fetches_once:  # To begin an iterator takes milliseconds, so this one never ends, and reads variables.
                name = private.anonymous_name()
                self._holders = [tf.raw_ops.VarHandleOp(dtype=t, shape=None, shared_name=name) for t in self._types]
                self._begin(tf.data.experimental.to_variant(tf.data.Dataset.from_tensors(0).repeat().map(self._read)))

    @tf.autograph.experimental.do_not_convert  # type: ignore[untyped-decorator]
    def _read(self, _: Any) -> tuple[Any, ...]:
        parts = zip(self._holders, self._types, self._shapes, strict=True)
        return tuple(tf.ensure_shape(tf.raw_ops.ReadVariableOp(resource=h, dtype=t), shape) for h, t, shape in parts)

    def _begin(self, dataset: Any) -> None:
        plain = tf.raw_ops.OptionsDataset(input_dataset=dataset, serialized_options=_UNTUNED, **self._form)
        tf.raw_ops.MakeIterator(dataset=plain, iterator=self._iterator)

    def fetch(self, iterator: Any, count: int, names: Sequence[str]) -> list[dict[str, Any]]:
        """Up to `count` batches, with their parts by name."""
        names = names if len(names) == len(self._types) else [f"input {number}" for number in range(len(self._types))]
        batches = []
        for _ in range(1 if self._holders else count):
            try:
                parts = tf.raw_ops.IteratorGetNext(iterator=iterator, **self._form)
            except tf.errors.OutOfRangeError:
                break
            batches.append(dict(zip(names, parts, strict=True)))
        return batches

    def iterator_over(self, batches: list[dict[str, Any]]) -> Any:
        def joined(first: Any, second: Any) -> Any:
            return tf.raw_ops.ConcatenateDataset(input_dataset=first, another_dataset=second, **self._form)

        for holder, part in zip(self._holders, batches[0].values(), strict=False):
            variables.assign(holder, part)
        if not self._holders:
            with tf.device(self._device):
                parts = (list(batch.values()) for batch in batches)
                self._begin(
                    reduce(joined, (tf.raw_ops.TensorDataset(components=p, output_shapes=self._shapes) for p in parts))
                )
        return self._iterator
