"""All that it takes to read one table."""

import re
import tempfile
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any

from opmetrics.errors import InputError
from opmetrics.policy.sources import Reading
from opmetrics.uris import is_database_scheme, public_uri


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
        from opmetrics.clients.mlflow_artifacts import download

        folder = tempfile.TemporaryDirectory(prefix="opmetrics-")
        name, local = download(self.uri, self.model, self.version, folder.name)
        return replace(self, uri=local, shown=name, keeps=folder)
