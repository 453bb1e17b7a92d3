"""Prefect tasks for your own flows. What one returns is meant to be passed to the next.

The examples in their docstrings call the plain function inside each task, beside the `policy.yaml`
of docs/how-to/prefect.md and the tables of docs/simulate.py.
"""

from collections.abc import Callable
from typing import Any, ParamSpec, TypeVar

from prefect import Task, task
from prefect.cache_policies import NO_CACHE
from prefect.client.schemas.objects import State

from opmetrics.errors import ServiceError
from opmetrics.operations import evaluate, loading, proposals
from opmetrics.operations.steps import READING_STEPS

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

P = ParamSpec("P")
T = TypeVar("T")

_BACKOFF_SECONDS = [1.0, 3.0, 9.0]


def as_task(step: Callable[P, T]) -> Task[P, T]:
    """A task whose result is never cached or stored: it may be a table, or a stale verdict.

    A step that only reads is retried when storage fails, and never for bad input. Any other is not
    retried, whatever Prefect's default is, since that would log a result again.
    """
    name = step.__name__.replace("_", "-")
    once = task(name=name, cache_policy=NO_CACHE, persist_result=False, retries=0)(step)
    if step not in READING_STEPS:
        return once
    return once.with_options(
        retries=len(_BACKOFF_SECONDS),
        retry_delay_seconds=_BACKOFF_SECONDS,
        retry_condition_fn=_is_transient,
    )


def _is_transient(task: Any, task_run: Any, state: State[Any]) -> bool:
    return type(state.data) is ServiceError  # MLflow's subclasses have been retried already


evaluate_predictions = as_task(evaluate.evaluate_predictions)
pull_predictions = as_task(loading.pull_predictions)
score_features = as_task(loading.score_features)
validate_predictions = as_task(loading.validate_predictions)
pair_predictions = as_task(loading.pair_predictions)
derive_decision = as_task(evaluate.derive_decision)
judge_models = as_task(evaluate.judge_models)
log_result = as_task(proposals.log_result)
