"""Refusing a table that cannot fit, before it is read."""

import os
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

import psutil

from opmetrics.errors import InputError
from opmetrics.tables.io.files import StoredFile
from opmetrics.tables.io.raw_table import Wanted, choose_headers

TEXT_FACTOR = 4
"""Bytes of memory for each byte of a text file: itself, its cells and their typed copy."""
COLUMN_FACTOR = 4
"""Bytes of memory for each byte of a column: as read, typed, split and sorted."""

_SETTING = "OPMETRICS_MEMORY_MB"
_CONTAINER_LIMITS = ("/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes")


def available_bytes() -> int:
    """What `OPMETRICS_MEMORY_MB` says, or else what is free, within a container's limit."""
    if setting := os.getenv(_SETTING):
        if not setting.isdecimal():
            raise InputError(f'{_SETTING}: "{setting}" is not a whole number of megabytes.')
        return int(setting) * 1_000_000
    limits = [psutil.virtual_memory().available]
    for path in _CONTAINER_LIMITS:
        with suppress(OSError, ValueError):
            limits.append(int(Path(path).read_text()) - psutil.Process().memory_info().rss)
    return int(min(limits))


def needed_bytes(files: Sequence[StoredFile], wanted: Wanted) -> int:
    """An estimate from sizes and Parquet footers. No row is read."""
    return sum(_needed(file, wanted) for file in files)


def require_fits(files: Sequence[StoredFile], wanted: Wanted) -> None:
    if (needed := needed_bytes(files, wanted)) > available_bytes():
        raise too_large(files[0].address.name, needed)


def too_large(name: str, needed: int) -> InputError:
    return InputError(
        f"{name}: is too large for memory. It needs {needed / 1e6:,.0f} MB or more, and "
        f"{available_bytes() / 1e6:,.0f} MB are free. Store it as Parquet, which is streamed; "
        f"sample the negatives, with columns.weight; or set {_SETTING} if more is free."
    )


def _needed(file: StoredFile, wanted: Wanted) -> int:
    if (footer := file.footer) is None:
        return (file.size or 0) * TEXT_FACTOR
    paths = [footer.schema.column(at).path for at in range(footer.num_columns)]
    chosen = choose_headers(dict.fromkeys(paths), wanted, file.name)
    size = 8 * footer.num_rows * len(chosen)
    for at in map(paths.index, chosen):
        if footer.schema.column(at).physical_type == "BYTE_ARRAY":
            groups = map(footer.row_group, range(footer.num_row_groups))
            size += sum(group.column(at).total_uncompressed_size for group in groups)
    return int(size * COLUMN_FACTOR)
