"""The healthy CNN, starved by a pipeline that denoises each image in plain Python."""

import sys
from typing import Any

import numpy as np
import tensorflow as tf

from tfinspect.capture.demo.digits import digits
from tfinspect.capture.demo.healthy import make_cnn
from tfinspect.capture.keras_callback import ProfileCallback
from tfinspect.model.columns import Array


def denoise(image: Array) -> Array:
    """A median filter, pixel by pixel."""
    padded = np.pad(image[..., 0], 1, "edge")
    rows = [[sorted(padded[y : y + 3, x : x + 3].flat)[4] for x in range(28)] for y in range(28)]
    return np.array(rows, np.float32)[..., None]


def train(folder: str) -> None:
    def prepare(image: Any, label: Any) -> tuple[Any, Any]:
        return tf.ensure_shape(tf.numpy_function(denoise, [image], tf.float32), image.shape), label

    data = tf.data.Dataset.from_tensor_slices(digits(2048, seed=0)).map(prepare).batch(64).prefetch(1)
    make_cnn().fit(data, callbacks=[ProfileCallback(folder)], shuffle=False, verbose=0)


if __name__ == "__main__":
    train(sys.argv[1])
