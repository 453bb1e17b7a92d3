"""The kinds of problem. Each owns all that differs by kind, behind the contract in base.py."""
