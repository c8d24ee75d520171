"""Finds runs, follows their changes, and loads what they hold on demand."""
