"""The files that a Spark stream has committed. Its folder also keeps those of failed attempts."""

import json
import re
from collections.abc import Sequence
from itertools import takewhile
from urllib.parse import unquote

import fsspec

from opmetrics.errors import InputError
from opmetrics.tables.storage.logged_files import (
    EXPORT,
    LoggedFile,
    in_partitions,
    names_in,
    partitions_of,
)

SINK_LOG = "_spark_metadata"


def sink_files(
    filesystem: fsspec.AbstractFileSystem, root: str, below: Sequence[str], name: str
) -> list[LoggedFile]:
    """The committed files in the partitions that the folders `below` name."""
    log, files = f"{root}/{SINK_LOG}", list[LoggedFile]()
    for batch in _batches(list(names_in(filesystem, log)), name):
        content = filesystem.cat_file(f"{log}/{batch}")
        try:
            files += _files_of(content, root.rpartition("/")[2])
        except (ValueError, TypeError, KeyError):
            raise _damaged(name, batch, "is damaged, or of an unknown version") from None
    columns = {key for file in files for key in file.partitions}
    return in_partitions(files, columns, below, name) if files else []


def _batches(names: Sequence[str], name: str) -> list[str]:
    """The log's last summary of all batches, such as `19.compact`, and each batch after it."""
    found = {int(n.partition(".")[0]): n for n in names if re.fullmatch(r"\d+(\.compact)?", n)}
    first = max((number for number in found if found[number].endswith(".compact")), default=0)
    numbers = range(first, max(found, default=-1) + 1)
    if (absent := next((number for number in numbers if number not in found), None)) is not None:
        raise _damaged(name, str(absent), "is missing")
    return [found[number] for number in numbers]


def _files_of(batch: bytes, folder: str) -> list[LoggedFile]:
    version, *lines = batch.splitlines()
    entries = [json.loads(line) for line in lines]
    if version != b"v1" or any(entry["action"] != "add" for entry in entries):
        raise ValueError(version)
    sizes = {_relative(unquote(entry["path"]), folder): entry["size"] for entry in entries}
    return [LoggedFile(path, size, partitions_of(path)) for path, size in sizes.items()]


def _relative(path: str, folder: str) -> str:
    """A file's path below the sink's `folder`. The log has the whole path, as Spark knew it.

    >>> _relative("s3a://lake/version=7/day=3/part-0.parquet", "version=7")
    'day=3/part-0.parquet'
    """
    *above, file = path.split("/")
    partitions = list(takewhile(lambda each: "=" in each and each != folder, reversed(above)))
    return "/".join([*reversed(partitions), file])


def _damaged(name: str, batch: str, problem: str) -> InputError:
    return InputError(
        f"{name}: is the sink of a Spark stream, and its log {SINK_LOG}/{batch} {problem}. "
        f"{EXPORT}."
    )
