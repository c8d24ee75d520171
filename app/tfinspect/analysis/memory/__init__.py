"""What filled an allocator, and why it ran out."""
