"""What changed from one run to another. The first is `before`, the second `after`."""
