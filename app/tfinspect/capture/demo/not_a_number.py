"""A Keras model whose own layer takes the length of a vector, which blank images make zero."""

import sys
from typing import Any

import keras
import tensorflow as tf

from tfinspect.capture.demo.digits import digits
from tfinspect.capture.numerics.api import NanGuard


class Polar(keras.layers.Layer):
    def call(self, features: Any) -> Any:
        squares = tf.reduce_sum(tf.square(features), axis=1, keepdims=True)
        length = tf.sqrt(squares)
        direction = features / (length + 1e-7)  # Too late for the root's gradient.
        return tf.concat([direction, 0.1 * length], axis=1)


def train(folder: str) -> None:
    keras.utils.set_random_seed(0)
    layers = keras.layers
    model = keras.Sequential(
        [
            keras.Input((28, 28, 1), name="images"),
            layers.Flatten(name="flatten"),
            layers.Dense(32, use_bias=False, name="embedding"),
            Polar(name="polar"),
            layers.Dropout(0.1, name="dropout"),
            layers.Dense(10, name="scores"),
        ],
        name="net",
    )
    model.compile("adam", keras.losses.SparseCategoricalCrossentropy(from_logits=True))
    images, labels = digits(4096, seed=0)
    images[2700:2704] = 0
    model.fit(images, labels, 64, shuffle=False, callbacks=[NanGuard(folder)], verbose=0)


if __name__ == "__main__":
    train(sys.argv[1])
