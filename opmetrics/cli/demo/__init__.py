"""The story that `opmetrics demo` tells, on simulated data."""
