"""What NanGuard adds to a step of about 20 ms."""

import statistics
import tempfile
import time
from typing import Any

import keras
import numpy as np
import tensorflow as tf
import tf_keras

import tfinspect

PAIRS, STEPS, WANTED_MS = 15, 96, 21


def layers_of(package: Any, count: int, width: int, dropout: bool) -> list[Any]:
    dense = [package.layers.Dense(width, "tanh") for _ in range(count)]
    return [package.Input((width,)), *dense, *[package.layers.Dropout(0.1)] * dropout]


def fitter(package: Any, count: int, width: int, jit: bool, dropout: bool, folder: str) -> Any:
    model, guard = package.Sequential(layers_of(package, count, width, dropout)), tfinspect.NanGuard(folder)
    model.compile("adam", "mse", jit_compile=jit)

    def fit(rows: int, is_guarded: bool) -> None:
        batch = np.random.default_rng(0).random((rows, width), "f")
        data = tf.data.Dataset.from_tensors((batch, batch)).repeat(STEPS)
        model.fit(data, callbacks=[guard] * is_guarded, verbose=0, shuffle=False)

    return fit


def session_runner(count: int, width: int, folder: str) -> Any:
    v1 = tf.compat.v1
    with tf.Graph().as_default():
        out = x = v1.placeholder(tf.float32, [None, width])
        for _ in range(count):
            out = tf.tanh(out @ tf.Variable(tf.random.normal([width, width], 0, 0.1)) + tf.Variable(tf.zeros(width)))
        update, initialise = (
            v1.train.AdamOptimizer().minimize(tf.reduce_mean((out - x) ** 2)),
            v1.global_variables_initializer(),
        )
        sessions = [tfinspect.watch_session(v1.Session(), folder, 10**9, nan=nan) for nan in (False, True)]
    for session in sessions:
        session.run(initialise)

    def run(rows: int, is_guarded: bool) -> None:
        batch = np.random.default_rng(0).random((rows, width), "f")
        for _ in range(STEPS):
            sessions[is_guarded].run(update, {x: batch})

    return run


def measure(title: str, run: Any) -> None:
    def step_ms(rows: int, is_guarded: bool) -> float:
        began = time.perf_counter()
        run(rows, is_guarded)
        return (time.perf_counter() - began) * 1e3 / STEPS

    rows = 64
    for _ in range(8):  # A batch that makes the step as long as wanted, where it can be that short.
        taken_ms = min(step_ms(rows, False) for _ in range(2))
        if 0.95 < taken_ms / WANTED_MS < 1.15 or (rows == 8 and taken_ms > WANTED_MS):
            break
        rows = max(round(rows * WANTED_MS / taken_ms), 8)
    step_ms(rows, True)
    turns = [{which: step_ms(rows, which) for which in (pair % 2 == 1, pair % 2 == 0)} for pair in range(PAIRS)]
    pairs = [(turn[False], turn[True]) for turn in turns]
    low, middle, high = statistics.quantiles([100 * (ours / plain - 1) for plain, ours in pairs])
    plain_ms = statistics.median(plain for plain, _ in pairs)
    print(
        f"{title}: {middle:+.1f}% on a step of {plain_ms:.0f} ms (quartiles {low:+.1f}% and {high:+.1f}%)", flush=True
    )


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as logdir:
        measure("Keras 3, 8 weights", fitter(keras, 4, 256, False, True, logdir))
        measure("Keras 3, 300 weights", fitter(keras, 150, 64, False, True, logdir))
        measure("Keras 3, 300 weights, XLA", fitter(keras, 150, 64, True, True, logdir))
        measure("Keras 2, 8 weights, dropout", fitter(tf_keras, 4, 256, False, True, logdir))
        measure("Keras 2, 300 weights", fitter(tf_keras, 150, 64, False, False, logdir))
        measure("Keras 2, 300 weights, dropout", fitter(tf_keras, 150, 64, False, True, logdir))
        measure("A Session, 300 weights", session_runner(150, 64, logdir))
