"""NanGuard and TensorWatch in a loop of one's own."""

import gc
import os
import subprocess
import sys

import numpy as np
import pytest
import tensorflow as tf

import tfinspect
from tests.support import faults
from tests.support.faults import BAD_ROW, BAD_STEP, BATCH, assert_blames, recording, verdict

FORMS = {
    "function": tf.function,
    "xla": tf.function(jit_compile=True),
    "eager": lambda step: step,
}


class Trainer(tf.Module):
    def __init__(self, fault):
        tf.random.set_seed(0)
        self.fault, self.best = fault, tf.Variable(np.inf, trainable=False, name="best")
        self.kernel = tf.Variable(tf.random.normal([5, 4]), name="kernel")

    def step(self, features, on, y):
        with tf.GradientTape() as tape:
            with tf.name_scope("hidden"):
                h = tf.matmul(features, self.kernel, name="product")
                # As a product, dropout lets a NaN gradient through whatever it drops. XLA ignores the seed.
                h *= tf.nn.dropout(tf.ones_like(h), 0.2)
            with tf.name_scope("risky"):
                h = self.fault(h, on)
            loss = tf.reduce_mean((h - y) ** 2)
        self.kernel.assign_sub(0.01 * tape.gradient(loss, self.kernel))
        return loss, h, tf.minimum(self.best, loss)


def batches(**options):
    return tf.data.Dataset.from_tensor_slices(faults.arrays(**options)).batch(BATCH)


def train(step, **options):
    for batch in batches(**options):
        step(*batch)


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize(
    "fault", [faults.exp_overflow, faults.sqrt_at_zero, faults.masked_log_gradient, faults.behind_decoys]
)
def test_a_wrapped_step_raises_with_the_verdict(tmp_path, form, fault):
    trainer = Trainer(fault)
    with pytest.raises(tfinspect.NonFiniteError, match=f"risky .* at step {BAD_STEP}"):
        train(tfinspect.NanGuard(tmp_path).wrap(FORMS[form](trainer.step)))
    assert_blames(answer := verdict(tmp_path), fault)
    assert np.load(tmp_path / answer["saved"]["batch"])["on"][BAD_ROW] == 0
    assert np.isfinite(tf.train.load_variable(str(tmp_path / answer["saved"]["weights"]), "kernel")).all()
    assert not np.isfinite(trainer.kernel.numpy()).all()


@pytest.mark.parametrize("form", ["function", "eager"])
def test_a_healthy_loop_is_unchanged(tmp_path, form, capfd):
    ends = []
    for wrap in (lambda step: step, tfinspect.NanGuard(tmp_path).wrap, tfinspect.TensorWatch(tmp_path, "hidden").wrap):
        trainer = Trainer(faults.harmless)
        train(wrap(FORMS[form](trainer.step)))
        ends.append(trainer.kernel.numpy().tobytes())
    assert len(set(ends)) == 1 and not verdict(tmp_path)["found"]
    assert "tfinspect" not in capfd.readouterr().err


def test_python_around_compiled_parts_is_followed_into_them(tmp_path):
    trainer = Trainer(tf.function(faults.sqrt_at_zero))
    with pytest.raises(tfinspect.NonFiniteError):
        train(tfinspect.NanGuard(tmp_path).wrap(trainer.step))
    assert_blames(verdict(tmp_path), faults.sqrt_at_zero)


def test_a_step_that_fetches_its_own_batch_still_gets_each_once(tmp_path):
    trainer, iterator = Trainer(faults.log_of_zero), iter(batches())
    step = tfinspect.NanGuard(tmp_path, stop=False).wrap(tf.function(lambda source: trainer.step(*next(source))))
    losses = [float(step(iterator)[0]) for _ in range(12)]
    assert np.isfinite(losses).tolist() == [True] * BAD_STEP + [False] * 6
    assert_blames(verdict(tmp_path), faults.log_of_zero)
    with pytest.raises(tf.errors.OutOfRangeError):
        step(iterator)


def test_a_weight_that_was_bad_before_is_said_to_be(tmp_path):
    trainer = Trainer(faults.harmless)
    trainer.kernel[1, 2].assign(np.nan)
    with pytest.raises(tfinspect.NonFiniteError, match="kernel already held 1 NaN value at step 0"):
        train(tfinspect.NanGuard(tmp_path).wrap(tf.function(trainer.step)))
    assert verdict(tmp_path)["cause"]["id"] == "variable" and "weights" not in verdict(tmp_path)["saved"]


def test_optimizer_state_that_overflows_is_blamed_at_once(keras, tmp_path):
    weight, optimizer = tf.Variable([1.0, 1.0], name="weight"), keras.optimizers.Adam()

    @tf.function
    def step(scale):
        optimizer.apply_gradients([(scale * tf.ones(2), weight)])
        return tf.reduce_sum(weight)

    guarded = tfinspect.NanGuard(tmp_path).wrap(step)
    guarded(tf.constant(1.0))
    with pytest.raises(tfinspect.NonFiniteError, match="at step 1"):
        guarded(tf.constant(1e25))
    origin = verdict(tmp_path)["origin"]
    assert (origin["type"], origin["phase"]) == ("Square", "update") and np.isfinite(weight.numpy()).all()


TIGHT = """
import sys, tensorflow as tf, tfinspect
counter, weight = tf.Variable(0.0), tf.Variable(tf.zeros([25 << 20]))

@tf.function
def step(change):
    with tf.control_dependencies([counter.assign_add(1.0)]):
        weight.assign_add(tf.fill(weight.shape, change))
    return counter + 0

guarded = tfinspect.NanGuard(sys.argv[1]).wrap(step)
print([float(guarded(tf.constant(1.0))) for _ in range(2)])
guarded(tf.constant(float("nan")))
"""


@pytest.mark.long
def test_where_the_step_and_the_copy_do_not_both_fit_it_goes_on_without(tmp_path):
    limit = {"TF_CPU_ALLOCATOR_USE_BFC": "true", "TF_CPU_BFC_MEM_LIMIT_IN_MB": "280"}
    (script := tmp_path / "tight.py").write_text(TIGHT)
    done = subprocess.run([sys.executable, script, tmp_path], capture_output=True, text=True, env=os.environ | limit)
    assert done.stdout == "[1.0, 2.0]\n" and "no room for a copy of 100 MiB" in done.stderr, done.stderr[-2000:]
    assert (verdict(tmp_path)["step"], verdict(tmp_path)["origin"]) == (2, None)


def watched(folder):
    found = recording(folder)
    return [(found.steps[row.step_index].number, row.op.name) for row in map(found.row, range(len(found.rows)))]


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({"names": "product", "steps": (2, 4)}, [(2, "hidden/product"), (3, "hidden/product")]),
        ({"names": ["hid*/*duct:0"], "types": "Exp", "steps": [9]}, [(9, "hidden/product"), (9, "risky/Exp")]),
        ({"types": ["Exp"], "filter": tfinspect.has_inf_or_nan}, [(BAD_STEP, "risky/Exp")]),
        (
            {"names": "risky", "steps": range(0, 7, 3), "filter": lambda _, value: value.max() == 200 and value.ndim},
            [(6, "risky/mul")],
        ),
    ],
)
def test_a_watch_records_what_was_chosen(tmp_path, options, expected):
    train(tfinspect.TensorWatch(tmp_path, **options).wrap(tf.function(Trainer(faults.exp_overflow).step)))
    assert watched(tmp_path) == expected


@pytest.mark.parametrize("form", FORMS)
def test_a_debugger_stops_with_the_values_at_hand(tmp_path, monkeypatch, form):
    stops = []

    def debugger():
        stops.append(dict(sys._getframe(1).f_locals))
        stops[-1]["watch"].breaks = len(stops) < 2

    monkeypatch.setattr(sys, "breakpointhook", debugger)
    watch = tfinspect.TensorWatch(tmp_path, filter=tfinspect.has_inf_or_nan, breakpoint=True, steps=(5, 10))
    (trainer := Trainer(faults.log_of_zero)).best.assign(0.0)
    train(watch.wrap(FORMS[form](trainer.step)))
    assert [stop["step"] for stop in stops] == [BAD_STEP, BAD_STEP + 1]
    hit = stops[0]
    (given,) = hit["inputs"].values()
    assert hit["name"] == "risky/Log" and hit["value"][BAD_ROW] == -np.inf and given[BAD_ROW] == 0


def test_a_watch_keeps_to_its_limit_and_survives_its_filter(tmp_path, capfd):
    train(
        tfinspect.TensorWatch(tmp_path / "small", "hidden", limit=12_000).wrap(
            tf.function(Trainer(faults.harmless).step)
        )
    )
    assert 0 < sum(file.stat().st_size for file in (tmp_path / "small").iterdir()) <= 12_000
    assert "reached its limit" in capfd.readouterr().err and watched(tmp_path / "small")
    train(
        tfinspect.TensorWatch(tmp_path, filter=lambda name, value: 1 / 0).wrap(
            tf.function(Trainer(faults.harmless).step)
        )
    )
    assert capfd.readouterr().err.count("the filter raised ZeroDivisionError") == 1


@pytest.mark.parametrize("form", ["function", "eager"])
@pytest.mark.parametrize(
    ("fault", "op_type", "cause"),
    [(faults.through_moving_ops, "Log", "log_of_zero"), (faults.mean_of_nothing, "Mean", "empty_tensor")],
)
def test_named_and_moving_ops_keep_the_trail(tmp_path, form, fault, op_type, cause):
    with pytest.raises(tfinspect.NonFiniteError):
        train(tfinspect.NanGuard(tmp_path).wrap(FORMS[form](Trainer(fault).step)))
    answer = verdict(tmp_path)
    assert (answer["origin"]["type"], answer["cause"]["id"], answer["step"]) == (op_type, cause, BAD_STEP)


@pytest.mark.parametrize("form", ["function", "eager"])
def test_numpy_data_in_a_dictionary_is_named_by_its_key(tmp_path, form):
    weight = tf.Variable([1.0, 1.0])

    def step(batch):
        loss = tf.reduce_sum(weight * tf.cast(batch["a"], tf.float32) * np.float32(1) * batch["b"])
        weight.assign_sub([0.01, 0.01])
        return loss

    dtype = np.float64 if form == "eager" else np.float32
    with pytest.raises(tfinspect.NonFiniteError, match=r"The input batch\['b'\] brought in 1 NaN"):
        tfinspect.NanGuard(tmp_path).wrap(FORMS[form](step))({"b": np.array([1, np.nan], dtype), "a": np.ones(2)})


def test_a_label_beyond_the_classes_is_named(tmp_path):
    logits = tf.Variable(tf.zeros([2, 3]))

    @tf.function(jit_compile=True)
    def step(labels):
        return tf.reduce_mean(tf.nn.sparse_softmax_cross_entropy_with_logits(labels, logits))

    with pytest.raises(tfinspect.NonFiniteError):
        tfinspect.NanGuard(tmp_path).wrap(step)(tf.constant([1, 3]))
    assert "A label is 3, and with 3 classes" in verdict(tmp_path)["cause"]["message"]


def test_a_constant_from_outside_has_the_line_that_reads_it(tmp_path):
    mean = tf.constant([0.0, np.nan, 0.0, 0.0])
    trainer = Trainer(lambda h, on: h - mean)
    with pytest.raises(tfinspect.NonFiniteError, match="A constant in risky held 1 NaN value at step 0"):
        train(tfinspect.NanGuard(tmp_path).wrap(tf.function(trainer.step)))
    assert verdict(tmp_path)["origin"]["line"] == faults.line_with("h - mean", __file__)


def large_step(name):
    weights = tf.Variable(tf.ones([900, 900]), name=name)

    @tf.function
    def step(on):
        with tf.GradientTape() as tape:
            loss = tf.reduce_mean(tf.sqrt(weights * on))
        weights.assign_sub(tape.gradient(loss, weights))
        return {"loss": loss, "log_loss": tf.math.log(-loss)}  # A metric that is always NaN.

    return step


@pytest.mark.parametrize("bad_turn", [2, 3])
def test_two_steps_that_take_turns_each_keep_their_weights(tmp_path, bad_turn):
    guard = tfinspect.NanGuard(tmp_path, copy_every=4)
    first, second = guard.wrap(large_step("first")), guard.wrap(large_step("second"))

    def take_turns():
        for turn in range(6):
            first(tf.constant(1.0)), first(tf.constant(1.0)), second(tf.constant(float(turn != bad_turn)))

    with pytest.raises(tfinspect.NonFiniteError):
        take_turns()
    answer = verdict(tmp_path)
    assert (answer["origin"]["step"], answer["cause"]["id"]) == (
        3 * bad_turn + 2,
        faults.FAULTS[faults.sqrt_at_zero][1],
    )
    assert np.isfinite(tf.train.load_variable(str(tmp_path / answer["saved"]["weights"]), "second")).all()


def test_a_last_step_is_traced_after_its_function_is_gone(tmp_path):
    guard = tfinspect.NanGuard(tmp_path, copy_every=8, stop=False)
    step = guard.wrap(large_step("weights"))
    for on in (1.0, 1.0, 0.0):
        step(tf.constant(on))
    del step
    gc.collect()
    guard.settle()
    answer = verdict(tmp_path)
    assert answer["origin"]["step"] == 2 and "made again from those of step 0" in " ".join(answer["remarks"])
