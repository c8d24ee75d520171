"""Small real models."""

import keras
import numpy as np
import tensorflow as tf

PROFILED_STEPS = 6


def cnn():
    """`heavy` does about twenty times the arithmetic of any other layer."""
    layers = keras.layers
    return keras.Sequential(
        [
            keras.Input((24, 24, 3)),
            layers.Conv2D(32, 1, activation="relu", name="first"),
            layers.BatchNormalization(name="norm"),
            layers.Conv2D(48, 7, activation="relu", padding="same", name="heavy"),
            layers.MaxPooling2D(4, name="pool"),
            layers.Conv2D(16, 3, activation="relu", name="light"),
            layers.Flatten(name="flatten"),
            layers.Dense(10, activation="softmax", name="scores"),
        ],
        name="net",
    )


def images(count):
    rng = np.random.default_rng(0)
    return rng.random((count, 24, 24, 3), "f"), rng.integers(0, 10, count)


def profile_cnn(folder, **options):
    """Profile one epoch with TensorFlow's own profiler and no step markers."""
    model = cnn()
    model.compile("adam", "sparse_categorical_crossentropy", **{"jit_compile": False} | options)
    data = tf.data.Dataset.from_tensor_slices(images(16 * PROFILED_STEPS)).batch(16, drop_remainder=True)
    model.fit(data, verbose=0, shuffle=False)
    with tf.profiler.experimental.Profile(str(folder)):
        model.fit(data, verbose=0, shuffle=False)
    return folder
