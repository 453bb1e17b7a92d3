"""Prefect tasks for your own flows. What one returns is meant to be passed to the next.

The examples call `.fn`, the plain function inside a task; in a flow, call the task itself. They
run beside the `policy.yaml` of docs/pipelines.md and the tables of docs/simulate.py.
"""

from opmetrics.operations import evaluate, loading
from opmetrics.tasks import stages
from opmetrics.tasks.stage import as_task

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


evaluate_predictions = as_task(evaluate.evaluate_predictions)
pull_predictions = as_task(loading.pull_predictions)
score_features = as_task(loading.score_features)
validate_predictions = as_task(loading.validate_predictions)
pair_predictions = as_task(loading.pair_predictions)
derive_decision = as_task(evaluate.derive_decision)
judge_models = as_task(evaluate.judge_models)
log_result = as_task(stages.log_result)
