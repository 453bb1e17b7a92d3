"""Recognises the folders that also keep files which are no part of their table.

Only a log says which files count. Those of Delta and of a Spark stream are read, and those of
Iceberg and Hudi are refused.
"""

import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass

import fsspec

from opmetrics.errors import InputError
from opmetrics.tables.storage.delta import DELTA_LOG, delta_files
from opmetrics.tables.storage.logged_files import EXPORT, LoggedFile, names_in
from opmetrics.tables.storage.spark_sink import SINK_LOG, sink_files

_READERS = {DELTA_LOG: delta_files, SINK_LOG: sink_files}
_KINDS = {
    DELTA_LOG: "a Delta table, whose files include deleted rows",
    SINK_LOG: "the sink of a Spark stream, whose files include uncommitted rows",
}
_ICEBERG_LOG = r"(v\d+|\d+-[0-9a-f-]{36})(\.gz)?\.metadata\.json(\.gz)?"
_ABSENT = (FileNotFoundError, NotADirectoryError, PermissionError)
"""A key that is good for one partition only may not look at the folders above it."""


@dataclass(frozen=True)
class LoggedTable:
    """A Delta table, or the sink of a Spark stream."""

    filesystem: fsspec.AbstractFileSystem
    root: str
    log: str

    def files(self, below: Sequence[str], name: str) -> list[LoggedFile]:
        """The files that count, in the partitions that the folders `below` name."""
        return _READERS[self.log](self.filesystem, self.root, below, name)


def logged_table(
    filesystem: fsspec.AbstractFileSystem, folder: str, name: str
) -> LoggedTable | None:
    """The table that a folder is, or is a partition of. One whose log is not read is refused."""
    for root in _possible_roots(folder.rstrip("/")):
        for log in _READERS:
            if _exists(filesystem, f"{root}/{log}"):
                return LoggedTable(filesystem, root, log)
        if _exists(filesystem, f"{root}/.hoodie"):
            raise _superseded(name, "a Hudi")
    table, found, _ = f"{folder}/".rpartition("/data/")
    if found and _is_iceberg_log(filesystem, f"{table}/metadata"):
        raise _superseded(name, "an Iceberg")
    return None


def refuse_table(filesystem: fsspec.AbstractFileSystem, folder: str, child: str) -> None:
    """Refuse to gather the files of a folder whose `child` is a table's log."""
    if child in _KINDS:
        raise InputError(
            f"{folder}: is {_KINDS[child]}. Name that one table, or one of its partition folders."
        )
    if child == ".hoodie":
        raise _superseded(folder, "a Hudi")
    if child == "metadata" and _is_iceberg_log(filesystem, f"{folder}/{child}"):
        raise _superseded(folder, "an Iceberg")


def _possible_roots(folder: str) -> Iterator[str]:
    """The folder, and each above it for as long as they look like partitions."""
    while folder:
        yield folder
        folder, _, name = folder.rpartition("/")
        if "=" not in name and not re.fullmatch(r"[0-9-]+", name):
            return


def _exists(filesystem: fsspec.AbstractFileSystem, path: str) -> bool:
    """Whether a path exists. Unlike fsspec's `exists`, this raises if the store fails."""
    with suppress(*_ABSENT):
        return bool(filesystem.info(path))
    return False


def _is_iceberg_log(filesystem: fsspec.AbstractFileSystem, folder: str) -> bool:
    with suppress(*_ABSENT):
        return any(re.fullmatch(_ICEBERG_LOG, name) for name in names_in(filesystem, folder))
    return False


def _superseded(name: str, kind: str) -> InputError:
    return InputError(f"{name}: is in {kind} table, whose files include deleted rows. {EXPORT}.")
