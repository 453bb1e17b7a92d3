"""Calls to MLflow that retry what is transient, give up within a minute, and name the service."""

import os
import tempfile
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path
from typing import TypeVar
from urllib.parse import urlsplit

import mlflow
import sqlalchemy
import tenacity
from mlflow import MlflowClient
from mlflow.exceptions import MlflowException

from opmetrics.errors import InputError, ServiceError
from opmetrics.uris import public_uri, without_secrets_of

T = TypeVar("T")

REQUEST_SECONDS = 10
PATIENCE_SECONDS = 30
"""How long a failing call is retried."""

_FINAL_CODES = {
    "INVALID_PARAMETER_VALUE",
    "INVALID_STATE",
    "PERMISSION_DENIED",
    "RESOURCE_ALREADY_EXISTS",
    "UNAUTHENTICATED",
}


class UnavailableError(ServiceError):
    """MLflow failed, and may answer if asked again."""


class NotFoundError(ServiceError):
    """MLflow itself answered that the thing does not exist."""


class RefusedError(ServiceError):
    """MLflow refused the request, and would again."""


class RaceLostError(Exception):
    """What is live changed, or may have, while a writer worked. It must start again."""


class Connection:
    """The tracking server and registry that MLflow is configured with."""

    def __init__(self) -> None:
        self.uri = mlflow.get_tracking_uri()
        self._registry_uri = mlflow.get_registry_uri()

    @property
    def name(self) -> str:
        return public_uri(self.uri)

    @cached_property
    def ui(self) -> str | None:
        """The address of MLflow's pages, without credentials; None if there is no server."""
        parts = urlsplit(self.uri)
        if parts.scheme not in ("http", "https"):
            return None
        return f"{parts.scheme}://{parts.netloc.rpartition('@')[2]}{parts.path.rstrip('/')}"

    def call(self, request: Callable[[MlflowClient], T]) -> T:
        """Make a request, with backoff."""
        retrying = tenacity.Retrying(
            retry=tenacity.retry_if_exception_type(UnavailableError),
            wait=tenacity.wait_exponential(multiplier=0.25, max=8) + tenacity.wait_random(0, 0.25),
            stop=tenacity.stop_before_delay(PATIENCE_SECONDS),
            reraise=True,
        )
        return retrying(lambda: self._attempt(request))

    def find(self, request: Callable[[MlflowClient], T]) -> T | None:
        """Like `call`, but return None if MLflow answers that the resource does not exist."""
        try:
            return self.call(request)
        except NotFoundError:
            return None

    def read_text(self, run_id: str, name: str) -> str:
        """One artifact of a run."""

        def read(client: MlflowClient) -> str:
            with tempfile.TemporaryDirectory() as folder:
                try:
                    return Path(client.download_artifacts(run_id, name, folder)).read_text("utf-8")
                except MlflowException as error:  # MLflow reports any failure as a missing file
                    raise OSError(error.message) from None

        return self.call(read)

    @cached_property
    def _client(self) -> MlflowClient:
        if self.uri.startswith(("postgresql", "mysql", "mssql")):
            # MLflow would try an unreachable database for minutes.
            limit = {} if self.uri.startswith("mssql") else {"connect_timeout": REQUEST_SECONDS}
            engine = sqlalchemy.create_engine(self.uri, connect_args=limit)
            engine.connect().close()
            engine.dispose()
        return MlflowClient(self.uri, self._registry_uri)

    def _attempt(self, request: Callable[[MlflowClient], T]) -> T:
        try:
            with _single_short_requests():
                return request(self._client)
        except (InputError, ServiceError, RaceLostError):
            raise
        except Exception as error:  # its stores and artifact repositories share no base class
            code = error.error_code if isinstance(error, MlflowException) else None
            kind: type[ServiceError] = RefusedError if code in _FINAL_CODES else UnavailableError
            kind = NotFoundError if code == "RESOURCE_DOES_NOT_EXIST" else kind
            said = without_secrets_of(self._registry_uri, without_secrets_of(self.uri, str(error)))
            reason = " ".join(said.split())[:500]
            # Not chained: the original message may hold the URI's password.
            raise kind(f"MLflow at {self.name} failed: {reason}") from None


_SETTINGS = {
    "MLFLOW_HTTP_REQUEST_MAX_RETRIES": "0",
    "MLFLOW_HTTP_REQUEST_TIMEOUT": str(REQUEST_SECONDS),
    "MLFLOW_ENABLE_ARTIFACTS_PROGRESS_BAR": "false",
    "MLFLOW_SUPPRESS_PRINTING_URL_TO_STDOUT": "true",
}
_lock = threading.Lock()
_users_settings: list[dict[str, str | None]] = []  # one entry for each call in progress


@contextmanager
def _single_short_requests() -> Iterator[None]:
    """Replace MLflow's own retries, which last minutes and would outlive a claim.

    Only environment variables control them. The user's values return when the last call ends.
    """
    with _lock:
        saved = _users_settings[0] if _users_settings else {k: os.getenv(k) for k in _SETTINGS}
        _users_settings.append(saved)
        os.environ.update(_SETTINGS)
    try:
        yield
    finally:
        with _lock:
            _users_settings.pop()
            for name, value in () if _users_settings else saved.items():
                if value is None:
                    os.environ.pop(name, None)
                else:
                    os.environ[name] = value
