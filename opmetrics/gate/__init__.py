"""Comparing the challenger with its rivals, and giving the verdict."""
