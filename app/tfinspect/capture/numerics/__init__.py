"""NanGuard and TensorWatch: keep what a step began with, and run it again with every op watched."""
