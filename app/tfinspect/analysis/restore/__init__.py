"""The restore doctor: holds a checkpoint against a model, and says why it would not restore."""
