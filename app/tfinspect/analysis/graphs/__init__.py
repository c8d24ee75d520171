"""Graphs: what is shown of one, and how it joins a profile."""
