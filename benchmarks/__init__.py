"""Speed and memory, beside the peers. docs/performance.md has the commands and the current figures."""
