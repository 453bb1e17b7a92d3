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
from opmetrics.tables.io.formats.jsonlines import read_json
from opmetrics.tables.io.formats.parquet import read_parquet
from opmetrics.tables.io.formats.unpacking import as_utf8, decompress, is_workbook
from opmetrics.tables.io.formats.workbook import read_workbook
from opmetrics.tables.io.locating import address_of
from opmetrics.tables.io.memory import require_fits
from opmetrics.tables.io.raw_table import Origin, RawTable, Wanted, choose_headers

Source = pd.DataFrame | str | os.PathLike[str] | Address


def read_raw_tables(
    source: Source, wanted: Wanted, name: str, policy: Policy | None = None
) -> list[RawTable]:
    """Read the `wanted` columns that the source has. Messages call a DataFrame `name`.

    An `Address` carries its own reading settings. Any other source takes those of `policy`.
    """
    if isinstance(source, pd.DataFrame):
        raw_table = _from_frame(source, wanted, name)
        return [raw_table if policy is None else replace(raw_table, reading=policy.reading)]
    if not isinstance(source, str | os.PathLike | Address):
        raise InputError(f"{name}: pass a DataFrame, a path or a URI, not {type(source).__name__}.")
    address = source if isinstance(source, Address) else address_of(os.fspath(source), policy)
    address = address.resolved()
    if address.is_database:
        from opmetrics.tables.io.sql import read_sql

        return [replace(read_sql(address, wanted), reading=address.reading)]
    files = list_files(address)
    require_fits(files, wanted)
    # Spark and Dask write a Parquet file even for a partition with no rows.
    filled = [file for file in files if file.footer is None or file.footer.num_rows]
    return [read_file(file, wanted) for file in filled or files[:1]]


def read_file(
    file: StoredFile, wanted: Wanted, row_groups: Sequence[int] | None = None
) -> RawTable:
    """One file, or some row groups of a Parquet file, with the columns that its folders give."""
    raw_table = read_parquet(file, wanted, row_groups) if file.footer else _read_other(file, wanted)
    stored = set(map(fold, raw_table.headers))
    given = [key for key in file.partitions if fold(key) not in stored]
    for key in choose_headers(given, wanted, file.name):
        value = file.partitions[key]
        codes = np.full(raw_table.origin.rows, -1 if value is None else 0, dtype=np.int8)
        raw_table.frame[key] = pd.Categorical.from_codes(codes, pd.Index([value or ""]))
    return replace(raw_table, headers=(*raw_table.headers, *given), reading=file.address.reading)


def _read_other(file: StoredFile, wanted: Wanted) -> RawTable:
    content = decompress(file.content(), file.name)
    if is_workbook(content):
        return read_workbook(content, wanted, file.name, file.address.table)
    if file.address.table:
        raise InputError(f"{file.name}: is no workbook or database, so it has no table to name.")
    text = as_utf8(content, file.address.reading.encoding, file.name)
    is_json = re.match(rb'\s*(\[\s*)?\{\s*"', text) or re.search(r"(?i)\.(nd)?jsonl?$", file.path)
    return (read_json if is_json else read_delimited)(text, wanted, file.name)


def _from_frame(frame: pd.DataFrame, wanted: Wanted, name: str) -> RawTable:
    levels = [level for level in frame.index.names if level and level not in frame.columns]
    frame = (frame.reset_index(levels) if levels else frame).rename(columns=str)
    chosen = frame[choose_headers(frame.columns, wanted, name)].reset_index(drop=True)
    return RawTable(chosen, Origin(name, len(frame)), tuple(frame.columns))
