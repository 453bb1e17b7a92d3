"""Gives the cells of a raw table their types."""
