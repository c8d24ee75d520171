"""The runs of `tfinspect demo`, which are trained while the dashboard is already being served.

1. `link` starts the `trainer`, a process beside the server, and hears what it is doing.
2. The trainer takes each of the `stories` that is missing, and runs its script under `tfinspect run`.
3. A `StoryFolder` knows whether its story is complete, and which of its files may be removed if not.

The files in `scripts/` know nothing of tfinspect. They are copied into a story's folder and run there, never imported.
"""
