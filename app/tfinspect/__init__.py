"""Find out why a TensorFlow run is slow, out of memory, NaN, or won't restore."""

__version__ = "0.1.0"
__all__ = ["__version__"]
