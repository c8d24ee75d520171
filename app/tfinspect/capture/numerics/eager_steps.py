"""Steps that are Python. To replay one is to call it again, with its variables put back for that long."""

import inspect
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import Any

import tensorflow as tf

from tfinspect.capture import private
from tfinspect.capture.console import Console
from tfinspect.capture.numerics import variables
from tfinspect.capture.numerics.following import feed, follow, is_variable, meet
from tfinspect.capture.numerics.graph_steps import RANDOM
from tfinspect.capture.numerics.interpreter import Interpreter
from tfinspect.capture.numerics.take import Copy, State, Take, losses_in
from tfinspect.capture.numerics.tape import Tape
from tfinspect.capture.numerics.variables import Variables
from tfinspect.capture.private import key_of
from tfinspect.model.numerics import Frame, Op

#: Runs the step. It is told when it begins each batch.
Step = Callable[[Callable[[int], None]], Any]
#: A step may use other variables now and then, as when it accumulates gradients.
_SURVEY_EVERY = 50


class EagerSteps:
    def __init__(self, console: Console, chosen: Iterable[Any] | None = None) -> None:
        self._console, self._chosen = console, chosen
        self._weights: Variables | None = None
        self._types: set[str] = set()
        self._until_survey = 0

    def take(self, step: Step, batches: list[dict[str, Any]], copy: Copy) -> Take:
        take = Take(batches=batches)
        if self._until_survey and self._weights:
            self._until_survey -= 1
            take.before = self._weights.copy(
                Copy.ALL if self._weights.has_room and copy != Copy.NOTHING else Copy.NOTHING
            )
            take.result = step(lambda _: None)
        else:
            self._survey(step, take, copy)
        take.weights, take.losses = (weights := self._weights), losses_in(take.result)
        take.is_random, take.lacks_room = (
            any(map(RANDOM.fullmatch, self._types)),
            bool(weights and not weights.has_room),
        )
        if any(name.startswith("IteratorGetNext") for name in self._types):
            take.obstacle = "the step fetches its own batch. Pass it as an argument"
        elif weights and not take.lacks_room and copy != Copy.NOTHING:
            take.replay = lambda state, tape: _replay(step, batches, weights, state, tape)
        return take

    def _survey(self, step: Step, take: Take, copy: Copy) -> None:
        """Runs it while noting which variables it uses, and what each held before."""
        used: dict[int, Any] = {}
        state: State = {}

        def keep(handle: Any) -> None:
            if copy != Copy.NOTHING and key_of(handle) not in state:
                with suppress(tf.errors.OpError):  # It has no value yet.
                    state[key_of(handle)] = variables.read(handle)

        def note(op_type: str, inputs: Sequence[Any], _: Any = None) -> None:
            self._types.add(op_type)
            for handle in (tensor for tensor in inputs if isinstance(tensor, tf.Tensor) and is_variable(tensor)):
                keep(used.setdefault(key_of(handle), handle))

        def before_call(function: str, inputs: list[Any], call: Callable[[list[Any]], Any]) -> Any:
            note("", inputs)
            self._types.update(node.op for node in private.function_definition(function).node_def)
            return call(inputs)

        for handle in variables.handles_of(private.live_objects(tf.Variable)):
            keep(handle)
        with private.observe_ops(note), private.intercept_calls(before_call):
            take.result = step(lambda _: None)
        state = {key: state[key] for key in used if key in state}
        take.before, known = lambda: state, self._weights.handles if self._weights else {}
        if used.keys() <= known.keys():
            self._until_survey = _SURVEY_EVERY
            return
        with self._console.shield("the weights are not checked"):
            self._weights = Variables((known | used).values(), self._chosen, state)


def _replay(step: Step, batches: list[dict[str, Any]], weights: Variables, state: State, tape: Tape) -> list[int]:
    with weights.holding(state), tf.summary.record_if(False):
        result = run_taped(step, batches, tape, is_real=False)
    losses = [loss if isinstance(loss, tf.Tensor) else tf.constant(loss) for loss in losses_in(result)]
    meet(tape, losses, variables.read)
    return tape.rows(map(key_of, losses))


def run_taped(step: Step, batches: list[dict[str, Any]], tape: Tape, is_real: bool) -> Any:
    """A compiled function that it calls is interpreted: in a real step on copies first, and then run as usual."""
    interpreter, uses = Interpreter(tape, {} if is_real else None, iter(())), Counter[str]()
    names: dict[int, str] = {}
    is_busy = False

    @contextmanager
    def busy() -> Iterator[None]:
        nonlocal is_busy
        is_busy = True
        try:
            yield
        finally:
            is_busy = False

    def note(op_type: str, inputs: Sequence[Any], outputs: Sequence[Any]) -> None:
        if is_busy:
            return
        with busy():
            frames, forward = _stack(names)
            name = f"gradient_tape/{forward}_grad/{op_type}" if forward else private.eager_scope() + op_type
            name, uses[name] = f"{name}_{uses[name]}" if uses[name] else name, uses[name] + 1
            tensors = [item if isinstance(item, tf.Tensor) else tf.convert_to_tensor(item) for item in inputs]
            if not forward:  # Of its op's tensors a gradient is given only those that it needs.
                names.update({hash((op_type, key_of(tensor))): name for tensor in (*tensors, *outputs)})
                names[hash(op_type)] = name
            meet(tape, tensors, variables.read)
            follow(tape, Op.made_at(name, op_type, frames), tensors, outputs, variables.read)

    def call_function(function: str, inputs: list[Any], call: Callable[[list[Any]], Any]) -> Any:
        if is_busy:
            return call(inputs)
        with busy():
            interpreter.forget_copies()
            outputs = interpreter.call(function, inputs)
            if not is_real:
                return outputs
            for real, ours in zip(real_outputs := call(inputs) or [], outputs, strict=True):
                tape.link(key_of(real), tape.rows([key_of(ours)]))
            return real_outputs

    def begin_batch(number: int) -> None:
        if number:
            tape.next_step()
        with busy():
            feed(tape, batches[number])

    with private.observe_ops(note), private.intercept_calls(call_function):
        return step(begin_batch)


def _stack(names: dict[int, str]) -> tuple[list[Frame], str]:
    """The running frames, and the name of the op whose gradient is being computed, if one is."""
    frames, forward, frame = [], "", inspect.currentframe()
    while frame:
        frames.append(Frame(frame.f_code.co_filename, frame.f_lineno, frame.f_code.co_name))
        if frame.f_code.co_name == "_gradient_function" and not forward:
            op_type, given = frame.f_locals.get("op_name"), map(frame.f_locals.get, ("outputs", "inputs"))
            keys = [hash((op_type, key_of(t))) for part in given for t in part or () if isinstance(t, tf.Tensor)]
            forward = next((names[key] for key in (*keys, hash(op_type)) if key in names), str(op_type))
        frame = frame.f_back
    return frames, forward
