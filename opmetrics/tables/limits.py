"""The limits on the size of a table: fixed ones, and the memory that is free."""

import os
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import psutil

from opmetrics.errors import InputError
from opmetrics.tables.raw_table import Wanted, choose_headers
from opmetrics.tables.storage.files import StoredFile

MAX_LINE_BYTES = 10_000_000
"""Of a line of text, and of a quoted cell that spans several."""
MAX_CELL_CHARACTERS = 10_000
"""Of an id, a label, a group or a time."""
MAX_COLUMNS = 100_000
MAX_LATE_KEYS = 1_000
"""Of the JSON keys that are read, how many the first row may lack."""
MAX_SHEET_ROWS = 1_048_576
MAX_SHEET_CELLS = 100_000_000
"""A sheet's rows times its columns, up to the last that has a name."""
MAX_WORKBOOK_BYTES = 1_000_000_000
"""Unpacked."""


def require_short_lines(text: bytes, name: str) -> None:
    start = 0
    while len(text) - start > MAX_LINE_BYTES:
        if (end := text.rfind(b"\n", start, start + MAX_LINE_BYTES + 1)) < 0:
            line = text.count(b"\n", 0, start) + 1
            raise InputError(
                f"{name}, line {line}: a line has at most {MAX_LINE_BYTES:,} bytes. Write one row "
                "on each line, or store the table as Parquet."
            )
        start = end + 1


def require_few_columns(count: int, name: str) -> None:
    if count > MAX_COLUMNS:
        raise InputError(
            f"{name}: a row has at most {MAX_COLUMNS:,} cells, and one has {count:,}. Write one "
            "row on each line, or store the table as Parquet."
        )


TEXT_FACTOR = 4
"""Bytes of memory for each byte of a text file: itself, its cells and their typed copy."""
COLUMN_FACTOR = 4
"""Bytes of memory for each byte of a column: as read, typed, split and sorted."""
CELL_BYTES = 8 * COLUMN_FACTOR
OBJECT_BYTES = 80
"""What a cell takes beyond that while it is a Python object."""

_SHORT_TEXT = 16
"""Text of up to so many bytes is covered by `CELL_BYTES`."""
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


class MemoryMeter:
    """Adds up what one table will need, over all its files, and refuses it once that is too much.

    A file's size says little about this where it is compressed, or stores a repeated text once.
    """

    def __init__(self, name: str) -> None:
        self._name, self._available, self._needed = name, available_bytes(), 0

    def add(self, size: int) -> None:
        self._needed += size
        if self._needed > self._available:
            raise InputError(
                f"{self._name}: is too large for memory. It needs {self._needed / 1e6:,.0f} MB or "
                f"more, and {self._available / 1e6:,.0f} MB are free. Stream it, as Parquet with "
                "small row groups and a scale.partition_rows that fits; sample the negatives, "
                f"with columns.weight; or set {_SETTING} if more is free."
            )


def column_bytes(cells: int, size: int) -> int:
    """What a column needs that takes `size` bytes with each cell written out."""
    return cells * CELL_BYTES + 2 * max(size - cells * _SHORT_TEXT, 0)


def needed_bytes(files: Sequence[StoredFile], wanted: Wanted) -> int:
    """An estimate from sizes and Parquet footers. No row is read."""
    return sum(_needed(file, wanted) for file in files)


def require_fits(files: Sequence[StoredFile], wanted: Wanted) -> None:
    MemoryMeter(files[0].address.name).add(needed_bytes(files, wanted))


def longest_known(chunk: Any) -> int | None:
    """The length of the longer of a Parquet column chunk's least and greatest text, if stated."""
    statistics = chunk.statistics if chunk.is_stats_set else None
    if statistics is None or not statistics.has_min_max:
        return None
    return max(len(statistics.min_raw), len(statistics.max_raw))


def _needed(file: StoredFile, wanted: Wanted) -> int:
    if (footer := file.footer) is None:
        return (file.size or 0) * TEXT_FACTOR
    paths = [footer.schema.column(at).path for at in range(footer.num_columns)]
    tops = [path.partition(".")[0] for path in paths]  # a list or a struct has several leaves
    chosen = set(choose_headers(dict.fromkeys([*paths, *tops]), wanted, file.name))
    if file.mapping:
        headers = file.mapping.headers(footer.schema.to_arrow_schema())
        chosen = {stored for stored in headers if choose_headers([headers[stored]], wanted, "")}
    leaves = [at for at, path in enumerate(paths) if path in chosen or tops[at] in chosen]
    groups = map(footer.row_group, range(footer.num_row_groups))
    return sum(_needed_by_chunk(group.column(at)) for group in groups for at in leaves)


def _needed_by_chunk(chunk: Any) -> int:
    cells: int = chunk.num_values
    if chunk.physical_type != "BYTE_ARRAY":
        return cells * CELL_BYTES
    as_stored = cells * CELL_BYTES + int(chunk.total_uncompressed_size) * COLUMN_FACTOR
    return max(as_stored, column_bytes(cells, cells * min(longest_known(chunk) or 0, 64)))
