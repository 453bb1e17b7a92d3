"""Validating tables, and proving that they pair and do not leak."""
