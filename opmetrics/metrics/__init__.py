"""Metrics, confidence bounds and calibration on arrays. They need only numpy and scipy."""
