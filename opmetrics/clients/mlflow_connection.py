"""Calls to MLflow that retry what is transient, give up in good time, and name the service."""

import re
import tempfile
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


class BadRequestError(InputError):
    """MLflow answered that the request is wrong, or that it does not implement it."""


_BY_CODE: dict[str, type[ServiceError | InputError]] = {
    "BAD_REQUEST": BadRequestError,
    "ENDPOINT_NOT_FOUND": NoEndpointError,
    "INVALID_PARAMETER_VALUE": RefusedError,
    "INVALID_STATE": RefusedError,
    "NOT_IMPLEMENTED": BadRequestError,
    "PERMISSION_DENIED": DeniedError,
    "RESOURCE_ALREADY_EXISTS": RefusedError,
    "RESOURCE_DOES_NOT_EXIST": NotFoundError,
    "UNAUTHENTICATED": RefusedError,
}
_BY_STATUS: dict[object, str] = {
    400: "BAD_REQUEST",
    401: "UNAUTHENTICATED",
    403: "PERMISSION_DENIED",
    501: "NOT_IMPLEMENTED",
}
_EVERY_GRANT = (
    "To write, a user needs EDIT on the registered model and on the experiment opmetrics/NAME of "
    "each name that the model has had, and must be able to create experiments."
)
_FIXES = {
    "BAD_REQUEST": "Correct what it names. The same request would be refused again.",
    "ENDPOINT_NOT_FOUND": "Check that the URI is an MLflow server's, with any path prefix.",
    "NOT_IMPLEMENTED": "Use a server that has this part of MLflow's API.",
    "PERMISSION_DENIED": _EVERY_GRANT,
    "UNAUTHENTICATED": "Check MLFLOW_TRACKING_USERNAME and MLFLOW_TRACKING_PASSWORD.",
}
# MLflow also gives BAD_REQUEST for its database's errors, of which most pass: a lost connection, a
# full pool, or two writers of one tag. SQLAlchemy's link to its manual gives the error's class.
_PASSING_DATABASE_ERROR = re.compile(
    r"sqlalche\.me/e/\d+/(?!9h9h|f405|tw8g)"  # any but wrong data and a wrong statement
    r"|'C': '(?:08|40|53|57)"  # pg8000 calls these states of PostgreSQL a wrong statement too
    r"|expected to update \d+ row"
)
_WEB_PAGE = re.compile(r"(?is)\s*Response (?:body|text): '?\s*<(?:!doctype|html).*")


def explained(error: Exception, uri: str, registry_uri: str) -> ServiceError | InputError:
    """The error to raise in place of one from MLflow's client."""
    if isinstance(error, MlflowException):
        code = str(error.error_code)
    else:  # its artifact proxy raises the errors of `requests`
        code = _BY_STATUS.get(getattr(getattr(error, "response", None), "status_code", None), "")
    if code == "BAD_REQUEST" and _PASSING_DATABASE_ERROR.search(str(error)):
        code = "TEMPORARILY_UNAVAILABLE"
    said = without_secrets_of(registry_uri, without_secrets_of(uri, str(error)))
    reason = " ".join(_WEB_PAGE.sub("", said).split())[:500]
    message = f"MLflow at {public_uri(uri)} failed: {reason} {_FIXES.get(code, '')}"
    return _BY_CODE.get(code, UnavailableError)(message.rstrip())


@contextmanager
def needing(grant: str) -> Iterator[None]:
    """If a request in the block is denied, name the one grant that it needs."""
    try:
        yield
    except DeniedError as error:
        raise DeniedError(str(error).replace(_EVERY_GRANT, f"This user needs {grant}.")) from None


T = TypeVar("T")

REQUEST_SECONDS = 10
"""The timeout of a request that is no download, unless the user has set one."""
PATIENCE_SECONDS = 30
"""How long a failing call is retried."""
LAG_SECONDS = 5
"""How long a read replica may take to show what was just written."""

_OWN_STORES = ("http", "sqlite", "postgresql", "mysql", "mssql")
"""How the URIs begin that can serve as a tracking URI and as a registry's alike."""
_TIMEOUT_OPTIONS = {"pg8000": "timeout"} | dict.fromkeys(
    ("psycopg", "psycopg2", "psycopg2cffi", "pymysql", "mysqldb", "mysqlconnector"),
    "connect_timeout",
)
"""What each driver calls its time limit on connecting. Any other driver keeps its own limit."""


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
        """Make a request, with backoff. What it names must exist, so a replica is waited for."""
        retrying = _retrying(NotFoundError, LAG_SECONDS)
        return retrying(lambda: self._outlast_outage(request, timeout))

    def download(self, request: Callable[[MlflowClient], T]) -> T:
        """Like `call`, with MLflow's own timeout: its proxy fetches a whole file, then answers.

        MLflow fetches the files in threads of its own, where its own retries apply as well.
        """
        return self.call(request, timeout=None)

    def find(self, request: Callable[[MlflowClient], T]) -> T | None:
        """Like `call`, but return None if MLflow answers that the resource does not exist."""
        try:
            return self._outlast_outage(request, REQUEST_SECONDS)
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
            _require_database(self.uri)
        return MlflowClient(self.uri, self._registry_uri)

    def _outlast_outage(self, request: Callable[[MlflowClient], T], timeout: int | None) -> T:
        retrying = _retrying(UnavailableError, PATIENCE_SECONDS)
        return retrying(lambda: self._attempt(request, timeout))

    def _attempt(self, request: Callable[[MlflowClient], T], timeout: int | None) -> T:
        try:
            with own_settings(timeout):
                return request(self._client)
        except (InputError, ServiceError, RaceLostError):
            raise
        except Exception as error:  # its stores and artifact repositories share no base class
            # Not chained: the original message may hold the URI's password.
            raise explained(error, self.uri, self._registry_uri) from None


def once_visible(find: Callable[[], T | None]) -> T | None:
    """What another writer has just made, which a replica may lack at first. None if it is not."""
    return _retrying(NotFoundError, LAG_SECONDS).copy(
        retry=tenacity.retry_if_result(lambda found: found is None),
        retry_error_callback=lambda state: None,
    )(find)


def _retrying(error: type[Exception], seconds: float) -> tenacity.Retrying:
    return tenacity.Retrying(
        retry=tenacity.retry_if_exception_type(error),
        wait=tenacity.wait_exponential(multiplier=0.25, max=8) + tenacity.wait_random(0, 0.25),
        stop=tenacity.stop_before_delay(seconds),
        reraise=True,
    )


def _require_database(uri: str) -> None:
    """Connect once, since MLflow would try an unreachable database for minutes."""
    try:
        url = sqlalchemy.make_url(uri)
        option = _TIMEOUT_OPTIONS.get(url.get_driver_name())
        engine = sqlalchemy.create_engine(
            url, connect_args={option: REQUEST_SECONDS} if option else {}
        )
    except (ImportError, sqlalchemy.exc.NoSuchModuleError) as error:
        raise InputError(
            f"MLflow at {public_uri(uri)}: its database driver cannot be loaded ({error}). Install "
            "it, or name one that is installed, as in postgresql+psycopg://."
        ) from None
    if engine.dialect.is_async:
        raise InputError(
            f"MLflow at {public_uri(uri)}: MLflow cannot use an asynchronous driver. Name another, "
            "as in postgresql+psycopg://."
        )
    engine.connect().close()
    engine.dispose()
