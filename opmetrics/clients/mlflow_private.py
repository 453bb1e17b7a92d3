"""MLflow's client settings for this package's own requests, and for nobody else's.

MLflow takes its retries, timeout and printing from environment variables alone, which every thread
and child process shares. So the objects through which it reads those four are made to look at a
context variable first. Outside `own_settings` they give what they always gave.
"""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

from mlflow.environment_variables import (
    MLFLOW_ENABLE_ARTIFACTS_PROGRESS_BAR,
    MLFLOW_HTTP_REQUEST_MAX_RETRIES,
    MLFLOW_HTTP_REQUEST_TIMEOUT,
    MLFLOW_SUPPRESS_PRINTING_URL_TO_STDOUT,
)

# MLflow's own retries last minutes, so they would still be writing after a claim has expired.
_ALWAYS: Mapping[Any, object] = {
    MLFLOW_HTTP_REQUEST_MAX_RETRIES: 0,
    MLFLOW_ENABLE_ARTIFACTS_PROGRESS_BAR: False,
    MLFLOW_SUPPRESS_PRINTING_URL_TO_STDOUT: True,
}

_in_force: ContextVar[Mapping[Any, object] | None] = ContextVar("mlflow_settings", default=None)


@contextmanager
def own_settings(timeout: int | None) -> Iterator[None]:
    """Make requests quietly and once each. `timeout` serves only if the user has set none."""
    values = dict(_ALWAYS)
    if timeout is not None and not MLFLOW_HTTP_REQUEST_TIMEOUT.defined:
        values[MLFLOW_HTTP_REQUEST_TIMEOUT] = timeout
    token = _in_force.set(values)
    try:
        yield
    finally:
        _in_force.reset(token)


def active_workspace() -> str | None:
    """The workspace that MLflow's client sends with each request, if one is set."""
    try:
        from mlflow.utils.workspace_context import get_request_workspace
    except ImportError:  # this MLflow is older than workspaces
        return None
    return get_request_workspace()


def _look_here_first(variable: Any) -> None:
    from_environment = variable.get

    def get() -> object:
        values = _in_force.get() or {}
        return values[variable] if variable in values else from_environment()

    variable.get = get


for _variable in (*_ALWAYS, MLFLOW_HTTP_REQUEST_TIMEOUT):
    _look_here_first(_variable)
