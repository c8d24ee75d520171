"""Trainings that write their own logs with TensorFlow alone. The `demo` fixture has them beside its stories."""
