"""All that it takes to read one table."""

import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

from opmetrics.errors import InputError
from opmetrics.policy.sources import Reading
from opmetrics.uris import is_database_scheme, public_uri


@dataclass(frozen=True)
class AddressResolvers:
    """The functions that need Prefect or MLflow, which a higher layer hands down."""

    block: Callable[["Address"], "Address"]
    """Gives the address with the credentials that its Prefect block holds."""
    run_artifact: Callable[["Address"], "Address"]
    """Downloads a `runs:/` address, and gives that of the local copy."""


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
    resolvers: AddressResolvers | None = field(default=None, compare=False)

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
        if not self.block and self.scheme != "runs":
            return self
        if self.resolvers is None:
            raise InputError(f"{self.name}: cannot be read here. Give a path or a store's URI.")
        address = self.resolvers.block(self) if self.block else self
        return self.resolvers.run_artifact(address) if address.scheme == "runs" else address
