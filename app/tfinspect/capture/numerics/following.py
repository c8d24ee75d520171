"""Puts eager tensors on a tape, whether the program ran their ops or the interpreter did."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
import tensorflow as tf

from tfinspect.capture import private
from tfinspect.capture.numerics.tape import WRITES, Tape
from tfinspect.capture.private import key_of
from tfinspect.model.numerics import Op


def is_variable(tensor: Any) -> bool:
    return tensor.dtype == tf.resource and private.variable_behind(tensor) is not None


def has_values(tensor: Any) -> bool:
    return tensor.dtype not in (tf.resource, tf.variant)


def feed(tape: Tape, batch: Mapping[str, Any]) -> None:
    for name, tensor in batch.items():
        if not isinstance(tensor, tf.Tensor):
            tape.add_input(id(tensor), name, np.asarray(tensor))
        elif has_values(tensor):
            tape.add_input(key_of(tensor), name, np.asarray(tensor))


def meet(tape: Tape, inputs: Sequence[Any], read: Callable[[Any], Any]) -> None:
    """Gives a row to each input that has none yet. `read` gives a variable's value."""
    for tensor in inputs:
        if not tape.knows(key := key_of(tensor)):
            if is_variable(tensor):
                tape.names.setdefault(key, private.variable_behind(tensor).name)  # type: ignore[union-attr]
                tape.add_variable(key, np.asarray(read(tensor)))
            elif has_values(tensor):
                tape.add_stranger(key, np.asarray(tensor))


def follow(tape: Tape, op: Op, inputs: Sequence[Any], outputs: Sequence[Any], read: Callable[[Any], Any]) -> None:
    keys = list(map(key_of, inputs))
    rows = tape.rows(keys)
    for slot, tensor in enumerate(outputs):
        own = tape.rows(keys[slot : slot + 1]) if op.type == "IdentityN" else rows
        if has_values(tensor):
            tape.add(key_of(tensor), op, slot, np.asarray(tensor), own)
        elif tensor.dtype == tf.variant:
            tape.link(key_of(tensor), own)
    if WRITES.fullmatch(op.type):
        # An optimizer's op writes its slots too. They come first, since the weight's update is made of them.
        for slot, handle in reversed(list(enumerate(filter(is_variable, inputs)))):
            tape.add_write(key_of(handle), op, slot, np.asarray(read(handle)), keys)
