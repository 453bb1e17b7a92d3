"""The result of an evaluation as plain data, and the words for its numbers."""
