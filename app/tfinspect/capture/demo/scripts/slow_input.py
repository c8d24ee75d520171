"""A CNN that waits for a pipeline which denoises each image in plain Python, in every epoch again."""

import keras
import numpy as np
import tensorflow as tf
from cnn import make_cnn
from digits import digits


def denoise(image):
    """A median filter, pixel by pixel."""
    padded = np.pad(image[..., 0], 1, "edge")
    rows = [[sorted(padded[y : y + 3, x : x + 3].flat)[4] for x in range(28)] for y in range(28)]
    return np.array(rows, np.float32)[..., None]


def prepare(image, label):
    return tf.ensure_shape(tf.numpy_function(denoise, [image], tf.float32), image.shape), label


keras.utils.set_random_seed(0)
data = tf.data.Dataset.from_tensor_slices(digits(1024, seed=0))
data = data.map(prepare)
data = data.batch(64).prefetch(1)

make_cnn().fit(data, epochs=3, verbose=2)
