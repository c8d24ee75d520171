"""What NanGuard adds to a step of about 20 ms.

A shared machine's speed changes from second to second, so a plain and a guarded training take turns, a step each.
Of two equal models one can be a few percent quicker, so halfway the guard moves to the other.

`python benchmarks/guard.py "Keras 3" Session --blocks 2` runs only the cases with these in their titles.
"""

import argparse
import os
import statistics
import tempfile
import threading
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import Any

import keras
import numpy as np
import tensorflow as tf
import tf_keras

import tfinspect
from tfinspect.capture.callback_base import Callback

WARM_UP_STEPS, BLOCK_STEPS, WANTED_MS = 16, 32, 21
UNGUARDED = "No guard on either side"
#: Trains for some steps on batches of some rows, guarded or not, and calls a function after each.
Trainer = Callable[[int, int, bool, Callable[[], None]], None]


def fitter(package: Any, count: int, width: int, folder: str, jit: bool = False, has_hook: bool = False) -> Trainer:
    """With `has_hook` the guard sees a batch hook that may save the weights, and so checks them after every step."""
    dense = [package.layers.Dense(width, "tanh") for _ in range(count)]
    model = package.Sequential([package.Input((width,)), *dense, package.layers.Dropout(0.1)])
    model.compile("adam", "mse", jit_compile=jit)
    guard = tfinspect.NanGuard(folder)

    def fit(steps: int, rows: int, is_guarded: bool, after_step: Callable[[], None]) -> None:
        # The guard knows that tfinspect's own callbacks save nothing.
        class Marker(package.callbacks.Callback if has_hook else Callback):
            _supports_tf_logs = True
            async_safe = False

            def on_train_batch_end(self, batch: int, logs: Any = None) -> None:
                after_step()

        batch = np.random.default_rng(0).random((rows, width), "f")
        data = tf.data.Dataset.from_tensors((batch, batch)).repeat(steps)
        model.fit(data, callbacks=[*[guard] * is_guarded, Marker()], verbose=0, shuffle=False)

    return fit


def session_runner(count: int, width: int, folder: str) -> Trainer:
    v1 = tf.compat.v1
    with tf.Graph().as_default():
        out = x = v1.placeholder(tf.float32, [None, width])
        for _ in range(count):
            out = tf.tanh(out @ tf.Variable(tf.random.normal([width, width], 0, 0.1)) + tf.Variable(tf.zeros(width)))
        update = v1.train.AdamOptimizer().minimize(tf.reduce_mean((out - x) ** 2))
        (session := v1.Session()).run(v1.global_variables_initializer())
        runs = session.run, tfinspect.watch_session(session, folder, 10**9, nan=True).run

    def run(steps: int, rows: int, is_guarded: bool, after_step: Callable[[], None]) -> None:
        batch = np.random.default_rng(0).random((rows, width), "f")
        for _ in range(steps):
            runs[is_guarded](update, {x: batch})
            after_step()

    return run


def rows_for_wanted_step(train: Trainer) -> int:
    rows, ends = 64, list[float]()
    for _ in range(6):
        train(20, rows, False, lambda: ends.append(time.perf_counter()))
        taken_ms = float(np.median(np.diff(ends[-15:]))) * 1e3
        if 0.95 < taken_ms / WANTED_MS < 1.15 or (rows == 8 and taken_ms > WANTED_MS):
            break
        rows = max(round(rows * WANTED_MS / taken_ms), 8)
    return rows


def in_turns(trainers: list[Trainer], rows: int, guarded: int | None, blocks: int) -> Any:
    """Each one's mean step in each block, after some steps for warming up."""
    steps, turns = WARM_UP_STEPS + blocks * BLOCK_STEPS, [threading.Semaphore(1), threading.Semaphore(0)]

    def train(own: int) -> list[float]:
        def hand_over() -> None:
            marks.append(time.perf_counter())
            turns[1 - own].release()
            turns[own].acquire(timeout=300)
            marks.append(time.perf_counter())

        if hasattr(os, "sched_setaffinity"):  # Cores differ in speed too. This binds just the calling thread.
            os.sched_setaffinity(0, {min(os.sched_getaffinity(0))})
        turns[own].acquire(timeout=300)
        marks = [time.perf_counter()]
        trainers[own](steps, rows, own == guarded, hand_over)
        turns[1 - own].release()
        return list(np.diff(marks)[::2][WARM_UP_STEPS:])

    with ThreadPoolExecutor(2) as pool:
        return np.reshape(list(pool.map(train, (0, 1))), (2, -1, BLOCK_STEPS)).mean(axis=2) * 1e3


def measure(title: str, make: Callable[[str], Trainer], blocks: int) -> None:
    with tempfile.TemporaryDirectory() as folder:
        trainers = [make(folder), make(folder)]
        rows = rows_for_wanted_step(trainers[0])
        sides = (None, None) if title == UNGUARDED else (1, 0)
        (plain_ms, other_ms), back_ms = (in_turns(trainers, rows, side, blocks) for side in sides)
    low, middle, high = statistics.quantiles(100 * (np.sqrt(other_ms / plain_ms * back_ms[0] / back_ms[1]) - 1))
    step = f"a step of {np.median(plain_ms):.0f} ms"
    print(f"{title}: {middle:+.1f}% on {step} (quartiles {low:+.1f}% and {high:+.1f}%)", flush=True)


CASES: dict[str, Callable[[str], Trainer]] = {
    UNGUARDED: partial(fitter, keras, 4, 256),
    "Keras 3, 8 weights": partial(fitter, keras, 4, 256),
    "Keras 3, 300 weights": partial(fitter, keras, 150, 64),
    "Keras 3 with XLA, 300 weights": partial(fitter, keras, 150, 64, jit=True),
    "Keras 2, 8 weights": partial(fitter, tf_keras, 4, 256),
    "Keras 2, 300 weights": partial(fitter, tf_keras, 150, 64),
    "A Session, 300 weights": partial(session_runner, 150, 64),
    "Keras 3 with a batch hook, 8 weights": partial(fitter, keras, 4, 256, has_hook=True),
    "Keras 3 with a batch hook, 300 weights": partial(fitter, keras, 150, 64, has_hook=True),
}

if __name__ == "__main__":
    parser = argparse.ArgumentParser()
    parser.add_argument("words", nargs="*", default=[""])
    parser.add_argument("--blocks", type=int, default=10, help=f"blocks of {BLOCK_STEPS} steps on each side")
    options = parser.parse_args()
    for title, make in CASES.items():
        if any(word in title for word in options.words):
            measure(title, make, options.blocks)
