"""The kinds of problem. `core.py` has what a kind must provide, and `base.py` what it may add."""
