"""Validates a table against the built-in contract and the user's own suite."""
