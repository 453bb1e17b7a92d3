"""Table formats whose folders keep the files of earlier versions: Delta, Iceberg and Hudi.

Only a table's log says which of its files count. Delta's is read, and the others are refused.
"""

import json
import re
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any
from urllib.parse import unquote

import fsspec
import pyarrow as pa

from opmetrics.errors import InputError

NO_VALUE = "__HIVE_DEFAULT_PARTITION__"

_LOG = "_delta_log"
_ICEBERG_LOG = r"(v\d+|\d+-[0-9a-f-]{36})(\.gz)?\.metadata\.json(\.gz)?"
_ABSENT = (FileNotFoundError, NotADirectoryError, PermissionError)
"""A key that is good for one partition only may not look at the folders above it."""
_PLAIN_FEATURES = {
    *("columnMapping", "deletionVectors"),  # these two are refused only where they are in use
    *("timestampNtz", "v2Checkpoint", "vacuumProtocolCheck"),
    *("typeWidening", "typeWidening-preview", "variantType", "variantType-preview"),
}
_EXPORT = "Export it as Parquet, or read it yourself and pass the frame"


@dataclass(frozen=True)
class DeltaFile:
    path: str
    """Relative to the table's folder."""
    size: int
    partitions: dict[str, str | None]


def delta_root(filesystem: fsspec.AbstractFileSystem, folder: str, name: str) -> str | None:
    """The Delta table that a folder is, or is a partition of. One of another format is refused."""
    for root in _possible_roots(folder.rstrip("/")):
        if _exists(filesystem, f"{root}/{_LOG}"):
            return root
        if _exists(filesystem, f"{root}/.hoodie"):
            raise _superseded(name, "a Hudi")
    table, found, _ = f"{folder}/".rpartition("/data/")
    if found and _is_iceberg_log(filesystem, f"{table}/metadata"):
        raise _superseded(name, "an Iceberg")
    return None


def refuse_table(filesystem: fsspec.AbstractFileSystem, folder: str, child: str) -> None:
    """Refuse to gather the files of a folder whose `child` is a table's log."""
    if child == _LOG:
        raise InputError(
            f"{folder}: is a Delta table, whose files include deleted rows. Name that one table, "
            "or one of its partition folders."
        )
    if child == ".hoodie":
        raise _superseded(folder, "a Hudi")
    if child == "metadata" and _is_iceberg_log(filesystem, f"{folder}/{child}"):
        raise _superseded(folder, "an Iceberg")


def delta_files(
    filesystem: fsspec.AbstractFileSystem, root: str, below: Sequence[str], name: str
) -> list[DeltaFile]:
    """The files of the table's latest version, in the partitions that the folders `below` name."""
    columns, has_vectors, actions = _snapshot(filesystem, root, name)
    files = [(_file(action, columns), action) for action in actions]
    for folder in below:
        key, _, value = map(unquote, folder.partition("="))
        if key in columns:
            files = [
                (file, action)
                for file, action in files
                if folder in file.path.split("/")
                or fnmatchcase(file.partitions[key] or NO_VALUE, value)
            ]
        elif not re.fullmatch(r"(part-)?\*+(\.\w+)*", folder):
            raise InputError(
                f'{name}: "{folder}" is no partition of this Delta table. Name the table, or a '
                "folder of it such as day=2026-03-04."
            )
    if has_vectors and any(action.get("deletion_vector", "unknown") for _, action in files):
        raise InputError(
            f"{name}: is a Delta table with deletion vectors, which are not applied. Run REORG "
            "TABLE ... APPLY (PURGE) and upgrade deltalake, or read it yourself and pass the frame."
        )
    if any(re.match(r"/|\w+:/|\.\./", file.path) for file, _ in files):
        raise InputError(f"{name}: is a Delta table whose files are elsewhere. {_EXPORT}.")
    return sorted((file for file, _ in files), key=lambda file: file.path)


def _snapshot(
    filesystem: fsspec.AbstractFileSystem, root: str, name: str
) -> tuple[list[str], bool, list[dict[str, Any]]]:
    """The partition columns, whether rows may be marked as deleted, and an entry for each file."""
    try:
        from deltalake import DeltaTable
    except ImportError:
        raise InputError(f'{name}: is a Delta table. Run: pip install "opmetrics[delta]"') from None
    with tempfile.TemporaryDirectory(prefix="opmetrics-") as copy:
        _copy_log(filesystem, f"{root}/{_LOG}", Path(copy, _LOG))
        try:
            table = DeltaTable(copy)
            metadata, features = table.metadata(), set(table.protocol().reader_features or ())
            actions = pa.table(table.get_add_actions()).to_pylist()
        except Exception as error:  # its errors share no base class
            why = " ".join(str(error).replace(copy, "").split())[:300]
            raise InputError(f"{name}: its Delta log cannot be read ({why}). {_EXPORT}.") from None
    unread = sorted(features - _PLAIN_FEATURES)
    if metadata.configuration.get("delta.columnMapping.mode", "none").lower() != "none":
        unread.append("column mapping")
    if unread:
        raise InputError(
            f"{name}: is a Delta table with {unread[0]}, which is not read. {_EXPORT}."
        )
    return metadata.partition_columns, "deletionVectors" in features, actions


def _copy_log(filesystem: fsspec.AbstractFileSystem, log: str, copy: Path) -> None:
    """Fetch the log from its last checkpoint on.

    deltalake could reach some stores itself, but with other credentials and timeouts than ours.
    """
    first = 0
    with suppress(FileNotFoundError, ValueError, TypeError, KeyError):  # it is only a shortcut
        first = int(json.loads(filesystem.cat_file(f"{log}/_last_checkpoint"))["version"])
    (copy / "_sidecars").mkdir(parents=True)
    names = list(_names_in(filesystem, log))
    needed = [n for n in names if re.fullmatch(r"\d{20}\..*(json|parquet)", n)]
    needed = [name for name in needed if int(name[:20]) >= first]
    if "_sidecars" in names:
        needed += [f"_sidecars/{name}" for name in _names_in(filesystem, f"{log}/_sidecars")]
    for name in needed:
        (copy / name).write_bytes(filesystem.cat_file(f"{log}/{name}"))


def _file(action: dict[str, Any], columns: Sequence[str]) -> DeltaFile:
    values = action.get("partition") or action.get("partition_values") or {}
    partitions = {column: _spelt(values[column]) for column in columns}
    return DeltaFile(unquote(action["path"]), action["size_bytes"], partitions)


def _spelt(value: object) -> str | None:
    """A partition's value, as its folder's name has it."""
    return None if value is None else str(value).lower() if isinstance(value, bool) else str(value)


def _possible_roots(folder: str) -> Iterator[str]:
    """The folder, and each above it for as long as they look like partitions."""
    while folder:
        yield folder
        folder, _, name = folder.rpartition("/")
        if "=" not in name and not re.fullmatch(r"[0-9-]+", name):
            return


def _names_in(filesystem: fsspec.AbstractFileSystem, folder: str) -> Iterator[str]:
    for path in filesystem.ls(folder, detail=False):
        if path.rstrip("/") != folder:  # a store's folder marker
            yield path.rstrip("/").rpartition("/")[2]


def _exists(filesystem: fsspec.AbstractFileSystem, path: str) -> bool:
    """Whether a path exists. Unlike fsspec's `exists`, this raises if the store fails."""
    with suppress(*_ABSENT):
        return bool(filesystem.info(path))
    return False


def _is_iceberg_log(filesystem: fsspec.AbstractFileSystem, folder: str) -> bool:
    with suppress(*_ABSENT):
        return any(re.fullmatch(_ICEBERG_LOG, name) for name in _names_in(filesystem, folder))
    return False


def _superseded(name: str, kind: str) -> InputError:
    return InputError(f"{name}: is in {kind} table, whose files include deleted rows. {_EXPORT}.")
