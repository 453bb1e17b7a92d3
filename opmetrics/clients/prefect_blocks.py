"""Credentials that are kept in a Prefect block.

Only the block's document is read, so the package that defines its type need not be installed.
"""

from typing import Any

from prefect import get_client
from prefect.exceptions import ObjectNotFound
from prefect.settings import get_current_settings
from sqlalchemy import URL

from opmetrics.errors import InputError, ServiceError
from opmetrics.uris import without_secrets_of

_S3_OPTIONS = {
    "aws_access_key_id": "key",
    "aws_secret_access_key": "secret",
    "aws_session_token": "token",
    "profile_name": "profile",
    "minio_root_user": "key",
    "minio_root_password": "secret",
}
_URL_PARTS = ("username", "password", "host", "port", "database")


def read_credentials(block: str) -> str | dict[str, Any]:
    """What the block `TYPE/NAME` holds: a database's URI, or the options of a store."""
    (kind, name), place = block.split("/"), f'The Prefect block "{block}"'
    match kind, _document(kind, name, place):
        case "secret", {"value": str() | dict() as value}:
            return value
        case "remote-file-system", {"settings": dict() as settings}:
            return settings
        case "aws-credentials" | "minio-credentials", data:
            return _s3_options(data)
        case "sqlalchemy-connector", {"connection_info": str() as uri}:
            return uri
        case "sqlalchemy-connector", {"connection_info": dict() as info}:
            parts = {part: info.get(part) for part in _URL_PARTS}
            url = URL.create(info["driver"], query=info.get("query") or {}, **parts)
            return url.render_as_string(hide_password=False)
    raise InputError(
        f"{place} holds no credentials that can be used. Use aws-credentials, minio-credentials, "
        "remote-file-system, sqlalchemy-connector, or a secret with a URI or fsspec's options."
    )


def _s3_options(data: dict[str, Any]) -> dict[str, Any]:
    if data.get("assume_role_arn"):
        raise InputError("A block that assumes a role cannot be used. Set the role in a profile.")
    client = {"region_name": data.get("region_name"), **(data.get("aws_client_parameters") or {})}
    used = {key: client.get(key) for key in ("region_name", "endpoint_url", "verify")}
    options = {option: data[key] for key, option in _S3_OPTIONS.items() if data.get(key)}
    return options | {"client_kwargs": {k: v for k, v in used.items() if v is not None}}


def _document(kind: str, name: str, place: str) -> dict[str, Any]:
    settings = get_current_settings()
    if settings.api.url is None and not settings.server.ephemeral.enabled:
        raise InputError(f"{place} needs a Prefect server. Set PREFECT_API_URL.")
    try:
        with get_client(httpx_settings={"timeout": 10}, sync_client=True) as client:
            return client.read_block_document_by_name(name, kind).data
    except ObjectNotFound:
        raise InputError(f"{place} does not exist. Check PREFECT_API_URL, or save it.") from None
    except Exception as error:  # its client raises its own errors, httpx's and RuntimeError
        url = str(settings.api.url)
        raise ServiceError(without_secrets_of(url, f"Prefect at {url} failed: {error!r}")) from None
