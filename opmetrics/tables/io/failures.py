"""Telling bad input from a failed store, in words that hold no secret."""

import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

import pyarrow as pa

from opmetrics.errors import InputError, MissingFileError, ServiceError
from opmetrics.tables.io.address import Address
from opmetrics.uris import HIDDEN, without_secrets_of

CONNECT_SECONDS = 5
SILENCE_SECONDS = 10
"""With the tasks' four attempts, a store that never answers is given up within a minute."""

_INSTALLS = {
    "s3": '"opmetrics[s3]"',
    "s3a": '"opmetrics[s3]"',
    "postgresql+psycopg": '"opmetrics[postgres]"',
    "postgresql+psycopg2": "psycopg2-binary",
    **dict.fromkeys(("gs", "gcs"), "gcsfs"),
    **dict.fromkeys(("az", "abfs", "abfss"), "adlfs"),
    **dict.fromkeys(("http", "https"), "aiohttp"),
    **dict.fromkeys(("mysql", "mariadb"), "mysqlclient"),
    **dict.fromkeys(("sftp", "ssh"), "paramiko"),
    "snowflake": "snowflake-sqlalchemy",
    "bigquery": "sqlalchemy-bigquery",
    "redshift": "sqlalchemy-redshift",
    "duckdb": "duckdb-engine",
}


def missing_driver(scheme: str, name: str, error: Exception) -> InputError:
    module = getattr(error.__cause__ or error, "name", None) or scheme.rpartition("+")[2]
    package = _INSTALLS.get(scheme, module)
    return InputError(f"{name}: the driver for {scheme} is missing. Run: pip install {package}")


def reason(error: BaseException, address: Address) -> str:
    """A library's message on one line, with the address's secrets masked."""
    text = without_secrets_of(address.uri, str(error)) or type(error).__name__
    for secret in _secrets(address.options):
        text = text.replace(secret, HIDDEN)
    return " ".join(text.split())[:300].rstrip(".")


def _secrets(options: Mapping[str, Any]) -> Iterator[str]:
    for key, value in options.items():
        if isinstance(value, Mapping):
            yield from _secrets(value)
        elif value and re.search("key|secret|token|password|connection_string", key):
            yield str(value)


@contextmanager
def storage_failures(address: Address, name: str) -> Iterator[None]:
    """Turn a store's errors into `InputError` or `ServiceError`.

    The original error is not chained, since it may hold a password.
    """
    try:
        yield
    except (InputError, ServiceError, MemoryError):
        raise
    except Exception as error:  # the stores' clients share no base class
        raise _translated(error, address, name) from None


def _translated(error: Exception, address: Address, name: str) -> Exception:
    why, cause = reason(error, address), error.__cause__
    # Over HTTP, fsspec calls every failure a missing file.
    is_outage = address.is_web and getattr(cause, "status", 500) >= 500
    if isinstance(error, FileNotFoundError | NotADirectoryError):
        if not (cause and is_outage):
            return MissingFileError(f"{name}: no such file. Check the path, or write the file.")
        why = reason(cause, address)
    if isinstance(error, PermissionError) or "Credentials" in type(error).__name__:
        return InputError(f"{name}: access was refused ({why}). Check the credentials.")
    # Arrow reports damage as a bare OSError, which has neither a number nor a cause.
    is_bare = type(error) is OSError and error.errno is None and cause is None
    if isinstance(error, pa.ArrowException | UnicodeDecodeError) or (
        is_bare and not address.scheme
    ):
        return InputError(f"{name}: is not a whole Parquet file ({why}). Write it again.")
    return ServiceError(f"Storage failed while reading {name}: {why}.")
