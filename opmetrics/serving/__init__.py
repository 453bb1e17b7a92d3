"""Scoring a model, for the gate and for production alike. It needs no policy or registry."""
