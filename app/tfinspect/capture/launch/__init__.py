"""`tfinspect run`: starts a script under the real `python`, with hooks that wait for it to import TensorFlow.

Nothing here may import NumPy or TensorFlow before the script does: it may first set variables that they read.
"""
