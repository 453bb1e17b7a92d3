"""What a failed request to MLflow means, and whether to make it again."""

import re

from mlflow.exceptions import MlflowException

from opmetrics.errors import ServiceError
from opmetrics.uris import public_uri, without_secrets_of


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
