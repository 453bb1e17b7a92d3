"""Scoring rows with an MLflow model. The gate, the evaluator and serving all use this code."""
