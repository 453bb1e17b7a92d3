"""Searching for a threshold within the operator's limits."""
