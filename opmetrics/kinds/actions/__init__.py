"""Several actions, each with a cost for each true class."""
