"""A classifier whose own layer takes the length of a vector, which blank images make zero."""

import keras
import tensorflow as tf
from digits import digits


class Polar(keras.layers.Layer):
    def call(self, features):
        squares = tf.reduce_sum(tf.square(features), axis=1, keepdims=True)
        length = tf.sqrt(squares)
        direction = features / (length + 1e-7)
        return tf.concat([direction, 0.1 * length], axis=1)


keras.utils.set_random_seed(0)
images, labels = digits(4096, seed=0)
images[2700:2704] = 0  # Four scans came out blank.

model = keras.Sequential(
    [
        keras.Input((28, 28, 1), name="images"),
        keras.layers.Flatten(name="flatten"),
        keras.layers.Dense(32, use_bias=False, name="embedding"),
        Polar(name="polar"),
        keras.layers.Dropout(0.1, name="dropout"),
        keras.layers.Dense(10, name="scores"),
    ],
    name="net",
)
model.compile("adam", keras.losses.SparseCategoricalCrossentropy(from_logits=True))
model.fit(images, labels, batch_size=64, shuffle=False, verbose=2)
