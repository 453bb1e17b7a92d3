"""From the policy's templates to the places where one version's tables are."""

import os
import re
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from opmetrics.errors import InputError
from opmetrics.policy import Policy
from opmetrics.policy.sources import Location, SplitLocations, StoredTable, varies_by
from opmetrics.tables.io.address import Address
from opmetrics.tables.io.batch_order import last_batch
from opmetrics.tables.io.batches import list_batches
from opmetrics.tables.io.raw_table import Split


def address_of(uri: str, policy: Policy | None = None) -> Address:
    """A path or URI as it was typed, in which `#name` is a sheet or a database's table."""
    address = Address(uri) if policy is None else Address(uri, policy.reading, model=policy.model)
    match = re.fullmatch(r"(.+)#([^#@/]+)", uri)
    if match and (address.is_database or match[1].lower().endswith((".xlsx", ".xlsm"))):
        return replace(address, uri=match[1], table=match[2])
    return address


@dataclass(frozen=True)
class Locator:
    """Makes addresses that carry one policy's settings."""

    policy: Policy

    def source(self, given: Any) -> Any:
        """The address of a path or URI that a caller gave. A frame or an address stays as it is."""
        if not isinstance(given, str | os.PathLike):
            return given
        return address_of(os.fspath(given), self.policy)

    def locate(
        self, location: Location, version: int | None = None, batch: str | None = None
    ) -> Address:
        """Fill in a template, and anchor a relative path at the policy's folder."""

        def filled(template: str) -> str:
            for key, value in (("version", version), ("batch", batch)):
                template = template if value is None else template.replace(f"{{{key}}}", str(value))
            return template

        stored = StoredTable(uri=location) if isinstance(location, str) else location
        address = address_of(filled(stored.uri or ""), self.policy)
        return replace(
            address,
            uri=_anchored(address, self.policy.folder),
            table=filled(stored.table) if stored.table else address.table,
            query=stored.query,
            block=stored.block,
            version=version,
            batch=batch,
        )

    def predictions(self, version: int, batch: str | None) -> dict[Split | None, Address]:
        """Where one version's predictions are, by the split that each table holds (None: both)."""
        found = templates(self.policy)
        return {split: self.locate(template, version, batch) for split, template in found.items()}

    def events(self, version: int | None = None, batch: str | None = None) -> Address | None:
        """Where the events table is, if the policy has one."""
        table = self.policy.events.table
        return None if table is None else self.locate(table, version, batch)

    def choose_batch(
        self, version: int, batch: str | None, recorded: str | None = None
    ) -> str | None:
        """The batch that was asked for, or else the last that the version has.

        Where storage cannot be searched for batches, the version's `recorded` one serves.
        """
        name = self.policy.name
        batched = [t for t in templates(self.policy).values() if varies_by(t, "batch")]
        if batch is not None:
            if not batched:
                raise InputError(f"{name}: predictions has no {{batch}} to put {batch} in.")
            is_plain = re.fullmatch(r"[^/\\*?\[\]{}#]+", batch) and "::" not in batch
            if not is_plain or batch in (".", ".."):
                raise InputError(
                    f'"{batch}" cannot name a batch. Give one plain file or folder name.'
                )
            return batch
        if not batched:
            return None
        address = self.locate(batched[-1], version)
        if address.is_database or address.scheme == "runs" or "{batch}" not in address.uri:
            if recorded is not None:
                return recorded
            raise InputError(f"{name}: only files can be searched for a batch. Pass --batch.")
        if not (batches := list_batches(address.resolved())):
            raise InputError(
                f"{address.name}: version {version} has no batch. Write its predictions there."
            )
        return last_batch(batches, address.name)


def templates(policy: Policy) -> dict[Split | None, Location]:
    """The templates of the predictions, or of the features, by the split that each holds."""
    if (tables := policy.predictions or policy.features) is None:
        raise InputError(
            f"{policy.name}: predictions is missing. Say where each version's predictions are, "
            "such as predictions: preds/v{version}.parquet"
        )
    if isinstance(tables, SplitLocations):
        return {"calibration": tables.calibration, "test": tables.test}
    return {None: tables}


def has_table_per_version(policy: Policy) -> bool:
    """Whether each version's predictions are kept apart from every other version's."""
    return all(varies_by(template, "version") for template in templates(policy).values())


def _anchored(address: Address, folder: Path) -> str:
    scheme, _, path = address.uri.partition(":///")
    if path and scheme.partition("+")[0] == "sqlite":
        return f"{scheme}:///{folder / path}"
    if scheme == "duckdb" and (folder / path.partition("?")[0]).is_file():
        return f"{scheme}:///{folder / path}"
    if address.scheme or not address.uri:
        return address.uri
    return str(folder / Path(address.uri).expanduser())
