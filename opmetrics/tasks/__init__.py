"""Prefect tasks for your own flows. What one returns is meant to be passed to the next.

The examples call `.fn`, the plain function inside a task; in a flow, call the task itself. They
run beside the `policy.yaml` of docs/pipelines.md and the tables of docs/simulate.py.
"""

from opmetrics.tasks.stages import (
    derive_decision,
    evaluate_predictions,
    judge_models,
    log_result,
    pair_predictions,
    pull_predictions,
    score_features,
    validate_predictions,
)

__all__ = [
    "derive_decision",
    "evaluate_predictions",
    "judge_models",
    "log_result",
    "pair_predictions",
    "pull_predictions",
    "score_features",
    "validate_predictions",
]
