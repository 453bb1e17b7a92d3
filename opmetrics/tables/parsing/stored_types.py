"""Cells of any stored type as plain ones: numbers, dates, truth values and text."""

from contextlib import suppress
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from opmetrics.names import spell_bytes
from opmetrics.tables.formats.arrow import UNCONVERTIBLE, arrow_cells, is_list, series_of
from opmetrics.tables.raw_table import column_of

try:
    TEXT: Any = pd.StringDtype("pyarrow", na_value=np.nan)
except TypeError:
    TEXT = pd.api.types.pandas_dtype("string[pyarrow_numpy]")  # its name in pandas 2.2
"""The type that pandas 3 calls `str`: Arrow's text, with NaN for a missing cell."""

_PLAIN_OBJECTS = {"empty", "boolean", "integer", "floating", "mixed-integer-float", "decimal"}
_YEARS = np.datetime64("0001-01-01"), np.datetime64("9999-12-31")


def as_text(column: "pd.Series[Any]") -> "pd.Series[str]":
    """A plain column as text. Missing cells stay missing."""
    try:
        return column.astype(TEXT)
    except UNCONVERTIBLE:  # a date that its own zone puts in year 10000
        return as_text(column.dt.tz_convert("UTC"))


def plain(column: "pd.Series[Any]") -> "pd.Series[Any]":
    """The column with each list of one entry as that entry, and with bytes as text.

    Any other cell that is no single value becomes text too, and is then judged like any text.
    """
    if isinstance(column.dtype, pd.ArrowDtype):
        column = series_of(_unwrapped(arrow_cells(column))).set_axis(column.index)
    if isinstance(column.dtype, pd.SparseDtype):
        column = pd.Series(np.asarray(column), column.index)
    dtype = column.dtype
    if isinstance(dtype, pd.CategoricalDtype):
        if dtype.categories.inferred_type in ("string", "integer", "boolean", "empty"):
            return column
        values = plain(pd.Series(dtype.categories)).reindex(column.cat.codes.to_numpy())
        return values.set_axis(column.index)
    if dtype.kind == "f":
        kind = np.float32 if getattr(dtype, "itemsize", 8) <= 4 else np.float64
        is_usual = isinstance(dtype, np.dtype) and dtype == kind
        return (
            column if is_usual else pd.Series(column.to_numpy(kind, na_value=np.nan), column.index)
        )
    if dtype.kind == "M":
        return _within_calendar(column)
    if dtype.kind in "SV" or (pd.api.types.is_object_dtype(dtype) and not _are_plain(column)):
        return column_of([_plain_cell(cell) for cell in column]).set_axis(column.index)
    return column


def _unwrapped(cells: pa.ChunkedArray) -> pa.ChunkedArray:
    with suppress(*UNCONVERTIBLE):
        is_whole = is_list(cells.type) and not cells.null_count
        if is_whole and pc.all(pc.equal(pc.list_value_length(cells), 1)).as_py():
            return pc.list_flatten(cells)
    return cells


def _within_calendar(times: "pd.Series[Any]") -> "pd.Series[Any]":
    """The dates, or their text if Python cannot hold one of the years. That text is refused."""
    values = (times if times.dt.tz is None else times.dt.tz_convert(None)).to_numpy()
    if times.dt.unit == "ns" or times.isna().all():
        return times
    first, last = (each.astype("datetime64[D]") for each in (np.nanmin(values), np.nanmax(values)))
    if _YEARS[0] <= first and last <= _YEARS[1]:
        return times
    return pd.Series(values.astype(str), times.index, TEXT).where(times.notna())


def _are_plain(column: "pd.Series[Any]") -> bool:
    if (kind := pd.api.types.infer_dtype(column)) != "string":
        return kind in _PLAIN_OBJECTS
    with suppress(UnicodeError):
        return bool(pa.array(column, pa.large_string(), from_pandas=True) is not None)
    return False


def _plain_cell(cell: Any) -> Any:
    if isinstance(cell, np.ndarray):
        cell = cell.tolist()
    if isinstance(cell, list) and len(cell) <= 1:
        return _plain_cell(cell[0]) if cell else None
    if isinstance(cell, bytes | bytearray | memoryview):
        return spell_bytes(bytes(cell))
    if pd.api.types.is_scalar(cell) and pd.isna(cell):
        return None
    if pd.api.types.is_number(cell):
        return cell
    try:
        return str(cell).encode(errors="backslashreplace").decode()
    except UNCONVERTIBLE:
        return f"an unreadable {type(cell).__name__}"
