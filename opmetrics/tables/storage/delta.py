"""The files of a Delta table's latest version, with their deleted rows and their columns' names."""

import base64
import json
import re
import string
import tempfile
import uuid
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from pathlib import Path
from typing import Any
from urllib.parse import unquote

import fsspec
import numpy as np
import pyarrow as pa

from opmetrics.errors import InputError
from opmetrics.metrics.arrays import Ints
from opmetrics.tables.storage.column_mapping import ColumnMapping
from opmetrics.tables.storage.logged_files import EXPORT, LoggedFile, in_partitions, names_in

DELTA_LOG = "_delta_log"

_READ_FEATURES = {
    *("columnMapping", "deletionVectors", "timestampNtz", "v2Checkpoint", "vacuumProtocolCheck"),
    *("typeWidening", "typeWidening-preview", "variantType", "variantType-preview"),
}
_ELSEWHERE = r"/|\w+:/|\.\./"
_Z85_TO_BASE85 = str.maketrans(
    string.digits + string.ascii_letters + ".-:+=^!/*?&<>()[]{}@%$#",
    string.digits + string.ascii_letters.swapcase() + "!#$%&()*+-;<=>?@^_`{|}~",
)
"""Python decodes Z85 itself only from 3.13 on."""


def delta_files(
    filesystem: fsspec.AbstractFileSystem, root: str, below: Sequence[str], name: str
) -> list[LoggedFile]:
    """The table's files in the partitions that the folders `below` name.

    deltalake reads a local copy of the log. It could reach some stores itself, but with other
    credentials and timeouts than ours.
    """
    try:
        from deltalake import DeltaTable
    except ImportError:
        raise InputError(f'{name}: is a Delta table. Run: pip install "opmetrics[delta]"') from None
    with tempfile.TemporaryDirectory(prefix="opmetrics-") as copy:

        def fetch(path: str) -> None:
            if re.search(r"^/|(^|/)\.\./", path):
                raise _elsewhere(name)
            Path(copy, path).parent.mkdir(parents=True, exist_ok=True)
            Path(copy, path).write_bytes(filesystem.cat_file(f"{root}/{path}"))

        for path in _log_files(filesystem, f"{root}/{DELTA_LOG}"):
            fetch(f"{DELTA_LOG}/{path}")
        with _reading("its Delta log", name, copy):
            table = DeltaTable(copy)
            metadata, features = table.metadata(), set(table.protocol().reader_features or ())
            actions = pa.table(table.get_add_actions()).to_pylist()
            mode = metadata.configuration.get("delta.columnMapping.mode", "none").lower()
            mapping = None
            if mode != "none":
                mapping = ColumnMapping(pa.schema(table.schema().to_arrow()), by_id=mode == "id")
        if unread := sorted(features - _READ_FEATURES):
            raise InputError(
                f"{name}: is a Delta table with {unread[0]}, which is not read. {EXPORT}."
            )
        columns = metadata.partition_columns
        files = [_file(action, columns, mapping) for action in actions]
        files = in_partitions(files, columns, below, name)
        if any(re.match(_ELSEWHERE, file.path) for file in files):
            raise _elsewhere(name)
        if "deletionVectors" not in features:
            return files
        deleted = _deleted_rows(table, actions, fetch, name, copy)
        return [replace(file, deleted=deleted.get(file.path)) for file in files]


def _log_files(filesystem: fsspec.AbstractFileSystem, log: str) -> list[str]:
    """The files of the log from its last checkpoint on."""
    first = 0
    with suppress(FileNotFoundError, ValueError, TypeError, KeyError):  # it is only a shortcut
        first = int(json.loads(filesystem.cat_file(f"{log}/_last_checkpoint"))["version"])
    names = list(names_in(filesystem, log))
    needed = [n for n in names if re.fullmatch(r"\d{20}\..*(json|parquet)", n)]
    needed = [name for name in needed if int(name[:20]) >= first]
    if "_sidecars" in names:
        needed += [f"_sidecars/{name}" for name in names_in(filesystem, f"{log}/_sidecars")]
    return needed


def _file(
    action: dict[str, Any], columns: Sequence[str], mapping: ColumnMapping | None
) -> LoggedFile:
    values = action.get("partition") or action.get("partition_values") or {}
    partitions = {column: _spelt(values[column]) for column in columns}
    return LoggedFile(unquote(action["path"]), action["size_bytes"], partitions, mapping)


def _spelt(value: object) -> str | None:
    """A partition's value, as its folder's name has it."""
    return None if value is None else str(value).lower() if isinstance(value, bool) else str(value)


def _deleted_rows(
    table: Any,
    actions: Sequence[dict[str, Any]],
    fetch: Callable[[str], None],
    name: str,
    copy: str,
) -> dict[str, Ints]:
    """For each file that has a deletion vector, the positions of its deleted rows."""
    if any("deletion_vector" not in action for action in actions):
        raise InputError(
            f'{name}: is a Delta table with deletion vectors. Run: pip install "deltalake>=1.7"'
        )
    vectors = {unquote(a["path"]): a["deletion_vector"] for a in actions if a["deletion_vector"]}
    if any(vector["storageType"] == "p" for vector in vectors.values()):  # an absolute path
        raise _elsewhere(name)
    with _reading("its deletion vectors", name, copy):
        stored = {_vector_file(each) for each in vectors.values() if each["storageType"] == "u"}
    for path in sorted(stored):
        try:
            fetch(path)
        except FileNotFoundError:
            raise InputError(
                f"{name}: its deletion vector {path} is missing. Restore it, or write the table "
                "again."
            ) from None
    deleted, start = dict[str, Ints](), f"{table.table_uri.rstrip('/')}/"
    with _reading("its deletion vectors", name, copy):
        for batch in pa.RecordBatchReader.from_stream(table.deletion_vectors()):
            for uri, kept in zip(batch["filepath"], batch["selection_vector"], strict=True):
                path = unquote(uri.as_py().removeprefix(start))
                deleted[path] = np.flatnonzero(~kept.values.to_numpy(zero_copy_only=False))
        for path, vector in vectors.items():
            if path not in deleted or len(deleted[path]) != vector["cardinality"]:
                raise ValueError(f"that of {path} should have {vector['cardinality']:,} rows")
    return deleted


def _vector_file(vector: dict[str, Any]) -> str:
    """The path of a deletion vector, which the log gives as a folder and a UUID in Z85."""
    folder, encoded = vector["pathOrInlineDv"][:-20], vector["pathOrInlineDv"][-20:]
    identifier = uuid.UUID(bytes=base64.b85decode(encoded.translate(_Z85_TO_BASE85)))
    return f"{folder}/deletion_vector_{identifier}.bin".removeprefix("/")


@contextmanager
def _reading(what: str, name: str, copy: str) -> Iterator[None]:
    try:
        yield
    except Exception as error:  # the errors of deltalake share no base class
        why = " ".join(str(error).replace(copy, "").split())[:300]
        raise InputError(f"{name}: {what} cannot be read ({why}). {EXPORT}.") from None


def _elsewhere(name: str) -> InputError:
    return InputError(f"{name}: is a Delta table whose files are elsewhere. {EXPORT}.")
