"""The `tfinspect` commands, one module each. Heavy imports stay inside the command that needs them."""
