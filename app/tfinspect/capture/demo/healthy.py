"""A Keras CNN with ProfileCallback, beside the stock TensorBoard callback."""

import os
import sys

import keras
import tensorflow as tf

from tfinspect.capture.demo.digits import digits
from tfinspect.capture.keras_callback import ProfileCallback


def make_cnn() -> keras.Model:
    keras.utils.set_random_seed(0)
    layers = keras.layers
    model = keras.Sequential(
        [
            keras.Input((28, 28, 1), name="images"),
            layers.Conv2D(16, 3, activation="relu", name="conv1"),
            layers.MaxPooling2D(name="pool1"),
            layers.Conv2D(32, 3, activation="relu", name="conv2"),
            layers.MaxPooling2D(name="pool2"),
            layers.Flatten(name="flatten"),
            layers.Dense(64, activation="relu", name="hidden"),
            layers.Dense(10, activation="softmax", name="scores"),
        ],
        name="cnn",
    )
    model.compile("adam", "sparse_categorical_crossentropy", metrics=["accuracy"])
    return model


def train(folder: str) -> None:
    model = make_cnn()
    callbacks = [ProfileCallback(os.path.join(folder, "train")), keras.callbacks.TensorBoard(folder, histogram_freq=2)]
    model.fit(*digits(2048, seed=0), 64, epochs=8, validation_data=digits(512, seed=1), callbacks=callbacks, verbose=0)
    tf.train.Checkpoint(model=model).save(os.path.join(folder, "train", "ckpt"))


if __name__ == "__main__":
    train(sys.argv[1])
