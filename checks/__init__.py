"""Checks that take too long for the tests, or need more than they do. docs/checks.md has the commands."""
