"""Code that runs inside a training process; the only package that imports TensorFlow."""
