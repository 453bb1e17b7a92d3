"""Reading any source into raw tables: one for each file, frame or query."""

import os
import re
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from opmetrics.errors import InputError
from opmetrics.names import fold
from opmetrics.policy import Policy
from opmetrics.tables.io.address import Address
from opmetrics.tables.io.files import StoredFile, list_files
from opmetrics.tables.io.formats.delimited import read_delimited
from opmetrics.tables.io.formats.feather import is_feather, read_feather
from opmetrics.tables.io.formats.jsonlines import read_json
from opmetrics.tables.io.formats.parquet import read_parquet
from opmetrics.tables.io.formats.unpacking import as_utf8, decompress, is_workbook
from opmetrics.tables.io.formats.workbook import read_workbook
from opmetrics.tables.io.frames import Frame, read_frame
from opmetrics.tables.io.locating import address_of
from opmetrics.tables.io.memory import TEXT_FACTOR, MemoryMeter, require_fits
from opmetrics.tables.io.raw_table import RawTable, Wanted, choose_headers

Source = Frame | str | os.PathLike[str] | Address

_NEVER_BLANK = r"(?i)\.(gz|bz2|xz|zstd?|zip|xls[xm]|feather|arrows?|ipc)$"
"""Formats in which even a table with no rows takes some bytes."""


class BlankFileError(InputError):
    """A text file has nothing in it, as when Spark writes a partition that has no rows."""


def read_raw_tables(
    source: Source, wanted: Wanted, name: str, policy: Policy | None = None
) -> list[RawTable]:
    """Read the `wanted` columns that the source has. Messages call a frame `name`.

    An `Address` carries its own reading settings. Any other source takes those of `policy`.
    """
    if not isinstance(source, str | os.PathLike | Address):
        raw_table = read_frame(source, wanted, name)
        return [raw_table if policy is None else replace(raw_table, reading=policy.reading)]
    address = source if isinstance(source, Address) else address_of(os.fspath(source), policy)
    address = address.resolved()
    if address.is_database:
        from opmetrics.tables.io.sql import read_sql

        return [replace(read_sql(address, wanted), reading=address.reading)]
    files = list_files(address)
    require_fits(files, wanted)
    return _read_parts(files, wanted, MemoryMeter(address.name))


def _read_parts(files: Sequence[StoredFile], wanted: Wanted, meter: MemoryMeter) -> list[RawTable]:
    """Spark and Dask write a file even for a partition with no rows. Such files are skipped."""
    parts, blanks = [], []
    for file in [f for f in files if f.footer is None or f.footer.num_rows] or files[:1]:
        try:
            parts.append(read_file(file, wanted, meter=meter))
        except BlankFileError as error:
            blanks.append(error)
    if not parts:
        raise InputError(*blanks[0].problems)
    # A lone line that is not the others' header may be a row, so that file stays, to be refused.
    headers = {part.headers for part in parts if part.origin.rows}
    return [part for part in parts if part.origin.rows or part.headers not in headers]


def read_file(
    file: StoredFile,
    wanted: Wanted,
    row_groups: Sequence[int] | None = None,
    meter: MemoryMeter | None = None,
) -> RawTable:
    """One file, or some row groups of a Parquet file, with the columns that its folders give."""
    meter = meter or MemoryMeter(file.name)
    if file.footer is None:
        raw_table = _read_other(file, wanted, meter)
    else:
        raw_table = read_parquet(file, wanted, row_groups, meter)
    stored = set(map(fold, raw_table.headers)) if file.partitions else set()
    given = tuple(key for key in file.partitions if fold(key) not in stored)
    for key in choose_headers(given, wanted, file.name):
        value = file.partitions[key]
        codes = np.full(raw_table.origin.rows, -1 if value is None else 0, dtype=np.int8)
        raw_table.frame[key] = pd.Categorical.from_codes(codes, pd.Index([value or ""]))
    headers = (*raw_table.headers, *given)
    return replace(raw_table, headers=headers, reading=file.address.reading, folder_columns=given)


def _read_other(file: StoredFile, wanted: Wanted, meter: MemoryMeter) -> RawTable:
    stored = file.content()
    if not stored and re.search(_NEVER_BLANK, file.path):
        raise InputError(f"{file.name}: is cut short or damaged (it has no bytes). Write it again.")
    content = decompress(stored, file.name, meter)
    if is_workbook(content):
        return read_workbook(content, wanted, file.name, file.address.table, meter)
    if file.address.table:
        raise InputError(f"{file.name}: is no workbook or database, so it has no table to name.")
    if is_feather(content):
        return read_feather(content, wanted, file.name, meter)
    meter.add(len(content) * TEXT_FACTOR if content is stored else 0)
    text = as_utf8(content, file.address.reading.encoding, file.name)
    is_json = re.match(rb'\s*(\[\s*)?\{\s*"', text) or re.search(r"(?i)\.(nd)?jsonl?$", file.path)
    if re.fullmatch(rb"\s*+(\[\s*\]\s*)?", text):
        fix = "one object for each row" if is_json else "a header line and the rows"
        raise BlankFileError(f"{file.name}: is empty. Write {fix}.")
    return (read_json if is_json else read_delimited)(text, wanted, file.name, meter)
