"""Safeguards that stop a promotion when a table looks swapped, inverted or leaked.

The confidence bound guards against noise, but trusts its tables. Each module here looks for one
family of mistakes and reports what it saw. `review.py` runs them, and `codes.py` explains each.
"""
