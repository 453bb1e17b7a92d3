"""Whether to read out of core, and the chunks in which Parquet files are then read."""

import os
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace

from opmetrics.errors import InputError
from opmetrics.policy import Policy
from opmetrics.tables.columns import names_of
from opmetrics.tables.layout import Layout
from opmetrics.tables.limits import available_bytes, needed_bytes
from opmetrics.tables.predictions import SplitSources
from opmetrics.tables.raw_table import RawTable, Split, Wanted
from opmetrics.tables.reader import Source, read_file
from opmetrics.tables.storage.address import Address
from opmetrics.tables.storage.files import StoredFile, list_files
from opmetrics.tables.storage.locator import address_of

Sources = Mapping[str, SplitSources]
"""Each model's tables, by the split that they hold."""
Files = list[tuple[Split | None, StoredFile]]


@dataclass(frozen=True, eq=False)
class Chunk:
    """Some row groups of one file."""

    file: StoredFile
    groups: tuple[int, ...]
    split: Split | None
    first: int
    """How many rows of its table come before it."""
    rows: int

    def read(self, wanted: Wanted) -> RawTable:
        return replace(read_file(self.file, wanted, self.groups), split=self.split)


def find_large_files(sources: Sources, layout: Layout) -> dict[str, Files] | None:
    """Each model's files, if the policy has `scale` or they would not fit in memory; else None."""
    policy = layout.policy
    if policy.scale is not None:
        if policy.labelling.mature_after:
            raise InputError(
                f"{policy.name}: scale cannot apply labelling.mature_after. Remove one."
            )
        if policy.labels or policy.features:
            raise InputError(
                f"{policy.name}: scale streams predictions that hold their own labels."
            )
        return {model: parquet_files(tables, policy) for model, tables in sources.items()}
    addresses = [
        _address(source, policy) for tables in sources.values() for source in tables.values()
    ]
    if policy.sorts_by_label or any(a is None or a.scheme == "runs" for a in addresses):
        return None
    try:
        files = {model: parquet_files(tables, policy) for model, tables in sources.items()}
    except InputError:  # the in-memory reader will report it, with any other problem
        return None
    wanted = names_of(layout.columns(champion=True))
    needed = needed_bytes([file for listed in files.values() for _, file in listed], wanted)
    return files if needed > available_bytes() else None


def parquet_files(tables: SplitSources, policy: Policy) -> Files:
    files = []
    for split, source in tables.items():
        if (address := _address(source, policy)) is None:
            raise InputError("scale streams Parquet files. Export the table, or remove scale.")
        listed = list_files(address)
        if other := next((file for file in listed if file.footer is None), None):
            raise InputError(
                f"{other.name}: only Parquet is streamed. Convert it, or remove scale."
            )
        if not (filled := [file for file in listed if not file.is_empty]):
            raise InputError(f"{address.name}: has no rows. Write the predictions to it.")
        files += [(split, file) for file in filled]
    return files


def chunks_of(files: Files, most_rows: int) -> Iterator[Chunk]:
    """Chunks of whole row groups. One exceeds `most_rows` only if a single row group does."""
    first = 0
    for split, file in files:
        assert file.footer is not None
        groups: list[int] = []
        rows = 0
        for group in range(file.footer.num_row_groups):
            size = file.rows_in(group)
            if size and groups and rows + size > most_rows:
                yield Chunk(file, tuple(groups), split, first, rows)
                first, groups, rows = first + rows, [], 0
            groups += [group] if size else []
            rows += size
        yield Chunk(file, tuple(groups), split, first, rows)
        first += rows


def _address(source: Source, policy: Policy) -> Address | None:
    """The address of a source's files, or None for a frame or a database."""
    if not isinstance(source, str | os.PathLike | Address):
        return None
    address = source if isinstance(source, Address) else address_of(os.fspath(source), policy)
    return None if address.is_database else address
