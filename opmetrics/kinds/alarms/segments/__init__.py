"""A threshold for each segment: one common threshold, on scores that were shifted by segment."""
