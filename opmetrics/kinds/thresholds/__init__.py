"""The operator's limits, and the search for a threshold that meets them."""
