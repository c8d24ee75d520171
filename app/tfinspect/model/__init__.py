"""What tfinspect knows about a run: frozen dataclasses over NumPy columns."""
