"""Safeguards against tables that are not what they claim to be.

The bound guards against noise, and believes its tables. Each module here looks for one family of
mistakes and says what it saw. `review.py` runs them all, and `codes.py` says what each means.
"""
