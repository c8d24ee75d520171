"""The rules that need a run's files, and the check that applies every rule."""
