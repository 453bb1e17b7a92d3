"""Calls to MLflow that retry what is transient, give up in good time, and name the service."""

import re
import tempfile
from collections.abc import Callable
from functools import cached_property
from pathlib import Path
from typing import TypeVar
from urllib.parse import urlsplit

import mlflow
import sqlalchemy
import tenacity
from mlflow import MlflowClient
from mlflow.exceptions import MlflowException

from opmetrics.clients.mlflow_private import own_settings
from opmetrics.errors import InputError, ServiceError
from opmetrics.uris import public_uri, without_secrets_of

_SCHEMES = ("databricks", "databricks-uc", "uc")
_DOMAINS = (
    ".databricks.com",
    ".databricks.us",
    ".azuredatabricks.net",
    ".databricks.azure.cn",
    ".databricks.azure.us",
)


def is_databricks(uri: str) -> bool:
    """Whether a tracking or registry URI is that of Databricks or of a Unity Catalog.

    >>> [is_databricks(uri) for uri in ("databricks-uc://dev", "https://a.cloud.databricks.us")]
    [True, True]
    >>> [is_databricks(uri) for uri in ("sqlite:///databricks.db", "https://databricks.example")]
    [False, False]
    """
    scheme = uri.partition(":")[0].lower()
    if scheme in ("http", "https"):
        return (urlsplit(uri).hostname or "").endswith(_DOMAINS)
    return scheme in _SCHEMES


class UnavailableError(ServiceError):
    """MLflow failed, and may answer if asked again."""


class NotFoundError(ServiceError):
    """MLflow itself answered that the thing does not exist."""


class RefusedError(ServiceError):
    """MLflow refused the request, and would again."""


class DeniedError(RefusedError):
    """The user lacks a permission. With basic auth, a run that does not exist gets this too."""


class NoEndpointError(RefusedError):
    """The server does not know the request, as it is too old or is not MLflow."""


_BY_CODE: dict[str, type[ServiceError]] = {
    "ENDPOINT_NOT_FOUND": NoEndpointError,
    "INVALID_PARAMETER_VALUE": RefusedError,
    "INVALID_STATE": RefusedError,
    "PERMISSION_DENIED": DeniedError,
    "RESOURCE_ALREADY_EXISTS": RefusedError,
    "RESOURCE_DOES_NOT_EXIST": NotFoundError,
    "UNAUTHENTICATED": RefusedError,
}
_BY_STATUS: dict[object, str] = {401: "UNAUTHENTICATED", 403: "PERMISSION_DENIED"}
_FIXES = {
    "ENDPOINT_NOT_FOUND": "Check that the URI is an MLflow server's, with any path prefix.",
    "PERMISSION_DENIED": (
        "To read, a user needs READ on the registered model. To write, a user needs EDIT on it "
        "and on the experiment opmetrics/NAME, and must be able to create experiments. A "
        "locked-down server also denies a model that does not exist."
    ),
    "UNAUTHENTICATED": "Check MLFLOW_TRACKING_USERNAME and MLFLOW_TRACKING_PASSWORD.",
}
_WEB_PAGE = re.compile(r"(?is)\s*Response (?:body|text): '?\s*<(?:!doctype|html).*")


def explained(error: Exception, uri: str, registry_uri: str) -> ServiceError:
    """The error to raise in place of one from MLflow's client."""
    if isinstance(error, MlflowException):
        code = str(error.error_code)
    else:  # its artifact proxy raises the errors of `requests`
        code = _BY_STATUS.get(getattr(getattr(error, "response", None), "status_code", None), "")
    said = without_secrets_of(registry_uri, without_secrets_of(uri, str(error)))
    reason = " ".join(_WEB_PAGE.sub("", said).split())[:500]
    message = f"MLflow at {public_uri(uri)} failed: {reason} {_FIXES.get(code, '')}"
    return _BY_CODE.get(code, UnavailableError)(message.rstrip())


T = TypeVar("T")

REQUEST_SECONDS = 10
"""The timeout of a request that is no download, unless the user has set one."""
PATIENCE_SECONDS = 30
"""How long a failing call is retried."""

_OWN_STORES = ("http", "sqlite", "postgresql", "mysql", "mssql")
"""How the URIs begin that can serve as a tracking URI and as a registry's alike."""


class RaceLostError(Exception):
    """What is live changed, or may have, while a writer worked. It must start again."""


class Connection:
    """The tracking server and registry that MLflow is configured with."""

    def __init__(self, uri: str | None = None) -> None:
        self.uri = uri or mlflow.get_tracking_uri()
        self._registry_uri = uri or mlflow.get_registry_uri()

    @cached_property
    def registry(self) -> "Connection":
        """The connection for models and versions, which works while a tracking server is down."""
        is_apart = self._registry_uri != self.uri and self._registry_uri.startswith(_OWN_STORES)
        return Connection(self._registry_uri) if is_apart else self

    def require_writable(self) -> None:
        """Raise `InputError`, before any request, if this MLflow cannot keep what is live."""
        for role, uri in (("tracking", self.uri), ("registry", self._registry_uri)):
            if is_databricks(uri):
                raise InputError(
                    f'MLflow\'s {role} URI is "{uri}", and opmetrics cannot write to Databricks or '
                    "Unity Catalog. Set MLFLOW_TRACKING_URI and MLFLOW_REGISTRY_URI to an "
                    "open-source MLflow, or use `opmetrics evaluate`, which needs no registry."
                )
            if len(scheme := urlsplit(uri).scheme) < 2 or scheme == "file":  # a path, even C:\runs
                raise InputError(
                    f'MLflow\'s {role} URI is "{uri}", which is a file store. It cannot lock, so '
                    "two writers could lose a change. Set MLFLOW_TRACKING_URI to a server or a "
                    "database, such as sqlite:///mlflow.db."
                )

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

    def call(
        self, request: Callable[[MlflowClient], T], timeout: int | None = REQUEST_SECONDS
    ) -> T:
        """Make a request, with backoff."""
        retrying = tenacity.Retrying(
            retry=tenacity.retry_if_exception_type(UnavailableError),
            wait=tenacity.wait_exponential(multiplier=0.25, max=8) + tenacity.wait_random(0, 0.25),
            stop=tenacity.stop_before_delay(PATIENCE_SECONDS),
            reraise=True,
        )
        return retrying(lambda: self._attempt(request, timeout))

    def download(self, request: Callable[[MlflowClient], T]) -> T:
        """Like `call`, with MLflow's own timeout: its proxy fetches a whole file, then answers.

        MLflow fetches the files in threads of its own, where its own retries apply as well.
        """
        return self.call(request, timeout=None)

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

        return self.download(read)

    def find_text(self, run_id: str, name: str) -> str | None:
        """One artifact of a run that exists, or None if the store answers that it has none."""
        held = self.call(lambda client: client.list_artifacts(run_id))
        return self.read_text(run_id, name) if any(each.path == name for each in held) else None

    @cached_property
    def _client(self) -> MlflowClient:
        if self.uri.startswith(("postgresql", "mysql", "mssql")):
            # MLflow would try an unreachable database for minutes.
            limit = {} if self.uri.startswith("mssql") else {"connect_timeout": REQUEST_SECONDS}
            engine = sqlalchemy.create_engine(self.uri, connect_args=limit)
            engine.connect().close()
            engine.dispose()
        return MlflowClient(self.uri, self._registry_uri)

    def _attempt(self, request: Callable[[MlflowClient], T], timeout: int | None) -> T:
        try:
            with own_settings(timeout):
                return request(self._client)
        except (InputError, ServiceError, RaceLostError):
            raise
        except Exception as error:  # its stores and artifact repositories share no base class
            # Not chained: the original message may hold the URI's password.
            raise explained(error, self.uri, self._registry_uri) from None
