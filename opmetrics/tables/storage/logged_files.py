"""The files that a table's log lists, and which of them are in the partitions that a path names."""

import glob
import re
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase
from urllib.parse import unquote

import fsspec

from opmetrics.errors import InputError
from opmetrics.metrics.arrays import Ints
from opmetrics.tables.storage.column_mapping import ColumnMapping

EXPORT = "Export it as Parquet, or read it yourself and pass the frame"

_NO_VALUE = "__HIVE_DEFAULT_PARTITION__"


@dataclass(frozen=True, eq=False)
class LoggedFile:
    path: str
    """Relative to the table's folder."""
    size: int
    partitions: dict[str, str | None]
    mapping: ColumnMapping | None = None
    deleted: Ints | None = None
    """The positions of the rows that the table has deleted from it, in order."""


def partitions_of(path: str) -> dict[str, str | None]:
    """The columns that a file's folders give it, as in `site=north/`."""
    pairs = (folder.partition("=") for folder in path.split("/")[:-1])
    return {
        unquote(key): None if value == _NO_VALUE else unquote(value)
        for key, equals, value in pairs
        if key and equals
    }


def in_partitions(
    files: Sequence[LoggedFile], columns: Collection[str], below: Sequence[str], name: str
) -> list[LoggedFile]:
    """The files in the partitions that the folders `below` name, in the order of their paths."""
    for folder in below:
        key, _, written = folder.partition("=")
        if (key := unquote(key)) in columns:
            values = [file.partitions.get(key) or _NO_VALUE for file in files]
            pattern = _pattern(written, values)
            files = [
                file
                for file, value in zip(files, values, strict=True)
                if folder in file.path.split("/") or fnmatchcase(value, pattern)
            ]
        elif not re.fullmatch(r"(part-)?\*+(\.\w+)*", folder):
            raise InputError(
                f'{name}: "{folder}" is no partition of this table. Name the table, or a folder '
                "of it such as day=2026-03-04."
            )
    return sorted(files, key=lambda file: file.path)


def _pattern(written: str, values: Collection[str]) -> str:
    """A partition's value as a glob. What is percent-encoded stands for itself.

    So do brackets, if a partition has that very value.
    """
    if not re.search(r"[*?]", written) and unquote(written) in values:
        return glob.escape(unquote(written))
    return re.sub(r"(%\w\w)+", lambda encoded: glob.escape(unquote(encoded[0])), written)


def names_in(filesystem: fsspec.AbstractFileSystem, folder: str) -> Iterator[str]:
    for path in filesystem.ls(folder, detail=False):
        if path.rstrip("/") != folder:  # a store's folder marker
            yield path.rstrip("/").rpartition("/")[2]
