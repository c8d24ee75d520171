"""A data set shaped like MNIST that needs no download: noisy, shifted seven-segment digits."""

import numpy as np

# Each segment's rows and columns, and the segments of each digit.
_SEGMENTS = {
    "a": (4, 7, 9, 19), "b": (4, 15, 17, 20), "c": (13, 24, 17, 20), "d": (21, 24, 9, 19),
    "e": (13, 24, 8, 11), "f": (4, 15, 8, 11), "g": (13, 16, 9, 19),
}  # fmt: skip
_DIGITS = ("abcdef", "bc", "abged", "abgcd", "fgbc", "afgcd", "afgedc", "abc", "abcdefg", "abcdfg")


def digits(count, seed):
    """Images of shape [count, 28, 28, 1] and their labels."""
    rng = np.random.default_rng(seed)
    glyphs = np.zeros((10, 28, 28), np.float32)
    for digit, segments in enumerate(_DIGITS):
        for segment in segments:
            top, bottom, left, right = _SEGMENTS[segment]
            glyphs[digit, top:bottom, left:right] = 1
    labels = rng.integers(0, 10, count)
    images = np.stack([np.roll(glyphs[label], rng.integers(-3, 4, 2), (0, 1)) for label in labels])
    return (images + rng.normal(0, 0.6, images.shape)).astype(np.float32)[..., None], labels
