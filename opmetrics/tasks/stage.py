"""How a step of an operation becomes a Prefect task."""

from collections.abc import Callable
from typing import Any, ParamSpec, TypeVar

from prefect import Task, task
from prefect.cache_policies import NO_CACHE
from prefect.client.schemas.objects import State

from opmetrics.errors import ServiceError
from opmetrics.operations.steps import READING_STEPS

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
