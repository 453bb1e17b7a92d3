"""The files that a path, a folder or a glob stands for, on any fsspec store."""

import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from functools import cached_property, partial
from itertools import accumulate, pairwise
from pathlib import PurePosixPath
from typing import Any

import fsspec
import numpy as np
import pyarrow as pa
import pyarrow.parquet
from fsspec.implementations.local import LocalFileSystem

from opmetrics.errors import InputError, MissingFileError, ServiceError
from opmetrics.metrics.arrays import Ints
from opmetrics.tables.storage.address import (
    CONNECT_SECONDS,
    SILENCE_SECONDS,
    Address,
    missing_driver,
    storage_failures,
)
from opmetrics.tables.storage.column_mapping import ColumnMapping
from opmetrics.tables.storage.lakes import LoggedTable, logged_table, refuse_table
from opmetrics.tables.storage.logged_files import partitions_of
from opmetrics.uris import escaped_uri

Entry = Mapping[str, Any]
"""What fsspec knows of a file or folder: its name, type and size."""

_NOT_PARQUET = r"\.(csv|tsv|jsonl|xlsx|feather)(\.\w+)?$"


@dataclass(frozen=True, eq=False)
class StoredFile:
    """One file of a source."""

    address: Address
    filesystem: fsspec.AbstractFileSystem = field(repr=False)
    path: str = field(repr=False)
    name: str
    size: int | None
    partitions: Mapping[str, str | None] = field(default_factory=dict)
    """The columns that its folders give it, as in `site=north/`."""
    mapping: ColumnMapping | None = field(default=None, repr=False)
    deleted: Ints | None = field(default=None, repr=False)
    """The positions of the rows that its Delta table has deleted, in order."""

    @property
    def is_local(self) -> bool:
        return isinstance(self.filesystem, LocalFileSystem)

    @contextmanager
    def opened(self) -> Iterator[Any]:
        """The open file. A failure within the block is an `InputError` or a `ServiceError`."""
        with storage_failures(self.address, self.name), self._open() as stream:
            yield stream

    def _open(self) -> Any:
        if self.is_local:
            return pa.OSFile(self.path)
        return self.filesystem.open(self.path, "rb", cache_type="none")

    def content(self) -> bytes:
        with storage_failures(self.address, self.name):
            content: bytes = self.filesystem.cat_file(self.path)
        if len(content) < (self.size or 0):
            raise ServiceError(
                f"Storage failed while reading {self.name}: "
                f"{len(content):,} of its {self.size:,} bytes arrived."
            )
        return content

    @cached_property
    def footer(self) -> pyarrow.parquet.FileMetaData | None:
        """The metadata of a Parquet file, and None for any other."""
        if re.search(_NOT_PARQUET, self.path.lower()):
            return None
        with self.opened() as stream:
            is_parquet = self.path.lower().endswith(".parquet") or stream.read(4) == b"PAR1"
            return pyarrow.parquet.read_metadata(stream) if is_parquet else None

    @cached_property
    def spans(self) -> list[range]:
        """The positions of each Parquet row group's rows, including those that were deleted."""
        assert self.footer is not None
        groups = map(self.footer.row_group, range(self.footer.num_row_groups))
        starts = accumulate((group.num_rows for group in groups), initial=0)
        return [range(*ends) for ends in pairwise(starts)]

    def rows_in(self, group: int) -> int:
        """How many rows of a Parquet row group have not been deleted."""
        span = self.spans[group]
        if self.deleted is None:
            return len(span)
        before, through = np.searchsorted(self.deleted, [span.start, span.stop])
        return len(span) - int(through - before)

    @property
    def is_empty(self) -> bool:
        """Whether this is a Parquet file that has no rows, or only deleted ones."""
        deleted = 0 if self.deleted is None else len(self.deleted)
        return self.footer is not None and self.footer.num_rows == deleted


def list_files(address: Address) -> list[StoredFile]:
    """Every file of a source, in the order of their paths. A folder that fails is an error."""
    address = address.resolved()
    with storage_failures(address, address.name):
        filesystem, path = connect(address)
        try:
            entry = filesystem.info(path)
        except FileNotFoundError:
            if address.is_web:
                raise
            # With column mapping, the partitions of a Delta table have no folders.
            if not (re.search(r"[*?[]", path) or logged_table(filesystem, path, address.name)):
                raise
            root, pattern = _split_pattern(filesystem, path)
        else:
            if entry["type"] != "directory":
                return [StoredFile(address, filesystem, path, address.name, entry["size"])]
            root, pattern = path.rstrip("/"), []
        if not address.is_web and (table := logged_table(filesystem, root, address.name)):
            below = [*filter(None, root.removeprefix(table.root).split("/")), *pattern]
            files = _logged_files(address, table, below)
        else:
            files = _plain_files(address, filesystem, root, pattern)
    if not files:
        raise MissingFileError(f"{address.name}: has no files. Check the path, or write them.")
    return files


def _logged_files(address: Address, table: LoggedTable, below: Sequence[str]) -> list[StoredFile]:
    shown = address.name.rstrip("/").rsplit("/", len(below))
    prefix = f"{shown[0]}/" if len(shown) > len(below) else ""
    return [
        StoredFile(
            address,
            table.filesystem,
            f"{table.root}/{file.path}",
            prefix + file.path,
            file.size,
            file.partitions,
            file.mapping,
            file.deleted,
        )
        for file in table.files(below, address.name)
    ]


def _plain_files(
    address: Address, filesystem: fsspec.AbstractFileSystem, root: str, pattern: Sequence[str]
) -> list[StoredFile]:
    found = {
        file["name"]: file["size"]
        for match in matching(filesystem, {"name": root, "type": "directory"}, pattern)
        for file in _files_in(filesystem, match)
    }
    folder = address.name.rstrip("/").rsplit("/", len(pattern))
    prefix = f"{folder[0]}/" if len(folder) > len(pattern) else ""
    below = {path: path.removeprefix(root).lstrip("/") for path in sorted(found)}
    _require_one_format([*below.values()], address.name)
    return [
        StoredFile(address, filesystem, path, prefix + rest, found[path], partitions_of(rest))
        for path, rest in below.items()
    ]


def connect(address: Address) -> tuple[fsspec.AbstractFileSystem, str]:
    """The store's filesystem, with its cache of listings off, and the path in it."""
    if not address.scheme:
        local = LocalFileSystem()
        return local, local._strip_protocol(address.uri)
    uri = address.uri
    options = {"skip_instance_cache": True, "use_listings_cache": False, **address.options}
    if is_s3 := address.scheme in ("s3", "s3a"):
        patience = {"connect_timeout": CONNECT_SECONDS, "read_timeout": SILENCE_SECONDS}
        patience |= {"retries": {"total_max_attempts": 1}}  # type: ignore[dict-item]
        options["config_kwargs"] = patience | options.get("config_kwargs", {})
    if address.scheme not in {*fsspec.available_protocols(), *fsspec.registry}:
        raise InputError(
            f'{address.name}: "{address.scheme}" is no known store. Check the URI, or install the '
            "package that adds it to fsspec or SQLAlchemy."
        )
    try:
        if address.is_web:
            from aiohttp import ClientTimeout

            timeout = ClientTimeout(sock_connect=CONNECT_SECONDS, sock_read=SILENCE_SECONDS / 2)
            options.setdefault("client_kwargs", {"timeout": timeout})
            uri = escaped_uri(uri)
        filesystem, path = fsspec.core.url_to_fs(uri, **options)
    except ImportError as error:
        raise missing_driver(address.scheme, address.name, error) from None
    if is_s3:
        filesystem.retries = 1
    return filesystem, path


def _split_pattern(filesystem: fsspec.AbstractFileSystem, path: str) -> tuple[str, list[str]]:
    """Split a glob into its starting folder, whose name may hold brackets, and the pattern."""
    parts = path.rstrip("/").split("/")
    for at, part in enumerate(parts):
        if re.search(r"[*?[]", part) and not filesystem.isdir("/".join(parts[: at + 1])):
            return "/".join(parts[:at]) or "/", parts[at:]
    return path, []


def matching(
    filesystem: fsspec.AbstractFileSystem,
    entry: Entry,
    pattern: Sequence[str],
    *,
    into_tables: bool = False,
) -> Iterator[Entry]:
    """The entries that a glob matches. It enters a logged table only with `into_tables`.

    The glob of fsspec is not used, since it skips a folder that it fails to list and so loses rows.
    """
    if not pattern:
        yield entry
    elif entry["type"] == "directory":
        inside = partial(matching, filesystem, into_tables=into_tables)
        if pattern[0] == "**":
            yield from inside(entry, pattern[1:])
        for name, child in _children(filesystem, entry, into_tables):
            if _is_bookkeeping(name) and name[0] != pattern[0][:1]:
                continue
            if pattern[0] == "**":
                yield from inside(child, pattern)
            elif name == pattern[0] or fnmatchcase(name, pattern[0]):
                yield from inside(child, pattern[1:])


def _files_in(filesystem: fsspec.AbstractFileSystem, entry: Entry) -> Iterator[Entry]:
    if entry["type"] != "directory":
        yield entry
        return
    for name, child in _children(filesystem, entry):
        if not _is_bookkeeping(name):
            yield from _files_in(filesystem, child)


def _is_bookkeeping(name: str) -> bool:
    """Whether to skip a name: `_SUCCESS`, a checksum or Excel's lock file, but not `_late.csv`."""
    holds_rows = re.search(rf"=|\.parquet$|{_NOT_PARQUET}", name.lower())
    is_of_windows = name.lower() in ("thumbs.db", "desktop.ini")
    return (
        is_of_windows or name.startswith((".", "~$")) or (name.startswith("_") and not holds_rows)
    )


def _children(
    filesystem: fsspec.AbstractFileSystem, folder: Entry, into_tables: bool = False
) -> Iterator[tuple[str, Entry]]:
    for child in filesystem.ls(folder["name"], detail=True):
        if child["name"].rstrip("/") == folder["name"].rstrip("/"):  # a store's folder marker
            continue
        name = PurePosixPath(child["name"]).name
        if name.endswith("_$folder$"):  # Hadoop's marker for a folder on S3
            continue
        if name == "_temporary":
            raise InputError(
                f"{folder['name']}: is still being written, or its job failed. Wait for it, or "
                "write it again."
            )
        if not into_tables:
            refuse_table(filesystem, folder["name"].rstrip("/"), name)
        yield name, filesystem.info(child["name"]) if child.get("islink") else child


def _require_one_format(paths: Sequence[str], name: str) -> None:
    by_suffix = {PurePosixPath(path).suffix.lower(): path for path in paths}
    if len(by_suffix) > 1:
        one, other, *_ = by_suffix.values()
        raise InputError(
            f"{name}: holds files of several kinds, such as {one} and {other}. "
            "Choose some with a glob, such as **/*.parquet"
        )
