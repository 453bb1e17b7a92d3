"""From the policy's templates to the places where one version's tables are."""

import glob
import re
from dataclasses import replace
from pathlib import Path

from opmetrics.errors import InputError
from opmetrics.policy import Policy
from opmetrics.policy.sources import Location, SplitLocations, Stored, varies_by
from opmetrics.tables.sheet import Split
from opmetrics.tables.storage.address import Address
from opmetrics.tables.storage.failures import storage_failures
from opmetrics.tables.storage.files import connect, matching


def address_of(uri: str, policy: Policy | None = None) -> Address:
    """A path or URI as it was typed, in which `#name` is a sheet or a database's table."""
    address = Address(uri) if policy is None else Address(uri, policy.reading, model=policy.model)
    match = re.fullmatch(r"(.+)#([^#@/]+)", uri)
    if match and (address.is_database or match[1].lower().endswith((".xlsx", ".xlsm"))):
        return replace(address, uri=match[1], table=match[2])
    return address


def locate(
    location: Location, policy: Policy, version: int | None = None, batch: str | None = None
) -> Address:
    """Fill in a template, and anchor a relative path at the policy's folder."""

    def filled(template: str) -> str:
        for key, value in (("version", version), ("batch", batch)):
            template = template if value is None else template.replace(f"{{{key}}}", str(value))
        return template

    stored = Stored(uri=location) if isinstance(location, str) else location
    address = address_of(filled(stored.uri or ""), policy)
    return replace(
        address,
        uri=_anchored(address, policy.folder),
        table=filled(stored.table) if stored.table else address.table,
        # A value is never pasted into SQL: '{batch}' is the parameter :batch.
        query=stored.query and re.sub(r"('?)\{(version|batch)\}\1", r":\2", stored.query),
        block=stored.block,
        version=version,
        batch=batch,
    )


def _anchored(address: Address, folder: Path) -> str:
    if address.scheme == "sqlite":
        return f"sqlite:///{folder / address.uri.removeprefix('sqlite:///')}"
    if address.scheme or not address.uri:
        return address.uri
    return str(folder / Path(address.uri).expanduser())


def locate_predictions(
    policy: Policy, version: int, batch: str | None
) -> dict[Split | None, Address]:
    """Where one version's predictions are, by the split that each table holds (None: both)."""
    return {split: locate(t, policy, version, batch) for split, t in templates(policy).items()}


def locate_events(policy: Policy, version: int | None, batch: str | None) -> Address | None:
    """Where the events table is, if the policy has one."""
    table = policy.events.table
    return None if table is None else locate(table, policy, version, batch)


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


def choose_batch(policy: Policy, version: int, batch: str | None) -> str | None:
    """The batch that was asked for, or else the last that the version has."""
    batched = [t for t in templates(policy).values() if varies_by(t, "batch")]
    if batch is not None:
        if not batched:
            raise InputError(f"{policy.name}: predictions has no {{batch}} to put {batch} in.")
        if not re.fullmatch(r"[^/\\*?\[\]{}#]+", batch) or batch in (".", "..") or "::" in batch:
            raise InputError(f'"{batch}" cannot name a batch. Give one plain file or folder name.')
        return batch
    if not batched:
        return None
    address = locate(batched[-1], policy, version)
    if address.is_database or address.scheme == "runs" or "{batch}" not in address.uri:
        raise InputError(f"{policy.name}: only files can be searched for a batch. Pass --batch.")
    if not (batches := _batches(address.resolved())):
        raise InputError(
            f"{address.name}: version {version} has no batch. Write its predictions there."
        )
    return max(batches)


def _batches(address: Address) -> list[str]:
    with storage_failures(address, address.name):
        filesystem, path = connect(address)
        folder, _, start = path[: path.index("{batch}")].rpartition("/")
        shape, *below = path[len(folder) + 1 :].split("/")
        first, *rest = map(re.escape, shape.split("{batch}"))
        named = re.compile(first + "(.+)" + r"(?:\1)".join(rest).replace(r"\*", ".*"))
        root, pattern = {"name": folder, "type": "directory"}, f"{glob.escape(start)}*"
        try:
            entries = list(matching(filesystem, root, [pattern]))
        except FileNotFoundError:
            return []
        return [
            match[1]
            for entry in entries
            if (match := named.fullmatch(entry["name"].rstrip("/").rpartition("/")[2]))
            and any(matching(filesystem, entry, [p.replace("{batch}", match[1]) for p in below]))
        ]
