"""The address of one table, and the errors that its store can raise."""

import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from typing import Any

import pyarrow as pa

from opmetrics.errors import InputError, MissingFileError, ServiceError
from opmetrics.policy.sources import Reading
from opmetrics.uris import HIDDEN, is_database_scheme, public_uri, without_secrets_of


@dataclass(frozen=True, repr=False)
class Address:
    """A location of the policy, filled in for one version and batch."""

    uri: str
    reading: Reading = field(default_factory=Reading)
    table: str | None = None
    """The name of a database's table, or of a workbook's sheet."""
    query: str | None = None
    block: str | None = None
    model: str | None = None
    version: int | None = None
    batch: str | None = None
    options: Mapping[str, Any] = field(default_factory=dict, compare=False)
    """For the store's fsspec filesystem. They may be secret."""
    shown: str | None = None
    """Its name in messages, if that is not its URI."""
    keeps: object = field(default=None, compare=False)
    """A temporary folder that must last as long as the address."""

    @property
    def name(self) -> str:
        return self.shown or public_uri(self.uri)

    @property
    def scheme(self) -> str:
        """Such as `s3` or `postgresql+psycopg`; empty for a path."""
        match = re.match(r"([a-zA-Z][\w+.-]+):(/|:\w)", self.uri)
        return match[1].lower() if match else ""

    @property
    def is_database(self) -> bool:
        return is_database_scheme(self.scheme) or self.query is not None

    @property
    def is_web(self) -> bool:
        return self.scheme in ("http", "https")

    def __repr__(self) -> str:
        return f"Address({self.name!r})"

    def resolved(self) -> "Address":
        """This address with its block read and its run artifact downloaded."""
        address = self._with_block(self.block) if self.block else self
        return address._downloaded() if address.scheme == "runs" else address

    def _with_block(self, block: str) -> "Address":
        from opmetrics.clients.prefect_blocks import read_credentials

        content, place = read_credentials(block), f'The Prefect block "{block}"'
        if isinstance(content, dict) and self.uri:
            return replace(self, block=None, options=content)
        if isinstance(content, dict):
            raise InputError(f"{place} holds a store's credentials. Give the table's uri too.")
        if self.uri:
            raise InputError(
                f"{place} holds a database's URI. Give a table or a query, and no uri."
            )
        return replace(self, block=None, uri=content, shown=block)

    def _downloaded(self) -> "Address":
        from opmetrics.clients.mlflow_artifacts import DownloadFolder, download

        folder = DownloadFolder()
        name, local = download(self.uri, self.model, self.version, folder.name)
        return replace(self, uri=local, shown=name, keeps=folder)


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
    "databricks": "databricks-sqlalchemy",
    "hive": '"pyhive[hive]"',
}


def missing_driver(scheme: str, name: str, error: Exception) -> InputError:
    module = getattr(error.__cause__ or error, "name", None) or scheme.rpartition("+")[2]
    package = _INSTALLS.get(scheme, module)
    return InputError(f"{name}: the driver for {scheme} is missing. Run: pip install {package}")


def reason(error: BaseException, address: Address) -> str:
    """A library's error message on one line, with the address's secrets masked."""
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


def _is_refusal(error: Exception) -> bool:
    """Whether the credentials are at fault. The clients of S3 and Azure have their own errors."""
    kinds = " ".join(kind.__name__ for kind in type(error).__mro__)
    is_named = re.search("PermissionError|Credentials|ClientAuthenticationError", kinds)
    return bool(is_named) or getattr(error, "status_code", None) in (401, 403)


def _translated(error: Exception, address: Address, name: str) -> Exception:
    why, cause = reason(error, address), error.__cause__
    # Over HTTP, fsspec calls every failure a missing file.
    is_outage = address.is_web and getattr(cause, "status", 500) >= 500
    if isinstance(error, FileNotFoundError | NotADirectoryError):
        if not (cause and is_outage):
            return MissingFileError(f"{name}: no such file. Check the path, or write the file.")
        why = reason(cause, address)
    if _is_refusal(error):
        return InputError(f"{name}: access was refused ({why}). Check the credentials.")
    # Arrow reports damage as a bare OSError, which has neither a number nor a cause.
    is_bare = type(error) is OSError and error.errno is None and cause is None
    if isinstance(error, pa.ArrowException | UnicodeDecodeError) or (
        is_bare and not address.scheme
    ):
        return InputError(f"{name}: is not a whole Parquet file ({why}). Write it again.")
    return ServiceError(f"Storage failed while reading {name}: {why}.")
